"""Correlation and concentration matrices, and their conversion to and from vectors over pairs."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]

# A variance inflation factor this large is finite only through rounding error.
MAX_VARIANCE_INFLATION = 1e15


def count_pairs(p: int) -> int:
    """Return the number of unordered pairs of `p` variables."""
    return p * (p - 1) // 2


@lru_cache(maxsize=8)
def get_pair_indices(p: int) -> tuple[Array, ...]:
    """Return the row and column index of every pair. The arrays are cached: do not modify them."""
    return np.triu_indices(p, 1)


def to_pairs(matrices: Array) -> Array:
    """Return the upper triangles of matrices of shape (..., p, p), as shape (..., pair_count)."""
    p = matrices.shape[-1]
    rows, columns = get_pair_indices(p)
    return matrices.reshape(*matrices.shape[:-2], p * p).take(rows * p + columns, axis=-1)


def to_matrix(pairs: Array, p: int, diagonal: float = 0) -> Array:
    """Return the symmetric (p, p) matrix with the values `pairs` and a constant `diagonal`."""
    rows, columns = get_pair_indices(p)
    matrix = np.full((p, p), diagonal, dtype=pairs.dtype)
    matrix[rows, columns] = matrix[columns, rows] = pairs
    return matrix


def scale_to_unit_diagonal(matrices: Array) -> Array:
    """Return M_ij / sqrt(M_ii M_jj) for matrices M of shape (..., p, p)."""
    scale = 1 / np.sqrt(np.diagonal(matrices, axis1=-2, axis2=-1))
    scaled = scale[..., :, None] * scale[..., None, :]
    return np.multiply(scaled, matrices, out=scaled)


def scale_to_unit_variances(concentration: Array) -> Array:
    """Rescale a (p, p) concentration matrix so that its inverse is a correlation matrix."""
    standard_deviations = np.sqrt(np.linalg.inv(concentration).diagonal())
    return concentration * np.outer(standard_deviations, standard_deviations)


def compute_partial_correlations(concentration: Array) -> Array:
    """Return -K_ij / sqrt(K_ii K_jj), of shape (..., pair_count), for K of shape (..., p, p)."""
    rows, columns = get_pair_indices(concentration.shape[-1])
    scale = 1 / np.sqrt(np.diagonal(concentration, axis1=-2, axis2=-1))
    partial_correlations = to_pairs(concentration)
    partial_correlations *= (-scale).take(rows, axis=-1)
    partial_correlations *= scale.take(columns, axis=-1)
    return partial_correlations


def centre_columns(data: Array) -> Array:
    """Subtract the column means from data sets of shape (..., n, p)."""
    return data - data.mean(axis=-2, keepdims=True)


def compute_correlation(data: Array, row_mask: Array | None = None) -> Array:
    """Compute Pearson correlation matrices.

    Args:
        data: Data sets of shape (..., n, p).
        row_mask: Booleans of shape (..., n) that mark the observations to use. By default, all.

    Returns:
        Matrices of shape (..., p, p). The entries of a constant variable are NaN.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        if row_mask is None:
            deviations = centre_columns(data)
        else:
            mask = row_mask[..., None]
            means = data.sum(axis=-2, keepdims=True, where=mask) / mask.sum(axis=-2, keepdims=True)
            deviations = np.where(mask, data - means, 0)
        return scale_to_unit_diagonal(deviations.mT @ deviations)


def apply_or_nan(estimator: Callable[[Array], Array], stack: Array) -> Array:
    """Apply a batched matrix estimator, so that one singular item does not fail the whole batch.

    Args:
        estimator: Maps an array like `stack` to matrices of shape (replicate_count, p, p).
        stack: Data sets or matrices of shape (replicate_count, ..., p), with three axes.

    Returns:
        Matrices of shape (replicate_count, p, p), with NaN for each item that raises LinAlgError.
    """
    try:
        with np.errstate(all="ignore"):
            return estimator(stack)
    except np.linalg.LinAlgError:
        if len(stack) == 1:
            p = stack.shape[2]
            return np.full((1, p, p), np.nan)
        return np.concatenate([apply_or_nan(estimator, item[None]) for item in stack])


def is_positive_definite(matrix: Array) -> bool:
    """Return True if the symmetric `matrix` has a Cholesky factor."""
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return False
    return True
