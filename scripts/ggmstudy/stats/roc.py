"""Two kinds of ROC curve.

A ranking of the pairs has one ROC curve in each replicate. It needs no scale, so it is comparable
between p-values and scores, and it defines the AUC.

Adjusted p-values also have the level-by-level curve of Grechikhin (2017): the mean rates at each
significance level. It is accumulated in histograms of shape (..., 2, len(CURVE_ALPHAS)), which
count the non-edges (index 0) and the edges (index 1) that are first selected at each level.
"""

from dataclasses import dataclass

import numpy as np

from ggmstudy.stats.decision_theory import compute_weighted_errors
from ggmstudy.stats.pairs import Array

# A uniform grid alone misses most of a ROC curve: at alpha = 0.99, Šidák's adjustment of 21 pairs
# has only reached an unadjusted p-value of 0.2. Both ends are therefore refined logarithmically.
_UNIFORM_ALPHAS = np.arange(201) / 200
_TAIL_ALPHAS = 10 ** -(np.arange(11, 129) / 8 + 1 / 16)
CURVE_ALPHAS = np.unique(np.concatenate([_UNIFORM_ALPHAS, _TAIL_ALPHAS, 1 - _TAIL_ALPHAS]))
# The false positive rates at which the curves of rankings are averaged.
ROC_RATES = np.concatenate([[0, 0.001, 0.002, 0.005], np.arange(1, 101) / 100])
STEP_OFFSET = 1e-7  # false edges


@dataclass(frozen=True)
class Curves:
    """Rates and risk as functions of alpha, each of shape (..., len(CURVE_ALPHAS))."""

    false_positive_rate: Array
    sensitivity: Array
    risk: Array

    @property
    def auc(self) -> Array:
        """The area under the ROC curve by the trapezoidal rule, which counts a tie as one half."""
        origin = np.zeros_like(self.sensitivity[..., :1])
        return np.trapezoid(
            np.concatenate([origin, self.sensitivity], axis=-1),
            np.concatenate([origin, self.false_positive_rate], axis=-1),
        )


def compute_alpha_histograms(p_values: Array, truth: Array) -> Array:
    """Compute each replicate's histogram from adjusted p-values.

    Args:
        p_values: Adjusted p-values in [0, 1], of shape (replicate_count, pair_count).
        truth: Booleans of the same shape that mark the true edges.

    Returns:
        Counts of shape (replicate_count, 2, len(CURVE_ALPHAS)).
    """
    replicate_count = len(p_values)
    alpha_count = len(CURVE_ALPHAS)
    offsets = alpha_count * (truth + 2 * np.arange(replicate_count)[:, None])
    bins = np.searchsorted(CURVE_ALPHAS, p_values) + offsets
    counts = np.bincount(bins.ravel(), minlength=replicate_count * 2 * alpha_count)
    return counts.reshape(replicate_count, 2, alpha_count)


def count_ranked_edges(scores: Array, truth: Array) -> tuple[Array, Array]:
    """Count each replicate's false and true positives as the threshold on `scores` decreases.

    Args:
        scores: An array of shape (replicate_count, pair_count). Larger scores are selected first,
            and tied pairs are selected together.
        truth: Booleans of the same shape that mark the true edges.

    Returns:
        The false and the true positive counts, each of shape (replicate_count, pair_count + 1).
        They start at 0. The ranks within a tie all have the counts at the end of that tie.
    """
    pair_count = scores.shape[1]
    order = np.argsort(-scores, axis=1)
    descending = np.take_along_axis(scores, order, axis=1)
    # Column k describes the k highest-ranked pairs.
    cumulative_edges = np.zeros((len(scores), pair_count + 1), dtype=int)
    np.cumsum(np.take_along_axis(truth, order, axis=1), axis=1, out=cumulative_edges[:, 1:])
    is_inside_tie = np.zeros(cumulative_edges.shape, dtype=bool)
    is_inside_tie[:, 1:-1] = descending[:, 1:] == descending[:, :-1]
    selected_counts = np.where(is_inside_tie, pair_count, np.arange(pair_count + 1))
    selected_counts = np.minimum.accumulate(selected_counts[:, ::-1], axis=1)[:, ::-1]
    true_positives = np.take_along_axis(cumulative_edges, selected_counts, axis=1)
    return selected_counts - true_positives, true_positives


def compute_auc(false_positives: Array, true_positives: Array) -> Array:
    """Return the area under each replicate's ROC curve, from `count_ranked_edges`.

    It is the Mann-Whitney probability that an edge ranks above a non-edge, with ties as one half.
    It is NaN if there is no edge or no non-edge.
    """
    areas = np.trapezoid(true_positives, false_positives, axis=1)
    with np.errstate(invalid="ignore"):
        return areas / (false_positives[:, -1] * true_positives[:, -1])


def interpolate_sensitivities(false_positives: Array, true_positives: Array) -> Array:
    """Evaluate each replicate's ROC curve at ROC_RATES, from `count_ranked_edges`.

    At a vertical step the upper value is taken. Every replicate must have at least one edge.

    Returns:
        Sensitivities of shape (replicate_count, len(ROC_RATES)).
    """
    non_edge_counts = false_positives[:, -1:]
    # The offset selects the upper value even if the product rounds to just below an integer.
    positions = np.minimum(ROC_RATES * non_edge_counts + STEP_OFFSET, non_edge_counts)
    # Laying the curves end to end lets one call interpolate them all.
    shifts = false_positives.shape[1] * np.arange(len(false_positives))[:, None]
    counts = np.interp(
        positions + shifts, (false_positives + shifts).ravel(), true_positives.ravel()
    )
    return counts / true_positives[:, -1:]


def compute_curves(histogram: Array, pair_count: int) -> Curves:
    """Convert histograms to curves. A rate is NaN if there are no pairs in its denominator."""
    cumulative = histogram.cumsum(axis=-1, dtype=float)
    with np.errstate(invalid="ignore"):
        cumulative *= pair_count / cumulative[..., -1:].sum(axis=-2, keepdims=True)
        false_positives = cumulative[..., 0, :]
        true_positives = cumulative[..., 1, :]
        edge_count = true_positives[..., -1:]
        false_negatives = edge_count - true_positives
        return Curves(
            false_positive_rate=false_positives / false_positives[..., -1:],
            sensitivity=true_positives / edge_count,
            risk=compute_weighted_errors(false_positives, false_negatives, CURVE_ALPHAS),
        )
