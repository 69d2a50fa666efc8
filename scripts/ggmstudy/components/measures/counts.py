"""Measures that depend only on the numbers of false and missed edges.

Each returns an array of shape (replicate_count,), whose mean estimates the named quantity. A
replicate for which a measure is NaN, as 0 / 0 gives, is omitted from the mean.
"""

import numpy as np

from ggmstudy.components.measures.interface import FitCounts, TruthCounts
from ggmstudy.stats.decision_theory import compute_weighted_errors
from ggmstudy.stats.pairs import Array


def compute_fwer(fit: FitCounts, truth: TruthCounts) -> Array:
    """Return True where at least one false edge is selected."""
    return fit.false_edges > 0


def compute_any_missed(fit: FitCounts, truth: TruthCounts) -> Array:
    """Return True where at least one true edge is not selected."""
    return fit.missed_edges > 0


def compute_false_edges(fit: FitCounts, truth: TruthCounts) -> Array:
    """Return the number of false positives."""
    return fit.false_edges


def compute_missed_edges(fit: FitCounts, truth: TruthCounts) -> Array:
    """Return the number of false negatives."""
    return fit.missed_edges


def compute_total_errors(fit: FitCounts, truth: TruthCounts) -> Array:
    """Return the Hamming distance between the selected graph and the true graph."""
    return fit.false_edges + fit.missed_edges


def compute_errors_per_edge(fit: FitCounts, truth: TruthCounts) -> Array:
    """Return the total errors divided by the number of true edges, or by 1 if there is none."""
    return compute_total_errors(fit, truth) / np.maximum(truth.edge_count, 1)


def compute_exact_recovery(fit: FitCounts, truth: TruthCounts) -> Array:
    """Return True where the selected graph is the true graph."""
    return compute_total_errors(fit, truth) == 0


def compute_risk(fit: FitCounts, truth: TruthCounts) -> Array:
    """Return (1 - alpha) × false edges + alpha × missed edges."""
    return compute_weighted_errors(fit.false_edges, fit.missed_edges, fit.level)


def compute_fdr(fit: FitCounts, truth: TruthCounts) -> Array:
    """Return the false discovery proportion, which is 0 if no edge is selected."""
    return fit.false_edges / np.maximum(fit.false_edges + _count_true_positives(fit, truth), 1)


def compute_sensitivity(fit: FitCounts, truth: TruthCounts) -> Array:
    """Return the fraction of the true edges that are selected."""
    return 1 - fit.missed_edges / truth.edge_count


def compute_specificity(fit: FitCounts, truth: TruthCounts) -> Array:
    """Return the fraction of the absent pairs that are not selected."""
    return 1 - fit.false_edges / (truth.pair_count - truth.edge_count)


def compute_precision(fit: FitCounts, truth: TruthCounts) -> Array:
    """Return the fraction of the selected edges that are true."""
    true_positives = _count_true_positives(fit, truth)
    return true_positives / (true_positives + fit.false_edges)


def compute_f1(fit: FitCounts, truth: TruthCounts, undefined: str = "zero") -> Array:
    """Return the harmonic mean of precision and sensitivity.

    If both graphs are empty it is 0, or NaN if `undefined` is "omit".
    """
    true_positives = _count_true_positives(fit, truth)
    denominator = 2 * true_positives + compute_total_errors(fit, truth)
    return _divide_counts(2 * true_positives, denominator, undefined)


def compute_mcc(fit: FitCounts, truth: TruthCounts, undefined: str = "zero") -> Array:
    """Return Matthews' correlation.

    If either graph is empty or complete it is 0, or NaN if `undefined` is "omit".
    """
    pair_count = truth.pair_count
    edge_count = truth.edge_count
    true_positives = _count_true_positives(fit, truth)
    selected_count = true_positives + fit.false_edges
    denominator = np.sqrt(
        selected_count * (pair_count - selected_count) * edge_count * (pair_count - edge_count)
    )
    numerator = true_positives * pair_count - selected_count * edge_count
    return _divide_counts(numerator, denominator, undefined)


def compute_controlled_error(
    fit: FitCounts, truth: TruthCounts, controls: str = "none", k: int = 0, proportion: float = 0
) -> Array:
    """Return the error whose mean the procedure claims to keep at or below alpha.

    Args:
        fit: The error counts.
        truth: The size of the true graph.
        controls: The error rate: "fwer", "fdr", "edge", "k_fwer" or "fdp". "none" gives NaN.
        k: For "k_fwer", the number of false edges that is tolerated.
        proportion: For "fdp", the false discovery proportion that is tolerated.
    """
    match controls:
        case "fwer":
            return compute_fwer(fit, truth)
        case "fdr":
            return compute_fdr(fit, truth)
        case "edge":
            return 1 - compute_specificity(fit, truth)
        case "k_fwer":
            return fit.false_edges > k
        case "fdp":
            return compute_fdr(fit, truth) > proportion
        case _:
            return np.full(fit.false_edges.shape, np.nan)


def _count_true_positives(fit: FitCounts, truth: TruthCounts) -> Array:
    return truth.edge_count - fit.missed_edges


def _divide_counts(numerator: Array, denominator: Array, undefined: str) -> Array:
    """Divide, with 0 for 0 / 0 as in scikit-learn, so that selecting nothing gains no advantage."""
    return np.where(denominator == 0, np.nan if undefined == "omit" else 0, numerator / denominator)
