"""Normal scores of data sets, with the Hermite expansion of each discrete variable's scores."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import special

from ggmstudy.stats.pairs import Array

# A variable is discrete if two observations are tied with a higher probability than this.
MAX_CONTINUOUS_TIE_PROBABILITY = 0.04
HERMITE_TERM_COUNT = 24


@dataclass(frozen=True)
class NormalScores:
    """The result of `compute_normal_scores`.

    Attributes:
        values: The scores, of shape (..., n, p), with NaN for missing values.
        is_discrete: Whether each variable is ordinal or heavily tied, of shape (..., p).
        distinct_counts: The number of distinct values of each variable, of shape (..., p).
        hermite_coefficients: Each variable's standardised scores as a function of its latent
            normal variable, in the orthonormal Hermite polynomials of degree 1 and above. The
            shape is (..., p, HERMITE_TERM_COUNT).
    """

    values: Array
    is_discrete: Array
    distinct_counts: Array
    hermite_coefficients: Array


def compute_normal_scores(data: Array) -> NormalScores:
    """Replace each value with the mean of a standard normal over the quantile interval of its rank.

    Tied values have one interval, and so one score.

    Args:
        data: Data sets of shape (..., n, p), with NaN for missing values.
    """
    *batch_shape, n, p = data.shape
    columns = np.ascontiguousarray(data.mT).reshape(-1, n)
    is_missing = np.isnan(columns)
    observed_counts = n - _count_true(is_missing)
    # NaN would sort last too, but it disables NumPy's vectorised sort.
    order = (np.where(is_missing, np.inf, columns) if is_missing.any() else columns).argsort(axis=1)
    order += n * np.arange(len(columns))[:, None]  # flat indices are faster
    ascending = columns.take(order)
    is_increase = ascending[:, 1:] > ascending[:, :-1]
    distinct_counts = _count_true(is_increase) + 1
    has_ties = distinct_counts < observed_counts

    scores = np.full(columns.size, np.nan)
    for column in np.flatnonzero(~has_ties & (observed_counts > 0)).tolist():
        count = int(observed_counts[column])
        scores[order[column, :count]] = compute_untied_scores(count)
    is_discrete = np.zeros(len(columns), dtype=bool)
    hermite = np.zeros((len(columns), HERMITE_TERM_COUNT))
    hermite[:, 0] = 1
    if has_ties.any():
        counts = observed_counts[has_ties]
        categories = _find_categories(is_increase[has_ties], counts)
        positions = order[has_ties][np.arange(n) < counts[:, None]]
        scores[positions] = categories.scores.repeat(categories.sizes)
        tied_pairs = np.bincount(categories.columns, categories.sizes * (categories.sizes - 1.0))
        is_discrete[has_ties] = tied_pairs > MAX_CONTINUOUS_TIE_PROBABILITY * counts * (counts - 1)
        if is_discrete.any():
            hermite[is_discrete] = _compute_hermite_coefficients(categories, is_discrete[has_ties])
    return NormalScores(
        values=scores.reshape(*batch_shape, p, n).mT,
        is_discrete=is_discrete.reshape(*batch_shape, p),
        distinct_counts=distinct_counts.reshape(*batch_shape, p),
        hermite_coefficients=hermite.reshape(*batch_shape, p, -1),
    )


@lru_cache(maxsize=256)
def compute_untied_scores(n: int) -> Array:
    """Return the ascending scores of `n` distinct values. The array is cached: do not modify it."""
    return -n * np.diff(_compute_normal_density(special.ndtri(np.arange(n + 1) / n)))


@dataclass(frozen=True)
class _Categories:
    """The distinct values of several variables, ordered by variable and then by value.

    Attributes:
        columns: The index of each category's variable.
        sizes: Its number of observations.
        thresholds: The lower end of its interval on the latent scale.
        scores: The mean of a standard normal over that interval.
    """

    columns: Array
    sizes: Array
    thresholds: Array
    scores: Array


def _count_true(mask: Array) -> Array:
    """Count by row. Packing the bits first is several times faster than `np.count_nonzero`."""
    return np.bitwise_count(np.packbits(mask, axis=1)).sum(axis=1, dtype=int)


def _find_categories(is_increase: Array, observed_counts: Array) -> _Categories:
    is_start = np.hstack([np.ones((len(is_increase), 1), dtype=bool), is_increase])
    columns, starts = np.divmod(np.flatnonzero(is_start), is_start.shape[1])
    counts = observed_counts[columns]
    ends = np.roll(starts, -1)
    sizes = np.where(ends == 0, counts, ends) - starts
    thresholds = special.ndtri(starts / counts)
    # The density is 0 both at a variable's upper end and at the next variable's lower end.
    density = _compute_normal_density(thresholds)
    scores = (density - np.roll(density, -1)) * counts / sizes
    return _Categories(columns=columns, sizes=sizes, thresholds=thresholds, scores=scores)


def _compute_normal_density(z: Array) -> Array:
    return np.exp(-z * z / 2) / np.sqrt(2 * np.pi)


def _compute_hermite_coefficients(categories: _Categories, is_requested: Array) -> Array:
    """Return a row of coefficients for each variable that `is_requested` marks.

    The scores are a step function of the latent variable, and a unit step at τ adds
    φ(τ) He_(k-1)(τ) / sqrt(k!) to coefficient k.
    """
    is_used = is_requested[categories.columns]
    thresholds = categories.thresholds[is_used]
    is_first = np.isinf(thresholds)
    offsets = np.flatnonzero(is_first)
    term = np.diff(categories.scores[is_used], prepend=0) * _compute_normal_density(thresholds)
    tau = np.where(is_first, 0, thresholds)
    previous_term = np.zeros_like(term)
    sums = np.empty((HERMITE_TERM_COUNT, len(offsets)))
    for degree in range(HERMITE_TERM_COUNT):
        sums[degree] = np.add.reduceat(term, offsets)
        previous_term, term = term, tau * term - degree * previous_term
    factorials = np.cumprod(np.arange(1.0, HERMITE_TERM_COUNT + 1))
    # The first sum is the scores' covariance with the latent variable, and also their variance.
    with np.errstate(invalid="ignore"):  # a constant variable
        return sums.T / np.sqrt(sums[0, :, None] * factorials)
