"""The Gaussian maximum-likelihood covariance of data sets with missing values, by EM."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ggmstudy.stats.pairs import Array

MAX_ITERATIONS = 300
TOLERANCE = 0.01  # of a correlation's standard error, 1 / sqrt(n)
CHUNK_SIZE = 4_000_000  # array elements
MAX_ELIMINATION_SIZE = 3


@dataclass(frozen=True)
class EMResult:
    """The result of `fit_gaussian_em`.

    Attributes:
        imputed: Centred data sets of shape (..., n, p), with conditional means for missing values.
        covariance: The estimated covariance matrices, of shape (..., p, p).
        information: For each pair, the Fisher information as a fraction of that in complete data,
            of shape (..., p, p).
    """

    imputed: Array
    covariance: Array
    information: Array


class _MissingGroup(NamedTuple):
    """Observations that each have m missing values, so that they can be processed as one batch.

    Attributes:
        replicates: The indices of their data sets, of shape (row_count, 1).
        rows: Their indices in those data sets, of shape (row_count, 1).
        columns: The indices of their missing variables, of shape (row_count, m).
        cells: The missing values' flat indices in a (replicate_count, p, n) array, of that shape.
        block: Those variables' flat indices in the stack of (p, p) matrices, of shape
            (row_count, m, m).
    """

    replicates: Array
    rows: Array
    columns: Array
    cells: Array
    block: Array


def fit_gaussian_em(data: Array) -> EMResult:
    """Fit multivariate normal distributions. They are consistent if values are missing at random.

    A data set's result is that of its own last iteration, and so does not depend on the others.

    Args:
        data: Data sets of shape (..., n, p), with NaN for missing values.

    Raises:
        LinAlgError: If a covariance matrix is singular.
    """
    *batch_shape, n, p = data.shape
    columns = np.ascontiguousarray(data.mT).reshape(-1, p, n)
    is_missing = np.isnan(columns)
    groups = _group_by_missing_count(is_missing)
    missing_fractions = is_missing.mean(axis=2)
    observed = np.where(is_missing, 0, columns - np.nanmean(columns, axis=2, keepdims=True))
    scale = np.sqrt(np.vecdot(observed, observed) / (n * (1 - missing_fractions)))[..., None]
    imputed = observed / scale
    covariance = imputed @ imputed.mT / n + missing_fractions[..., None] * np.eye(p)
    # A ridge of at most one observation's weight keeps a nearly singular matrix invertible.
    ridge_factors = 1 + missing_fractions.mean(axis=1)[:, None, None] / n * np.eye(p)
    final_imputed, final_covariance = np.empty_like(imputed), np.empty_like(covariance)
    is_active = np.ones(len(columns), dtype=bool)
    for iteration in range(1, MAX_ITERATIONS + 1):
        conditional_scatter = _impute_in_place(imputed, np.linalg.inv(covariance), groups)
        imputed -= imputed.mean(axis=2, keepdims=True)
        previous_covariance = covariance
        covariance = (imputed @ imputed.mT + conditional_scatter) * ridge_factors / n
        changes = np.abs(covariance - previous_covariance).max(axis=(1, 2))
        has_finished = is_active & (
            ~(changes >= TOLERANCE / np.sqrt(n)) | (iteration == MAX_ITERATIONS)
        )
        final_imputed[has_finished] = imputed[has_finished]
        final_covariance[has_finished] = covariance[has_finished]
        is_active &= ~has_finished
        if not is_active.any():
            break
    information = _compute_information(np.linalg.inv(final_covariance), groups, n)
    return EMResult(
        imputed=(final_imputed * scale).reshape(*batch_shape, p, n).mT,
        covariance=(final_covariance * scale * scale.mT).reshape(*batch_shape, p, p),
        information=information.reshape(*batch_shape, p, p),
    )


def _impute_in_place(columns: Array, concentration: Array, groups: list[_MissingGroup]) -> Array:
    """Set the missing values to their conditional means, and sum their conditional covariances."""
    linear_terms = concentration @ columns
    values = columns.reshape(-1)
    scatter = np.zeros(concentration.size)
    for group in groups:
        covariance = _invert_blocks(concentration.take(group.block))
        values[group.cells] -= np.einsum("rij,rj->ri", covariance, linear_terms.take(group.cells))
        scatter += np.bincount(group.block.ravel(), covariance.ravel(), concentration.size)
    return scatter.reshape(concentration.shape)


def _invert_blocks(blocks: Array) -> Array:
    """Invert positive definite matrices. For the smallest, LAPACK's overhead would dominate."""
    size = blocks.shape[1]
    if size > MAX_ELIMINATION_SIZE:
        return np.linalg.inv(blocks)
    matrix = np.ascontiguousarray(blocks.transpose(1, 2, 0))
    for pivot in range(size):  # Gauss-Jordan elimination, in place
        reciprocal = 1 / matrix[pivot, pivot]
        column = matrix[:, pivot].copy()
        column[pivot] = 0
        matrix[:, pivot] = 0
        matrix[pivot, pivot] = 1
        matrix[pivot] *= reciprocal
        matrix -= column[:, None] * matrix[pivot]
    return matrix.transpose(2, 0, 1)


def _group_by_missing_count(is_missing: Array) -> list[_MissingGroup]:
    _, p, n = is_missing.shape
    missing_counts = is_missing.sum(axis=1).ravel()
    groups = []
    for count in np.unique(missing_counts[missing_counts > 0]).tolist():
        group_rows = np.flatnonzero(missing_counts == count)
        for chunk in np.array_split(group_rows, 1 + len(group_rows) * count * p // CHUNK_SIZE):
            replicates, rows = np.divmod(chunk[:, None], n)
            columns = np.nonzero(is_missing[replicates[:, 0], :, rows[:, 0]])[1].reshape(-1, count)
            variables = replicates * p + columns
            block = variables[:, :, None] * p + columns[:, None, :]
            groups.append(_MissingGroup(replicates, rows, columns, variables * n + rows, block))
    return groups


def _compute_information(concentration: Array, groups: list[_MissingGroup], n: int) -> Array:
    """Return the relative information about each pair, under the hypothesis that it is no edge.

    An observation contributes the product of the two variables' precisions, each conditional on
    its observed variables and relative to that in a complete observation.
    """
    replicate_count, p, _ = concentration.shape
    diagonals = np.diagonal(concentration, axis1=1, axis2=2)
    precisions = np.ones((replicate_count, n, p))
    for group in groups:
        replicates = group.replicates[:, 0]
        cross_terms = concentration[group.replicates, group.columns]
        regression = _invert_blocks(concentration.take(group.block)) @ cross_terms
        relative_loss = np.einsum("rmp,rmp->rp", cross_terms, regression) / diagonals[replicates]
        precisions[replicates, group.rows[:, 0]] = np.maximum(1 - relative_loss, 0)
    return precisions.mT @ precisions / n
