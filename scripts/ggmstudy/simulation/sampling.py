"""Draw a cell's replicates. Each is determined by the cell's seed, its matrix and its index."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cache, cached_property
from itertools import pairwise

import numpy as np

from ggmstudy.components.distributions.interface import (
    draw_dataset_batch,
    draw_datasets,
    get_group_covariates,
)
from ggmstudy.components.sample import RngFactory, SampleBatch
from ggmstudy.hashing import create_rng
from ggmstudy.plugins.loader import has_attribute, invoke_function, require_deterministic
from ggmstudy.simulation.failures import ComponentCall, attribute_errors
from ggmstudy.simulation.replicates import Batch, split_ids
from ggmstudy.simulation.seeds import Stream
from ggmstudy.simulation.shard import Cell
from ggmstudy.stats.covariates import Covariates
from ggmstudy.stats.pairs import Array


class Sampler:
    """Draws batches of one cell, by the fastest route that its distribution supports.

    Args:
        cell: The source of the samples.
        matrices: Its true concentration matrices, of shape (matrix_count, p, p).
    """

    def __init__(self, cell: Cell, matrices: Array) -> None:
        self._cell = cell
        self._matrices = matrices
        self._last_block: dict[tuple[range, int, int], Array] = {}

    def draw_batch(self, batch: Batch) -> SampleBatch:
        """Return the batch's samples, or raise a ComponentError if the distribution fails."""
        with self._attribute_errors(batch.get_ids()):
            return self._draw_samples(batch)

    def draw_replicate(self, replicate_id: int) -> SampleBatch:
        return self.draw_batch(next(iter_batches(self._cell, np.array([replicate_id]), 1)))

    def require_deterministic_distribution(self, replicate_id: int) -> None:
        """Draw one replicate repeatedly, and raise a ComponentError if its data differ."""

        def draw_data() -> list[Array]:
            return [Sampler(self._cell, self._matrices).draw_replicate(replicate_id).get_data()]

        with self._attribute_errors(np.array([replicate_id])):
            require_deterministic(self._cell.distribution, draw_data)

    def _attribute_errors(self, ids: Array) -> AbstractContextManager[None]:
        component = f"Distribution {self._cell.distribution_label}"
        return attribute_errors(ComponentCall(component=component, procedure_name=None, ids=ids))

    def _draw_samples(self, batch: Batch) -> SampleBatch:
        cell = self._cell
        if cell.draws_scatter:
            return self._wrap_scatter_roots(batch, self._draw_from_block(batch))
        if has_attribute(cell.distribution, "batch"):
            data = self._draw_from_block(batch)
        else:
            data = draw_datasets(cell.distribution, cell.n, cell.p, self._iter_sources(batch))
        return replace(SampleBatch.from_data(data, self._covariates), is_simulated=True)

    @cached_property
    def _covariates(self) -> Covariates | None:
        return get_group_covariates(self._cell.distribution, self._cell.n)

    def _iter_sources(self, batch: Batch) -> Iterator[tuple[Array, np.random.Generator]]:
        """Yield each replicate's true matrix, and the generator of its observations."""
        for matrix_index in batch.matrix_range:
            for replicate_index in range(batch.start, batch.stop):
                rng = create_rng(
                    self._cell.seed, Stream.OBSERVATIONS, matrix_index, replicate_index
                )
                yield self._matrices[matrix_index], rng

    def _draw_from_block(self, batch: Batch) -> Array:
        """Return the batch's scatter roots or data sets, from the streams of its block."""
        block = self._cell.locate_block(batch.start)
        block_index = int(self._cell.get_block_indices(np.array(batch.start)))
        start = batch.start - block.start
        stop = batch.stop - block.start
        # The later batches of one matrix share one draw of its whole block.
        size = len(block) if start and batch.matrix_count == 1 else stop
        key = batch.matrix_range, block_index, size
        if key not in self._last_block:
            self._last_block = {key: self._draw_block_prefix(*key)}
        drawn = self._last_block[key]
        if batch.matrix_count == 1:
            return drawn[start:stop]
        return drawn[np.arange(len(drawn)) % size >= start] if start else drawn

    def _draw_block_prefix(self, matrix_indices: range, block_index: int, size: int) -> Array:
        """Draw the first `size` replicates of one block of each matrix."""
        cell = self._cell
        matrices = self._matrices[matrix_indices.start : matrix_indices.stop]
        rngs_by_matrix = [
            [
                create_rng(cell.seed, stream, matrix_index, block_index)
                for stream in (Stream.NORMALS, Stream.SCALES)
            ]
            for matrix_index in matrix_indices
        ]
        if cell.draws_scatter:
            return invoke_function(
                cell.distribution, matrices, cell.n, size, rngs_by_matrix, attribute="scatter"
            )
        datasets = [
            draw_dataset_batch(cell.distribution, matrix, cell.n, size, rngs)
            for matrix, rngs in zip(matrices, rngs_by_matrix, strict=True)
        ]
        return datasets[0] if len(datasets) == 1 else np.concatenate(datasets)

    def _wrap_scatter_roots(self, batch: Batch, roots: Array) -> SampleBatch:
        """Return a batch whose observations are drawn only if a procedure reads them."""
        cell = self._cell

        @cache
        def draw_data() -> Array:
            datasets = [
                invoke_function(cell.distribution, root, matrix, cell.n, rng, attribute="rows")
                for root, (matrix, rng) in zip(roots, self._iter_sources(batch), strict=True)
            ]
            return np.array(datasets)

        return SampleBatch(
            n=cell.n,
            p=cell.p,
            size=batch.size,
            get_data=draw_data,
            concentration=roots.mT @ roots,
            is_simulated=True,
        )


def load_matrices(cell: Cell) -> Array:
    """Return the cell's true matrices, mapped into memory. Its file may hold further ones."""
    return np.asarray(np.load(cell.matrices_path, mmap_mode="r"))[: cell.matrix_count]


def make_rng_factory(cell: Cell, stream: Stream, replicate_id: int) -> RngFactory:
    """Return a function that creates a procedure's or a measure's generator for one replicate."""
    return lambda: create_rng(cell.seed, stream, *map(int, split_ids(replicate_id)))


def iter_batches(cell: Cell, ids: Array, max_size: int) -> Iterator[Batch]:
    """Divide the replicates `ids` into batches of at most `max_size`, each within one block."""
    matrix_indices, replicate_indices = split_ids(ids)
    block_indices = cell.get_block_indices(replicate_indices)
    order = np.lexsort((ids, block_indices))
    # A run is a sequence of consecutive replicates of one matrix and one block.
    is_run_start = np.ones(len(ids), dtype=bool)
    is_run_start[1:] = (np.diff(ids[order]) != 1) | (np.diff(block_indices[order]) != 0)
    run_offsets = np.flatnonzero(is_run_start)
    widths = np.diff(run_offsets, append=len(ids))
    matrices = matrix_indices[order[run_offsets]]
    starts = replicate_indices[order[run_offsets]]
    # A rectangle is the same run in each of several consecutive matrices.
    is_rectangle_start = np.ones(len(starts), dtype=bool)
    is_rectangle_start[1:] = (
        (np.diff(matrices) != 1) | (np.diff(starts) != 0) | (np.diff(widths) != 0)
    )
    for first_run, next_run in pairwise([*np.flatnonzero(is_rectangle_start), len(starts)]):
        yield from _split_rectangle(
            cell,
            range(matrices[first_run], matrices[next_run - 1] + 1),
            range(starts[first_run], starts[first_run] + widths[first_run]),
            max_size,
        )


def _split_rectangle(
    cell: Cell, matrices: range, replicates: range, max_size: int
) -> Iterator[Batch]:
    # A block is drawn from its start, so the replicates before a batch's take memory too.
    drawn_count = replicates.stop - cell.locate_block(replicates.start).start
    matrices_per_batch = max(
        1, min(max_size // len(replicates), max(max_size, cell.block_size) // drawn_count)
    )
    for first_matrix in matrices[::matrices_per_batch]:
        for start in replicates[::max_size]:
            yield Batch(
                first_matrix=first_matrix,
                matrix_count=min(matrices_per_batch, matrices.stop - first_matrix),
                start=start,
                stop=min(start + max_size, replicates.stop),
            )
