"""Count the fitted replicates, and estimate the remaining time from those that are finished."""

import threading
from collections import defaultdict
from dataclasses import dataclass, field

from ggmstudy.simulation.shard import Shard
from ggmstudy.workflow.worker_pool import ProgressCallback

# The first measurement of each worker includes its imports, which a longer one makes negligible.
MAX_START_UP_SECONDS = 20


@dataclass(frozen=True)
class ProgressSnapshot:
    """The state of a run's fitting.

    Attributes:
        remaining_seconds: The time that the procedures with finished fits still need.
        is_lower_bound: Whether some other procedure has not been timed yet.
    """

    finished_count: int
    total_count: int
    remaining_seconds: float
    is_lower_bound: bool


@dataclass
class _Workload:
    """The fits of one procedure at one p, which are assumed to take equal times."""

    unfinished_shard_count: int = 0
    planned_count: int = 0
    finished_count: int = 0
    report_count: int = 0
    timed_count: int = 0
    timed_seconds: float = 0


@dataclass
class FitProgress:
    """The progress of all fits of one run. Any thread may use it."""

    core_count: int = 1
    _workloads: dict[tuple[str, int], _Workload] = field(
        default_factory=lambda: defaultdict(_Workload)
    )
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def add_planned_fits(self, shard: Shard, count: int) -> None:
        with self._lock:
            workload = self._get_workload(shard)
            workload.unfinished_shard_count += 1
            workload.planned_count += count

    def finish_shard(self, shard: Shard) -> None:
        """Record a finished shard. It may have needed fewer fits than were planned."""
        with self._lock:
            workload = self._get_workload(shard)
            workload.unfinished_shard_count -= 1
            if workload.unfinished_shard_count == 0:
                workload.planned_count = workload.finished_count

    def track_task(self, shards: list[Shard]) -> ProgressCallback:
        """Return the callback of a task that fits the same replicates for each of `shards`."""
        previous_count = 0
        previous_seconds = 0.0

        def record_progress(count: int, seconds: float) -> None:
            nonlocal previous_count, previous_seconds
            if count <= previous_count:  # also while a task that is retried catches up
                return
            new_seconds = max(0, seconds - previous_seconds)
            with self._lock:
                for workload in map(self._get_workload, shards):
                    workload.finished_count += count - previous_count
                    workload.report_count += 1
                    is_warm = previous_count or workload.report_count > self.core_count
                    if is_warm or new_seconds > MAX_START_UP_SECONDS:
                        workload.timed_count += count - previous_count
                        workload.timed_seconds += new_seconds / len(shards)
            previous_count = count
            previous_seconds = seconds

        return record_progress

    def take_snapshot(self) -> ProgressSnapshot:
        finished_count = 0
        remaining_count = 0
        remaining_seconds = 0.0
        is_lower_bound = False
        with self._lock:
            for workload in self._workloads.values():
                count = max(0, workload.planned_count - workload.finished_count)
                finished_count += workload.finished_count
                remaining_count += count
                if workload.timed_count:
                    remaining_seconds += count * workload.timed_seconds / workload.timed_count
                elif count:
                    is_lower_bound = True
        return ProgressSnapshot(
            finished_count=finished_count,
            total_count=finished_count + remaining_count,
            remaining_seconds=remaining_seconds / self.core_count,
            is_lower_bound=is_lower_bound,
        )

    def _get_workload(self, shard: Shard) -> _Workload:
        return self._workloads[shard.procedure_name, shard.cell.p]
