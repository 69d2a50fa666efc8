"""Read a scenario's shards in blocks that do not depend on how replicates were split into jobs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ggmstudy.simulation.accumulator import FAILURE_ARRAYS, PER_REPLICATE_ARRAYS
from ggmstudy.simulation.experiment import Scenario
from ggmstudy.simulation.replicates import Batch, ReplicateRange, split_ids
from ggmstudy.simulation.sampling import iter_batches
from ggmstudy.simulation.shard import MAX_BLOCK_SIZE, Shard
from ggmstudy.simulation.table_schemas import FailureRow
from ggmstudy.stats.pairs import Array

MAX_LOADED_BYTES = 100_000_000  # of all procedures' shards at once
_PER_ALPHA_ARRAYS = ("errors", "measures")


@dataclass(frozen=True, kw_only=True)
class Block:
    """All procedures' results on one batch of replicates.

    Attributes:
        alpha_indices: The levels that the arrays have.
        arrays: The shards' arrays, each of shape (procedures, batch.size, ...).
        was_run: Booleans of shape (procedures, batch.size). A procedure may have fewer replicates.
        succeeded: Booleans of that shape, for the fits that were run and did not fail.
        has_selection: Booleans of that shape, for the fits that selected a graph.
    """

    batch: Batch
    alpha_indices: range
    arrays: dict[str, Array]
    was_run: Array
    succeeded: Array
    has_selection: Array


def split_indices(count: int, max_size: int) -> list[range]:
    """Divide the indices below `count` into ranges of `max_size`, or of at least one."""
    size = max(1, max_size)
    return [range(start, min(start + size, count)) for start in range(0, count, size)]


def split_alphas(scenario: Scenario) -> list[range]:
    """Return the groups of levels that can be loaded at once, for all procedures."""
    cell = scenario.cell
    window_size = cell.matrix_count * min(cell.block_size, cell.segment_size)
    loaded_count = 0
    for shards in scenario.shards:
        sizes = [shard.replicates.size for shard in shards.values()]
        loaded_count += max(sizes) + min(window_size, sum(sizes))
    byte_count = loaded_count * scenario.evaluation.estimate_bytes_per_replicate(cell.p)
    alpha_count = scenario.evaluation.alpha_count
    return split_indices(alpha_count, alpha_count * MAX_LOADED_BYTES // byte_count)


def iter_blocks(scenario: Scenario, alpha_indices: range, matrix_indices: range) -> Iterator[Block]:
    """Yield the results at these levels and on these matrices, in the order of the replicates."""
    readers = [_ProcedureReader(shards, alpha_indices) for shards in scenario.shards]
    block = scenario.cell.locate_block(0)
    while ranges := {reader.load_block(block) for reader in readers} - {None}:
        ids = np.unique(np.concatenate([entry.get_ids() for entry in ranges if entry]))
        matrices, _ = split_ids(ids)
        ids = ids[(matrices >= matrix_indices.start) & (matrices < matrix_indices.stop)]
        for batch in iter_batches(scenario.cell, ids, MAX_BLOCK_SIZE):
            yield _gather_block(batch, alpha_indices, readers)
        block = scenario.cell.locate_block(block.stop)


def sum_shard_counts(paths: Iterable[str]) -> dict[str, Array]:
    """Return the sum over the shards at `paths` of each array of counts, by name."""
    sums: dict[str, Array] = {}
    for path in paths:
        with np.load(path) as file:
            for name in set(file).difference(PER_REPLICATE_ARRAYS, FAILURE_ARRAYS):
                sums[name] = sums.get(name, 0) + file[name].astype(float)
    return sums


def iter_failures(path: str, shard: Shard) -> Iterator[FailureRow]:
    """Yield a row for each failed fit of the shard at `path`."""
    with np.load(path) as file:
        if "failure_messages" not in file:
            return
        matrix_indices, replicate_indices = split_ids(shard.replicates.get_ids()[file["failed"]])
        messages = file["failure_messages"].tolist()
        causes = file["failure_causes"].tolist()
    for matrix, replicate, cause in zip(matrix_indices, replicate_indices, causes, strict=True):
        yield FailureRow(
            procedure=shard.procedure_name,
            matrix=int(matrix),
            replicate=int(replicate),
            message=messages[cause],
            shard=path,
        )


class _ProcedureReader:
    """Reads one procedure's shards once, and holds the rows of one block of every matrix.

    Attributes:
        replicates: The replicates of the current block, or None if the procedure has none.
        arrays: Arrays that start with a row for each of them, in the order of their ordinals.
    """

    def __init__(self, shards: dict[str, Shard], alpha_indices: range) -> None:
        self.replicates: ReplicateRange | None = None
        self.arrays: dict[str, Array] = {}
        self._unread_shards = iter(shards.items())
        self._alpha_slice = slice(alpha_indices.start, alpha_indices.stop)
        last_range = list(shards.values())[-1].replicates
        self._matrix_count = last_range.matrix_count
        self._replicate_count = last_range.stop
        self._loaded_count = 0

    def load_block(self, block: range) -> ReplicateRange | None:
        """Advance to the next block, whose replicate indices are `block`."""
        used_count = self.replicates.size if self.replicates else 0
        start = block.start * self._matrix_count
        stop = min(block.stop * self._matrix_count, self._replicate_count)
        if start >= stop:
            self.replicates = None
            self.arrays = {}
            return None
        chunks = [{name: array[used_count:] for name, array in self.arrays.items()}]
        while self._loaded_count < stop:
            path, shard = next(self._unread_shards)
            chunks.append(self._load_shard(path, shard.replicates))
            self._loaded_count = shard.replicates.stop
        self.arrays, *other_chunks = filter(None, chunks)
        if other_chunks:
            self.arrays = {
                name: np.concatenate([array, *(chunk[name] for chunk in other_chunks)])
                for name, array in self.arrays.items()
            }
        self.replicates = ReplicateRange(start=start, stop=stop, matrix_count=self._matrix_count)
        return self.replicates

    def _load_shard(self, path: str, replicates: ReplicateRange) -> dict[str, Array]:
        rows = replicates.get_rows()
        with np.load(path) as file:
            arrays = {"has_selection": np.full(replicates.size, bool(file["with_selection"]))}
            for name in filter(file.__contains__, PER_REPLICATE_ARRAYS):
                array = file[name]
                if name in _PER_ALPHA_ARRAYS:
                    array = array[:, self._alpha_slice]
                arrays[name] = array.take(rows, axis=0)
        return arrays


def _gather_block(batch: Batch, alpha_indices: range, readers: list[_ProcedureReader]) -> Block:
    ids = batch.get_ids()
    rows_by_range = {}
    for replicates in filter(None, {reader.replicates for reader in readers}):
        ordinals = replicates.get_ordinals(ids)
        is_in_range = (ordinals >= replicates.start) & (ordinals < replicates.stop)
        rows_by_range[replicates] = np.where(is_in_range, ordinals - replicates.start, -1)

    was_run = np.zeros((len(readers), batch.size), dtype=bool)
    arrays: dict[str, Array] = {}
    for index, reader in enumerate(readers):
        if reader.replicates is None:
            continue
        rows = rows_by_range[reader.replicates]
        was_run[index] = rows >= 0
        for name, array in reader.arrays.items():
            if name not in arrays:
                arrays[name] = np.zeros((*was_run.shape, *array.shape[1:]), array.dtype)
            arrays[name][index] = array.take(rows, axis=0, mode="clip")
    return Block(
        batch=batch,
        alpha_indices=alpha_indices,
        arrays=arrays,
        was_run=was_run,
        succeeded=was_run & ~arrays["failed"],
        has_selection=arrays.pop("has_selection"),
    )
