"""Run a procedure on a batch of replicates, and validate its output.

The function returns a `Fit`, or one array of shape (replicates, pairs) that holds either adjusted
p-values or booleans.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Flag, auto
from typing import Any

import numpy as np

from ggmstudy.components.convergence import run_with_convergence_check
from ggmstudy.components.edge_tests.interface import EdgeTestFunction
from ggmstudy.components.sample import RngFactory, Sample, SampleBatch
from ggmstudy.components.spec import MinSampleSize
from ggmstudy.components.validation import validate_pair_array, validate_probabilities
from ggmstudy.errors import InvalidOutputError
from ggmstudy.fit import Fit
from ggmstudy.hashing import create_rng
from ggmstudy.plugins.function_spec import FunctionSpec
from ggmstudy.stats.pairs import Array, count_pairs

OUTPUT_NAMES = ("p_values", "selection", "scores", "weights")  # stored fits use these names
NULL_REPLICATE_COUNT = 10
MAX_NULL_N_PER_VARIABLE = 20


@dataclass(frozen=True)
class Method:
    """The settings of a procedure that determine its results.

    Attributes:
        timeout: The time limit for one replicate, in seconds.
        min_complete_n: Lower bounds on the number of complete observations. A replicate in which
            missing values leave fewer is a failed fit.
        records_errors: Whether an exception counts as a failed fit, instead of stopping the study.
    """

    procedure: FunctionSpec
    edge_test: FunctionSpec
    timeout: float | None = None
    min_complete_n: tuple[MinSampleSize, ...] = ()
    records_errors: bool = False


class OutputKind(Flag):
    """The kinds of value that have occurred in the bare arrays that a procedure returned.

    Floats that are all 0 or 1 could be p-values or a selection, which have opposite meanings. One
    batch cannot decide that, so the flags of all batches are combined.
    """

    NONE = 0
    FRACTIONS = auto()  # floats strictly between 0 and 1
    BOOLEANS = auto()
    ONES = auto()
    ZEROS = auto()
    NAN_ROW = auto()

    @property
    def is_ambiguous(self) -> bool:
        has_binary_floats = bool(self & (OutputKind.ONES | OutputKind.ZEROS))
        return has_binary_floats and not self & (OutputKind.FRACTIONS | OutputKind.BOOLEANS)

    def is_selection(self) -> bool:
        """Return True if the outputs are a selection, and False if they are p-values.

        Raises:
            InvalidOutputError: If the outputs are inconsistent, or could be either.
        """
        if OutputKind.FRACTIONS | OutputKind.BOOLEANS in self:
            raise InvalidOutputError(
                "It returned p-values for some replicates and booleans for others."
            )
        if not self.is_ambiguous or OutputKind.ZEROS not in self:
            return OutputKind.BOOLEANS in self
        if OutputKind.NAN_ROW in self:  # storing NaN has converted its booleans to floats
            return True
        raise InvalidOutputError(
            "It returned only 0.0 and 1.0, which as p-values would select the pairs marked 0. "
            "Return booleans or ggmstudy.Fit(selected=...) for a selection, and "
            "Fit(p_values=...) for p-values."
        )


@dataclass(frozen=True, kw_only=True)
class ProcedureResult:
    """A procedure's validated output on one batch.

    `p_values`, `selection`, `scores` and `weights` have shape (replicate_count, pair_count), or are
    None if the procedure did not return them. Their failed rows hold arbitrary values.

    Attributes:
        failed: Booleans of shape (replicate_count,).
        failure_messages: The cause of each failed fit, by its index.
        output_kind: What a bare array contained.
        compute_intervals: Returns the lower and upper confidence limits of its edge test.
        uses_edge_test: Whether the procedure read a result of its edge test.
        is_random: Whether the procedure or its edge test drew random numbers.
        has_skipped_scores: Whether the procedure asked if scores are needed, and they were not.
    """

    failed: Array
    failure_messages: dict[int, str] = field(default_factory=dict)
    p_values: Array | None = None
    selection: Array | None = None
    scores: Array | None = None
    weights: Array | None = None
    output_kind: OutputKind = OutputKind.NONE
    compute_intervals: Callable[[], tuple[Array, Array]] | None = None
    uses_edge_test: bool = False
    is_random: bool = False
    has_skipped_scores: bool = False

    @property
    def outputs(self) -> dict[str, Array]:
        """The arrays that the procedure returned, by field name."""
        arrays = {name: getattr(self, name) for name in OUTPUT_NAMES}
        return {name: array for name, array in arrays.items() if array is not None}

    @property
    def depends_on_alpha(self) -> bool:
        return self.selection is None and self.p_values is not None

    @property
    def has_selection(self) -> bool:
        """False if the procedure returned only scores or weights."""
        return self.selection is not None or self.p_values is not None

    @property
    def ranking(self) -> Array | None:
        """Values that rank the pairs, largest first: the scores, or else the negated p-values."""
        if self.scores is not None:
            return self.scores
        return None if self.p_values is None else -self.p_values

    def get_comparable_arrays(self) -> list[Array | None]:
        """Return `failed` and the other rows of each output, for a determinism check."""
        outputs = [getattr(self, name) for name in OUTPUT_NAMES]
        return [self.failed, *(None if array is None else array[~self.failed] for array in outputs)]

    def mark_failures(self, has_failed: Array, message: str) -> ProcedureResult:
        """Return a copy in which these fits have failed too. An earlier message is kept."""
        if not has_failed.any():
            return self
        messages = dict.fromkeys(np.flatnonzero(has_failed).tolist(), message)
        return replace(
            self, failed=self.failed | has_failed, failure_messages=messages | self.failure_messages
        )

    def select_edges(self, alpha: float | Array) -> Array:
        """Return the selected pairs at the level `alpha`. It requires `has_selection`."""
        if self.selection is not None:
            return self.selection
        assert self.p_values is not None
        return self.p_values <= alpha

    def to_selection(self) -> ProcedureResult:
        """Reinterpret ambiguous floats, which were read as p-values, as a selection."""
        return replace(self, p_values=None, selection=np.asarray(self.p_values) == 1)


def run_procedure(
    method: Method,
    batch: SampleBatch,
    rng_factory: RngFactory,
    wants_scores: bool = False,
    max_alpha: float = 1.0,
) -> ProcedureResult:
    """Run `method` on `batch`. An exception that the procedure raises is not caught.

    Args:
        method: The procedure and its edge test.
        batch: The replicates.
        rng_factory: Creates the procedure's generator, if it uses one.
        wants_scores: Whether the scores will be read.
        max_alpha: The largest level at which the adjusted p-values will be read.
    """

    def fit_batch(replicates: SampleBatch) -> ProcedureResult:
        edge_test = EdgeTestFunction(method.edge_test)
        sample = Sample(replicates, edge_test, rng_factory, wants_scores, max_alpha)
        result = _validate_output(sample.invoke_component(method.procedure), sample)
        for min_n in method.min_complete_n:
            result = result.mark_failures(
                sample.complete_rows < min_n.evaluate_at(sample.p),
                f"It requires {min_n} complete observations, and missing values left fewer.",
            )
        result = result.mark_failures(
            sample.edge_test_failed, "Its edge test returned NaN or did not converge."
        )
        return replace(
            result,
            compute_intervals=sample.compute_intervals,
            uses_edge_test=sample.uses_edge_test,
            is_random=sample.usage.is_random,
            has_skipped_scores=sample.usage.reads_wants_scores and not wants_scores,
        )

    result, has_not_converged = run_with_convergence_check(fit_batch, batch)
    result = result.mark_failures(has_not_converged, "It warned that it did not converge.")
    return result.mark_failures(result.failed, "It returned NaN, or did not converge.")


def run_procedure_once(
    method: Method, batch: SampleBatch, rng_factory: RngFactory
) -> ProcedureResult:
    """Run `method` on the only batch there is, and resolve an ambiguous output at once."""
    result = run_procedure(method, batch, rng_factory)
    if not result.output_kind.is_ambiguous:
        return result
    output_kind = result.output_kind | detect_output_kind(method, batch.n, batch.p)
    return result.to_selection() if output_kind.is_selection() else result


def detect_output_kind(method: Method, n: int, p: int) -> OutputKind:
    """Run `method` on independent variables, where p-values are fractions and a selection is 0."""
    shape = NULL_REPLICATE_COUNT, min(n, MAX_NULL_N_PER_VARIABLE * p), p
    batch = SampleBatch.from_data(create_rng(0).standard_normal(shape))
    try:
        return run_procedure(method, batch, lambda: create_rng(1)).output_kind
    except Exception:  # the procedure need not accept these data
        return OutputKind.NONE


def _validate_output(output: Any, sample: Sample) -> ProcedureResult:
    shape = len(sample), count_pairs(sample.p)
    if isinstance(output, Fit):
        return _validate_fit(output, shape, sample.edge_test_failed)
    return _validate_bare_array(output, shape, sample.edge_test_failed)


def _validate_fit(fit: Fit, shape: tuple[int, int], edge_test_failed: Array) -> ProcedureResult:
    arrays = {}
    failed = edge_test_failed
    for name, output in vars(fit).items():
        if output is not None:
            arrays[name], is_nan_row = validate_pair_array(output, shape, name, edge_test_failed)
            failed = failed | is_nan_row
    if not arrays:
        raise InvalidOutputError("It returned a Fit in which every field is None.")

    selection = arrays.pop("selected", None)
    if selection is not None and selection.dtype != bool:
        if not np.isin(selection[~failed], [0, 1]).all():
            raise InvalidOutputError("Its `selected` contains numbers other than 0 and 1.")
        selection = selection == 1
    if "p_values" in arrays:
        if arrays["p_values"].dtype == bool:
            raise InvalidOutputError(
                "Its `p_values` are booleans. Return a selection as Fit(selected=...)."
            )
        validate_probabilities(arrays["p_values"], failed)
    floats = {name: array.astype(float, copy=False) for name, array in arrays.items()}
    return ProcedureResult(
        failed=failed,
        p_values=floats.get("p_values"),
        selection=selection,
        scores=floats.get("scores"),
        weights=floats.get("weights"),
    )


def _validate_bare_array(
    output: Any, shape: tuple[int, int], edge_test_failed: Array
) -> ProcedureResult:
    values, is_nan_row = validate_pair_array(output, shape, already_failed=edge_test_failed)
    failed = is_nan_row | edge_test_failed
    if values.dtype == bool:
        return ProcedureResult(failed=failed, selection=values, output_kind=OutputKind.BOOLEANS)
    if values.dtype.kind != "f":
        raise InvalidOutputError(
            f"It returned {values.dtype}, but p-values must be floats and a selection booleans."
        )
    validate_probabilities(values, failed)

    valid_values = values[~failed] if failed.any() else values
    output_kind = OutputKind.NONE
    if ((valid_values > 0) & (valid_values < 1)).any():
        output_kind |= OutputKind.FRACTIONS
    if (valid_values == 0).any():
        output_kind |= OutputKind.ZEROS
    if (valid_values == 1).any():
        output_kind |= OutputKind.ONES
    if (is_nan_row & ~edge_test_failed).any():
        output_kind |= OutputKind.NAN_ROW
    return ProcedureResult(failed=failed, p_values=values, output_kind=output_kind)
