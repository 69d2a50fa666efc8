"""Evidence that the observations of one data set were sorted, and are not in time order."""

import numpy as np

from ggmstudy.stats.normal_scores import compute_untied_scores
from ggmstudy.stats.pairs import Array
from ggmstudy.stats.time_series import orthonormalise_columns

MAX_REVERSAL_FRACTION = 0.1  # of the changes between consecutive observations
TOTAL_TOLERANCE = 1e-9  # the rounding error of a row total, relative to the largest total


def find_sort_columns(data: Array) -> list[int]:
    """Return the columns by which (n, p) observations are sorted, from the primary key onward.

    Each is monotone wherever the earlier keys are tied. A few reversals are allowed, as when
    several sorted files are joined. NaN is compatible with any order.
    """
    steps = np.diff(data, axis=0)
    keys: list[int] = []
    while True:
        increases, decreases = (steps > 0).sum(axis=0), (steps < 0).sum(axis=0)
        is_key = np.minimum(increases, decreases) < MAX_REVERSAL_FRACTION * (increases + decreases)
        if not is_key.any():
            return keys
        keys.append(int(is_key.argmax()))
        steps = steps[steps[:, keys[-1]] == 0]


def is_sorted_by_total(data: Array) -> bool:
    """Return True if the totals of the complete observations, of shape (n, p), are monotone."""
    totals = data.sum(axis=1)
    totals = totals[~np.isnan(totals)]
    if len(totals) < len(data) / 4:
        return False
    steps = np.diff(totals)
    tolerance = TOTAL_TOLERANCE * np.abs(totals).max()
    return bool((steps > tolerance).any() != (steps < -tolerance).any())


def compare_sorting_with_trend(data: Array) -> tuple[float, Array]:
    """Compare two shapes of a monotone change in the means of centred (n, p) observations.

    Sorting by a score that is not in the data makes the means follow normal quantiles, which are
    steepest at both ends. A trend makes them follow a line.

    Returns:
        The log likelihood ratio of sorting to trend, and the projection of the quantiles, scaled
        to unit norm, on the variables, of shape (n,).
    """
    n = len(data)
    basis = orthonormalise_columns(data)
    shapes = np.column_stack([compute_untied_scores(n), np.arange(n) - (n - 1) / 2])
    products = basis.T @ shapes / np.linalg.norm(shapes, axis=0)
    sorting_residual, trend_residual = np.maximum(1 - (products**2).sum(axis=0), 1e-15)
    return float(n / 2 * np.log(trend_residual / sorting_residual)), basis @ products[:, 0]
