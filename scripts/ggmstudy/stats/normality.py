"""Diagnostics of the distribution of a data set: kurtosis, marginal normality and skewness."""

import numpy as np
from scipy import special

from ggmstudy.stats.normal_scores import compute_untied_scores
from ggmstudy.stats.pairs import Array
from ggmstudy.stats.polychoric import MAX_LATENT_CORRELATION

SKEWNESS_Z_THRESHOLD = 4.0  # from this `compute_skewness_z`, a variable is clearly skewed
MAX_Z_ALPHA = 0.01
SUM_Z_THRESHOLD = 2.6
MIN_DENOMINATOR = 1e-300


def compute_relative_kurtosis(distances: Array, p: int) -> Array:
    """Return Mardia's b₂ divided by its Gaussian mean, which estimates 1 + elliptical kurtosis.

    Args:
        distances: Squared Mahalanobis distances, of shape (..., n).
        p: The number of variables.

    Returns:
        An array of shape (...).
    """
    n = distances.shape[-1]
    return (distances**2).mean(axis=-1) / (p * (p + 2) * (n - 1) / (n + 1))


def compute_kurtosis_sd(n: int, p: int) -> float:
    """Return the relative kurtosis's exact standard deviation on Gaussian data (Mardia, 1974)."""
    variance = 8 * (n - 3) * (n - p - 1) * (n - p + 1) / (p * (p + 2) * (n + 3) * (n + 5))
    return variance**0.5 / (n - 1)


def compute_kurtosis_p_value(relative_kurtosis: Array, n: int, p: int) -> Array:
    """Return the one-sided p-value of Mardia's test against heavy tails."""
    if n < p + 3:  # All the distances are nearly equal, whatever the tails.
        return np.ones_like(relative_kurtosis)
    return special.ndtr((1 - relative_kurtosis) / compute_kurtosis_sd(n, p))


def compute_shapiro_francia_z(data: Array) -> Array:
    """Compute each variable's Shapiro-Francia statistic as a z-score (Royston, 1993).

    Args:
        data: Data sets of shape (..., n, p), with NaN for missing values.

    Returns:
        An array of shape (..., p). Large positive values are evidence against normality.
    """
    ascending = np.sort(np.ascontiguousarray(data.mT))
    observed_counts = np.full(ascending.shape[:-1], ascending.shape[-1])
    if np.isnan(ascending[..., -1]).any():  # NaN sorts last
        observed_counts -= np.isnan(ascending).sum(axis=-1)
    w = np.empty(observed_counts.shape)
    for n in set(observed_counts.ravel().tolist()):
        values = ascending[observed_counts == n, :n]
        values = values - values.mean(axis=1, keepdims=True)
        scores = compute_untied_scores(n)
        w[observed_counts == n] = (
            (values @ scores) ** 2 / np.vecdot(values, values) / (scores @ scores)
        )
    # Royston's normal approximation to log(1 - W'), which holds from n = 5.
    u = np.log(np.maximum(observed_counts, 5))
    mean = 1.0521 * (np.log(u) - u) - 1.2725
    standard_deviation = 1.0308 - 0.26758 * (np.log(u) + 2 / u)
    return (np.log(np.maximum(1 - w, 1e-12)) - mean) / standard_deviation


def has_significant_z(z: Array) -> Array:
    """Test the maximum and the sum of z-scores of shape (..., p), each at a level of about 1%."""
    p = z.shape[-1]
    has_large_maximum = z.max(axis=-1) > -special.ndtri(MAX_Z_ALPHA / p)
    return has_large_maximum | (z.sum(axis=-1) > SUM_Z_THRESHOLD * np.sqrt(p))


def compute_skewness_z(data: Array) -> Array:
    """Compute each variable's |mean - median| in standard errors. It is valid under heavy tails.

    Args:
        data: Complete data sets of shape (..., n, p).

    Returns:
        Non-negative values of shape (..., p).
    """
    n = data.shape[-2]
    ascending = np.sort(np.ascontiguousarray(data.mT))
    ascending -= _interpolate_quantile(ascending, 0.5)[..., None]
    ascending /= 3 * _interpolate_quantile(np.sort(np.abs(ascending)), 0.5)[..., None]
    # arcsinh is odd, so it preserves symmetry, and it keeps one outlier from masking skewness.
    # This formula takes a third of the time of `np.arcsinh`.
    magnitudes = np.abs(ascending)
    magnitudes = np.log(magnitudes + np.sqrt(magnitudes * magnitudes + 1))
    deviations = np.copysign(magnitudes, ascending)
    mean_square = np.vecdot(magnitudes, magnitudes) / n
    # The asymptotic variance of mean - median, bounded below by its value for a normal variable.
    central_range = _interpolate_quantile(deviations, 0.6) - _interpolate_quantile(deviations, 0.4)
    half_sparsity = central_range / 0.4  # 1 / (2 × the density at the median)
    variance = mean_square + half_sparsity * (half_sparsity - 2 * magnitudes.sum(axis=-1) / n)
    variance = np.maximum(variance, mean_square * (np.pi / 2 - 1))
    return np.abs(deviations.sum(axis=-1)) / np.sqrt(variance * n)


def compute_coskewness_z(data: Array, concentration: Array) -> Array:
    """Test the third cross moments of the residuals and fitted values of each nodewise regression.

    They are zero for every elliptical distribution.

    Args:
        data: Centred data sets of shape (..., n, p).
        concentration: The inverses of their covariance matrices, of shape (..., p, p).

    Returns:
        A chi-square statistic on 2p degrees of freedom, as a z-score of shape (...).
    """
    p = concentration.shape[-1]
    diagonal = np.diagonal(concentration, axis1=-2, axis2=-1)
    raw_residuals = concentration / diagonal[..., None] @ data.mT
    residuals = _scale_to_unit_mean_square(raw_residuals)
    fitted = _scale_to_unit_mean_square(data.mT - raw_residuals)
    chi_square = np.zeros(data.shape[:-2])
    for products in ((residuals * residuals - 1) * fitted, residuals * (fitted * fitted - 1)):
        sums_of_squares = np.vecdot(products, products) + MIN_DENOMINATOR
        chi_square += np.sum(products.sum(axis=-1) ** 2 / sums_of_squares, axis=-1)
    return (chi_square - 2 * p) / np.sqrt(4 * p)


def compute_binary_log_likelihood_ratio(indicator: Array, continuous: Array) -> float:
    """Compare two models of a binary variable: a cause of the others, or a thresholded normal.

    The continuous variables predict it through one linear index. That index is normal within each
    group if the binary variable is a cause, and marginally normal if it is a thresholded normal.

    Args:
        indicator: The binary variable as 0.0 and 1.0, of shape (n,).
        continuous: The continuous variables, of shape (n, continuous_count).

    Returns:
        The log likelihood ratio. A positive value favours the cause.
    """
    proportion = indicator.mean()
    centred = continuous - continuous.mean(axis=0)
    index = centred @ np.linalg.lstsq(centred, indicator - proportion)[0]
    if not index.any():
        return 0.0
    index /= index.std()
    r = np.mean(index * indicator) / np.sqrt(proportion * (1 - proportion))  # point-biserial
    cause_log_likelihood = (
        proportion * np.log(proportion)
        + (1 - proportion) * np.log1p(-proportion)
        - np.log1p(-min(r * r, 1 - 1e-12)) / 2
    )
    tau = special.ndtri(1 - proportion)
    biserial = r * np.sqrt(2 * np.pi * proportion * (1 - proportion)) * np.exp(tau * tau / 2)
    rho = min(biserial, MAX_LATENT_CORRELATION)
    probits = (2 * indicator - 1) * (rho * index - tau) / np.sqrt(1 - rho * rho)
    threshold_log_likelihood = special.log_ndtr(probits).mean()
    return float(len(indicator) * (cause_log_likelihood - threshold_log_likelihood))


def _interpolate_quantile(ascending: Array, probability: float) -> Array:
    """Return a quantile of each sorted row."""
    position, fraction = divmod(probability * (ascending.shape[-1] - 1), 1)
    index = int(position)
    return (1 - fraction) * ascending[..., index] + fraction * ascending[..., index + 1]


def _scale_to_unit_mean_square(values: Array) -> Array:
    return values / np.sqrt(
        np.vecdot(values, values)[..., None] / values.shape[-1] + MIN_DENOMINATOR
    )
