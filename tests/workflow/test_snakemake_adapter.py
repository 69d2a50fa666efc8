"""Snakemake knows every file of a study, and its own commands report them correctly."""

import csv
import re
from pathlib import Path

import pytest

from ggmstudy.config.loader import find_config_files
from ggmstudy.config.scaffold import STUDY_SNAKEFILE
from ggmstudy.errors import StudyError
from ggmstudy.provenance.index import require_index
from ggmstudy.workflow.lock import lock_study_directory
from helpers import (
    assert_no_traceback,
    make_config,
    read_table,
    run_command,
    run_study,
    write_config,
    write_plugin,
)
from workflow.studies import (
    find_stale_outputs,
    label_shards,
    list_result_files,
    make_two_experiment_config,
    rerun_study,
    snapshot_directory,
)

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("workflow")]

ONE_SHARD_JOB = re.compile(r"^shard +1$", re.MULTILINE)  # a row of a dry run's job counts
USER_HOOKS = """
onstart:
    print("user onstart")

onsuccess:
    print("user onsuccess, stale report:", os.path.exists("results/report.html"))

onerror:
    print("user onerror")
"""
MODULE_SNAKEFILE = """
from ggmstudy.resources import SNAKEFILE

module ggm:
    snakefile: str(SNAKEFILE)

use rule * from ggm as ggm_*
"""


def test_summary_lists_every_file_as_up_to_date(finished_study):
    lines = run_study(finished_study, "--summary").stdout.splitlines()
    rows = list(csv.DictReader([line for line in lines if "\t" in line], delimiter="\t"))
    usage_lists = {"results/matrices/used-by-local", "results/shards/used-by-local"}
    assert {row["output_file"] for row in rows} | usage_lists == list_result_files(finished_study)
    assert {(row["status"], row["plan"]) for row in rows} == {("ok", "no update")}


def test_delete_all_output_removes_every_result(finished_study):
    run_study(finished_study, "--delete-all-output")
    assert not list_result_files(finished_study)
    names = {path.name for path in finished_study.iterdir()}
    assert names <= {"config.yaml", "results", ".snakemake"}


def test_dry_run_works_beside_a_run_and_writes_nothing(finished_study):
    write_config(finished_study, make_two_experiment_config(n=30))
    with lock_study_directory():
        snapshot = snapshot_directory(finished_study)
        output = run_study(finished_study, "--dry-run").stdout
        run_study(finished_study, "--dry-run", "--delete-all-output")
        assert snapshot_directory(finished_study) == snapshot
        assert "update pending" in run_study(finished_study, "--summary").stdout
    assert ONE_SHARD_JOB.search(output)


@pytest.mark.parametrize("option", ["--delete-all-output", "--no-hooks", "--touch", "--nolock"])
def test_writing_command_with_user_hooks_is_refused_beside_a_run(finished_study, option):
    Path("Snakefile").write_text(STUDY_SNAKEFILE + USER_HOOKS)
    write_config(finished_study, make_two_experiment_config(n=30))
    snapshot = snapshot_directory(finished_study / "results")
    with lock_study_directory():
        command = ["snakemake", "--cores", "1", option]
        output = run_command(finished_study, *command, expect_success=False).stdout
    assert "Another run is using this directory" in output
    assert_no_traceback(output)
    assert snapshot_directory(finished_study / "results") == snapshot


@pytest.mark.parametrize("options", [[], ["--no-hooks"]])
def test_run_is_finished_whatever_the_hooks(finished_study, options):
    Path("Snakefile").write_text(STUDY_SNAKEFILE + USER_HOOKS)
    write_config(finished_study, make_two_experiment_config(n=30))
    target = "results/experiments/b/summary.csv"
    output = run_command(finished_study, "snakemake", target, "--cores", "1", *options).stdout
    assert not Path("results/report.html").exists()
    assert require_index()["config"]["experiments"][1]["n"] == [30]
    expected_lines = [] if options else ["user onstart", "user onsuccess, stale report: False"]
    assert re.findall("^user .*", output, re.MULTILINE) == expected_lines


def test_plugin_that_exits_fails_the_run_and_calls_user_onerror(study_directory):
    Path("Snakefile").write_text(STUDY_SNAKEFILE + USER_HOOKS)
    plugin = write_plugin("def f(sample):\n    sys.exit(3)")
    write_config(study_directory, make_config(procedures="mine") | plugin)
    command = ["snakemake", "tables", "--cores", "1"]
    output = run_command(study_directory, *command, expect_success=False).stdout
    assert "user onerror" in output
    assert_no_traceback(output)


def test_touch_after_config_change_is_refused_and_changes_nothing(finished_study):
    write_config(finished_study, make_two_experiment_config(n=30))
    snapshot = snapshot_directory(finished_study / "results")
    output = run_study(finished_study, "--touch", expect_success=False).stdout
    assert "--touch cannot make stale results current" in output
    assert snapshot_directory(finished_study / "results") == snapshot


def test_touch_of_current_results_keeps_their_contents(finished_study):
    contents = {path: Path(path).read_bytes() for path in list_result_files(finished_study)}
    run_study(finished_study, "--touch", "--forcerun", "report")
    assert {path: Path(path).read_bytes() for path in list_result_files(finished_study)} == contents
    assert not find_stale_outputs()


def test_immediate_submit_is_refused(finished_study):
    write_config(finished_study, make_two_experiment_config(n=30))
    snapshot = snapshot_directory(finished_study / "results")
    arguments = ["--immediate-submit", "--notemp"]
    assert "not supported" in run_study(finished_study, *arguments, expect_success=False).stdout
    assert snapshot_directory(finished_study / "results") == snapshot


def test_use_as_module_stops_at_once(study_directory):
    Path("Snakefile").write_text(MODULE_SNAKEFILE)
    write_config(study_directory, make_config())
    command = ["snakemake", "ggm_tables", "--cores", "1"]
    output = run_command(study_directory, *command, expect_success=False).stdout
    assert "cannot be a Snakemake `module`" in output
    assert_no_traceback(output)


def test_unknown_file_target_has_no_traceback(finished_study):
    output = run_study(finished_study, "results/shards/x/y.npz", expect_success=False).stdout
    assert "has no shard job for x/y" in output
    assert_no_traceback(output)


def test_braces_in_paths_and_names(study_directory):
    Path("k{x}{0}{.csv").write_text("1,0.3\n0.3,1\n")
    plugin = write_plugin(
        "def f(sample):\n    return sample.p_values", name="m{x}", file="{name}/m{y}.py"
    )
    model = {"kind": "file", "path": "k{x}{0}{.csv"}
    write_config(study_directory, make_config(name="e{x}", model=model, procedures="m{x}") | plugin)
    run_study(study_directory)
    summary = read_table(study_directory)
    assert set(zip(summary.experiment, summary.procedure, strict=True)) == {("e{x}", "m{x}")}
    assert not find_stale_outputs()
    Path("k{x}{0}{.csv").write_text("1,0.4\n0.4,1\n")
    assert label_shards(find_stale_outputs()) == ["file/m"]


def test_lint_passes(finished_study):
    assert "good condition" in run_study(finished_study, "--lint").stdout


def test_snakemake_report_lists_tables(finished_study):
    run_study(finished_study, "--report", "snakemake.html")
    assert "summary.csv" in (finished_study / "snakemake.html").read_text()


def test_jobs_appear_in_log_file_but_not_on_console(finished_run):
    directory, output = finished_run
    (log_path,) = directory.glob(".snakemake/log/*.log")
    assert log_path.read_text().count("rule shard:") == 3
    assert "rule shard:" not in output


def test_console_shows_config_fits_and_report_path(finished_run):
    directory, output = finished_run
    assert f"Config: {directory}/config.yaml" in output
    assert "To fit (no earlier results): 600 replicates of holm and sidak." in output
    assert output.splitlines()[-1] == f"Report: {directory}/results/report.html"


def test_file_targets_run_only_their_shards(study_directory):
    targets = [
        "results/figures/experiment-b-errors.svg",
        "results/tables/experiment-b-estimates.tex",
    ]
    write_config(study_directory, make_two_experiment_config())
    written_paths, _ = rerun_study(study_directory, *targets)
    assert label_shards(written_paths) == ["dominant/holm"]
    (shard_path,) = (path for path in written_paths if path.endswith(".npz"))
    for target in targets:
        assert shard_path in run_command(study_directory, "ggmstudy", "trace", target).stdout


def test_run_prints_notice_when_config_shadows_builtin(study_directory, finished_run):
    plugin = write_plugin("def f(sample):\n    return sample.p_values", name="holm")
    write_config(study_directory, make_config(procedures="holm") | plugin)
    output = run_study(study_directory, "tables").stdout
    notice = re.compile(r"^Note: .*'holm'.*built-in", re.MULTILINE)
    assert len(notice.findall(output)) == 1
    (record_path,) = study_directory.glob("results/shards/*/holm-*.npz.json")
    assert "mine.py:f" in record_path.read_text()
    _, output_without_shadowing = finished_run
    assert not notice.search(output_without_shadowing)


def test_invalid_config_stops_run_before_any_job(study_directory):
    write_config(study_directory, make_config(procedures="hollm"))
    output = run_study(study_directory, expect_success=False).stdout
    assert "Did you mean 'holm'?" in output
    assert not (study_directory / "results").exists()
    assert_no_traceback(output)


@pytest.mark.parametrize(
    "name", ["config.yml", "Config.YAML", "config.yaml.txt", "config/config.yaml"]
)
def test_misnamed_config_is_rejected_unless_passed_explicitly(study_directory, name):
    write_config(study_directory, make_config())
    Path("config").mkdir()
    Path("config.yaml").rename(name)
    with pytest.raises(StudyError, match=re.escape(f"but there is {name}")):
        find_config_files()
    assert find_config_files([name])[-1] == Path(name)


def test_run_reports_misnamed_config(study_directory):
    write_config(study_directory, make_config())
    Path("config.yaml").rename("config.yml")
    output = run_study(study_directory, "--dry-run", expect_success=False).stdout
    assert "but there is config.yml" in output
    assert_no_traceback(output)
    output = run_study(study_directory, "--dry-run", "--configfile", "config.yml").stdout
    assert ONE_SHARD_JOB.search(output)


def test_directory_option_reports_config_in_invoking_directory(study_directory):
    write_config(study_directory, make_config())
    arguments = ["--dry-run", "--directory", "elsewhere"]
    output = run_study(study_directory, *arguments, expect_success=False).stdout
    assert f"but there is {study_directory}/config.yaml" in output
