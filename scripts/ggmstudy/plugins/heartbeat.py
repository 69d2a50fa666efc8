"""Record what a worker process is running, so that a hang or a crash can be attributed to it."""

import os
import pickle
import struct
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

# The environment variable with the path of a worker's heartbeat file. Only workers have it.
HEARTBEAT_PATH_VARIABLE = "GGMSTUDY_HEARTBEAT"
_TIMEOUT_LOG_SUFFIX = ".timeout"
_PROGRESS_SUFFIX = ".progress"
_PROGRESS_FORMAT = struct.Struct("qd")


def write_heartbeat(activity: object) -> None:
    """Record the picklable `activity` that this worker starts next. Do nothing elsewhere."""
    descriptor = _open_worker_file(suffix="")
    if descriptor is not None:
        with suppress(OSError):
            os.pwrite(descriptor, pickle.dumps(activity), 0)


def read_heartbeat(heartbeat_path: Path) -> Any:
    """Return a worker's last activity, or None if its file is missing or is being written."""
    try:
        return pickle.loads(heartbeat_path.read_bytes())
    except Exception:  # a partly written pickle can raise any exception
        return None


class ProgressReporter:
    """Records how many replicates the worker's current task has finished."""

    def __init__(self) -> None:
        self._count = 0
        self._start_time = time.perf_counter()

    def add_replicates(self, count: int) -> None:
        self._count += count
        descriptor = _open_worker_file(_PROGRESS_SUFFIX)
        if descriptor is not None:
            seconds = time.perf_counter() - self._start_time
            with suppress(OSError):
                os.pwrite(descriptor, _PROGRESS_FORMAT.pack(self._count, seconds), 0)


def read_progress(heartbeat_path: Path) -> tuple[int, float]:
    """Return the number of replicates that a worker's task has finished, and their seconds."""
    try:
        return _PROGRESS_FORMAT.unpack(heartbeat_path.with_suffix(_PROGRESS_SUFFIX).read_bytes())
    except OSError, struct.error:  # it has reported none
        return 0, 0.0


def reset_progress(heartbeat_path: Path) -> None:
    """Erase what a worker reported for its previous task."""
    with suppress(OSError):
        os.truncate(heartbeat_path.with_suffix(_PROGRESS_SUFFIX), 0)


def open_timeout_log() -> int | None:
    """Return the descriptor of the file that is written just before a timeout ends this worker.

    Outside a worker, return None.
    """
    return _open_worker_file(_TIMEOUT_LOG_SUFFIX)


def has_timed_out(heartbeat_path: Path) -> bool:
    """Return True if a timeout ended the worker that wrote `heartbeat_path`."""
    log_path = heartbeat_path.with_suffix(_TIMEOUT_LOG_SUFFIX)
    return log_path.exists() and log_path.stat().st_size > 0


@cache
def _open_worker_file(suffix: str) -> int | None:
    heartbeat_path = os.environ.get(HEARTBEAT_PATH_VARIABLE)
    if not heartbeat_path:
        return None
    return os.open(heartbeat_path + suffix, os.O_WRONLY | os.O_CREAT, 0o600)
