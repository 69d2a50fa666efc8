"""Call an edge test's function, and validate its output.

The function returns unadjusted p-values, either as an array or in a `Fit` whose `weights` are its
estimates. A test that also has confidence intervals returns an `EdgeTestResult`.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any

import numpy as np

from ggmstudy.components.convergence import run_with_convergence_check
from ggmstudy.components.sample import EdgeTest, EdgeTestResult, Sample, SampleBatch
from ggmstudy.components.validation import validate_pair_array, validate_probabilities
from ggmstudy.errors import InvalidOutputError, RError, StudyError
from ggmstudy.fit import Fit
from ggmstudy.plugins.function_spec import FunctionSpec
from ggmstudy.stats.pairs import compute_partial_correlations, count_pairs

MIN_COMPLETE_ROWS = 3


@dataclass(frozen=True)
class EdgeTestFunction:
    """An edge test as a callable. Equal instances share one cached result for each batch."""

    function: FunctionSpec

    def __call__(self, sample: Sample) -> EdgeTestResult:
        def run_on_batch(batch: SampleBatch) -> EdgeTestResult:
            # A separate random stream makes the result independent of which procedure asks first.
            test_sample = replace(
                sample, _batch=batch, edge_test=T_TEST, _create_rng=sample.spawn_rng
            )
            result = _validate_output(test_sample.invoke_component(self.function), test_sample)
            return replace(result, is_random=test_sample.usage.is_random)

        try:
            result, has_not_converged = run_with_convergence_check(run_on_batch, sample._batch)
        except RError:
            raise
        except InvalidOutputError as error:
            message = f"Its edge test {self.function.entry_point} is invalid. {error}"
            raise InvalidOutputError(message, error.replicate_index) from None
        if not has_not_converged.any():
            return result
        # Marked in the cached result, so that the failure counts for every procedure on this test.
        log_p_values = np.where(has_not_converged[:, None], np.nan, result.log_p_values)
        return replace(result, log_p_values=log_p_values)


# Inside an edge test, `sample.p_values` are those of this test.
T_TEST = EdgeTestFunction(FunctionSpec("ggmstudy.components.edge_tests.gaussian:run_t_test"))


def with_complete_rows(edge_test: EdgeTest) -> EdgeTest:
    """Decorate an edge test so that it runs on the complete observations of each replicate."""

    @wraps(edge_test)
    def run_on_complete_rows(sample: Sample) -> EdgeTestResult:
        if (sample.complete_rows == sample.n).all():
            return edge_test(sample)
        estimates, log_p_values, inflation = np.full(
            (3, len(sample), count_pairs(sample.p)), np.nan
        )
        df = sample.complete_rows[:, None] - sample.p
        for index in np.flatnonzero(sample.complete_rows >= MIN_COMPLETE_ROWS):
            data = sample.data[index]
            batch = SampleBatch.from_data(data[~np.isnan(data).any(axis=1)][None])
            # With too few complete observations the row stays NaN, which marks a failed fit.
            with suppress(np.linalg.LinAlgError, StudyError):
                result = edge_test(replace(sample, _batch=batch))
                estimates[index] = result.partial_correlations[0]
                log_p_values[index] = result.log_p_values[0]
                inflation[index] = result.inflation
                if result.df is not None:
                    df[index] = result.df
        return EdgeTestResult(estimates, log_p_values, inflation, df)

    return run_on_complete_rows


def _validate_output(output: Any, sample: Sample) -> EdgeTestResult:
    if isinstance(output, EdgeTestResult):
        return output
    fit = output if isinstance(output, Fit) else Fit(p_values=output)
    shape = len(sample), count_pairs(sample.p)
    p_values, failed = validate_pair_array(fit.p_values, shape, "p_values")
    if p_values.dtype.kind != "f":
        raise InvalidOutputError(f"It returned {p_values.dtype}, but p-values must be floats.")
    validate_probabilities(p_values, failed)
    if fit.weights is not None:
        weights, _ = validate_pair_array(fit.weights, shape, "weights")
        estimates = weights.astype(float)
    else:
        try:
            estimates = compute_partial_correlations(sample.concentration)
        except StudyError:  # n ≤ p, or there are no observations
            estimates = np.full(shape, np.nan)
    with np.errstate(divide="ignore"):
        log_p_values = np.log(np.where(failed[:, None], np.nan, p_values))
    return EdgeTestResult(estimates, log_p_values, inflation=np.nan)
