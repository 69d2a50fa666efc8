"""The input and the replicate loop of the procedures that fit one correlation matrix at a time."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from ggmstudy.components.edge_tests.interface import MIN_COMPLETE_ROWS, T_TEST
from ggmstudy.components.sample import Sample
from ggmstudy.stats.pairs import Array, count_pairs, scale_to_unit_diagonal, to_matrix

# Maps a (p, p) correlation matrix and its sample size to an array of shape (..., pair_count).
type CorrelationEstimator = Callable[[Array, int], Array]

MIN_EIGENVALUE = 1e-6  # keeps the inverse of a nearly singular estimate finite


def estimate_correlations(sample: Sample) -> tuple[Array, Array]:
    """Return Pearson's correlations, or those implied by the edge test if it is not the t test.

    Returns:
        Correlation matrices of shape (replicate_count, p, p), and effective sample sizes of shape
        (replicate_count,). The size is 0 where the edge test failed, or where its estimates are
        missing or do not form a positive definite matrix.
    """
    if sample.edge_test == T_TEST:
        return sample.correlation, sample.complete_rows
    p = sample.p
    result = sample.run_edge_test()
    partial_correlations = np.nan_to_num(result.partial_correlations)
    eigenvalues, eigenvectors = np.linalg.eigh([to_matrix(-r, p, 1) for r in partial_correlations])
    covariances = eigenvectors / np.maximum(eigenvalues, MIN_EIGENVALUE)[:, None] @ eigenvectors.mT
    df = sample.n - p if result.df is None else result.df
    effective_df = df / np.nan_to_num(result.inflation, nan=1)
    sample_sizes = p + np.median(np.broadcast_to(effective_df, partial_correlations.shape), axis=1)
    failed = sample.edge_test_failed | np.isnan(result.partial_correlations).any(axis=1)
    failed |= eigenvalues[:, 0] <= 0
    return scale_to_unit_diagonal(covariances), np.where(failed, 0, sample_sizes)


def fit_replicates(
    correlations: Array, sample_sizes: Array, estimator: CorrelationEstimator, output_count: int = 1
) -> Array:
    """Apply `estimator` to each replicate's correlation matrix.

    Args:
        correlations: Matrices of shape (replicate_count, p, p).
        sample_sizes: Their sample sizes, of shape (replicate_count,).
        estimator: Returns `output_count` arrays over the pairs.
        output_count: The number of those arrays.

    Returns:
        An array of shape (output_count, replicate_count, pair_count). A replicate is NaN, and so a
        failed fit, if its input is unusable or `estimator` raises LinAlgError.
    """
    replicate_count, p, _ = correlations.shape
    outputs = np.full((output_count, replicate_count, count_pairs(p)), np.nan)
    for index, (correlation, n) in enumerate(zip(correlations, sample_sizes, strict=True)):
        if n >= MIN_COMPLETE_ROWS and np.isfinite(correlation).all():
            with suppress(np.linalg.LinAlgError):
                outputs[:, index] = estimator((correlation + correlation.T) / 2, int(n))
    return outputs
