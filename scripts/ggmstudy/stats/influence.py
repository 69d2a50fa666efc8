"""Sandwich estimates of the variance of partial correlations, from their influence functions.

Each function returns variance inflation factors over the pairs, all at least 1: the
variance of each estimate relative to that of a sample partial correlation of Gaussian data.
"""

import numpy as np

from ggmstudy.stats.pairs import (
    Array,
    compute_partial_correlations,
    count_pairs,
    get_pair_indices,
    to_pairs,
)

# Above this value of n p³, an evenly spaced subsample of the observations is used.
MAX_OPERATION_COUNT = 4e10
CHUNK_SIZE = 100_000  # array elements


def compute_linear_inflation(data: Array, concentration: Array) -> Array:
    """Estimate the variance inflation of Pearson partial correlations.

    An observation's influence is e_i e_j + r (e_i² + e_j²) / 2, for standardised residuals e.

    Args:
        data: Centred data sets of shape (..., n, p).
        concentration: The inverses of their covariance matrices, of shape (..., p, p).
    """
    n, p = data.shape[-2:]
    r = compute_partial_correlations(concentration)
    residuals = concentration @ data.mT
    residuals /= np.sqrt(np.vecdot(residuals, residuals) / n)[..., None]
    squares = residuals * residuals
    moment_22 = squares @ squares.mT / n  # the mean of e_i² e_j²
    moment_31 = (squares * residuals) @ residuals.mT / n  # the mean of e_i³ e_j
    moment_4 = np.diagonal(moment_22, axis1=-2, axis2=-1)
    squared_sum = moment_4[..., :, None] + moment_4[..., None, :] + 2 * moment_22
    mean_square = (
        to_pairs(moment_22)
        + r * to_pairs(moment_31 + moment_31.mT)
        + r * r * to_pairs(squared_sum) / 4
    )
    return _apply_floor(mean_square / (1 - r * r) ** 2, p)


def compute_latent_inflation(
    scores: Array, correlation: Array, slopes: Array, concentration: Array
) -> Array:
    """Estimate the variance inflation of latent partial correlations, by the delta method.

    Each observation's influence on the scores' correlations is propagated through the map to the
    latent correlations, and then through the matrix inverse.

    Args:
        scores: Centred normal scores of shape (n, p).
        correlation: Their correlation matrix, of shape (p, p).
        slopes: The derivative of each such correlation by the latent one, of shape (p, p).
        concentration: The inverse of the latent correlation matrix, of shape (p, p).
    """
    n, p = scores.shape
    r = compute_partial_correlations(concentration)
    scores = scores[:: int(np.ceil(n * p**3 / MAX_OPERATION_COUNT))]
    scores = (scores / np.sqrt(np.mean(scores**2, axis=0))).astype(np.float32)
    product_weights = ((1 - np.eye(p)) / slopes).astype(np.float32)
    square_weights = (product_weights * correlation / 2).astype(np.float32)
    transform = (concentration / np.sqrt(concentration.diagonal())).astype(np.float32)
    half_r = (r / 2).astype(np.float32)
    i, j = get_pair_indices(p)
    sum_of_squares = np.zeros(len(r))
    for chunk in np.array_split(scores, 1 + len(scores) * p * p // CHUNK_SIZE):
        # The observations are on the last axis, because it is the longest. An observation's
        # influence on the latent correlation matrix is H + Hᵀ, where H is `half_influence`.
        z = np.ascontiguousarray(chunk.T)
        half_influence = z[:, None] * (
            product_weights[..., None] / 2 * z - square_weights[..., None] * z[:, None]
        )
        propagated = transform.T @ (transform.T @ half_influence.reshape(p, -1)).reshape(p, p, -1)
        diagonal = 2 * propagated[range(p), range(p)]
        influence = (
            propagated[i, j] + propagated[j, i] + half_r[:, None] * (diagonal[i] + diagonal[j])
        )
        sum_of_squares += np.vecdot(influence, influence)
    return _apply_floor(sum_of_squares / len(scores) / (1 - r * r) ** 2, p)


def _apply_floor(inflation: Array, p: int) -> Array:
    """Raise each factor to 1 and to the median: a noisy underestimate would cause a false edge.

    An unstable pair inflates all 2p - 3 pairs that share a variable with it. Where those could
    reach the median, a lower order statistic is used, so that they never affect the other pairs.
    """
    pair_count = inflation.shape[-1]
    rank = min(pair_count // 2, max(count_pairs(p - 2) - 1, 0))
    floor = np.partition(inflation, rank, axis=-1)[..., rank, None]
    return np.maximum(inflation, np.maximum(floor, 1))
