"""Compute the correlation matrix and its inverse, rejecting constant and collinear variables."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from ggmstudy.errors import StudyError
from ggmstudy.formatting import format_list
from ggmstudy.option_syntax import format_option
from ggmstudy.stats.pairs import Array, scale_to_unit_diagonal

SINGULARITY_TOLERANCE = 1e-11  # a variable with a smaller 1 - R² is a function of the others
_MIN_CHUNK_SIZE = 1000  # observations; a chunk stays in the processor's cache
_MIN_SCALE = 1e-140  # outside this range, squares can underflow or overflow
_MAX_SCALE = 1e140
_MIN_N_TO_DETECT_COPIES = 6  # with n ≤ p; in a smaller sample, two columns can agree by chance

# The detection of sums that are exact apart from rounding:
_MAX_ROUNDED_RESIDUAL = 0.5  # 1 - R²
_MIN_ROUNDING_DF = 9  # n - p
_ROUNDING_SAMPLE_SIZE = 50  # the observations from which each column's precision is inferred
_MAX_DECIMALS = 8
_MIN_STEPS_PER_SD = 1.5  # a column with coarser steps is a rating scale, not a rounded amount
_MIN_TERM_COEFFICIENT = 0.02  # standardised


def compute_checked_correlation(
    values: Array, names: list[str], trusted_names: set[str]
) -> tuple[Array, Array | None]:
    """Return the correlation matrix of `values`, and its inverse if n > p.

    Args:
        values: Complete observations, of shape (n, p).
        names: The variable names.
        trusted_names: Variables that may be a rounded sum of others, or a term of one.

    Raises:
        StudyError: A variable is constant, has an extreme scale or is collinear with others.
    """
    n, p = values.shape
    mean = values.mean(axis=0)
    scatter = _compute_scatter(values, mean)
    standard_deviations = np.sqrt(scatter.diagonal() / n)
    _reject_degenerate_scales(values, mean, standard_deviations, names)
    correlation = scale_to_unit_diagonal(scatter)
    if n <= p:
        copies = np.argwhere(np.triu(correlation**2, 1) > 1 - SINGULARITY_TOLERANCE)
        if len(copies) and n >= _MIN_N_TO_DETECT_COPIES:
            raise StudyError(_describe_collinearity(names[column] for column in copies[0]))
        return correlation, None

    try:
        concentration = invert_correlation(correlation, names)
    except StudyError:
        distinct_count = len(np.unique(values, axis=0))
        if distinct_count > p:
            raise
        raise StudyError(
            f"Only {distinct_count} of {n} observations are distinct, which is too few for {p} "
            "variables. Remove the duplicate rows."
        ) from None
    if n - p >= _MIN_ROUNDING_DF and concentration.diagonal().max() > 1 / _MAX_ROUNDED_RESIDUAL:
        _reject_rounded_sums(values, standard_deviations, concentration, names, trusted_names)
    return correlation, concentration


def invert_correlation(correlation: Array, names: list[str]) -> Array:
    """Return the inverse of `correlation`, or raise a StudyError that names a collinear set."""
    with suppress(np.linalg.LinAlgError):
        concentration = np.linalg.inv(correlation)
        diagonal = concentration.diagonal()
        if (diagonal > 0).all() and diagonal.max() < 1 / SINGULARITY_TOLERANCE:
            return concentration
    # The smallest singular leading block has one null vector, whose support is the collinear set.
    pivots = np.abs(np.linalg.qr(correlation).R.diagonal())
    size = 1 + int(np.argmax(pivots <= max(pivots.min(), SINGULARITY_TOLERANCE)))
    null_vector = np.abs(np.linalg.eigh(correlation[:size, :size]).eigenvectors[:, 0])
    columns = np.flatnonzero(null_vector > 1e-5 * null_vector.max())
    raise StudyError(_describe_collinearity(names[column] for column in columns))


def _compute_scatter(values: Array, mean: Array) -> Array:
    n, p = values.shape
    chunk_size = max(_MIN_CHUNK_SIZE, 4 * p)
    scatter = np.zeros((p, p))
    with np.errstate(over="ignore", invalid="ignore"):
        for start in range(0, n, chunk_size):
            deviations = values[start : start + chunk_size] - mean
            scatter += deviations.T @ deviations
    return scatter


def _reject_degenerate_scales(
    values: Array, mean: Array, standard_deviations: Array, names: list[str]
) -> None:
    # A constant column's standard deviation is rounding error, which is proportional to its mean.
    is_varying = standard_deviations > 1e-9 * np.abs(mean) + _MIN_SCALE
    for column in np.flatnonzero(~(is_varying & (standard_deviations < _MAX_SCALE))):
        if np.ptp(values[:, column]) <= 1e-14 * abs(mean[column]):
            raise StudyError(
                f"Column {names[column]!r} is constant. Add it to {format_option('exclude')}."
            )
        if not _MIN_SCALE < standard_deviations[column] < _MAX_SCALE:
            raise StudyError(
                f"The values of column {names[column]!r} are too large or too small to square in "
                "floating-point arithmetic. Change their unit."
            )


def _reject_rounded_sums(
    values: Array,
    standard_deviations: Array,
    concentration: Array,
    names: list[str],
    trusted_names: set[str],
) -> None:
    """Raise a StudyError if rounding alone explains a variable's residual variance."""
    n, p = values.shape
    steps = _estimate_rounding_steps(values[:_ROUNDING_SAMPLE_SIZE]) / standard_deviations
    rounding_variances = np.where(steps * _MIN_STEPS_PER_SD < 1, steps**2 / 12, 0)
    if not rounding_variances.any():
        return
    residual_variances = 1 / concentration.diagonal()
    coefficients = concentration * residual_variances[:, None]
    # A margin, plus three standard errors of a variance on n - p degrees of freedom.
    allowance = 1.3 + 3 * np.sqrt(2 / (n - p))
    limits = np.minimum(allowance * coefficients**2 @ rounding_variances, _MAX_ROUNDED_RESIDUAL)
    sum_columns = np.flatnonzero(residual_variances * n / (n - p) < limits)
    for column in sorted(sum_columns, key=lambda column: residual_variances[column]):
        standard_errors = np.sqrt(residual_variances[column] * concentration.diagonal() / (n - p))
        magnitudes = np.abs(coefficients[column])
        # Report the clearly non-zero terms, and at least the two largest.
        thresholds = np.maximum(_MIN_TERM_COEFFICIENT, 4 * standard_errors)
        thresholds = np.minimum(thresholds, np.sort(magnitudes)[-2])
        term_names = [names[term] for term in np.flatnonzero(magnitudes >= thresholds)]
        if trusted_names.isdisjoint(term_names):
            raise StudyError(
                f"{_describe_collinearity(term_names)} The relation is exact apart from rounding; "
                f"if it is genuine, add one of them to {format_option('keep')}."
            )


def _estimate_rounding_steps(values: Array) -> Array:
    """Return each column's rounding step, from decimals or significant digits, or 0 if none."""
    steps = np.zeros(values.shape[1])
    scaled_first_row = values[0] * 10.0**_MAX_DECIMALS
    if not (np.abs(scaled_first_row - scaled_first_row.round()) < 1e-3).any():
        return steps  # the values have full precision, as computed ones do
    magnitudes = 10 ** np.floor(np.log10(np.where(values == 0, 1e-30, np.abs(values))))
    for unit in (np.ones_like(values), magnitudes):
        # Shape (precision_count, n, p): the step of each value at each candidate precision.
        candidates = unit * 10.0 ** -np.arange(_MAX_DECIMALS + 1)[:, None, None]
        multiples = values / candidates
        is_match = (np.abs(multiples - multiples.round()) < 1e-5).all(axis=1)
        is_match &= (np.abs(multiples) < 1e9).all(axis=1)
        is_match &= (np.abs(multiples) > 0.5).any(axis=1)
        typical_steps = np.sqrt((candidates**2).mean(axis=1))
        steps = np.maximum(steps, np.where(is_match, typical_steps, 0).max(axis=0))
    return steps


def _describe_collinearity(names: Iterable[str]) -> str:
    return (
        f"Columns {format_list(map(repr, names))} are collinear: one is a copy or a weighted sum "
        "of the others, so their partial correlations are meaningless. Add one of them to "
        f"{format_option('exclude')}."
    )
