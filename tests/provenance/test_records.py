from pathlib import Path

import pytest

from ggmstudy.provenance.records import RecordCache
from ggmstudy.workflow.jobs import MatricesJob, ShardJob, SummaryJob
from helpers import build_test_dag, make_config, simulate_study


@pytest.fixture
def jobs(study_directory):
    """The finished matrices, shard and summary jobs of a study. Each reads the previous one."""
    simulate_study(make_config())
    dag = build_test_dag(make_config())
    return [*dag.get_jobs(MatricesJob), *dag.get_jobs(ShardJob), *dag.get_jobs(SummaryJob)]


def test_edited_output_has_valid_record_but_is_not_current(jobs):
    _, shard_job, _ = jobs
    Path(shard_job.path).write_text("edited")
    records = RecordCache(jobs)
    assert records.get_valid_record(shard_job)
    assert [records.is_current(job) for job in jobs] == [True, False, True]


@pytest.mark.parametrize("text", ["", "[]", "{}"])
def test_corrupt_record_invalidates_job_and_its_descendants(jobs, text):
    _, shard_job, _ = jobs
    Path(shard_job.record_path).write_text(text)
    records = RecordCache(jobs)
    assert [records.is_current(job) for job in jobs] == [True, False, False]
