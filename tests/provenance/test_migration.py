"""The study directories of earlier releases remain usable, and the stored formats are stable."""

import json
import shutil
import subprocess
import tomllib
from collections import defaultdict
from pathlib import Path

import pytest

from helpers import (
    ROOT,
    assert_no_traceback,
    make_config,
    read_table,
    run_command,
    run_study,
    write_config,
    write_plugin,
)

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("migration")]

FIRST_RELEASE = "45ed9a2"
SECOND_RELEASE = "0f8cfe7"
SNAKEMAKE = ["snakemake", "--cores", "all"]
SMALL_STUDY = ["--config", "only=[own, families]", "replicates=400"]
# The keys of these objects are data, such as paths and names, and not part of the format.
DATA_MAPPINGS = {"config", "experiments", "files", "inputs", "libraries", "outputs", "params"}
# The values of these objects all have the same format.
UNIFORM_MAPPINGS = {"artifacts", "code"}


def install_release(commit, directory):
    """Extract a commit, and return the environment variables under which it is imported."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", commit], capture_output=True)
    if archive.returncode:
        pytest.skip("requires the repository's history")
    subprocess.run(["tar", "-x", "-C", directory], input=archive.stdout, check=True)
    # Without metadata of its own, the release would record the installed version number.
    version = tomllib.loads((directory / "pyproject.toml").read_text())["project"]["version"]
    metadata_directory = directory / f"scripts/ggmstudy-{version}.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text(f"Name: ggmstudy\nVersion: {version}\n")
    return {"PYTHONPATH": str(directory / "scripts")}


def read_json_file(path):
    return json.loads(Path(path).read_text())


def iter_key_paths(value, prefix=""):
    """Yield the dotted path of every key of the format in a JSON value."""
    if isinstance(value, list):
        for item in value:
            yield from iter_key_paths(item, prefix)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{prefix}{key}"
            if key in UNIFORM_MAPPINGS and isinstance(item, dict):
                yield from iter_key_paths(list(item.values()), f"{prefix}{key}.")
            elif key not in DATA_MAPPINGS:
                yield from iter_key_paths(item, f"{prefix}{key}.")


def collect_stored_keys():
    """Return the key paths of provenance.json, and those of the job records of each rule."""
    keys = defaultdict(set)
    for path in Path("results").rglob("*.json"):
        stored = read_json_file(path)
        keys[stored.get("rule", path.name)].update(iter_key_paths(stored))
    return keys


@pytest.mark.parametrize(("commit", "format_version"), [(FIRST_RELEASE, 1), (SECOND_RELEASE, 2)])
def test_directory_of_earlier_release_traces_and_reruns(
    study_directory, tmp_path_factory, commit, format_version
):
    env = install_release(commit, tmp_path_factory.mktemp("release"))
    run_command(study_directory, "ggmstudy", "init", ".", env=env)
    run_command(study_directory, *SNAKEMAKE, *SMALL_STUDY, env=env)
    old_index = read_json_file("results/provenance.json")
    old_keys = collect_stored_keys()
    old_summary = read_table(study_directory)
    assert old_index["format_version"] == format_version

    figure_path = "results/figures/experiment-own-errors.svg"
    output = run_command(study_directory, "ggmstudy", "trace", figure_path).stdout
    assert "mine.py:adjust" in output
    assert "strength" in output
    assert all(shard_path in output for shard_path in old_index["experiments"]["own"])
    assert "Warning" not in output
    shard_path = old_index["experiments"]["own"][0]
    output = run_command(study_directory, "ggmstudy", "trace", shard_path).stdout
    assert "replicates 0 to 399," in output

    output = run_command(study_directory, "ggmstudy", "verify", expect_success=False).stdout
    release_problem, stale_problem, _ = output.splitlines()
    assert "Another release" in release_problem
    assert "Run the study again" in stale_problem

    run_command(study_directory, *SNAKEMAKE, *SMALL_STUDY)
    summary = read_table(study_directory)
    assert list(summary.columns[: len(old_summary.columns)]) == list(old_summary.columns)
    for column in ("estimate", "mcse", "matrix_sd", "exact"):
        expected = pytest.approx(list(old_summary[column]), abs=1e-6, nan_ok=True)
        assert list(summary[column]) == expected

    run_command(study_directory, "ggmstudy", "clean")
    assert "all agree" in run_command(study_directory, "ggmstudy", "verify").stdout
    if commit == SECOND_RELEASE:  # after `clean`, every record is from the current code
        assert {"provenance.json", "matrices", "shard", "report"} <= old_keys.keys()
        new_keys = collect_stored_keys()
        for name, keys in old_keys.items():
            assert all(".share" in key for key in keys - new_keys[name])

    run_command(study_directory, *SNAKEMAKE, "--delete-all-output", *SMALL_STUDY)
    remaining_names = {path.name for path in Path("results").rglob("*") if path.is_file()}
    assert remaining_names <= {".lock"}  # the first release's lock file


def test_failure_of_second_release_replays(study_directory, tmp_path_factory):
    env = install_release(SECOND_RELEASE, tmp_path_factory.mktemp("release"))
    plugin = write_plugin("def f(sample):\n    return sample.p_values + 1 / 0")
    distribution = {"kind": "t", "df": 5}
    settings = make_config(procedures="mine", distribution=distribution, measures=["weight_mse"])
    write_config(study_directory, settings | plugin)
    run_study(study_directory, "tables", env=env, expect_success=False)
    shutil.copy("results/failure.json", "old_failure.json")

    replay = ["ggmstudy", "replay", "old_failure.json"]
    output = run_command(study_directory, *replay, expect_success=False).stdout
    assert 'mine.py", line' in output
    assert "ZeroDivisionError" in output

    write_plugin("def f(sample):\n    return sample.p_values")
    output = run_command(study_directory, *replay).stdout
    assert "without an error" in output
    assert_no_traceback(output)
