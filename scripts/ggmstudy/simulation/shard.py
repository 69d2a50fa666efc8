"""The settings that determine a shard: its cell, its replicates, its method and its evaluation."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from ggmstudy.components.procedures.interface import Method
from ggmstudy.plugins.function_spec import FunctionSpec
from ggmstudy.simulation.replicates import ReplicateRange
from ggmstudy.stats.pairs import Array, count_pairs

# These sizes decide which replicates share a random stream, so changing one changes the results.
SEGMENT_SIZE = 100_000  # replicates, over all matrices
MIN_BLOCK_SIZE = 4
MAX_BLOCK_SIZE = 2000
MAX_PAIRS_IN_BLOCK = 75_000  # so that a block's arrays stay in the processor's cache
MAX_VALUES_IN_BATCH = 250_000  # of raw observations
FLOAT_BYTES = 8


@dataclass(frozen=True, kw_only=True)
class Cell:
    """A combination of a model's matrices, n and a distribution. All procedures get its samples.

    A matrix's replicates are divided into segments, and those into blocks, which share a random
    stream.

    Attributes:
        segment_size: The number of replicates of each matrix in a segment.
        draws_scatter: Whether scatter matrices are drawn directly, at a cost independent of n.
        seed: The seed of its samples.
    """

    matrices_path: str
    matrix_count: int
    segment_size: int
    p: int
    n: int
    distribution: FunctionSpec
    distribution_label: str
    draws_scatter: bool
    seed: int

    @property
    def block_size(self) -> int:
        """The number of replicates of one matrix that share a random stream."""
        size = max(MIN_BLOCK_SIZE, min(MAX_BLOCK_SIZE, MAX_PAIRS_IN_BLOCK // count_pairs(self.p)))
        return size if self.draws_scatter else min(size, self.max_datasets_in_batch)

    @property
    def max_datasets_in_batch(self) -> int:
        """The largest number of replicates whose observations are in memory at once."""
        return max(1, MAX_VALUES_IN_BATCH // (self.n * self.p))

    def get_block_indices(self, replicate_indices: Array) -> Array:
        """Return the index of each replicate's block."""
        segment_indices, offsets = np.divmod(replicate_indices, self.segment_size)
        blocks_per_segment = ceil(self.segment_size / self.block_size)
        return segment_indices * blocks_per_segment + offsets // self.block_size

    def locate_block(self, replicate_index: int) -> range:
        """Return the replicates of the block that contains `replicate_index`."""
        segment_index, offset = divmod(replicate_index, self.segment_size)
        start = replicate_index - offset % self.block_size
        return range(start, min(start + self.block_size, (segment_index + 1) * self.segment_size))


@dataclass(frozen=True, kw_only=True)
class EvaluationSpec:
    """What a shard records about each fit.

    Attributes:
        alphas: The significance levels. It is empty if `losses` gives each pair its own level.
        has_curves: Whether to record the histograms behind ROC curves.
        edge_matrix_count: The number of leading matrices for which each pair's selections are
            counted.
        losses: The losses of a false and of a missed edge, each with one value or one per pair.
        measures: The measures that cannot be computed from the error counts.
        needs_scores: Whether anything reads the procedure's scores.
        is_timed: Whether to record the time of each fit.
    """

    alphas: tuple[float, ...]
    has_curves: bool = False
    edge_matrix_count: int = 0
    losses: tuple[tuple[float, ...], tuple[float, ...]] | None = None
    measures: tuple[FunctionSpec, ...] = ()
    needs_scores: bool = False
    is_timed: bool = False

    @property
    def alpha_count(self) -> int:
        """The length of the level axis in a shard's arrays."""
        return len(self.alphas) or 1

    def estimate_bytes_per_replicate(self, p: int) -> int:
        """Return the size of one replicate's rows in a shard."""
        error_bytes = 2 * np.min_scalar_type(count_pairs(p)).itemsize
        return 1 + self.alpha_count * (error_bytes + FLOAT_BYTES * len(self.measures))

    @property
    def max_alpha(self) -> float:
        """The largest adjusted p-value that is read. Curves and measures read all of them."""
        return 1.0 if self.has_curves or self.measures else max(self.alphas, default=1.0)


@dataclass(frozen=True, kw_only=True)
class Shard:
    """One procedure's results on one range of a cell's replicates.

    Attributes:
        batch_size: The largest number of replicates that are drawn and fitted at once.
        is_vectorized: Whether the procedure is declared to be faster on a batch.
        fit_directory: Where the procedure's fits on this cell are stored, or None if they are not.
    """

    procedure_name: str
    cell: Cell
    replicates: ReplicateRange
    method: Method
    evaluation: EvaluationSpec
    batch_size: int
    is_vectorized: bool
    fit_directory: str | None

    def estimate_bytes(self) -> int:
        """Return the size of the arrays that have a row for each replicate."""
        return self.replicates.size * self.evaluation.estimate_bytes_per_replicate(self.cell.p)

    @property
    def fit_functions(self) -> list[FunctionSpec]:
        """The component functions that determine the fits."""
        return [self.cell.distribution, self.method.edge_test, self.method.procedure]

    @property
    def functions(self) -> list[FunctionSpec]:
        """Every component function that computing the shard calls."""
        return [*self.fit_functions, *self.evaluation.measures]
