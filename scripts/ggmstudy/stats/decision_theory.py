"""Edge selection as a decision problem with additive losses (Kalyagin et al., 2017).

`selected` and `truth` are booleans of shape (replicate_count, pair_count).
"""

import numpy as np

from ggmstudy.stats.pairs import Array


def count_errors(selected: Array, truth: Array) -> Array:
    """Return the numbers of false and of missed edges, as shape (replicate_count, 2)."""
    selected_bits = np.packbits(selected, axis=1)
    true_bits = np.packbits(truth, axis=1)
    error_bits = np.array([selected_bits & ~true_bits, true_bits & ~selected_bits])
    return np.einsum("kij->ik", np.bitwise_count(error_bits), dtype=np.int32)


def compute_additive_loss(
    selected: Array, truth: Array, false_cost: Array, missed_cost: Array
) -> Array:
    """Return each replicate's total loss, for costs that are scalars or of shape (pair_count,)."""
    return ((selected != truth) * np.where(truth, missed_cost, false_cost)).sum(axis=1)


def compute_weighted_errors(false_edges: Array, missed_edges: Array, alpha: float | Array) -> Array:
    """Return the loss when a false edge costs 1 - `alpha` and a missed edge costs `alpha`."""
    return (1 - alpha) * false_edges + alpha * missed_edges


def compute_optimal_alpha(a: Array, b: Array) -> Array:
    """Return the alpha of eq. 14, for the loss `a` of a false edge and `b` of a missed edge."""
    return b / (a + b)
