"""Run an edge test and a procedure on one data set, through the interfaces that the study uses."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ggmstudy.components.edge_tests.interface import EdgeTestFunction
from ggmstudy.components.edge_tests.specs import BUILTIN_EDGE_TESTS, EdgeTestSpec
from ggmstudy.components.procedures.interface import ProcedureResult, run_procedure_once
from ggmstudy.components.procedures.specs import ProcedureSpec
from ggmstudy.components.sample import OrderFindings, Sample, SampleBatch
from ggmstudy.errors import StudyError
from ggmstudy.option_syntax import format_option
from ggmstudy.plugins.loader import describe_exception
from ggmstudy.selection.dataset import Dataset
from ggmstudy.selection.method import SelectionMethod
from ggmstudy.stats.pairs import Array, get_pair_indices

SEED = 0
SUGGESTED_SWEEP_FACTOR = 5
_TIE_SENSITIVE_TESTS = (BUILTIN_EDGE_TESTS["tyler"], BUILTIN_EDGE_TESTS["mcd"])


@dataclass(frozen=True, kw_only=True)
class PairTests:
    """The unadjusted test of every pair. Arrays have shape (pair_count,).

    Attributes:
        partial_correlations: The estimates.
        log_p_values: The natural logarithms of the p-values.
        lower: The lower limit of Fisher's confidence interval, not adjusted for multiplicity.
        upper: Its upper limit.
        df: The degrees of freedom.
        median_inflation: The median ratio of an estimate's variance to that of the t test, or NaN.
        description: What an adaptive test chose and why. It is empty for other tests.
        order: What an adaptive test inferred from the order of the observations.
    """

    partial_correlations: Array
    log_p_values: Array
    lower: Array
    upper: Array
    df: int
    median_inflation: float
    description: str
    order: OrderFindings


@dataclass(frozen=True, kw_only=True, repr=False)
class Selection:
    """The outcome of a method on a data set. Pairs are in the order of `pair_indices`.

    Attributes:
        dataset: The data.
        batch: The data as one replicate, with the statistics that have been cached.
        method: The procedure and the edge test.
        alpha: The significance level: one value, or one for each pair.
        tests: The output of the edge test.
        fit: The output of the procedure.
    """

    dataset: Dataset
    batch: SampleBatch
    method: SelectionMethod
    alpha: float | Array
    tests: PairTests
    fit: ProcedureResult

    @property
    def pair_indices(self) -> tuple[Array, ...]:
        return get_pair_indices(self.dataset.p)

    @property
    def is_selected(self) -> Array:
        return self.fit.select_edges(self.alpha)[0]

    @property
    def has_weights(self) -> bool:
        return self.fit.weights is not None

    @property
    def used_edge_test(self) -> EdgeTestSpec | None:
        """The edge test, or None if the procedure read none of its results."""
        return self.method.edge_test if self.fit.uses_edge_test else None

    @property
    def estimates(self) -> Array:
        """The procedure's weights, or else the estimates of the test that it used, or else NaN."""
        if self.fit.weights is not None:
            return self.fit.weights[0]
        if self.fit.uses_edge_test:
            return self.tests.partial_correlations
        return np.full_like(self.tests.partial_correlations, np.nan)

    @cached_property
    def edge_columns(self) -> dict[str, Array]:
        """The columns of edges.csv that follow the two variable names."""
        if self.fit.depends_on_alpha:
            adjusted_p_values = np.asarray(self.fit.p_values)[0]
        else:
            adjusted_p_values = np.full_like(self.tests.partial_correlations, np.nan)
        columns = {
            "partial_correlation": self.tests.partial_correlations,
            "lower": self.tests.lower,
            "upper": self.tests.upper,
            "p_value": np.exp(self.tests.log_p_values),
            "log10_p": self.tests.log_p_values / np.log(10),
            "adjusted_p": adjusted_p_values,
            "selected": self.is_selected,
        }
        if self.fit.weights is not None:
            columns["weight"] = self.fit.weights[0]
        if self.fit.scores is not None:
            columns["score"] = self.fit.scores[0]
        return columns

    def rank_edges(self) -> Array:
        """Return the indices of the selected pairs, in decreasing order of |estimate|."""
        edges = np.flatnonzero(self.is_selected)
        return edges[np.argsort(-np.abs(np.nan_to_num(self.estimates[edges])), kind="stable")]


def run_selection(dataset: Dataset, method: SelectionMethod, alpha: float | Array) -> Selection:
    """Run `method` on `dataset`.

    Raises:
        StudyError: The edge test or the procedure failed.
    """
    batch = _create_batch(dataset)
    tests = _run_edge_test(method.edge_test, batch)
    # A procedure without an edge test, such as a lasso, does not depend on the test's convergence.
    if np.isnan(tests.log_p_values[0]) and method.procedure.edge_test:
        raise StudyError(_describe_test_failure(method.edge_test, dataset))
    fit = fit_procedure(method.procedure, batch)
    return Selection(dataset=dataset, batch=batch, method=method, alpha=alpha, tests=tests, fit=fit)


def fit_procedure(procedure: ProcedureSpec, batch: SampleBatch) -> ProcedureResult:
    """Run `procedure` on a batch of one replicate.

    Raises:
        StudyError: It raised an exception, did not converge or returned no selection.
    """
    try:
        fit = run_procedure_once(procedure.method, batch, _create_rng)
    except (Exception, SystemExit) as error:
        raise StudyError(
            f"The procedure {procedure.name} failed: {describe_exception(error)}"
        ) from error
    if fit.failed[0]:
        hint = "Try another procedure."
        if sweeps := procedure.params.get("sweeps"):
            option = format_option("params", {"sweeps": SUGGESTED_SWEEP_FACTOR * sweeps})
            hint = f"Its Markov chains did not mix. Try {option}."
        raise StudyError(f"The procedure {procedure.name} did not converge on these data. {hint}")
    if not fit.has_selection:
        raise StudyError(
            f"The procedure {procedure.name} gives neither p-values nor a selection of edges."
        )
    return fit


def _create_rng() -> np.random.Generator:
    return np.random.default_rng(SEED)


def _create_batch(dataset: Dataset) -> SampleBatch:
    def get_data() -> Array:
        if dataset.observations is None:
            raise StudyError("It needs the observations, but the input is a matrix.")
        return dataset.observations[None]

    def add_replicate_axis(array: Array | None) -> Array | None:
        return None if array is None else array[None]

    return SampleBatch(
        n=dataset.n,
        p=dataset.p,
        size=1,
        get_data=get_data,
        concentration=add_replicate_axis(dataset.concentration),
        covariates=dataset.covariates,
        unprocessed_data=add_replicate_axis(dataset.raw_observations),
        row_order=dataset.row_order,
    )


def _run_edge_test(edge_test: EdgeTestSpec, batch: SampleBatch) -> PairTests:
    sample = Sample(batch, EdgeTestFunction(edge_test.function), _create_rng)
    try:
        result = sample.run_edge_test()
    except (Exception, SystemExit) as error:
        raise StudyError(
            f"The edge test {edge_test.name} failed: {describe_exception(error)}"
        ) from error
    lower, upper = sample.compute_intervals()
    return PairTests(
        partial_correlations=result.partial_correlations[0],
        log_p_values=result.log_p_values[0],
        lower=lower[0],
        upper=upper[0],
        df=batch.n - batch.p if result.df is None else int(np.nan_to_num(result.df[0, 0])),
        median_inflation=float(np.median(result.inflation)),
        description=result.descriptions[0] if result.descriptions else "",
        order=result.orders[0] if result.orders else OrderFindings(),
    )


def _describe_test_failure(edge_test: EdgeTestSpec, dataset: Dataset) -> str:
    if dataset.observations is None or edge_test not in _TIE_SENSITIVE_TESTS:
        return (
            f"The {edge_test.name} test did not converge on these data. Choose another with "
            f"{format_option('test')}."
        )
    tie_counts = [np.unique_counts(column).counts.max() for column in dataset.observations.T]
    return (
        f"The robust estimate of the {edge_test.name} test does not exist, because too many "
        f"observations are tied ({max(tie_counts)} of {dataset.n} in column "
        f"{dataset.names[np.argmax(tie_counts)]!r}). Add such columns to "
        f"{format_option('exclude')}, or use the default test."
    )
