"""Mark the blocks of code that a timeout must not count or must not interrupt.

The markers are apart from `timeout` so that its signal handler can recognise their frames. They are
plain classes because an interrupt could arrive in a frame of `contextlib`.
"""

from contextlib import AbstractContextManager
from types import FrameType


class _Marker:
    """A reentrant context manager that counts the blocks that are open."""

    def __init__(self) -> None:
        self.depth = 0

    def __enter__(self) -> None:
        self.depth += 1

    def __exit__(self, *exception_info: object) -> None:
        self.depth -= 1


_pause_marker = _Marker()
_defer_marker = _Marker()


def pause_timeout() -> AbstractContextManager[None]:
    """Stop the clock during one-time work, such as loading a plug-in. It restarts from zero."""
    return _pause_marker


def defer_timeout() -> AbstractContextManager[None]:
    """Let the block finish before a timeout interrupts. Its time still counts."""
    return _defer_marker


def is_timeout_paused() -> bool:
    """Return True within a `pause_timeout` block."""
    return _pause_marker.depth > 0


def is_timeout_deferred(frame: FrameType | None) -> bool:
    """Return True within a `defer_timeout` block, or if `frame` is entering or exiting a marker."""
    return _defer_marker.depth > 0 or (frame is not None and frame.f_globals is globals())
