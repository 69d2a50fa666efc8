import shutil
from contextlib import chdir
from pathlib import Path

import pytest

from ggmstudy.audit.clean import remove_unused_files
from ggmstudy.io.files import encode_json, write_atomically
from ggmstudy.provenance.index import FORMAT_VERSION, INDEX_PATH, read_index
from ggmstudy.provenance.usage import register_usage
from helpers import (
    build_test_dag,
    make_config,
    run_command,
    run_study,
    simulate_study,
    snapshot_files,
    write_config,
)
from workflow.studies import snapshot_directory

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("audit")]


def simulate_sample_sizes(directory, sample_sizes, has_usage_lists=True):
    """Write the shards, the index and the usage lists of a run, without Snakemake."""
    settings = make_config(n=sample_sizes)
    directory.mkdir(exist_ok=True)
    write_config(directory, settings)
    with chdir(directory):
        outputs = build_test_dag(settings).producers
        if has_usage_lists:
            register_usage(outputs, (read_index() or {}).get("artifacts", {}))
        simulate_study(settings)
        index = {"format_version": FORMAT_VERSION, "config_files": [], "overrides": {}}
        write_atomically(
            INDEX_PATH, encode_json(index | {"artifacts": {path: {} for path in outputs}})
        )


def link_shards(directory, target):
    target.mkdir(parents=True, exist_ok=True)
    (directory / "results").mkdir(parents=True, exist_ok=True)
    (directory / "results/shards").symlink_to(target)


def clean_study(directory):
    """Return the sample sizes of the shards that remain."""
    with chdir(directory):
        remove_unused_files()
    paths = directory.glob("results/shards/*/*.npz")
    return sorted({int(path.parent.name.split("_")[-2].removeprefix("n")) for path in paths})


@pytest.mark.parametrize("layout", ["both linked", "linked to first", "moved", "copied"])
def test_shared_shard_is_removed_only_by_its_last_user(tmp_path, layout):
    first, second, disk = tmp_path / "first", tmp_path / "second", tmp_path / "disk/shards"
    if layout in ("both linked", "copied"):
        link_shards(first, disk)
    simulate_sample_sizes(first, [20, 30])
    if layout == "moved":
        disk.parent.mkdir()
        (first / "results/shards").rename(disk)
        link_shards(first, disk)
    if layout == "copied":
        shutil.copytree(first, second, symlinks=True)
    else:
        link_shards(second, (first / "results/shards").resolve())

    simulate_sample_sizes(second, [30, 40])
    assert clean_study(first) == clean_study(second) == [20, 30, 40]
    simulate_sample_sizes(second, [50])
    assert clean_study(second) == [20, 30, 50]
    simulate_sample_sizes(first, [20])
    assert clean_study(first) == [20, 50]


@pytest.mark.parametrize("is_linked", [False, True])
def test_unshared_shards_of_earlier_release_are_removed(tmp_path, is_linked):
    if is_linked:
        link_shards(tmp_path / "study", tmp_path / "disk")
    simulate_sample_sizes(tmp_path / "study", [20], has_usage_lists=False)
    simulate_sample_sizes(tmp_path / "study", [30])
    assert clean_study(tmp_path / "study") == [30]


def test_shared_shards_of_earlier_release_are_kept(tmp_path):
    for name, sample_sizes in {"first": [20, 30], "second": [30, 40]}.items():
        link_shards(tmp_path / name, tmp_path / "disk")
        simulate_sample_sizes(tmp_path / name, sample_sizes, has_usage_lists=False)
    simulate_sample_sizes(tmp_path / "second", [50])
    assert clean_study(tmp_path / "second") == [20, 30, 40, 50]


def test_clean_keeps_shards_of_study_that_links_to_them(study, tmp_path):
    other = tmp_path / "other"
    link_shards(other, study / "results/shards")
    write_config(other, make_config(n=30))
    run_study(other, "tables")
    snapshot = snapshot_files(study)
    assert "Kept 2 files" in run_command(study, "ggmstudy", "clean").stdout
    assert "Kept 8 files" in run_command(other, "ggmstudy", "clean").stdout
    assert snapshot_files(study) == snapshot


def test_clean_removes_only_partial_files_from_current_study(study):
    (study / "results/shards/notes.txt").write_text("Not an output.")
    snapshot = snapshot_files(study, "**/*.*")
    (study / "results/tables/summary.csv.0123abcd.partial").touch()
    assert remove_unused_files().removed_paths == [
        Path("results/tables/summary.csv.0123abcd.partial")
    ]
    assert snapshot_files(study, "**/*.*") == snapshot


def test_clean_removes_superseded_shards_through_symlinks(study, tmp_path):
    for name in ("tables", "shards"):
        (study / "results" / name).rename(tmp_path / name)
        (study / "results" / name).symlink_to(tmp_path / name)
    write_config(study, make_config(name="new", n=30))
    fit_file_count = len(list(study.glob("results/fits/*/*.npz")))
    run_study(study, "tables")
    assert not list(tmp_path.glob("tables/experiment-e-*"))
    for path in ("results/tables/summary.csv", tmp_path / "tables/summary.csv"):
        assert "n = 30" in run_command(study, "ggmstudy", "trace", path).stdout

    # Four shards and two sets of matrices, each with its record, and the stored fits.
    snapshot = snapshot_directory(tmp_path)
    *listed_paths, summary = run_command(
        study, "ggmstudy", "clean", "--dry-run"
    ).stdout.splitlines()
    assert summary == f"Would remove {12 + fit_file_count} superseded files."
    assert snapshot_directory(tmp_path) == snapshot
    assert all(Path(path).exists() for path in listed_paths)
    output = run_command(study, "ggmstudy", "clean").stdout
    assert output.splitlines() == [
        *listed_paths,
        f"Removed {12 + fit_file_count} superseded files.",
    ]
    assert not any(Path(path).exists() for path in listed_paths)
    assert len(list(tmp_path.glob("shards/*/*.npz"))) == 1
    assert len(list(tmp_path.glob("shards/*/"))) == 1
    assert (study / "results/shards").is_symlink()
    run_command(study, "ggmstudy", "verify", "--all")
    assert "Nothing to be done" in run_study(study, "tables").stdout
