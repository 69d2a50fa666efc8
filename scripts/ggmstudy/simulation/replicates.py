"""How a cell's replicates are numbered, and grouped into ranges and batches.

A replicate is identified by its matrix and by its index among that matrix's replicates. Its id
packs the two into one integer, which sorts by matrix. Its ordinal is its position when the matrices
take turns, so a study of R replicates has the ordinals from 0 to R - 1.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ggmstudy.stats.pairs import Array

IDS_PER_MATRIX = 2**32  # stored fits use these ids, so this must not change


def combine_ids(matrix_indices: Array | int, replicate_indices: Array | int) -> Array:
    """Return the ids of these replicates. The arguments are broadcast."""
    return np.asarray(matrix_indices, np.int64) * IDS_PER_MATRIX + replicate_indices


def split_ids(ids: Array | int) -> tuple[Array, Array]:
    """Return each replicate's matrix index, and its index among that matrix's replicates."""
    return np.divmod(ids, IDS_PER_MATRIX)


@dataclass(frozen=True, kw_only=True)
class Batch:
    """Replicates `start` up to `stop` of each of `matrix_count` matrices, ordered by matrix."""

    first_matrix: int
    matrix_count: int
    start: int
    stop: int

    @property
    def replicates_per_matrix(self) -> int:
        return self.stop - self.start

    @property
    def size(self) -> int:
        return self.matrix_count * self.replicates_per_matrix

    @property
    def matrix_range(self) -> range:
        return range(self.first_matrix, self.first_matrix + self.matrix_count)

    @property
    def matrix_slice(self) -> slice:
        return slice(self.first_matrix, self.first_matrix + self.matrix_count)

    def get_ids(self) -> Array:
        matrix_indices = np.arange(self.first_matrix, self.first_matrix + self.matrix_count)
        return combine_ids(matrix_indices[:, None], np.arange(self.start, self.stop)).ravel()


@dataclass(frozen=True, kw_only=True)
class ReplicateRange:
    """The replicates with the ordinals `start` up to `stop`, among `matrix_count` matrices."""

    start: int
    stop: int
    matrix_count: int

    @property
    def size(self) -> int:
        return self.stop - self.start

    def get_ids(self) -> Array:
        """Return the ids in ascending order, which is that of the rows of a shard."""
        replicate_indices, matrix_indices = np.divmod(
            np.arange(self.start, self.stop), self.matrix_count
        )
        return np.sort(combine_ids(matrix_indices, replicate_indices))

    def get_rows(self) -> Array:
        """Return each replicate's row in a shard, in the order of the ordinals."""
        matrix_indices = np.arange(self.start, self.stop) % self.matrix_count
        counts = np.bincount(matrix_indices, minlength=self.matrix_count)
        first_rows = np.cumsum(counts) - counts
        return first_rows[matrix_indices] + np.arange(self.size) // self.matrix_count

    def get_ordinals(self, ids: Array) -> Array:
        """Return the ordinal of each replicate, or -1 if its matrix is not one of these."""
        matrix_indices, replicate_indices = split_ids(ids)
        ordinals = replicate_indices * self.matrix_count + matrix_indices
        return np.where(matrix_indices < self.matrix_count, ordinals, -1)

    def split_range(self, max_size: int) -> Iterator[ReplicateRange]:
        """Yield consecutive ranges, which end at the multiples of `max_size`.

        A study that grows therefore keeps its full ranges.
        """
        start = self.start
        while start < self.stop:
            stop = min(start - start % max_size + max_size, self.stop)
            yield ReplicateRange(start=start, stop=stop, matrix_count=self.matrix_count)
            start = stop
