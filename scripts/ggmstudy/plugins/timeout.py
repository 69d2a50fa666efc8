"""Interrupt a call that exceeds its timeout, and kill the processes that it started."""

import faulthandler
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from types import FrameType

lazy import psutil

from ggmstudy.plugins.heartbeat import open_timeout_log
from ggmstudy.plugins.timeout_markers import is_timeout_deferred, is_timeout_paused

_POLL_SECONDS = 0.02
# Compiled code may never handle the signal. This long after the deadline, the worker exits.
_GRACE_SECONDS = 1
# An import and Numba's compiler run once, so their time is not a replicate's. Neither has a hook
# for `pause_timeout`, so they are recognised on the stack by (module, function).
_THIRD_PARTY_LOADERS = {
    ("importlib._bootstrap", "_find_and_load"),
    ("numba.core.dispatcher", "compile"),
}


class _TimeoutInterrupt(BaseException):
    """Not an `Exception`, so that a plug-in's `except Exception` does not catch it."""


class _Watchdog(threading.Thread):
    """Signals the thread that created it, repeatedly, once the deadline has passed."""

    def __init__(self, timeout_seconds: float) -> None:
        super().__init__(daemon=True)
        self.has_expired = False
        self.may_interrupt = True
        self._timeout_seconds = timeout_seconds
        self._target_thread_id = threading.get_ident()
        self._stop_requested = threading.Event()
        # This imports psutil here, because a plug-in's import path may be in effect later.
        self._process = psutil.Process()
        self._reset_deadline()

    def run(self) -> None:
        while not self._stop_requested.wait(min(_POLL_SECONDS, self._timeout_seconds)):
            if not self.has_expired and self._is_target_loading():
                self._reset_deadline()
            elif time.monotonic() > self._deadline:
                self.has_expired = True
                _kill_descendants(self._process)
                signal.pthread_kill(self._target_thread_id, signal.SIGALRM)

    def stop_polling(self) -> None:
        self._stop_requested.set()
        self.join()
        faulthandler.cancel_dump_traceback_later()

    def handle_signal(self, signal_number: int, frame: FrameType | None) -> None:
        # A deferred interrupt is not lost, because the signal is repeated.
        if self.may_interrupt and not is_timeout_deferred(frame):
            raise _TimeoutInterrupt

    def _reset_deadline(self) -> None:
        timeout_log = open_timeout_log()
        if timeout_log is not None:
            # Unlike this thread, faulthandler's timer runs without the global interpreter lock.
            faulthandler.dump_traceback_later(
                self._timeout_seconds + _GRACE_SECONDS, exit=True, file=timeout_log
            )
        self._deadline = time.monotonic() + self._timeout_seconds

    def _is_target_loading(self) -> bool:
        stack = traceback.walk_stack(sys._current_frames()[self._target_thread_id])
        return is_timeout_paused() or any(
            (frame.f_globals.get("__name__"), frame.f_code.co_name) in _THIRD_PARTY_LOADERS
            for frame, _ in stack
        )


def run_with_timeout[T](seconds: float, function: Callable[[], T]) -> T | None:
    """Call `function` with a timeout. Only the main thread may call this.

    On a timeout, every child process is killed. If `function` is in compiled code that does not
    handle signals, a worker process exits instead of returning (see `heartbeat.has_timed_out`).

    Args:
        seconds: The timeout. Imports, Numba compilation and `pause_timeout` blocks restart it.
        function: The function to call, without arguments.

    Returns:
        The result of `function`, or None if it timed out.
    """
    watchdog = _Watchdog(seconds)
    signal.signal(signal.SIGALRM, watchdog.handle_signal)
    result = None
    try:
        try:
            watchdog.start()
            result = function()
        finally:
            watchdog.may_interrupt = False
    except BaseException:
        # After the deadline, any exception may be a consequence of a killed child process.
        if not watchdog.has_expired:
            raise
    finally:
        watchdog.stop_polling()
    return None if watchdog.has_expired else result


def kill_child_processes() -> None:
    """Kill every descendant of this process."""
    _kill_descendants(psutil.Process())


def _kill_descendants(process: psutil.Process) -> None:
    for child in process.children(recursive=True):
        with suppress(psutil.Error):
            child.kill()
