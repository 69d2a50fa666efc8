"""Which outputs a run keeps and removes, with and without `only`."""

import re

import pytest

from helpers import (
    read_summary_bytes,
    read_table,
    run_command,
    run_study,
    snapshot_files,
    write_config,
)
from workflow.studies import label_shards, make_two_experiment_config, rerun_study

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("workflow")]


def test_only_rewrites_nothing_in_finished_study(finished_study):
    written_paths, output = rerun_study(finished_study, "--config", "only=b")
    assert written_paths == set()
    assert "Nothing to be done" in output
    assert f"Report: {finished_study}/results/report.html" in output


def test_only_keeps_current_experiments_in_report(finished_study):
    write_config(finished_study, make_two_experiment_config(n=30))
    written_paths, output = rerun_study(finished_study, "--config", "only=b")
    assert "also include a," in output
    assert set(read_table(finished_study).experiment) == {"a", "b"}
    assert "results/report.html" in written_paths
    assert "experiment-a-roc" in (finished_study / "results/report.html").read_text()
    written_figures = {path for path in written_paths if path.endswith(".svg")}
    assert written_figures == {"results/figures/experiment-b-errors.svg"}
    assert not [path for path in written_paths if re.search("experiment-a-|experiments/a/", path)]


def test_only_with_overrides_reports_dropped_experiments_and_keeps_shards(finished_study):
    original_shards = snapshot_files(finished_study)
    original_summary = read_summary_bytes(finished_study)
    output = run_study(finished_study, "tables", "--config", "only=b", "replicates=50").stdout
    assert "no longer include a," in output
    assert "Removed stale outputs: results/report.html" in output
    assert (finished_study / "results/figures/experiment-a-roc.svg").exists()
    run_command(finished_study, "ggmstudy", "verify", "--all")
    assert "Removed 0" in run_command(finished_study, "ggmstudy", "clean").stdout

    written_paths, _ = rerun_study(finished_study)
    assert original_shards < snapshot_files(finished_study)
    assert read_summary_bytes(finished_study) == original_summary
    assert label_shards(written_paths) == []
    assert not [path for path in written_paths if "experiment-a-" in path]


def test_renaming_experiment_removes_its_outputs_but_no_user_file(finished_study):
    results = finished_study / "results"
    notes_path = results / "figures/my notes.txt"
    notes_path.write_text("Not an output.")
    settings = make_two_experiment_config(name="d")
    settings["experiments"][0]["name"] = "c"
    write_config(finished_study, settings)
    assert list(results.glob("tables/experiment-[ab]-*"))

    written_paths, _ = rerun_study(finished_study, "tables")
    assert label_shards(written_paths) == []
    assert list((results / "figures").iterdir()) == [notes_path]
    assert not list(results.glob("tables/experiment-[ab]-*"))
    assert not (results / "report.html").exists()
