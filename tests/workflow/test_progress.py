import pytest

from ggmstudy.workflow.monitor import format_progress
from ggmstudy.workflow.progress import FitProgress
from helpers import make_config, plan_shards


@pytest.fixture
def shards(study_directory):
    return list(plan_shards(make_config(procedures=["holm", "ebic_glasso"])).values())


def test_remaining_time_ignores_start_up(shards):
    progress = FitProgress(core_count=2)
    progress.add_planned_fits(shards[0], 1000)
    record_progress = progress.track_task(shards[:1])
    record_progress(1, 10.0)
    assert format_progress(progress.take_snapshot()) == "1 of 1,000 replicates fitted"
    record_progress(200, 29.9)
    expected = "200 of 1,000 replicates fitted, about 40 s left"
    assert format_progress(progress.take_snapshot()) == expected


def test_slow_procedure_does_not_predict_another(shards):
    fast_shard, slow_shard = shards
    progress = FitProgress()
    progress.add_planned_fits(fast_shard, 1_000_000)
    progress.add_planned_fits(slow_shard, 3)
    progress.track_task([slow_shard])(1, 30.0)
    assert format_progress(progress.take_snapshot()).endswith("at least 60 s left")


def test_retried_task_is_counted_once(shards):
    progress = FitProgress()
    record_progress = progress.track_task(shards[:1])
    for count in 5, 0, 3, 8:
        record_progress(count, 1.0)
    assert progress.take_snapshot().finished_count == 8


def test_fits_that_were_not_needed_leave_the_total(shards):
    progress = FitProgress()
    progress.add_planned_fits(shards[0], 200)
    progress.track_task(shards[:1])(50, 1.0)
    progress.finish_shard(shards[0])
    assert format_progress(progress.take_snapshot()) == "50 of 50 replicates fitted"
