"""Stored fits and `target_se` through Snakemake, and what a run says about them."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from call_counter import LOG_NAME, take_calls, write_counting_plugin
from helpers import (
    COMMAND_TIMEOUT_SECONDS,
    build_command,
    make_config,
    read_summary_bytes,
    read_table,
    run_command,
    run_study,
    simulate_study,
    write_config,
)

pytestmark = pytest.mark.slow
MODEL = {"kind": "shifted", "p": 5, "q": 0.5}


def test_runs_say_what_they_fit_and_why(study_directory):
    body = "if (keys > 2).any(): raise ValueError('too large')"

    def write_settings(replicates, **definition):
        plugin = write_counting_plugin(body=body, on_error="record", **definition)
        write_config(study_directory, make_config(replicates, procedures="mine") | plugin)

    write_settings(400)
    output = run_study(study_directory, "tables").stdout
    failure_count = len(read_table(study_directory, "failures"))
    assert "To fit (no earlier results): 400 replicates of mine." in output
    assert f"mine: {failure_count} of 400 fits failed." in output
    take_calls()

    write_settings(600)
    for options in ["--dry-run"], []:
        output = run_study(study_directory, "tables", *options).stdout
        assert "To fit (more replicates): 200 replicates of mine." in output
        assert "Stored fits are reused: 400 replicates of mine." in output
    assert len(take_calls()) == 200

    write_settings(600, params={"cutoff": 0.1})
    output = run_study(study_directory, "tables", "--dry-run").stdout
    assert "To fit (its function or params changed): 600 replicates of mine." in output

    write_settings(600)
    output = run_study(study_directory, "tables", "--forcerun", "shard").stdout
    assert "To fit (forced): 600 replicates of mine." in output
    assert len(take_calls()) == 600


def test_one_command_runs_both_stages(study_directory):
    targets = {"target_se": {"sensitivity": 0.01}, "max_replicates": 400}
    settings = make_config(60, model=MODEL, n=[8, 2000], procedures=["mine", "holm"], **targets)
    settings |= write_counting_plugin()
    write_config(study_directory, settings)
    assert "A first stage decides" in run_study(study_directory, "--dry-run").stdout
    output = run_study(study_directory, "--cores", "2").stdout
    counts = read_table(study_directory, "replicates")
    assert "To fit (`target_se` of e)" in output
    assert f"e: {(~counts.is_met).sum()} of 2 settings miss `target_se`" in output
    page = (study_directory / "results/report.html").read_text()
    assert "reached the maximum" in page
    summary = read_summary_bytes(study_directory)

    take_calls()
    assert "Nothing to be done" in run_study(study_directory).stdout
    run_command(study_directory, "ggmstudy", "clean")
    write_config(study_directory, settings | {"replicates_per_job": 50})
    run_study(study_directory, "tables", "--cores", "1")
    assert not take_calls()
    assert read_summary_bytes(study_directory) == summary
    assert "all agree" in run_command(study_directory, "ggmstudy", "verify").stdout
    trace = run_command(study_directory, "ggmstudy", "trace", "tables/summary.csv").stdout
    assert "results/allocations/" in trace


def test_timeouts_are_counted_and_retried(study_directory):
    # No dependency records the priority, so it stands for a machine that is busy in one run.
    body = f"time.sleep(60 * (keys[0] > 1) * (os.nice(0) > {os.nice(0)}))"
    plugin = write_counting_plugin(body=body, timeout=2)
    write_config(study_directory, make_config(10, procedures="mine") | plugin)
    command = ["nice", "-n", "1", *build_command("ggmstudy", "run", "tables")]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    count = len(read_table(study_directory, "failures"))
    assert f"mine: {count} of 10 fits failed, of which {count} timed out." in output
    take_calls()
    output = run_study(study_directory, "tables", "--config", "retry_timeouts=true").stdout
    assert f"To fit (timeouts are retried): {count} replicates of mine." in output
    assert len(take_calls()) == count
    assert set(read_table(study_directory).failed) == {0}


def test_killed_run_loses_at_most_one_job(study_directory):
    plugin = write_counting_plugin(body="time.sleep(0.02)")
    settings = make_config(400, model=MODEL | {"matrices": "each"}, procedures="mine") | plugin
    write_config(study_directory, settings | {"replicates_per_job": 40})
    command = build_command("ggmstudy", "run", "tables", "--cores", "2")
    process = subprocess.Popen(command, start_new_session=True, stderr=subprocess.DEVNULL)
    log = Path(LOG_NAME)
    deadline = time.monotonic() + COMMAND_TIMEOUT_SECONDS
    while not log.exists() or len(set(log.read_text().split())) < 150:
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.01)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    first_calls = take_calls()
    run_study(study_directory, "tables")
    second_calls = take_calls()
    assert len(first_calls | second_calls) == 400 > len(first_calls)
    assert len(first_calls & second_calls) <= 40
    summary = read_summary_bytes(study_directory)
    Path("results").rename("killed")
    simulate_study(settings)
    assert read_summary_bytes(study_directory) == summary
