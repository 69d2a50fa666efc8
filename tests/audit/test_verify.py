import hashlib
import json
from pathlib import Path

import pytest

from ggmstudy.audit import verify
from ggmstudy.workflow.lock import lock_study_directory
from helpers import (
    assert_no_traceback,
    make_config,
    read_summary_bytes,
    run_command,
    run_study,
    write_config,
)
from workflow.studies import (
    find_stale_outputs,
    label_shards,
    list_result_files,
    rerun_study,
    snapshot_directory,
)

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("audit")]


def run_verify(*options, expect_success):
    command = ["ggmstudy", "verify", *options]
    output = run_command(Path.cwd(), *command, expect_success=expect_success).stdout
    assert_no_traceback(output)
    return output


def replace_with_checksum(path, content):
    """Replace a file's content, and its checksum in every record."""
    old_checksum = hashlib.sha256(path.read_bytes()).hexdigest()
    new_checksum = hashlib.sha256(content).hexdigest()
    assert new_checksum != old_checksum
    path.write_bytes(content)
    for record_path in Path("results").rglob("*.json"):
        record_path.write_text(record_path.read_text().replace(old_checksum, new_checksum))


def test_unmodified_study_passes(study):
    assert "recomputed 4 of 4 shards" in run_verify("--all", expect_success=True)


@pytest.mark.parametrize(
    "pattern", ["shards/*/sidak*.npz", "matrices/dominant*.npy", "tables/summary.csv"]
)
def test_corrupt_file_is_reported_and_rebuilt_by_next_run(study, pattern):
    original_summary = read_summary_bytes(study)
    (path,) = study.glob(f"results/{pattern}")
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    assert f"{path.name}: Its checksum differs" in run_verify(expect_success=False)

    run_study(study, "tables")
    assert read_summary_bytes(study) == original_summary
    assert "all agree" in run_verify("--all", expect_success=True)


def test_recomputation_detects_swapped_shard_with_matching_checksum(study):
    (sidak_path,) = study.glob("results/shards/table1*/sidak-*.npz")
    (holm_path,) = study.glob("results/shards/table1*/holm-*.npz")
    original_content = sidak_path.read_bytes()
    replace_with_checksum(sidak_path, holm_path.read_bytes() + b" ")
    paths = list_result_files(study)
    output = run_verify("--all", expect_success=False)
    assert f"{sidak_path.name}: Recomputing it gives different contents" in output
    assert list_result_files(study) == paths
    assert f"{sidak_path.name}: An earlier `verify`" in run_verify(expect_success=False)

    written_paths, _ = rerun_study(study, "tables")
    assert label_shards(written_paths) == ["table1/sidak"]
    assert sidak_path.read_bytes() == original_content
    assert "all agree" in run_verify(expect_success=True)


def test_different_shard_in_sample_extends_check_to_its_procedure(study_directory, monkeypatch):
    write_config(study_directory, make_config(n=[20, 30, 40]))
    run_study(study_directory, "tables")
    for path in study_directory.glob("results/shards/*/*.npz"):
        replace_with_checksum(path, path.read_bytes() + b" ")
    monkeypatch.setattr(verify, "SAMPLED_SHARD_COUNT", 1)
    assert "recomputed 3 of 3 shards" in verify.verify_results(recompute_all=False).summary
    records = [json.loads(path.read_text()) for path in Path().glob("results/shards/*/*.json")]
    assert [record["invalidated"] for record in records] == 3 * [True]


def test_difference_is_reported_beside_a_run(study):
    path = study / "results/tables/summary.csv"
    replace_with_checksum(path, path.read_bytes() + b" ")
    snapshot = snapshot_directory(study / "results")
    with lock_study_directory():
        output = run_verify(expect_success=False)
    assert "summary.csv: Recomputing it gives different contents" in output
    assert "not marked as stale" in output
    assert snapshot_directory(study / "results") == snapshot


@pytest.mark.parametrize(
    "name",
    [
        "tables/summary.csv",
        "experiments/e/summary.csv",
        "tables/experiment-e-estimates.tex",
        "report.html",
    ],
)
def test_recomputation_detects_edited_output_with_matching_checksum(study, name):
    path = study / "results" / name
    replace_with_checksum(path, path.read_bytes().replace(b"0.", b"1.", 1))
    output = run_verify("--all", expect_success=False)
    assert f"results/{name}: Recomputing it gives different contents" in output
    assert f"results/{name}" in find_stale_outputs()


@pytest.mark.parametrize(
    ("file", "old", "new", "expected_cause"),
    [
        ("k.csv", "0.3", "0.4", "k.csv"),
        ("config.yaml", '"seed": 41', '"seed": 42', "The config's `seed`"),
        ("mine.py", "p_values", "p_values / 2", "mine.py"),
        ("named.py", "#", "x = 1  #", "named.py"),
    ],
)
def test_changed_input_is_named(study, file, old, new, expected_cause):
    path = study / file
    path.write_text(path.read_text().replace(old, new))
    assert f"{expected_cause} has changed since the run" in run_verify(expect_success=False)


def test_overrides_of_last_run_are_applied(study):
    (study / "extra.yaml").write_text("alpha: 0.2\n")
    run_study(study, "tables", "--configfile", "extra.yaml", "--config", "only=e", "replicates=30")
    assert "all agree" in run_verify("--all", expect_success=True)
