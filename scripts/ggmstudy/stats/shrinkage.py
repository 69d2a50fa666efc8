"""Partial correlations from a shrinkage estimate of the correlation matrix, and their null."""

import numpy as np
from scipy import special

from ggmstudy.stats.pairs import Array, centre_columns, compute_partial_correlations, to_pairs

MIN_SHRINKAGE_INTENSITY = 1e-12  # keeps a singular matrix invertible


def estimate_shrinkage_intensity(data: Array, correlation: Array) -> Array:
    """Estimate the optimal intensity λ = Σ Var(r_ij) / Σ r_ij² (Schäfer and Strimmer, 2005).

    Args:
        data: Complete data sets of shape (..., n, p).
        correlation: Their correlation matrices, of shape (..., p, p).

    Returns:
        Intensities in (0, 1], of shape (...).
    """
    n = data.shape[-2]
    squares = centre_columns(data) ** 2
    squares /= squares.sum(axis=-2, keepdims=True)
    fourth_moments = (squares.sum(axis=-1) ** 2).sum(axis=-1) - (squares**2).sum(axis=(-2, -1))
    sum_of_squares = 2 * (to_pairs(correlation) ** 2).sum(axis=-1)
    with np.errstate(divide="ignore", invalid="ignore"):
        intensity = (n * fourth_moments / sum_of_squares - 1) / (n - 1)
        return np.fmax(np.fmin(intensity, 1), MIN_SHRINKAGE_INTENSITY)


def compute_shrunk_partial_correlations(correlation: Array, intensity: Array) -> Array:
    """Return the partial correlations of (1 - λ) R + λ I, of shape (..., pair_count).

    Args:
        correlation: Correlation matrices R, of shape (..., p, p).
        intensity: Intensities λ in (0, 1], of shape (...).
    """
    weight = intensity[..., None, None]
    shrunk = (1 - weight) * correlation + weight * np.eye(correlation.shape[-1])
    return compute_partial_correlations(np.linalg.inv(shrunk))


def estimate_null_df(partial_correlations: Array, min_df: int) -> Array:
    """Fit the degrees of freedom of an empirical null distribution, assuming a sparse graph.

    Args:
        partial_correlations: Estimates r of shape (..., pair_count).
        min_df: A lower bound of the result.

    Returns:
        The df at which the null median of r² equals the observed median, of shape (...).
    """
    median = np.maximum(np.median(partial_correlations**2, axis=-1), 1e-12)
    return np.maximum(2 * special.btdtrib(0.5, 0.5, median), min_df)
