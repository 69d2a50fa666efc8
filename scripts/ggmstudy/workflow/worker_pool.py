"""Long-lived worker processes, which keep slow imports, Python loops and crashes out of Snakemake.

A worker serves either the built-in components or one set of plug-in files. A plug-in's crash
therefore affects no other, and the libraries in its process can be attributed to it.
"""

import itertools
import os
import shutil
import signal
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

lazy from loky import BrokenProcessPool, ProcessPoolExecutor, cpu_count

from ggmstudy.errors import StudyError
from ggmstudy.plugins.function_spec import FunctionSpec
from ggmstudy.plugins.heartbeat import (
    HEARTBEAT_PATH_VARIABLE,
    has_timed_out,
    read_heartbeat,
    read_progress,
    reset_progress,
    write_heartbeat,
)
from ggmstudy.plugins.import_path import protect_libraries, restore_script_imports
from ggmstudy.plugins.loader import import_entry_point
from ggmstudy.plugins.timeout import kill_child_processes

WORKER_ENVIRONMENT = {
    # One thread each: the workers occupy all cores, and the order of summation stays fixed.
    **{f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMBA")},
    "VECLIB_MAXIMUM_THREADS": "1",
    # Otherwise glibc returns each batch's arrays to the system and page-faults them in again.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
    # Otherwise loky takes large libraries for a memory leak, and restarts the worker.
    "LOKY_MAX_MEMORY_LEAK_SIZE": str(1 << 50),
    "PYTHONHASHSEED": "0",
    "MPLBACKEND": "agg",
}
MAX_IDLE_WORKERS_PER_CORE = 4
PARENT_POLL_SECONDS = 0.2
PROGRESS_POLL_SECONDS = 0.5

type Arguments = tuple[Any, ...]
type RetryPolicy = Callable[[WorkerDiedError, Arguments], Arguments | None]
# It receives the number of replicates that a task has finished so far, and their seconds.
type ProgressCallback = Callable[[int, float], None]


class WorkerDiedError(StudyError):
    """A worker process ended during a task.

    Attributes:
        last_heartbeat: What it was running, if it wrote a heartbeat.
        has_timed_out: Whether it was terminated for exceeding a timeout.
    """

    def __init__(self, last_heartbeat: Any, has_timed_out: bool) -> None:
        super().__init__("A worker process died: it was killed, ran out of memory or crashed.")
        self.last_heartbeat = last_heartbeat
        self.has_timed_out = has_timed_out


class _Worker:
    """An executor of one process.

    It is not a dataclass, which would evaluate the annotations and so import loky during planning.
    """

    def __init__(
        self, plugin_sources: frozenset[str], executor: ProcessPoolExecutor, heartbeat_path: Path
    ) -> None:
        self.plugin_sources = plugin_sources
        self.executor = executor
        self.heartbeat_path = heartbeat_path

    def submit_call(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """Submit a call, which starts the process if it is the first."""
        # A new process inherits the mask, so Ctrl-C during its imports prints no traceback.
        previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            return self.executor.submit(function, *arguments)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)

    def terminate_process(self) -> None:
        self.executor.shutdown(kill_workers=True)


class WorkerPool:
    """Runs functions by entry point, so that only the workers import them.

    Args:
        core_count: The number of tasks that run at once. By default, all available cores.
    """

    def __init__(self, core_count: int | None = None) -> None:
        protect_libraries()
        self.core_count: int = core_count or cpu_count()
        self._dispatcher = ThreadPoolExecutor(self.core_count)
        self._lock = threading.Lock()
        self._worker_ids = itertools.count()
        self._idle_workers: list[_Worker] = []
        self._busy_workers: set[_Worker] = set()
        self._is_stopped = False
        self._temporary_directory = tempfile.mkdtemp(prefix="ggmstudy-")
        self._remove_temporary_directory = weakref.finalize(
            self, shutil.rmtree, self._temporary_directory, ignore_errors=True
        )

    def __enter__(self) -> WorkerPool:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.stop_workers()

    def submit_task(
        self,
        entry_point: str,
        arguments: Arguments,
        functions: Iterable[FunctionSpec] = (),
        retry_policy: RetryPolicy | None = None,
        on_progress: ProgressCallback | None = None,
    ) -> Future[Any]:
        """Schedule a call in a worker.

        Args:
            entry_point: The function of this package to call.
            arguments: Its positional arguments.
            functions: The component functions that it runs, which decide the worker.
            retry_policy: If the worker dies, returns the arguments for another attempt, or None.
            on_progress: Is called while the task runs, and when it has finished.
        """
        plugin_sources = frozenset(
            function.source for function in functions if not function.is_built_in
        )
        return self._dispatcher.submit(
            self._run_task, entry_point, arguments, plugin_sources, retry_policy, on_progress
        )

    def start_workers(self) -> None:
        """Start a worker on every core now, instead of one by one as tasks arrive."""
        workers = [self._acquire_worker(frozenset()) for _ in range(self.core_count)]
        for worker in workers:
            worker.submit_call(os.getpid)
            self._release_worker(worker, is_alive=True)

    def find_stalled_calls(self, min_seconds: float) -> list[Any]:
        """Return the heartbeat of each worker that has been in one call for over `min_seconds`."""
        with self._lock:
            paths = [worker.heartbeat_path for worker in self._busy_workers]
        stalled_calls = []
        for path in paths:
            heartbeat = read_heartbeat(path)
            if heartbeat and time.time() - path.stat().st_mtime > min_seconds:
                stalled_calls.append(heartbeat)
        return stalled_calls

    def stop_workers(self) -> None:
        """Cancel the pending tasks, and kill all workers."""
        with self._lock:
            self._is_stopped = True
            workers = [*self._idle_workers, *self._busy_workers]
            self._idle_workers.clear()
        self._dispatcher.shutdown(wait=False, cancel_futures=True)
        with ThreadPoolExecutor(len(workers) or 1) as threads:
            threads.map(_Worker.terminate_process, workers)
        self._remove_temporary_directory()

    def _run_task(
        self,
        entry_point: str,
        arguments: Arguments,
        plugin_sources: frozenset[str],
        retry_policy: RetryPolicy | None,
        on_progress: ProgressCallback | None,
    ) -> Any:
        while True:
            worker = self._acquire_worker(plugin_sources)
            is_alive = True
            try:
                reset_progress(worker.heartbeat_path)
                future = worker.submit_call(_call_entry_point, entry_point, *arguments)
                is_running = True
                while on_progress and is_running:
                    is_running = bool(wait([future], PROGRESS_POLL_SECONDS).not_done)
                    on_progress(*read_progress(worker.heartbeat_path))
                return future.result()
            except BrokenProcessPool as pool_error:
                is_alive = False
                if "SIGINT" in str(pool_error):
                    self._is_stopped = True
                    raise KeyboardInterrupt from None
                error = WorkerDiedError(
                    read_heartbeat(worker.heartbeat_path), has_timed_out(worker.heartbeat_path)
                )
                retry_arguments = retry_policy(error, arguments) if retry_policy else None
                if retry_arguments is None:
                    raise error from None
                arguments = retry_arguments
            finally:
                self._release_worker(worker, is_alive)

    def _acquire_worker(self, plugin_sources: frozenset[str]) -> _Worker:
        with self._lock:
            if self._is_stopped:
                raise KeyboardInterrupt
            for worker in reversed(self._idle_workers):
                if worker.plugin_sources == plugin_sources:
                    self._idle_workers.remove(worker)
                    break
            else:
                worker = self._create_worker(plugin_sources)
            self._busy_workers.add(worker)
        return worker

    def _create_worker(self, plugin_sources: frozenset[str]) -> _Worker:
        heartbeat_path = Path(self._temporary_directory, f"worker-{next(self._worker_ids)}")
        paths = {HEARTBEAT_PATH_VARIABLE: str(heartbeat_path), "TMPDIR": self._temporary_directory}
        executor = ProcessPoolExecutor(
            max_workers=1,
            initializer=_initialize_worker,
            initargs=(os.getpid(), self._temporary_directory),
            env=WORKER_ENVIRONMENT | paths,
        )
        return _Worker(plugin_sources, executor, heartbeat_path)

    def _release_worker(self, worker: _Worker, is_alive: bool) -> None:
        """Make `worker` idle, and terminate any worker that is dead or surplus."""
        with self._lock:
            self._busy_workers.remove(worker)
            if is_alive and not self._is_stopped:
                self._idle_workers.append(worker)
                if len(self._idle_workers) <= MAX_IDLE_WORKERS_PER_CORE * self.core_count:
                    return
                worker = self._idle_workers.pop(0)
        worker.terminate_process()


def iter_results[T](futures: list[Future[T]]) -> Iterator[T]:
    """Yield the results in order, and empty `futures` so that each result can be freed.

    After an exception, the remaining tasks are cancelled.
    """
    futures.reverse()
    try:
        while futures:
            yield futures.pop().result()
    finally:
        for future in futures:
            future.cancel()


def _call_entry_point(entry_point: str, *arguments: Any) -> Any:
    try:
        return import_entry_point(entry_point)(*arguments)
    except SystemExit as error:  # if it were raised again in a job's thread, Snakemake would hang
        raise StudyError(f"A component called sys.exit({error.code!r}). Remove the call.") from None
    finally:
        write_heartbeat(None)


def _initialize_worker(parent_pid: int, temporary_directory: str) -> None:
    """Make the worker exit with its parent, and exit without a traceback on Ctrl-C."""

    def exit_after_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(PARENT_POLL_SECONDS)
        try:
            kill_child_processes()
            shutil.rmtree(temporary_directory, ignore_errors=True)
        finally:
            os._exit(1)

    restore_script_imports()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
    threading.Thread(target=exit_after_parent, daemon=True).start()
