"""A replicate that exceeds its timeout is a failed fit, whatever it is blocked in."""

import time
from pathlib import Path

import psutil
import pytest

from ggmstudy.plugins.timeout import run_with_timeout
from ggmstudy.plugins.timeout_markers import defer_timeout, pause_timeout
from helpers import (
    make_config,
    needs_r,
    read_table,
    run_command,
    run_study,
    simulate_study,
    write_config,
    write_plugin,
)

pytestmark = pytest.mark.usefixtures("study_directory")

TIMEOUT_SECONDS = 0.5
REPLICATE_COUNT = 12
BLOCKING_THRESHOLD = 0.15  # a plug-in blocks if the p-value of the first pair is at most this
CATCH_ALL_LOOP = """while True:
            try: time.sleep(1)
            except Exception: pass"""


@pytest.fixture(autouse=True)
def protect_existing_children(monkeypatch):
    """Keep a timeout in this process from killing the processes that other tests started."""
    list_children = psutil.Process.children
    existing = set(psutil.Process().children(recursive=True))

    def list_new_children(process, recursive=False):
        return [child for child in list_children(process, recursive) if child not in existing]

    monkeypatch.setattr(psutil.Process, "children", list_new_children)


def make_blocking_config(statement):
    source = (
        "def f(sample):\n"
        f"    if sample.p_values[0, 0] <= {BLOCKING_THRESHOLD}:\n"
        f"        {statement}\n"
        "    return sample.p_values"
    )
    plugin = write_plugin(source, timeout=TIMEOUT_SECONDS)
    return make_config(REPLICATE_COUNT, procedures=["simultaneous", "mine"]) | plugin


def assert_only_blocked_replicates_failed(tables):
    reference_config = make_config(
        REPLICATE_COUNT, procedures="simultaneous", alpha=BLOCKING_THRESHOLD, edges=True
    )
    blocked_fraction = simulate_study(reference_config)["edges"].estimate[0]
    blocked_count = round(REPLICATE_COUNT * blocked_fraction)
    assert 0 < blocked_count < REPLICATE_COUNT
    failure_counts = tables["summary"].groupby("procedure").failed.first()
    assert failure_counts.to_dict() == {"mine": blocked_count, "simultaneous": 0}
    assert (tables["differences"].estimate == 0).all()


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_result_and_exception_pass_through():
    assert run_with_timeout(60, lambda: 3) == 3
    with pytest.raises(ZeroDivisionError):
        run_with_timeout(60, lambda: 1 / 0)


def test_paused_block_is_not_counted():
    completed_steps = []

    def run_paused_step():
        with pause_timeout():
            time.sleep(2 * TIMEOUT_SECONDS)
        completed_steps.append("load")
        time.sleep(60)
        completed_steps.append("block")

    run_with_timeout(TIMEOUT_SECONDS, run_paused_step)
    assert completed_steps == ["load"]


def test_deferred_block_finishes_before_the_interrupt():
    completed_steps = []

    def run_deferred_step():
        with defer_timeout():
            time.sleep(0.3)
            completed_steps.append("switch")
        time.sleep(60)
        completed_steps.append("block")

    run_with_timeout(0.05, run_deferred_step)
    assert completed_steps == ["switch"]


@pytest.mark.slow
@pytest.mark.parametrize("statement", ["time.sleep(600)", CATCH_ALL_LOOP], ids=["sleep", "loop"])
def test_python_code_is_interrupted(statement):
    assert_only_blocked_replicates_failed(simulate_study(make_blocking_config(statement)))


@pytest.mark.slow
def test_subprocess_is_killed():
    config = make_blocking_config("os.system('sleep 600 & echo $! >> pids; wait')")
    assert_only_blocked_replicates_failed(simulate_study(config))
    pids = [int(line) for line in Path("pids").read_text().split()]
    assert pids
    assert not any(map(is_alive, pids))


@pytest.mark.slow
def test_worker_blocked_in_compiled_code_is_replaced(study_directory):
    write_config(study_directory, make_blocking_config("sum(range(10**13))"))
    run_study(study_directory, "tables")
    assert "all agree" in run_command(study_directory, "ggmstudy", "verify", "--all").stdout
    tables = {name: read_table(study_directory, name) for name in ("summary", "differences")}
    assert_only_blocked_replicates_failed(tables)


@needs_r
@pytest.mark.slow
def test_r_code_is_interrupted():
    source = f"""f <- function(data) {{
      r <- -cov2cor(solve(cov(data))); diag(r) <- 0
      p <- 2 * pt(-abs(r) * sqrt(13 / (1 - r^2)), 13)
      if (p[1, 2] <= {BLOCKING_THRESHOLD}) repeat {{}}
      list(p_values = p)
    }}"""
    config = make_config(REPLICATE_COUNT, procedures=["simultaneous", "mine"])
    config |= write_plugin(source, "procedures", "mine", "mine.R", timeout=TIMEOUT_SECONDS)
    assert_only_blocked_replicates_failed(simulate_study(config))


@pytest.mark.slow
def test_loading_and_importing_are_not_counted():
    Path("slow.py").write_text("import time\ntime.sleep(1)\n")
    source = "time.sleep(1)\ndef f(sample):\n    import slow\n    return sample.p_values"
    config = make_config(4, procedures="mine") | write_plugin(source, timeout=TIMEOUT_SECONDS)
    assert set(simulate_study(config)["summary"].failed) == {0}
