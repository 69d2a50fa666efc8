import io
import logging
import queue
import time

import pytest

from ggmstudy.simulation.planner import SIMULATE_SHARDS
from ggmstudy.simulation.sampling import iter_batches
from ggmstudy.workflow import monitor
from ggmstudy.workflow.jobs import MatricesJob, ShardJob
from ggmstudy.workflow.output_status import Invocation
from ggmstudy.workflow.progress import FitProgress
from ggmstudy.workflow.runner import Runner
from ggmstudy.workflow.worker_pool import WorkerPool
from helpers import InlineWorkers, build_test_dag, make_config, plan_shards, write_plugin

TIMEOUT_SECONDS = 120


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.slow
def test_plain_lines_count_running_fits_and_name_a_stalled_procedure(study_directory, monkeypatch):
    monkeypatch.setattr(monitor, "STALL_SECONDS", 2)
    monkeypatch.setattr(monitor, "MIN_LINE_INTERVAL_SECONDS", 0)
    source = """
    CALLS = []
    def f(sample):
        CALLS.append(1)
        time.sleep(600 * (len(CALLS) > 2))
        return sample.p_values
    """
    dag = build_test_dag(make_config(procedures="mine") | write_plugin(source))
    Runner(dag, Invocation(), InlineWorkers()).run_job(*dag.get_jobs(MatricesJob))
    (shard,) = (job.shard for job in dag.get_jobs(ShardJob))
    batches = list(iter_batches(shard.cell, shard.replicates.get_ids(), 1))
    progress = FitProgress()
    progress.add_planned_fits(shard, 200)
    messages = queue.Queue()
    expected_texts = {"2 of 200 replicates fitted", "for one call of: Procedure mine"}
    deadline = time.monotonic() + TIMEOUT_SECONDS
    with WorkerPool(1) as workers:
        on_progress = progress.track_task([shard])
        workers.submit_task(SIMULATE_SHARDS, ([shard], batches), on_progress=on_progress)
        reporter = monitor.Monitor(progress, workers, messages.put)
        while expected_texts and time.monotonic() < deadline:
            message = messages.get(timeout=TIMEOUT_SECONDS)
            expected_texts = {text for text in expected_texts if text not in message}
        reporter.stop_reporting()
    assert not expected_texts


def test_terminal_gets_a_bar_and_its_stream_back(study_directory, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(monitor, "POLL_SECONDS", 0.01)
    (shard,) = plan_shards(make_config()).values()
    progress = FitProgress()
    progress.add_planned_fits(shard, 200)
    progress.track_task([shard])(50, 1.0)
    terminal = Terminal()
    handler = logging.StreamHandler(terminal)
    lines = []
    deadline = time.monotonic() + TIMEOUT_SECONDS
    with WorkerPool(1) as workers:
        reporter = monitor.Monitor(progress, workers, lines.append, handler)
        while "50 of 200" not in terminal.getvalue() and time.monotonic() < deadline:
            time.sleep(0.01)
        reporter.stop_reporting()
    assert all(text in terminal.getvalue() for text in ("━", "25%", "50 of 200 replicates fitted"))
    assert handler.stream is terminal
    assert not lines
