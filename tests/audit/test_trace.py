from pathlib import Path

import pytest

from ggmstudy.provenance.index import read_index
from helpers import assert_no_traceback, run_command

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("audit")]


def run_trace(path, **options):
    return run_command(Path.cwd(), "ggmstudy", "trace", path, **options).stdout


def test_trace_lists_only_seeds_of_figures_experiment(study):
    output = run_trace("results/figures/experiment-random-errors.svg")
    artifacts = read_index()["artifacts"]
    (matrices_path,) = (path for path in artifacts if path.startswith("results/matrices/dominant"))
    (shard_path,) = (path for path in artifacts if path.startswith("results/shards/dominant"))
    matrices_seed = artifacts[matrices_path]["settings"]["seed"]
    shard_seed = artifacts[shard_path]["settings"]["cell"]["seed"]
    for seed in (41, matrices_seed, shard_seed):
        assert f"seed {seed}" in output
    for path in (matrices_path, shard_path, "summary.csv"):
        assert path in output
    assert "table1" not in output


def test_unrecorded_file_is_an_error(study):
    output = run_trace("x.csv", expect_success=False)
    assert output.startswith("Error: x.csv ")
    assert_no_traceback(output)


def test_trace_warns_of_edited_file(study):
    path = "results/tables/experiment-e-estimates.csv"
    assert "Warning" not in run_trace(path)
    (study / path).write_text("edited")
    assert f"Warning: {path} " in run_trace(path)
