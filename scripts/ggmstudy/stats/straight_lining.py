"""Find respondents who give one answer to every item, beyond those that the items would produce."""

from functools import lru_cache

import numpy as np
from scipy import special

from ggmstudy.stats.normal_scores import compute_normal_scores
from ggmstudy.stats.pairs import Array, compute_correlation, scale_to_unit_diagonal
from ggmstudy.stats.polychoric import estimate_latent_correlation

MIN_ITEM_COUNT = 5
MIN_CATEGORY_COUNT = 3
MAX_CATEGORY_COUNT = 11
EXCESS_ALPHA = 0.001  # for each answer
MIN_EIGENVALUE = 0.02
INTEGRATION_POINT_COUNT = 256


def find_straight_liners(items: Array) -> Array:
    """Return the indices of the constant rows that a thresholded latent normal cannot explain.

    Many respondents truly have the lowest score on every symptom, and omitting them would bias the
    correlations. So only a significant excess over the expected number is returned.

    Args:
        items: Ordinal variables on one scale, of shape (n, item_count), with NaN for no answer.
    """
    n, item_count = items.shape
    answers = np.fmin.reduce(items, axis=1)
    is_answered = ~np.isnan(items)
    is_constant = answers == np.fmax.reduce(items, axis=1)
    is_constant &= is_answered.sum(axis=1) >= max(MIN_ITEM_COUNT, item_count / 2)
    rows_by_answer = {}
    for answer in np.unique(answers[is_constant]):
        rows = np.flatnonzero(is_constant & (answers == answer))
        near_count = np.count_nonzero(((items != answer) & is_answered).sum(axis=1) == 1)
        if 2 * len(rows) > near_count:  # Otherwise the rows that differ in one item explain them.
            rows_by_answer[answer] = rows
    if not rows_by_answer:
        return np.empty(0, dtype=int)

    root = _estimate_latent_root(items)
    answer_counts = is_answered.sum(axis=0)
    excess_rows = [np.empty(0, dtype=int)]
    for answer, rows in rows_by_answer.items():
        lower = special.ndtri((items < answer).sum(axis=0) / answer_counts)
        upper = special.ndtri((items <= answer).sum(axis=0) / answer_counts)
        expected_count = n * compute_rectangle_probability(root, lower, upper)
        if special.pdtrc(len(rows) - 1, expected_count) < EXCESS_ALPHA:
            excess_count = len(rows) - round(expected_count)
            excess_rows.append(rows[np.linspace(0, len(rows) - 1, excess_count).astype(int)])
    return np.concatenate(excess_rows)


def compute_rectangle_probability(root: Array, lower: Array, upper: Array) -> float:
    """Return P(lower < Z < upper) for a normal Z with the Cholesky factor `root` (Genz, 1992).

    SciPy's routine takes tens of milliseconds for a precision that is not needed here.
    """
    uniforms = _create_lattice(len(root))
    draws = np.zeros_like(uniforms)
    weights = np.ones(INTEGRATION_POINT_COUNT)
    for index, row in enumerate(root):
        mean = row @ draws
        below = special.ndtr((lower[index] - mean) / row[index])
        mass = special.ndtr((upper[index] - mean) / row[index]) - below
        weights *= mass
        draws[index] = special.ndtri(np.clip(below + uniforms[index] * mass, 1e-15, 1 - 1e-15))
    return float(weights.mean())


@lru_cache(maxsize=8)
def _create_lattice(dimension: int) -> Array:
    """Return a fixed Latin hypercube, so that the integral is deterministic."""
    midpoints = (np.arange(INTEGRATION_POINT_COUNT) + 0.5) / INTEGRATION_POINT_COUNT
    return np.random.default_rng(0).permuted(np.tile(midpoints, (dimension, 1)), axis=1)


def _estimate_latent_root(items: Array) -> Array:
    scores = compute_normal_scores(items)
    correlation = compute_correlation(np.nan_to_num(scores.values))
    latent, _ = estimate_latent_correlation(correlation, scores.hermite_coefficients)
    eigenvalues, eigenvectors = np.linalg.eigh(latent)
    latent = eigenvectors * np.maximum(eigenvalues, MIN_EIGENVALUE) @ eigenvectors.T
    return np.linalg.cholesky(scale_to_unit_diagonal(latent))
