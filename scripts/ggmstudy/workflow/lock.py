"""Allow one command at a time to modify a study directory."""

from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from ggmstudy.errors import StudyError

LOCK_PATH = ".snakemake/ggmstudy.lock"


@contextmanager
def lock_study_directory() -> Iterator[None]:
    """Hold an operating-system lock, which is released however the process ends.

    Raises:
        StudyError: If another process holds the lock, or the directory is not writable.
    """
    lock = FileLock(LOCK_PATH, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise StudyError("Another run is using this directory. Wait for it, or stop it.") from None
    except OSError as error:
        raise StudyError(f"Cannot write in this directory: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()
