import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

from ggmstudy.provenance.index import INDEX_PATH, read_index
from ggmstudy.simulation import shard_reader
from ggmstudy.workflow import shard_groups
from ggmstudy.workflow.jobs import GatherJob, MatricesJob, ShardJob, SummaryJob
from ggmstudy.workflow.output_status import Invocation, scan_outputs
from ggmstudy.workflow.runner import Runner
from helpers import InlineWorkers, build_test_dag, make_config, simulate_study


@pytest.fixture
def dag(study_directory):
    return build_test_dag(make_config(procedures=["holm", "sidak"]))


def run_first_shard(dag):
    """Run the first of the two shards of one group, and return the second."""
    first_job, second_job = dag.get_jobs(ShardJob)
    runner = Runner(dag, Invocation(), InlineWorkers())
    runner.schedule_jobs(dag.jobs.values())
    for job in [*dag.get_jobs(MatricesJob), first_job]:
        runner.run_job(job)
    return second_job


def test_later_run_uses_ready_shard_without_recomputing(dag):
    job = run_first_shard(dag)
    ready_content = Path(f"{job.path}.ready").read_bytes()
    assert not Path(job.path).exists()
    workers_without_tasks = SimpleNamespace(core_count=1)
    Runner(dag, Invocation(), workers_without_tasks).run_job(job)
    assert Path(job.path).read_bytes() == ready_content
    assert not list(Path("results").rglob("*.ready"))


def test_corrupt_ready_shard_is_recomputed(dag):
    job = run_first_shard(dag)
    ready_path = Path(f"{job.path}.ready")
    ready_content = ready_path.read_bytes()
    ready_path.write_bytes(ready_content[:-1])
    Runner(dag, Invocation(), InlineWorkers()).run_job(job)
    assert Path(job.path).read_bytes() == ready_content


def test_index_includes_job_that_finishes_during_scan(dag, monkeypatch):
    runner = Runner(dag, Invocation(), InlineWorkers())
    job_classes = MatricesJob, ShardJob, SummaryJob, GatherJob
    *early_jobs, late_job = (job for job in dag.jobs.values() if isinstance(job, job_classes))
    for job in early_jobs:
        runner.run_job(job)

    def scan_then_finish_job(*arguments):
        status = scan_outputs(*arguments)
        runner.run_job(late_job)
        return status

    with monkeypatch.context() as patch:
        patch.setattr("ggmstudy.workflow.runner.scan_outputs", scan_then_finish_job)
        runner.run_job(dag.producers[INDEX_PATH])
    assert late_job.outputs[0] not in read_index()["artifacts"]
    assert late_job in runner.finish_run().valid_records
    assert late_job.outputs[0] in read_index()["artifacts"]


def test_memory_is_bounded_for_many_procedures_and_levels(study_directory, monkeypatch):
    """With its limits scaled down, the study must not hold all procedures × levels × replicates."""
    alphas = [level / 100 for level in range(1, 41)]
    settings = make_config(20_000, model={"kind": "shifted", "p": 3, "q": 0.5}, alpha=alphas)
    settings["experiments"][0]["procedures"] = "swept"
    settings["procedures"] = {"name": "swept", "adjust": "k_fwer", "sweep": {"k": list(range(12))}}
    dag = build_test_dag(settings)
    jobs = dag.get_jobs(ShardJob)
    total_bytes = sum(job.shard.estimate_bytes() for job in jobs)
    monkeypatch.setattr(shard_groups, "MAX_GROUP_BYTES", total_bytes // len(jobs))
    runner = Runner(dag, Invocation(), InlineWorkers())
    runner.schedule_jobs(jobs)
    for job in [*dag.get_jobs(MatricesJob), jobs[0]]:  # so that no import is traced
        runner.run_job(job)
    tracemalloc.start()
    for job in jobs[1:]:
        runner.run_job(job)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < total_bytes


def test_results_do_not_depend_on_memory_limits(study_directory, monkeypatch):
    settings = make_config(
        procedures=["holm", "sidak", "bh"], alpha=[0.01, 0.1, 0.2], measures="average_precision"
    )
    expected = simulate_study(settings)
    monkeypatch.setattr(shard_groups, "MAX_GROUP_BYTES", 1)
    monkeypatch.setattr(shard_reader, "MAX_LOADED_BYTES", 1)
    for name, table in simulate_study(settings).items():
        pd.testing.assert_frame_equal(table, expected[name], check_exact=True)
