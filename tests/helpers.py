"""Builders of configs and plug-ins, and ways to run a study in this process or as a command."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from textwrap import dedent

import numpy as np
import pandas as pd
import pytest

from ggmstudy.components.procedures.interface import run_procedure
from ggmstudy.components.registry import ComponentRegistry
from ggmstudy.components.sample import SampleBatch
from ggmstudy.config.loader import validate_section
from ggmstudy.config.schema import Config
from ggmstudy.plugins.loader import import_entry_point
from ggmstudy.simulation.replicates import split_ids
from ggmstudy.simulation.sampling import Sampler, iter_batches
from ggmstudy.workflow.dag import build_dag
from ggmstudy.workflow.jobs import AllocationJob, GatherJob, MatricesJob, ShardJob, SummaryJob
from ggmstudy.workflow.output_status import Invocation
from ggmstudy.workflow.runner import Runner

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
BIN = Path(sys.executable).parent
PAPER_PROCEDURES = ["simultaneous", "bonferroni", "sidak", "holm", "holm_sidak"]
IMPORTS = "import os, sys, time, warnings\nimport numpy as np\nfrom ggmstudy import Fit\n"
COMMAND_TIMEOUT_SECONDS = 900

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="requires the directory ../shared")
needs_r = pytest.mark.skipif(not shutil.which("Rscript"), reason="requires R, with qgraph")


def make_experiment(**changes):
    return {"name": "e", "model": "table1", "n": 20, "procedures": "holm", **changes}


def make_config(replicates=200, **changes):
    """Return the settings of a study with one experiment, to which `changes` apply."""
    return {"replicates": replicates, "experiments": [make_experiment(**changes)]}


def write_config(directory, settings):
    (directory / "config.yaml").write_text(json.dumps(settings))


def write_plugin(text, key="procedures", name="mine", file="mine.py", **entry):
    """Write a file that defines the function `f`, and return the settings that register it."""
    Path(file).parent.mkdir(exist_ok=True)
    Path(file).write_text(text if file.endswith(".R") else f"{IMPORTS}{dedent(text)}\n")
    return {key: [{"name": name, "use": f"{file}:f", **entry}]}


def build_test_dag(settings):
    return build_dag(validate_section(Config, settings))


def plan_shards(settings):
    return {job.path: job.shard for job in build_test_dag(settings).get_jobs(ShardJob)}


def iter_samples(shard, matrices=None):
    """Yield each replicate's matrix index, true matrix and observations."""
    if matrices is None:
        matrices = np.load(shard.cell.matrices_path)
    sampler = Sampler(shard.cell, matrices)
    for batch in iter_batches(shard.cell, shard.replicates.get_ids(), shard.batch_size):
        matrix_indices, _ = split_ids(batch.get_ids())
        for index, data in zip(matrix_indices, sampler.draw_batch(batch).get_data(), strict=True):
            yield index, matrices[index], data


class InlineWorkers:
    """A WorkerPool that runs each task at once, in this process."""

    core_count = 1

    def submit_task(self, entry_point, arguments, functions=(), **options):
        future = Future()
        try:
            future.set_result(import_entry_point(entry_point)(*arguments))
        except Exception as error:
            future.set_exception(error)
        return future


def simulate_study(settings):
    """Run a study in this process and the working directory, and return its tables by name."""
    dag = build_test_dag(settings)
    runner = Runner(dag, Invocation(), InlineWorkers())
    finished_jobs = set()

    def run_jobs(*job_classes):
        jobs = [job for job in dag.jobs.values() if isinstance(job, job_classes)]
        jobs = [job for job in jobs if job not in finished_jobs]
        runner.schedule_jobs(jobs)
        for job in jobs:
            runner.run_job(job)
        finished_jobs.update(jobs)

    run_jobs(MatricesJob, ShardJob, AllocationJob)
    for job in dag.get_jobs(SummaryJob):
        if job.allocation:
            dag.add_second_stage(job)
    run_jobs(MatricesJob, ShardJob, SummaryJob)
    run_jobs(GatherJob)
    return {job.name: pd.read_csv(job.outputs[0]) for job in dag.get_jobs(GatherJob)}


def run_builtin(name, data, seed=0, scores=False, **params):
    """Return a built-in procedure's result on one data set, or on a stack of data sets."""
    procedure = ComponentRegistry().get_procedure(name)
    method = replace(procedure, params=procedure.params | params).method
    batch = SampleBatch.from_data(np.array(data, dtype=float, ndmin=3))
    return run_procedure(method, batch, lambda: np.random.default_rng(seed), scores)


def draw_gaussian_data(concentration, *shape, seed=0):
    covariance = np.linalg.inv(concentration)
    mean = np.zeros(len(covariance))
    return np.random.default_rng(seed).multivariate_normal(mean, covariance, shape)


def read_shared_data(name):
    return pd.read_csv(SHARED / f"data/{name}.csv")


def build_command(program, *arguments):
    return [str(BIN / program), *map(str, arguments)]


def run_command(directory, *arguments, env=None, expect_success=True):
    """Run a program of the virtual environment. The result's `stdout` includes standard error."""
    process = subprocess.run(
        build_command(*arguments),
        cwd=directory,
        env=os.environ | (env or {}),
        text=True,
        timeout=COMMAND_TIMEOUT_SECONDS,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    assert (process.returncode == 0) == expect_success, process.stdout
    return process


def run_study(directory, *arguments, **options):
    return run_command(directory, "ggmstudy", "run", *arguments, **options)


def read_table(directory, name="summary"):
    return pd.read_csv(directory / f"results/tables/{name}.csv")


def read_summary_bytes(directory):
    return (directory / "results/tables/summary.csv").read_bytes()


def snapshot_files(directory, pattern="shards/*/*.npz"):
    """Return the matching result files, each with attributes that change if it is rewritten."""
    paths = (directory / "results").glob(pattern)
    return {(path, path.stat().st_ino, path.stat().st_ctime_ns) for path in paths}


def assert_no_traceback(output):
    assert "Traceback" not in output and 'File "' not in output, output
