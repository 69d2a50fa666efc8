"""Compute a shard group: the shards that share one draw of their samples."""

import io
import threading
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field
from itertools import pairwise
from math import ceil

import numpy as np

from ggmstudy.errors import InvalidOutputError, StudyError
from ggmstudy.plugins.dependencies import RuntimeDependencies
from ggmstudy.provenance.records import JobResult
from ggmstudy.simulation.accumulator import ShardResult
from ggmstudy.simulation.failures import ComponentCall, ComponentError
from ggmstudy.simulation.fit_files import read_fit_index
from ggmstudy.simulation.planner import EVALUATE_STORED_FITS, FIT_REPLICATES, SIMULATE_SHARDS
from ggmstudy.simulation.sampling import iter_batches, load_matrices
from ggmstudy.simulation.serialization import encode_ids, encode_shard
from ggmstudy.simulation.shard import Shard
from ggmstudy.stats.pairs import Array, count_pairs
from ggmstudy.workflow.fit_store import FitStore
from ggmstudy.workflow.progress import FitProgress
from ggmstudy.workflow.worker_pool import Arguments, WorkerDiedError, WorkerPool, iter_results

TASKS_PER_CORE = 2
MAX_GROUP_BYTES = 100_000_000  # of the shards that are computed at once
MAX_PAIRS_IN_FIT_TASK = 2_000_000  # over its replicates, which bounds its memory and its file
# A timeout may kill the worker, after which its whole task is redone. So such tasks stay small.
MAX_TASK_SIZE_WITH_TIMEOUT = 100


def get_group_key(shard: Shard) -> str:
    """Return a key that is equal for the shards that one worker can compute from one draw.

    They have the same samples and the same plug-ins. A procedure runs alone if it is a plug-in or
    its fits are stored, so that its crash or timeout affects no other.
    """
    plugins = [function for function in shard.functions if not function.is_built_in]
    runs_alone = shard.fit_directory or shard.method.procedure in plugins
    cell = shard.cell
    samples = cell.matrices_path, cell.seed, cell.segment_size, shard.replicates, shard.batch_size
    return repr((samples, plugins, shard if runs_alone else None))


def count_shards_within_memory(shards: Iterable[Shard]) -> int:
    """Return how many leading shards can be in memory at once. It is at least one."""
    byte_counts = np.cumsum([shard.estimate_bytes() for shard in shards])
    return max(1, np.count_nonzero(byte_counts <= MAX_GROUP_BYTES).item())


@dataclass(frozen=True)
class ShardComputer:
    """Computes shards in a pool of workers. Any thread may use it.

    Attributes:
        require_unchanged: Raises if the code or files behind some fits have changed, so that those
            fits are not saved.
    """

    workers: WorkerPool
    fit_store: FitStore = field(default_factory=FitStore)
    progress: FitProgress = field(default_factory=FitProgress)
    require_unchanged: Callable[[Shard, RuntimeDependencies], None] = lambda *_: None
    _fit_locks: dict[object, threading.Lock] = field(default_factory=dict)

    def compute_group(
        self, shards: dict[str, Shard], timed_out_ids: Collection[int] = ()
    ) -> dict[str, JobResult]:
        """Compute the shards of one group, with their replicates divided among all workers.

        Args:
            shards: The shards, by path.
            timed_out_ids: The replicates to count as timed out without running them.

        Returns:
            The result of each shard, by path.

        Raises:
            ComponentError: If a component fails. It identifies the shard.
        """
        group = list(shards.values())
        try:
            if group[0].fit_directory:
                results = [self._compute_from_stored_fits(shard, timed_out_ids) for shard in group]
            else:
                results = self._simulate_shards(group)
        except WorkerDiedError as error:
            if isinstance(error.last_heartbeat, ComponentCall):
                raise ComponentError(str(error), error.last_heartbeat) from error
            raise
        return {path: _encode_result(path, shards[path], results.pop(0)) for path in shards}

    def _simulate_shards(self, group: list[Shard]) -> list[ShardResult]:
        shard = group[0]
        batches = list(iter_batches(shard.cell, shard.replicates.get_ids(), shard.batch_size))
        futures = [
            self.workers.submit_task(
                SIMULATE_SHARDS,
                (group, batches[task_slice]),
                shard.functions,
                on_progress=self.progress.track_task(group),
            )
            for task_slice in self._split_tasks(len(batches))
        ]
        results = [ShardResult() for _ in group]
        for task_results in iter_results(futures):
            for result, task_result in zip(results, task_results, strict=True):
                result.merge_from(task_result)
        return results

    def _compute_from_stored_fits(
        self, shard: Shard, timed_out_ids: Collection[int]
    ) -> ShardResult:
        matrices = load_matrices(shard.cell)
        # Experiments that differ only in their evaluation need the same fits.
        lock_key = shard.fit_directory, shard.replicates.start
        with self._fit_locks.setdefault(lock_key, threading.Lock()):
            selection = self.fit_store.select_fits(shard, matrices)
            if len(selection.missing_ids):
                self._fit_replicates(shard, selection.missing_ids, timed_out_ids)
                selection = self.fit_store.select_fits(shard, matrices)
        if len(selection.missing_ids):
            raise StudyError(
                f"The new fits of {shard.procedure_name} cannot be used, because "
                f"{selection.rejection or 'their files changed'} during the run. Run it again."
            )

        files = list(selection.ids_by_path.items())
        futures = [
            self.workers.submit_task(
                EVALUATE_STORED_FITS, (shard, dict(files[task_slice])), shard.functions
            )
            for task_slice in self._split_tasks(len(files))
        ]
        result = ShardResult(dependencies=selection.dependencies)
        for task_result in iter_results(futures):
            result.merge_from(task_result)
        return result

    def _fit_replicates(self, shard: Shard, ids: Array, timed_out_ids: Collection[int]) -> None:
        """Fit the replicates `ids`, and save each task's fits as soon as they arrive."""
        max_task_size = max(1, MAX_PAIRS_IN_FIT_TASK // count_pairs(shard.cell.p))
        if shard.method.timeout:
            max_task_size = min(max_task_size, MAX_TASK_SIZE_WITH_TIMEOUT)
        unsubmitted = [ids[part] for part in self._split_tasks(len(ids), max_task_size)]
        ids_by_future: dict[Future[bytes], Array] = {}
        missing_count = len(ids)
        try:
            while missing_count:
                # Few tasks are submitted at once, so that unsaved results cannot fill the memory.
                while unsubmitted and len(ids_by_future) < TASKS_PER_CORE * self.workers.core_count:
                    task_ids = unsubmitted.pop(0)
                    future = self.workers.submit_task(
                        FIT_REPLICATES,
                        (shard, task_ids, timed_out_ids),
                        shard.functions,
                        retry_policy=_skip_timed_out_replicate,
                        on_progress=self.progress.track_task([shard]),
                    )
                    ids_by_future[future] = task_ids
                finished, _ = wait(ids_by_future, return_when=FIRST_COMPLETED)
                # An error is raised only once the earlier tasks are saved, and so always the first.
                oldest = next(iter(ids_by_future))
                future = next((task for task in finished if not task.exception()), oldest)
                content = future.result()
                index = read_fit_index(io.BytesIO(content))
                self.require_unchanged(shard, index.dependencies)
                self.fit_store.save_file(shard, content, index, missing_count)
                missing_count -= len(index.ids)
                if len(remaining_ids := np.setdiff1d(ids_by_future.pop(future), index.ids)):
                    unsubmitted.insert(0, remaining_ids)
        finally:
            for future in ids_by_future:
                future.cancel()

    def _split_tasks(self, item_count: int, max_task_size: int | None = None) -> list[slice]:
        task_count = TASKS_PER_CORE * self.workers.core_count
        if max_task_size:
            task_count = max(task_count, ceil(item_count / max_task_size))
        task_count = min(task_count, item_count)
        boundaries = [item_count * index // task_count for index in range(task_count + 1)]
        return [slice(start, stop) for start, stop in pairwise(boundaries)]


def _encode_result(path: str, shard: Shard, result: ShardResult) -> JobResult:
    try:
        accumulator = result.resolve_output()
    except InvalidOutputError as error:
        name = shard.procedure_name
        ids = shard.replicates.get_ids()[: shard.batch_size]
        call = ComponentCall(component=f"Procedure {name}", procedure_name=name, ids=ids)
        raise ComponentError(str(error), call) from None
    details = {
        "settings": encode_shard(shard),
        "failed": len(accumulator.failure_messages),
        "timed_out": encode_ids(sorted(result.timed_out_ids)),
    }
    return JobResult({path: accumulator.to_bytes()}, result.dependencies, details)


def _skip_timed_out_replicate(error: WorkerDiedError, arguments: Arguments) -> Arguments | None:
    """Retry a task whose worker was killed by a timeout, without the replicates that timed out."""
    shard, ids, timed_out_ids = arguments
    call = error.last_heartbeat
    if not error.has_timed_out or call.ids[0] in timed_out_ids:
        return None
    return shard, ids, {*timed_out_ids, *call.timed_out_ids, int(call.ids[0])}
