"""A run on a real one-node Slurm cluster, in a private network namespace."""

import importlib.util
import os
import re
import shutil
from contextlib import chdir

import pytest

from call_counter import take_calls, write_counting_plugin
from helpers import (
    PAPER_PROCEDURES,
    SHARED,
    build_command,
    make_config,
    read_summary_bytes,
    read_table,
    run_command,
    run_study,
    simulate_study,
    write_config,
    write_plugin,
)

WITH_SLURM = SHARED / "tools/with-slurm"
LOGGING_DISTRIBUTION = """
def f(concentration, n, rng):
    with open("draws.log", "a") as log:
        log.write(f"{os.getppid()}\\n")
    return rng.normal(size=(n, 7))
"""
SNAKEMAKE_OPTIONS = """
    --profile profiles/slurm --slurm-no-account --slurm-status-command squeue
    --slurm-init-seconds-before-status-checks 2 --seconds-between-status-checks 2
    --group-components shards=7 --set-resources shard:runtime=10 --config seed=2017
"""
RUN_THEN_LIST_JOBS = '"$@" && squeue --noheader --states=all --format="limits %l %m %c"'

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not (shutil.which("slurmctld") and WITH_SLURM.exists() and os.geteuid() == 0),
        reason="requires root, Slurm, and the script that starts a one-node cluster",
    ),
    pytest.mark.skipif(
        not importlib.util.find_spec("snakemake_executor_plugin_slurm"),
        reason="requires the slurm extra",
    ),
]


def test_slurm_run_draws_each_cell_once_and_matches_local_run(study_directory):
    run_command(study_directory, "ggmstudy", "init", "cluster")
    cluster_directory = study_directory / "cluster"
    settings = make_config(5000, n=[20, 30], procedures=PAPER_PROCEDURES[:3], distribution="mine")
    for directory in (study_directory, cluster_directory):
        with chdir(directory):
            settings |= write_plugin(LOGGING_DISTRIBUTION, "distributions", file="logged.py")
    write_config(study_directory, settings)
    run_study(study_directory, "tables")

    # The summaries agree only if `--config seed=2017`, the default seed, reaches the cluster jobs.
    write_config(cluster_directory, settings | {"seed": 1, "replicates_per_job": 3000})
    snakemake = build_command("snakemake", "tables", *SNAKEMAKE_OPTIONS.split())
    shell = ["sh", "-c", RUN_THEN_LIST_JOBS, "sh"]
    output = run_command(cluster_directory, WITH_SLURM, *shell, *snakemake).stdout
    assert read_summary_bytes(cluster_directory) == read_summary_bytes(study_directory)
    # Each of two jobs has six shards. Their time limits add up, and their memory limits do not.
    assert re.findall("limits (.*)", output) == 2 * ["1:00:00 3000M 2"], output
    parent_pids = (cluster_directory / "draws.log").read_text().splitlines()
    # The determinism check adds two draws in each of 16 tasks, and up to 30 in each of 4 workers.
    assert 10_000 <= len(parent_pids) <= 10_000 + 2 * 16 + 30 * 4
    assert len(set(parent_pids)) == 2  # one Snakemake process for each cluster job


def test_both_stages_run_on_the_cluster_and_share_stored_fits(study_directory):
    run_command(study_directory, "ggmstudy", "init", ".")
    model = {"kind": "shifted", "p": 5, "q": 0.5}
    settings = make_config(40, model=model, procedures="mine", target_se={"sensitivity": 0.04})
    settings |= write_counting_plugin(body="sample.rng") | {"replicates_per_job": 100}
    write_config(study_directory, settings)
    command = build_command("snakemake", "tables", *SNAKEMAKE_OPTIONS.split())
    run_command(study_directory, WITH_SLURM, *command)
    (replicate_count,) = read_table(study_directory, "replicates").replicates
    calls = take_calls()
    assert 40 < replicate_count <= len(calls)
    assert sum(count > 1 for count in calls.values()) <= 1 + replicate_count / 100  # the checks
    summary = read_summary_bytes(study_directory)
    shutil.rmtree("results")
    simulate_study(settings)
    assert read_summary_bytes(study_directory) == summary


def test_run_command_takes_cores_from_profile(study_directory):
    run_command(study_directory, "ggmstudy", "init", ".")
    write_config(study_directory, make_config())
    # The shard asks for two threads, which Snakemake limits to `cores`.
    profile = study_directory / "profiles/slurm/config.yaml"
    profile.write_text(profile.read_text().replace("\ncores: 2", "\ncores: 1"))
    command = build_command("ggmstudy", "run", "tables", *SNAKEMAKE_OPTIONS.split())
    shell = ["sh", "-c", RUN_THEN_LIST_JOBS, "sh"]
    output = run_command(study_directory, WITH_SLURM, *shell, *command).stdout
    assert re.findall("limits (.*)", output) == ["10:00 3000M 1"], output
