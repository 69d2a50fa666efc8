"""The input of an edge test or a procedure: a read-only batch of replicates."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np

from ggmstudy.errors import StudyError
from ggmstudy.plugins.function_spec import FunctionSpec
from ggmstudy.plugins.loader import invoke_function, run_with_seeded_globals
from ggmstudy.stats.covariates import Covariates
from ggmstudy.stats.pairs import (
    MAX_VARIANCE_INFLATION,
    Array,
    apply_or_nan,
    compute_correlation,
    count_pairs,
    scale_to_unit_diagonal,
)

CONFIDENCE_LEVEL = 0.95

type EdgeTest = Callable[[Sample], EdgeTestResult]
type RngFactory = Callable[[], np.random.Generator]


class RowOrder(StrEnum):
    """What the order of the observations means. The values are those of the option `order`."""

    TIME = "time"  # the order of collection, so that trends and autocorrelation are removed
    ARBITRARY = "arbitrary"  # none, for example because the observations were sorted


@dataclass(frozen=True, kw_only=True)
class SampleBatch:
    """Replicates as they were drawn or read, with a cache that all procedures share.

    Attributes:
        n: The number of observations in each replicate.
        p: The number of variables.
        size: The number of replicates.
        get_data: Returns the observations, of shape (size, n, p). It is called only on demand.
        concentration: The inverse scatter matrices, of shape (size, p, p), if they are known
            without the observations.
        is_complete: Booleans of shape (size, n), if any observation has a missing value.
        covariates: What to condition on. It is the same for every replicate.
        unprocessed_data: The original observations, if `get_data` returns only the complete ones
            or their residuals.
        is_simulated: Whether the batch belongs to a study, where no statistic may depend on `size`.
        row_order: What the order of the observations means, or None if it must be inferred.
        cache: The statistics that have been derived so far.
    """

    n: int
    p: int
    size: int
    get_data: Callable[[], Array]
    concentration: Array | None = None
    is_complete: Array | None = None
    covariates: Covariates | None = None
    unprocessed_data: Array | None = None
    is_simulated: bool = False
    row_order: RowOrder | None = None
    cache: dict[Hashable, Any] = field(default_factory=dict, init=False)

    @classmethod
    def from_data(cls, data: Array, covariates: Covariates | None = None) -> SampleBatch:
        """Wrap observations of shape (size, n, p), in which NaN is a missing value."""
        size, n, p = data.shape
        is_complete: Any = ~np.isnan(data).any(axis=2) if np.isnan(data.sum()) else None
        return cls(
            n=n,
            p=p,
            size=size,
            get_data=lambda: data,
            is_complete=is_complete,
            covariates=covariates,
        )

    def slice_replicates(self, start: int, stop: int) -> SampleBatch:
        """Return the replicates from `start` up to `stop`, with an empty cache."""

        def slice_array(array: Array | None) -> Array | None:
            return None if array is None else array[start:stop]

        return replace(
            self,
            size=len(range(self.size)[start:stop]),
            get_data=lambda: self.get_data()[start:stop],
            concentration=slice_array(self.concentration),
            is_complete=slice_array(self.is_complete),
            unprocessed_data=slice_array(self.unprocessed_data),
        )


@dataclass(frozen=True, kw_only=True)
class OrderFindings:
    """What an adaptive edge test inferred from the order of the observations.

    Attributes:
        is_examined: False if the option `order`, the covariates or a small n ruled that out.
        is_series: Whether they are treated as a series, which may be autocorrelated.
        is_sorted: Whether they were sorted, so that their order is ignored.
        may_be_sorted: Whether sorting would explain the structure in their means about as well.
    """

    is_examined: bool = False
    is_series: bool = False
    is_sorted: bool = False
    may_be_sorted: bool = False


@dataclass(frozen=True)
class EdgeTestResult:
    """The unadjusted tests of all pairs. A failed replicate has NaN throughout its row.

    Attributes:
        partial_correlations: The estimates, of shape (replicate_count, pair_count).
        log_p_values: The natural logarithms of the p-values, of the same shape.
        inflation: The estimates' variance relative to that of the t test on `df` degrees of
            freedom, or NaN if the test has no confidence interval.
        df: The degrees of freedom, of shape (replicate_count, 1). None means n - p.
        descriptions: For an adaptive test, what it chose for each replicate and why.
        orders: For an adaptive test, its findings on the order of each replicate.
        is_random: Whether the test drew random numbers.
    """

    partial_correlations: Array
    log_p_values: Array
    inflation: Array | float = 1.0
    df: Array | None = None
    descriptions: list[str] | None = None
    orders: list[OrderFindings] | None = None
    is_random: bool = False


@dataclass
class SampleUsage:
    """What one call of a procedure or an edge test has read from its sample."""

    edge_tests: set[EdgeTest] = field(default_factory=set)
    is_random: bool = False
    reads_wants_scores: bool = False


@dataclass(frozen=True)
class Sample:
    """The input of a procedure or an edge test: a read-only batch of `len(sample)` replicates.

    It never contains the true graph. Each array is computed on first use, and shared by all
    procedures.

    Attributes:
        n: The number of observations in each replicate.
        p: The number of variables.
        p_values: The unadjusted p-values of the configured `test`, of shape (replicates, pairs).
            Pairs are in the order of `numpy.triu_indices(p, 1)`.
        partial_correlations: That test's estimates, of shape (replicates, pairs).
        correlation: The sample correlation matrices, of shape (replicates, p, p).
        concentration: The inverse sample covariance matrices, up to the scale of each variable,
            of shape (replicates, p, p).
        data: The observations, of shape (replicates, n, p). NaN is a missing value.
        complete_rows: The number of observations without a missing value, of shape (replicates,).
            The correlation and concentration matrices use only those observations.
        wants_scores: False if no measure reads scores, so that they need not be computed.
        largest_level: The largest α in use. An adjusted p-value above it may be returned as 1.
        rng: A seeded NumPy generator. The global generators of NumPy and Python are seeded too.
    """

    _batch: SampleBatch
    edge_test: EdgeTest
    _create_rng: RngFactory
    _wants_scores: bool = False
    largest_level: float = 1.0
    usage: SampleUsage = field(default_factory=SampleUsage, init=False)

    def __len__(self) -> int:
        return self._batch.size

    @property
    def rng(self) -> np.random.Generator:
        self.usage.is_random = True
        return self._rng

    @property
    def wants_scores(self) -> bool:
        self.usage.reads_wants_scores = True
        return self._wants_scores

    @property
    def is_simulated(self) -> bool:
        return self._batch.is_simulated

    @property
    def n(self) -> int:
        return self._batch.n

    @property
    def p(self) -> int:
        return self._batch.p

    @property
    def data(self) -> Array:
        return self._get_cached("data", self._batch.get_data)

    @property
    def unprocessed_input(self) -> tuple[Array, Covariates | None]:
        """All observations, including the incomplete ones, and the covariates."""
        data = self._batch.unprocessed_data
        return self.data if data is None else data, self._batch.covariates

    @property
    def row_order(self) -> RowOrder | None:
        return self._batch.row_order

    @property
    def complete_rows(self) -> Array:
        is_complete = self._batch.is_complete
        return np.full(len(self), self.n) if is_complete is None else is_complete.sum(axis=1)

    @property
    def correlation(self) -> Array:
        return self._get_cached("correlation", self._compute_correlation)

    @property
    def concentration(self) -> Array:
        self.require_n_above_p()
        if self._batch.concentration is None:
            return self._get_cached("concentration", self._invert_correlation)
        return _make_read_only(self._batch.concentration)

    @property
    def partial_correlations(self) -> Array:
        return _make_read_only(self.run_edge_test().partial_correlations)

    @property
    def p_values(self) -> Array:
        result = self.run_edge_test()
        return self._get_cached(("p_values", self.edge_test), lambda: np.exp(result.log_p_values))

    @property
    def uses_edge_test(self) -> bool:
        """Whether the procedure has read a result of its edge test."""
        return self.edge_test in self.usage.edge_tests

    @property
    def edge_test_failed(self) -> Array:
        """For each replicate, whether the procedure used its edge test and that test failed."""
        if not self.uses_edge_test:
            return np.zeros(len(self), dtype=bool)
        return np.isnan(self.run_edge_test().log_p_values[:, 0])

    def run_edge_test(self, edge_test: EdgeTest | None = None) -> EdgeTestResult:
        """Return the result of `edge_test`, which is by default the configured one."""
        edge_test = edge_test or self.edge_test
        self.usage.edge_tests.add(edge_test)
        result = self._get_cached(edge_test, lambda: edge_test(self))
        self.usage.is_random |= result.is_random
        return result

    def invoke_component(self, function: FunctionSpec) -> Any:
        """Call a procedure or an edge test on this sample, with the global generators seeded."""
        output, has_drawn = run_with_seeded_globals(
            function, lambda: self._rng, lambda: invoke_function(function, self)
        )
        self.usage.is_random |= has_drawn
        return output

    def spawn_rng(self) -> np.random.Generator:
        """Return a generator for an edge test, which is independent of `rng`."""
        return self._create_rng().spawn(2)[1]  # the first child seeds the global generators

    def compute_intervals(self) -> tuple[Array, Array]:
        """Return the lower and upper limits of Fisher's confidence interval for each pair.

        Each has shape (replicates, pairs), and is NaN unless the edge test was used.
        """
        if not self.uses_edge_test:
            undefined = np.full((len(self), count_pairs(self.p)), np.nan)
            return undefined, undefined
        result = self.run_edge_test()
        r = result.partial_correlations
        df = self.n - self.p if result.df is None else result.df
        with np.errstate(divide="ignore", invalid="ignore"):
            standard_error = np.sqrt(np.divide(result.inflation, df - 1))
            half_width = np.tanh(NormalDist().inv_cdf((1 + CONFIDENCE_LEVEL) / 2) * standard_error)
            # The addition formula for tanh, which avoids transforming r and back.
            return (r - half_width) / (1 - r * half_width), (r + half_width) / (1 + r * half_width)

    def derive_from_p_values(self, function: Callable[[Array], Array]) -> Array:
        """Return `function(p_values)`, computed once for all procedures on this edge test."""
        p_values = self.p_values
        return self._get_cached((function, self.edge_test), lambda: function(p_values))

    def require_n_above_p(self) -> None:
        if self.n <= self.p:
            raise StudyError(
                f"The sample concentration matrix requires n > p, but n = {self.n} and "
                f"p = {self.p}."
            )

    @cached_property
    def _rng(self) -> np.random.Generator:
        return self._create_rng()

    def _get_cached[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        cache = self._batch.cache
        if key not in cache:
            cache[key] = _make_read_only(compute())
        return cache[key]

    def _compute_correlation(self) -> Array:
        if self._batch.concentration is None:
            return compute_correlation(self.data, self._batch.is_complete)
        return scale_to_unit_diagonal(np.linalg.inv(self._batch.concentration))

    def _invert_correlation(self) -> Array:
        inverse = apply_or_nan(np.linalg.inv, self.correlation)
        # A constant column or too few observations make the matrix singular, although rounding
        # may still let the inversion succeed.
        diagonal = np.diagonal(inverse, axis1=1, axis2=2)
        inverse[~((diagonal > 0) & (diagonal < MAX_VARIANCE_INFLATION)).all(axis=1)] = np.nan
        inverse[self.complete_rows <= self.p] = np.nan
        return inverse


def _make_read_only[T](value: T) -> T:
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
    return value
