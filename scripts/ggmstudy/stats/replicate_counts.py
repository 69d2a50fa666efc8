"""Choose the numbers of replicates and matrices that give a target standard error.

With N replicates on M random matrices, a mean has the variance within / N + between / M. A first
stage gives upper confidence limits of the two components, so that the target is rarely missed.
"""

from dataclasses import dataclass
from math import ceil

import numpy as np
from scipy import special

from ggmstudy.stats.monte_carlo import Estimates
from ggmstudy.stats.pairs import Array

CONFIDENCE = 0.975
MAX_BETWEEN_RATIO = 2  # the limit of the between-matrix variance, over that of the total
CANDIDATE_COUNT = 200  # numbers of replicates per matrix


@dataclass(frozen=True)
class VarianceComponents:
    """Upper limits of the variance within and between matrices, for each of several estimates."""

    within: Array
    between: Array


@dataclass(frozen=True)
class Design:
    """A number of replicates, which are divided evenly among a number of matrices."""

    replicate_count: int
    matrix_count: int


def estimate_variance_components(
    estimates: Estimates, squares: Array, fourth_powers: Array, attempted_count: int
) -> VarianceComponents:
    """Return upper limits of the variance components. They are 0 where nothing was estimated.

    Args:
        estimates: Those of the first stage.
        squares: The sum of the squared deviations of the values from their estimate.
        fourth_powers: The sum of their fourth powers.
        attempted_count: The number of replicates, including those whose value is undefined.
    """
    count = np.maximum(estimates.replicates, 1)
    is_constant = squares <= count * (1e-12 * np.nan_to_num(estimates.estimate)) ** 2
    # The squared deviations are treated as Poisson events of one size, with the same two sums. A
    # constant measure may still have unseen deviations of 1, as an error rate of 0 does.
    event_size = np.where(is_constant, 1, fourth_powers / np.where(is_constant, 1, squares))
    event_count = np.where(is_constant, 0, squares / event_size)
    total = event_size * special.gammaincinv(event_count + 1, CONFIDENCE) / count

    df = np.maximum(estimates.matrices - 1, 1)
    inflation = df / special.chdtri(df, CONFIDENCE)
    sampling_variance = estimates.matrices * estimates.mcse**2  # of one matrix's mean
    between = np.clip(estimates.matrix_sd**2 - sampling_variance, 0, total)
    max_between = np.clip(
        inflation * estimates.matrix_sd**2 - sampling_variance, 0, MAX_BETWEEN_RATIO * total
    )
    # With one replicate of a matrix the components cannot be separated, so all may be between.
    is_inseparable = np.isnan(sampling_variance)
    has_one_matrix = estimates.matrices == 1
    between, max_between = (
        np.where(has_one_matrix, 0, np.where(is_inseparable, total, variance))
        for variance in (between, max_between)
    )
    attempts_per_value = attempted_count / count
    matrices_per_value = np.where(is_inseparable, attempts_per_value, 1)
    is_estimated = estimates.replicates > 0
    return VarianceComponents(
        within=np.where(is_estimated, (total - between) * attempts_per_value, 0),
        between=np.where(is_estimated, max_between * matrices_per_value, 0),
    )


def choose_design(components: VarianceComponents, first_stage: Design, limits: Design) -> Design:
    """Return the cheapest design in which no variance exceeds 1, or the best within the limits.

    Args:
        components: The variance components, each divided by its target variance.
        first_stage: The design that has been run, of which nothing is removed.
        limits: The largest numbers of replicates and of matrices.
    """
    within = components.within.reshape(-1, 1)
    between = components.between.reshape(-1, 1)
    if (within / first_stage.replicate_count + between / first_stage.matrix_count).max() <= 1:
        return first_stage
    # No number of replicates makes up for too few matrices, so those get half of the target.
    is_short_of_matrices = between >= limits.matrix_count
    within = np.where(is_short_of_matrices & (within == 0), between / 2, within)
    between = np.where(is_short_of_matrices, limits.matrix_count / 2, between)

    # Each candidate is a number of replicates per matrix, with the fewest matrices that suffice.
    first_per_matrix = first_stage.replicate_count / first_stage.matrix_count
    max_per_matrix = limits.replicate_count / first_stage.matrix_count
    candidates = [*np.geomspace(1, max_per_matrix, CANDIDATE_COUNT), first_per_matrix]
    for matrix_count in (first_stage.matrix_count, limits.matrix_count):
        if between.max() < matrix_count:
            candidates.append((within / (matrix_count - between)).max())
    per_matrix = np.unique(np.ceil(candidates).clip(1))
    matrix_variances = (between + within / per_matrix).max(axis=0)
    min_counts = np.maximum(first_stage.matrix_count, first_stage.replicate_count / per_matrix)
    matrix_counts = np.ceil(np.maximum(matrix_variances, min_counts))
    replicate_counts = matrix_counts * per_matrix

    is_feasible = (matrix_counts <= limits.matrix_count) & (
        replicate_counts <= limits.replicate_count
    )
    if is_feasible.any():
        reused_counts = first_stage.matrix_count * np.minimum(per_matrix, first_per_matrix)
        costs = replicate_counts - reused_counts + matrix_counts  # a matrix costs as much as a fit
        best = np.argmin(np.where(is_feasible, costs, np.inf))
        return Design(int(replicate_counts[best]), int(matrix_counts[best]))

    # All replicates are used, and the matrices give the least variance for their cost.
    matrix_counts = np.ceil(limits.replicate_count / per_matrix).clip(
        first_stage.matrix_count, limits.matrix_count
    )
    variances = (between / matrix_counts + within / limits.replicate_count).max(axis=0)
    best = np.argmin(variances * (limits.replicate_count + matrix_counts))
    return Design(limits.replicate_count, ceil(matrix_counts[best]))
