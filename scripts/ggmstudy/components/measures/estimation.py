"""Measures of a procedure's ranking of the pairs and of its estimated partial correlations.

Each returns an array of shape (replicate_count,), with NaN where the measure is undefined.
"""

import numpy as np

from ggmstudy.components.measures.interface import FitDetails, TruthDetails
from ggmstudy.stats.pairs import Array
from ggmstudy.stats.roc import count_ranked_edges


def compute_average_precision(fit: FitDetails, truth: TruthDetails) -> Array:
    """Return the mean precision at the true edges' ranks, by scores or else by p-values."""
    scores = np.where(np.isnan(fit.scores), -fit.p_values, fit.scores)
    false_positives, true_positives = count_ranked_edges(scores, truth.edges)
    precisions = true_positives[:, 1:] / (true_positives + false_positives)[:, 1:]
    averages = np.vecdot(np.diff(true_positives), precisions) / truth.edge_count
    return np.where(np.isnan(scores[:, 0]), np.nan, averages)


def compute_weight_correlation(fit: FitDetails, truth: TruthDetails) -> Array:
    """Return the correlation, over all pairs, of the estimated and true partial correlations.

    It is undefined if either is constant, as in an empty graph.
    """
    estimated = _centre_rows(fit.weights)
    true = _centre_rows(truth.partial_correlations)
    norm_product = np.sqrt(np.vecdot(estimated, estimated) * np.vecdot(true, true))
    return np.vecdot(estimated, true) / norm_product


def compute_weight_mse(fit: FitDetails, truth: TruthDetails) -> Array:
    """Return the mean squared error of the estimated partial correlations, over all pairs."""
    return ((fit.weights - truth.partial_correlations) ** 2).mean(axis=1)


def compute_coverage(fit: FitDetails, truth: TruthDetails) -> Array:
    """Return the fraction of pairs whose interval contains the true partial correlation."""
    rho = truth.partial_correlations
    is_covered = (fit.lower <= rho) & (rho <= fit.upper)
    return np.where(np.isnan(fit.lower).any(axis=1), np.nan, is_covered.mean(axis=1))


def _centre_rows(values: Array) -> Array:
    shifted = values - values[:, :1]  # A constant row becomes exactly zero.
    return shifted - shifted.mean(axis=1, keepdims=True)
