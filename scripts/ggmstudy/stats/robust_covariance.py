"""Mahalanobis distances, Tyler's M-estimator and the minimum covariance determinant (MCD).

The estimators take complete data sets of shape (replicate_count, n, p). scikit-learn's MCD takes
tens of milliseconds for each data set, which is too slow for a simulation. This one runs the same
concentration steps on a whole batch, from two deterministic starts in place of random ones.
"""

from functools import cache
from math import ceil

import numpy as np
from scipy import special

from ggmstudy.stats.pairs import (
    Array,
    apply_or_nan,
    centre_columns,
    compute_partial_correlations,
    count_pairs,
)

TYLER_MAX_ITERATIONS = 2000
TYLER_TOLERANCE = 1e-6
# If too many observations lie in one hyperplane, Tyler's scatter matrix tends to a singular one and
# the other observations' distances diverge. This is the limit, relative to the median distance.
TYLER_MAX_DISTANCE = 1e12
# An observation at the location estimate has no direction, so its weight is capped.
TYLER_MIN_SQUARED_DISTANCE = 1e-12

MCD_SUPPORT_FRACTION = 0.75  # a breakdown point of 25%
MCD_REWEIGHTING_QUANTILE = 0.975
MCD_MAX_ITERATIONS = 200
CALIBRATION_PAIR_COUNT = 20_000  # gives the variance inflation to about 1%
MAX_CALIBRATION_REPLICATES = 4000
CALIBRATION_CHUNK_SIZE = 200_000  # array elements


def standardise_columns(data: Array) -> Array:
    """Centre the columns of data sets of shape (..., n, p), and scale them to unit norm."""
    deviations = centre_columns(data)
    norms = np.sqrt(np.einsum("...ij,...ij->...j", deviations, deviations))
    return deviations / norms[..., None, :]


def compute_squared_distances(deviations: Array, inverse_scatter: Array) -> Array:
    """Return xᵀ S⁻¹ x, of shape (..., n), for the rows x of `deviations`, of shape (..., n, p)."""
    if deviations.strides[-2] < deviations.strides[-1]:  # each variable is contiguous in memory
        return np.einsum("...ij,...ij->...j", inverse_scatter @ deviations.mT, deviations.mT)
    return np.einsum("...ij,...ij->...i", deviations @ inverse_scatter, deviations)


def compute_mahalanobis(data: Array) -> Array:
    """Compute squared distances from the mean, under the maximum-likelihood covariance.

    Returns:
        An array of shape (replicate_count, n), with NaN for a data set that is singular.
    """
    z = standardise_columns(data)
    return data.shape[-2] * compute_squared_distances(z, apply_or_nan(np.linalg.inv, z.mT @ z))


def estimate_tyler_concentration(data: Array, tolerance: float = TYLER_TOLERANCE) -> Array:
    """Estimate the inverse of Tyler's scatter matrix, up to the scale of each variable.

    The location is estimated in the same iteration, with weights 1 / distance. The iteration stops
    when no distance changes by the fraction `tolerance`.

    Returns:
        Matrices of shape (replicate_count, p, p), with NaN where the iteration does not converge.

    Raises:
        LinAlgError: If a data set is singular.
    """
    replicate_count, n, p = data.shape
    concentrations = np.full((replicate_count, p, p), np.nan)
    active = np.arange(replicate_count)
    deviations = standardise_columns(data)
    inverse_scatter = np.linalg.inv(deviations.mT @ deviations)
    previous_distances = np.zeros((replicate_count, n))
    for _ in range(TYLER_MAX_ITERATIONS):
        squared = compute_squared_distances(deviations, inverse_scatter)
        median = np.partition(squared, n // 2, axis=1)[:, n // 2, None]
        distances = np.sqrt(np.maximum(squared / median, TYLER_MIN_SQUARED_DISTANCE))
        changes = np.abs(distances - previous_distances) / (1 + distances)
        has_converged = changes.max(axis=1) < tolerance
        is_active = ~has_converged & (distances.max(axis=1) < TYLER_MAX_DISTANCE)
        if not is_active.all():
            concentrations[active[has_converged]] = inverse_scatter[has_converged]
            active = active[is_active]
            deviations = deviations[is_active]
            distances = distances[is_active]
        if not active.size:
            break
        previous_distances = distances
        weights = 1 / distances
        directions = deviations * weights[..., None]
        inverse_scatter = np.linalg.inv(directions.mT @ directions)
        deviations -= weights[:, None] @ deviations / weights.sum(axis=1)[:, None, None]
    return concentrations


def compute_tyler_inflation(p: int) -> float:
    """Return the asymptotic variance of Tyler's partial correlations, for any elliptical data.

    It is relative to the variance of the sample partial correlations of Gaussian data.
    """
    return 1 + 2 / p


def estimate_mcd_concentration(data: Array) -> Array:
    """Estimate the inverse of the reweighted MCD scatter matrix, up to the scale of each variable.

    Returns:
        Matrices of shape (replicate_count, p, p).

    Raises:
        LinAlgError: If the selected observations of a data set are singular.
    """
    p = data.shape[-1]
    z = standardise_columns(data)
    _, distances = _fit_subset(z, find_mcd_support(z))
    distances *= special.chdtri(p, 0.5) / np.median(distances, axis=1, keepdims=True)
    is_inlier = distances <= special.chdtri(p, 1 - MCD_REWEIGHTING_QUANTILE)
    covariance, _ = _fit_subset(z, is_inlier)
    return np.linalg.inv(covariance)


def find_mcd_support(data: Array) -> Array:
    """Find the subset of observations with the smallest covariance determinant from two starts.

    Returns:
        Booleans of shape (replicate_count, n) that mark the subset.
    """
    median_deviations = np.abs(data - np.median(data, axis=1, keepdims=True))
    median_deviations /= median_deviations.mean(axis=1, keepdims=True)
    from_mean = _run_concentration_steps(data, compute_mahalanobis(data))
    from_median = _run_concentration_steps(data, (median_deviations**2).sum(axis=2))

    def compute_log_determinant(subset: Array) -> Array:
        covariance, _ = _fit_subset(data, subset)
        return np.linalg.slogdet(covariance).logabsdet

    is_mean_better = compute_log_determinant(from_mean) <= compute_log_determinant(from_median)
    return np.where(is_mean_better[:, None], from_mean, from_median)


@cache
def simulate_mcd_inflation(n: int, p: int) -> float:
    """Return the variance of the MCD's t statistic relative to the usual one, on Gaussian data.

    The asymptotic factor is far too small at typical n, so it is simulated from a fixed seed.
    """
    n = min(n, 1000 + 40 * p)  # bounds the cost of the simulation
    rng = np.random.default_rng(0)
    replicate_count = min(ceil(CALIBRATION_PAIR_COUNT / count_pairs(p)), MAX_CALIBRATION_REPLICATES)
    chunk_count = min(replicate_count, 1 + replicate_count * n * p // CALIBRATION_CHUNK_SIZE)
    squared_statistics = []
    for chunk in np.array_split(range(replicate_count), chunk_count):
        data = rng.standard_normal((len(chunk), n, p))
        r = compute_partial_correlations(estimate_mcd_concentration(data))
        squared_statistics.append(r * r / (1 - r * r))
    return float(np.concatenate(squared_statistics).mean() * (n - p - 2))


def _run_concentration_steps(data: Array, distances: Array) -> Array:
    """Refit to the nearest observations until they stop changing. Each step lowers det S."""
    support_size = ceil(MCD_SUPPORT_FRACTION * data.shape[1])
    subset = np.zeros(distances.shape, dtype=bool)
    active = np.arange(len(data))
    for _ in range(MCD_MAX_ITERATIONS):
        cutoff = np.partition(distances, support_size - 1, axis=1)[:, support_size - 1, None]
        is_nearest = distances <= cutoff
        has_changed = (is_nearest != subset[active]).any(axis=1)
        subset[active] = is_nearest
        active = active[has_changed]
        if not active.size:
            break
        _, distances = _fit_subset(data[active], subset[active])
    return subset


def _fit_subset(data: Array, subset: Array) -> tuple[Array, Array]:
    """Return the subset's covariance matrix, and every observation's squared distance under it."""
    weights = subset[:, None] / subset.sum(axis=1)[:, None, None]
    deviations = data - weights @ data
    covariance = (deviations.mT * weights) @ deviations
    return covariance, compute_squared_distances(deviations, np.linalg.inv(covariance))
