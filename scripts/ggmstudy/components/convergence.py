"""Find the replicates on which a library reported non-convergence by a warning."""

import warnings
from collections.abc import Callable

import numpy as np

from ggmstudy.components.sample import SampleBatch
from ggmstudy.stats.pairs import Array


def run_with_convergence_check[T](
    function: Callable[[SampleBatch], T], batch: SampleBatch
) -> tuple[T, Array]:
    """Call `function` on `batch`, and capture its warnings so that no enclosing check sees them.

    A warning does not say which replicate caused it. After one, each replicate is rerun alone.

    Returns:
        The function's result, and booleans of shape (batch.size,) that mark the replicates on which
        it issued a warning whose class has "Convergence" in its name.
    """
    result, has_warned = _run_with_warnings(function, batch)
    if not has_warned or batch.size == 1:
        return result, np.full(batch.size, has_warned)
    failed = np.zeros(batch.size, dtype=bool)
    for index in range(batch.size):
        _, failed[index] = _run_with_warnings(function, batch.slice_replicates(index, index + 1))
    return result, failed


def _run_with_warnings[T](
    function: Callable[[SampleBatch], T], batch: SampleBatch
) -> tuple[T, bool]:
    with warnings.catch_warnings(record=True, action="always") as caught_warnings:
        result = function(batch)
    return result, any("Convergence" in warning.category.__name__ for warning in caught_warnings)
