"""The step that decides what the order of the observations means, and removes its structure."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import special

from ggmstudy.components.edge_tests.group import ReplicateGroup
from ggmstudy.components.edge_tests.preprocessing import remove_covariates
from ggmstudy.components.sample import OrderFindings, RowOrder
from ggmstudy.stats import sorting
from ggmstudy.stats.covariates import Covariates
from ggmstudy.stats.mean_structure import (
    Term,
    TermKind,
    build_design,
    find_mean_structure,
    screen_row_order,
)
from ggmstudy.stats.normal_scores import compute_untied_scores
from ggmstudy.stats.pairs import Array
from ggmstudy.stats.time_series import (
    MIN_OBSERVATIONS_PER_LAG,
    fit_autoregression,
    interpolate_gaps,
    orthonormalise_columns,
    subtract_projection,
)

# Removing the means of many groups induces autocorrelation. The order is ignored if the
# covariates' degrees of freedom exceed this fraction of n.
MAX_COVARIATE_DF_FRACTION = 0.05
MAX_RAW_KURTOSIS = 5  # a variable with heavier tails is searched as normal scores
SORTING_ALPHA = 1e-6
SORTING_LOG_LIKELIHOOD_RATIO = 3
MIN_AUTOCORRELATION_DESPITE_SORTING = 0.1
# With a smaller fraction of its variance left, a variable is itself a function of the row index.
MIN_CONTINUOUS_RESIDUAL = 1e-8
MIN_DISCRETE_RESIDUAL = 0.05


def model_row_order(group: ReplicateGroup) -> Iterator[ReplicateGroup]:
    """Separate each replicate whose order matters, and add its mean structure to its covariates."""
    n = group.data.shape[1]
    if group.row_order is RowOrder.ARBITRARY or n < MIN_OBSERVATIONS_PER_LAG:
        yield group
        return
    values, covariate_df = remove_covariates(_limit_tails(group), group.covariates)
    if covariate_df > MAX_COVARIATE_DF_FRACTION * n:
        yield group
        return
    group = replace(group, order=OrderFindings(is_examined=True))
    is_flagged = screen_row_order(_fill_with_zeros(values))
    if not is_flagged.all():
        yield group.select_replicates(~is_flagged)
    for index in np.flatnonzero(is_flagged):
        replicate = group.select_replicates(np.arange(len(group)) == index)
        filled = interpolate_gaps(values[index])
        is_inferred = group.row_order is None
        key_columns = sorting.find_sort_columns(group.data[index]) if is_inferred else []
        terms = _find_terms(filled, key_columns, group.is_discrete[index])
        order = _diagnose_order(replicate, filled, key_columns, terms)
        if order.is_series and terms:
            covariates = _add_terms(group.covariates, terms, n)
            replicate = replace(replicate, covariates=covariates, terms=tuple(terms))
        yield replace(replicate, order=order)


def _limit_tails(group: ReplicateGroup) -> Array:
    """Centre the data, and use normal scores where outliers would mask structure.

    The other variables keep their scale, because normal scores distort a strong trend.
    """
    means = group.data.mean(axis=1, keepdims=True)
    if np.isnan(means).any():
        means = np.nanmean(group.data, axis=1, keepdims=True)
    centred = group.data - means
    squares = _fill_with_zeros(centred).mT ** 2
    kurtosis = squares.shape[2] * np.vecdot(squares, squares) / squares.sum(axis=2) ** 2
    has_heavy_tails = ~(kurtosis <= MAX_RAW_KURTOSIS)
    if has_heavy_tails.any():
        centred.mT[has_heavy_tails] = group.scores.values.mT[has_heavy_tails]
    return centred


def _fill_with_zeros(values: Array) -> Array:
    return np.where(np.isnan(values), 0, values) if np.isnan(values.sum()) else values


def _diagnose_order(
    replicate: ReplicateGroup, values: Array, key_columns: list[int], terms: list[Term]
) -> OrderFindings:
    """Decide between sorted observations and a series. `values` are centred and complete."""
    (data,) = replicate.data
    series = replace(replicate.order, is_series=True)
    if replicate.row_order is RowOrder.TIME:
        return series

    if key_columns or sorting.is_sorted_by_total(data):
        # A monotone variable may also be a clock, so the other directions must be independent.
        # Their means may still change smoothly, if their regression on the key is not linear.
        if key_columns:
            others, keys = np.delete(values, key_columns, axis=1), values[:, key_columns]
        else:
            others, keys = values[:, 1:], values.sum(axis=1, keepdims=True)
        other_terms, autocorrelation = _examine_other_directions(others, keys)
        has_cycle = any(term.kind is TermKind.CYCLE for term in other_terms)
        if has_cycle or autocorrelation > MIN_AUTOCORRELATION_DESPITE_SORTING:
            return series
        return replace(replicate.order, is_sorted=True)

    if not terms or all(term.kind is TermKind.CYCLE for term in terms):
        return series
    (residuals,), _ = remove_covariates(replicate.data, replicate.covariates)
    log_likelihood_ratio, score = sorting.compare_sorting_with_trend(interpolate_gaps(residuals))
    n, p = values.shape
    # `score` has the squared norm R². A weak change is harmless to remove, whatever its cause.
    if log_likelihood_ratio <= 0 or special.chdtrc(p, n * score @ score) > SORTING_ALPHA:
        return series
    # The score replaces the variable that has the largest weight in it.
    weights = np.linalg.lstsq(values / np.linalg.norm(values, axis=0), score)[0]
    others = np.delete(values, np.abs(weights).argmax(), axis=1)
    other_terms, autocorrelation = _examine_other_directions(others, score[:, None])
    if other_terms or autocorrelation or not _is_monotone_change(score, terms):
        return series
    if log_likelihood_ratio > SORTING_LOG_LIKELIHOOD_RATIO:
        return replace(replicate.order, is_sorted=True)
    return replace(series, may_be_sorted=True)


def _find_terms(values: Array, fixed_columns: list[int], is_discrete: Array) -> list[Term]:
    """Find the mean structure, conditional on any variable that the structure would determine.

    Such a variable, for example a weekend indicator, already adjusts the other pairs.
    """
    n, p = values.shape
    if len(fixed_columns) == p:
        return []
    terms = find_mean_structure(np.delete(values, fixed_columns, axis=1), values[:, fixed_columns])
    if not terms:
        return terms
    residuals = _regress_out(values, build_design(terms, np.ones((n, 1))))
    min_fractions = np.where(is_discrete, MIN_DISCRETE_RESIDUAL, MIN_CONTINUOUS_RESIDUAL)
    is_determined = (residuals**2).sum(axis=0) < min_fractions * (values**2).sum(axis=0)
    if not is_determined.any():
        return terms
    new_columns = sorted(set(np.flatnonzero(is_determined).tolist()) - set(fixed_columns))
    return _find_terms(values, fixed_columns + new_columns, is_discrete) if new_columns else []


def _examine_other_directions(values: Array, keys: Array) -> tuple[list[Term], float]:
    """Return the mean structure of `values` given `keys`, and the size of their autoregression."""
    if not values.shape[1]:
        return [], 0
    terms = find_mean_structure(values, keys)
    design = build_design(terms, np.hstack([np.ones((len(keys), 1)), keys]))
    coefficients = fit_autoregression(_regress_out(values, design), design)
    return terms, float(np.abs(coefficients).max(initial=0))


def _is_monotone_change(score: Array, terms: list[Term]) -> bool:
    """Return False if the shifts alone, as between two batches, fit `score` better than sorting."""
    n = len(score)
    if any(term.kind is not TermKind.SHIFT for term in terms):
        return True
    shift_residuals = _regress_out(score, build_design(terms, np.ones((n, 1))))
    sorting_residuals = _regress_out(score, compute_untied_scores(n)[:, None])
    penalty = n ** (2 * len(terms) / n)  # the BIC's, for the position and size of each shift
    return bool(sorting_residuals @ sorting_residuals < penalty * shift_residuals @ shift_residuals)


def _regress_out(values: Array, design: Array) -> Array:
    return subtract_projection(values, orthonormalise_columns(design))


def _add_terms(covariates: Covariates | None, terms: list[Term], n: int) -> Covariates:
    covariates = covariates or Covariates(groups=np.zeros(n, dtype=int), columns=np.empty((n, 0)))
    return replace(covariates, columns=build_design(terms, covariates.columns))
