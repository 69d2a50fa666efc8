"""Show a run's progress, as a bar on a terminal or else as plain lines, and name stalled calls."""

import logging
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from ggmstudy.formatting import format_duration, format_list
from ggmstudy.workflow.progress import FitProgress, ProgressSnapshot
from ggmstudy.workflow.worker_pool import WorkerPool

POLL_SECONDS = 0.5
MIN_LINE_INTERVAL_SECONDS = 5
LINE_INTERVAL_FRACTION = 0.1  # of the time so far, so that a long run's log stays short
STALL_SECONDS = 30  # in one call, after which a component is named; and again at each doubling


class Monitor:
    """A thread that reports on a local run until it is stopped.

    Args:
        progress: The run's fits.
        workers: The pool in which they run.
        log: Prints a line.
        terminal_handler: The handler that prints those lines, if its stream is a terminal.
    """

    def __init__(
        self,
        progress: FitProgress,
        workers: WorkerPool,
        log: Callable[[str], None],
        terminal_handler: logging.StreamHandler | None = None,
    ) -> None:
        self._progress = progress
        self._workers = workers
        self._log = log
        self._terminal_handler = terminal_handler
        self._bar: Progress | None = None
        self._stall_seconds = STALL_SECONDS
        self._start_time = time.monotonic()
        self._next_line_time = self._start_time + MIN_LINE_INTERVAL_SECONDS
        self._stop_requested = threading.Event()
        self._thread = threading.Thread(target=self._poll_progress, daemon=True)
        self._thread.start()

    @property
    def is_fitting(self) -> bool:
        snapshot = self._progress.take_snapshot()
        return snapshot.finished_count < snapshot.total_count

    def stop_reporting(self) -> None:
        self._stop_requested.set()
        self._thread.join()

    def _poll_progress(self) -> None:
        with suppress(OSError):  # the workers' files are removed when the run ends
            while not self._stop_requested.wait(POLL_SECONDS):
                if not self.is_fitting:
                    self._hide_bar()
                elif self._terminal_handler:
                    self._update_bar(self._terminal_handler, self._progress.take_snapshot())
                elif time.monotonic() >= self._next_line_time:
                    self._log(format_progress(self._progress.take_snapshot()))
                    interval = LINE_INTERVAL_FRACTION * (time.monotonic() - self._start_time)
                    self._next_line_time = time.monotonic() + max(
                        MIN_LINE_INTERVAL_SECONDS, interval
                    )
                self._report_stalled_calls()
        self._hide_bar()

    def _update_bar(self, handler: logging.StreamHandler, snapshot: ProgressSnapshot) -> None:
        if self._bar is None:
            self._bar = Progress(
                BarColumn(),
                TaskProgressColumn(),
                TextColumn("{task.description}"),
                console=Console(file=handler.stream),
                auto_refresh=False,
                transient=True,
            )
            self._task_id = self._bar.add_task("")
            self._bar.start()
            self._terminal = handler.setStream(sys.stderr)  # which now prints above the bar
        self._bar.update(
            self._task_id,
            completed=snapshot.finished_count,
            total=snapshot.total_count,
            description=format_progress(snapshot),
            refresh=True,
        )

    def _hide_bar(self) -> None:
        if self._bar and self._terminal_handler:
            self._terminal_handler.setStream(self._terminal)
            self._bar.stop()
            self._bar = None

    def _report_stalled_calls(self) -> None:
        calls = self._workers.find_stalled_calls(self._stall_seconds)
        if components := sorted({str(call) for call in calls}):
            self._log(
                f"Still waiting after {self._stall_seconds} s for one call of: "
                f"{format_list(components)}. With a `timeout`, a procedure's slow replicates count "
                "as failed fits."
            )
            self._stall_seconds *= 2


def format_progress(snapshot: ProgressSnapshot) -> str:
    text = f"{snapshot.finished_count:,} of {snapshot.total_count:,} replicates fitted"
    if snapshot.remaining_seconds < 1:
        return text
    qualifier = "at least" if snapshot.is_lower_bound else "about"
    return f"{text}, {qualifier} {format_duration(snapshot.remaining_seconds)} left"
