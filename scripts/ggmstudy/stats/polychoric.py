"""Latent (polychoric and polyserial) correlations, and the bias of ignoring the thresholds.

`hermite` is `NormalScores.hermite_coefficients`, of shape (..., p, term_count). The square of a
variable's first coefficient is its reliability: the squared correlation of its scores with its
latent variable.
"""

import numpy as np

from ggmstudy.stats.pairs import Array, compute_partial_correlations, get_pair_indices, to_pairs

MAX_LATENT_CORRELATION = 0.995
NEWTON_MAX_START = 0.9
NEWTON_MAX_STEP = 0.2
NEWTON_MAX_ITERATIONS = 30
NEWTON_TOLERANCE = 1e-7
MIN_NESTED_CORRELATION = 0.98
MIN_PATH_Z = 2  # a pair is part of a path if it is this many standard errors from zero
BIAS_FACTOR = 1.2  # allows for the paths of more than two edges
MIN_OPPOSED_Z = 3


def estimate_latent_correlation(correlation: Array, hermite: Array) -> tuple[Array, Array]:
    """Estimate the correlations of the latent normal variables from those of the normal scores.

    By Mehler's formula, the scores' correlation is Σ_k a_ik a_jk ρᵏ, where a is `hermite`.
    Newton's method solves this for ρ.

    Args:
        correlation: The correlation matrices of the normal scores, of shape (..., p, p).
        hermite: The scores' Hermite coefficients.

    Returns:
        The latent correlations, which need not form a positive definite matrix, and the derivative
        of each score correlation by the latent one. Both have the shape of `correlation`.
    """
    i, j = get_pair_indices(correlation.shape[-1])
    observed = to_pairs(correlation)
    by_degree = np.moveaxis(hermite, -1, 0)
    coefficients = (by_degree[..., i] * by_degree[..., j]).reshape(len(by_degree), -1)
    rho, slope = _solve_power_series(coefficients, observed.ravel())
    is_continuous = coefficients[0] == 1
    rho[is_continuous] = observed.ravel()[is_continuous]
    latent, slopes = np.ones((2, *correlation.shape))
    latent[..., i, j] = latent[..., j, i] = rho.reshape(observed.shape)
    slopes[..., i, j] = slopes[..., j, i] = slope.reshape(observed.shape)
    return latent, slopes


def separate_nested_pairs(latent: Array, slopes: Array, hermite: Array) -> tuple[Array, Array]:
    """Replace the latent variable of the coarser member of each nested pair by its scores.

    A pair is nested if both record one latent variable, as "smoker" and "cigarettes a day" do. The
    latent matrix is then singular, which would inflate the variance of every other pair.

    Returns:
        `latent` and `slopes`, modified. A nested pair's correlation is not estimated, so its slope
        is infinite.
    """
    p = latent.shape[-1]
    loadings = hermite[..., 0]
    is_nested = (np.abs(latent) > MIN_NESTED_CORRELATION) & ~np.eye(p, dtype=bool)
    is_nested &= np.minimum(loadings[..., :, None], loadings[..., None, :]) < 1
    ranks = loadings.argsort(axis=-1, kind="stable").argsort(axis=-1)
    is_coarser = (is_nested & (ranks[..., :, None] < ranks[..., None, :])).any(axis=-1)
    factors = np.where(is_coarser, loadings, 1)
    scale = np.where(np.eye(p), 1, factors[..., :, None] * factors[..., None, :])
    return latent * scale, np.where(is_nested, np.inf, slopes / scale)


def bound_attenuation_bias(concentration: Array, hermite: Array, variances: Array) -> Array:
    """Bound the partial correlation that the scores of each pair would have without an edge.

    Conditioning on a thresholded variable k removes only part of its latent variable's effect. To
    first order, the path i - k - j therefore adds K_ik K_kj (1 - v_k) / v_k / sqrt(K_ii K_jj),
    where v_k is the reliability.

    Args:
        concentration: The scores' inverse correlation matrices K, of shape (..., p, p).
        hermite: The scores' Hermite coefficients.
        variances: The variances of their partial correlations, of shape (..., pair_count).

    Returns:
        Non-negative values of shape (..., pair_count), in the direction of each estimate's sign.
    """
    i, j = get_pair_indices(concentration.shape[-1])
    r = compute_partial_correlations(concentration)
    leakage = (hermite[..., 0] ** -2 - 1) * np.diagonal(concentration, axis1=-2, axis2=-1)
    edges = np.zeros_like(concentration)
    edges[..., i, j] = edges[..., j, i] = np.where(r * r > MIN_PATH_Z**2 * variances, r, 0)
    # Only the paths that push an estimate away from zero count. The others do not offset them.
    signed = to_pairs(edges * leakage[..., None, :] @ edges) * np.sign(r)
    absolute = to_pairs(np.abs(edges) * leakage[..., None, :] @ np.abs(edges))
    return BIAS_FACTOR * (signed + absolute) / 2


def bound_curvature_bias(correlation: Array, latent: Array, hermite: Array, n: Array) -> Array:
    """Bound the bias that skewed items add to the partial correlations of their scores.

    The term a_i2 a_j2 ρ² of Mehler's formula strengthens a correlation between items that are
    skewed alike, and weakens one between items that are opposed. If no pair is opposed, the result
    offsets the attenuation bias. Otherwise it is compared with the partial correlations of the
    linear term alone, which are free of this bias but noisier.

    Args:
        correlation: The scores' correlation matrices, of shape (replicate_count, p, p).
        latent: The latent correlation matrices, of the same shape.
        hermite: The scores' Hermite coefficients.
        n: The effective sample sizes, of shape (replicate_count, 1).

    Returns:
        Non-negative values of shape (replicate_count, pair_count), on Fisher's z scale.
    """
    loadings = hermite[..., 0]
    skews = hermite[..., 1] / loadings
    curvature = to_pairs(skews[:, :, None] * skews[:, None, :])
    rho = to_pairs(latent)
    is_opposed = (curvature * rho < 0) & (n * to_pairs(correlation) ** 2 > MIN_OPPOSED_Z**2)
    distortion = (np.abs(curvature) * rho**2 * is_opposed).sum(axis=1, keepdims=True)
    weight = np.minimum(2 * np.sqrt(n) * distortion, 1)  # complete from half a standard error

    linear = np.where(
        np.eye(len(loadings[0])), 1, loadings[:, :, None] * loadings[:, None] * latent
    )
    min_eigenvalues = np.linalg.eigvalsh(correlation)[:, :1] / 2
    linear_r = compute_partial_correlations(invert_with_floor(linear, min_eigenvalues))
    r = compute_partial_correlations(np.linalg.inv(correlation))
    # What a pair's own edge adds through the quadratic term is evidence, and not bias.
    expected = np.arctanh(np.sign(r) * linear_r) * (1 + 2 * np.maximum(curvature * linear_r, 0))
    return weight * np.maximum(np.arctanh(np.abs(r)) - expected, 0)


def invert_with_floor(matrices: Array, min_eigenvalues: Array) -> Array:
    """Invert symmetric (..., p, p) matrices after raising their eigenvalues to a minimum."""
    eigenvalues, eigenvectors = np.linalg.eigh(matrices)
    return eigenvectors / np.maximum(eigenvalues, min_eigenvalues)[..., None, :] @ eigenvectors.mT


def _solve_power_series(coefficients: Array, targets: Array) -> tuple[Array, Array]:
    """Solve Σ_k coefficients[k - 1] ρᵏ = targets for each column. Return ρ and the derivative."""
    rho = np.clip(targets / coefficients[0], -NEWTON_MAX_START, NEWTON_MAX_START)
    slopes = np.ones_like(rho)
    active = np.arange(len(rho))
    for _ in range(NEWTON_MAX_ITERATIONS):
        start = rho[active]
        value, derivative = np.zeros((2, len(active)))
        for coefficient in coefficients[::-1]:  # Horner's rule
            value += coefficient
            derivative *= start
            derivative += value
            value *= start
        slopes[active] = np.maximum(derivative, coefficients[0] / 20)
        step = np.clip(
            (targets[active] - value) / slopes[active], -NEWTON_MAX_STEP, NEWTON_MAX_STEP
        )
        rho[active] = np.clip(start + step, -MAX_LATENT_CORRELATION, MAX_LATENT_CORRELATION)
        is_active = np.abs(rho[active] - start) >= NEWTON_TOLERANCE
        if not is_active.all():
            active = active[is_active]
            coefficients = coefficients[:, is_active]
        if not active.size:
            break
    return rho, slopes
