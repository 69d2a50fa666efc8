"""The maximum-likelihood covariance matrix of a Gaussian graphical model with a known graph."""

import numpy as np

from ggmstudy.stats.jit import compile_kernel
from ggmstudy.stats.pairs import Array

MAX_SWEEPS = 10_000


@compile_kernel
def refit_covariance(correlation: Array, graph: Array, covariance: Array, tolerance: float) -> bool:
    """Regress each node on its neighbours until convergence (Hastie et al., 2009, algorithm 17.1).

    Args:
        correlation: The sample correlation matrix, of shape (p, p).
        graph: The boolean adjacency matrix, of shape (p, p), with a false diagonal.
        covariance: The start, which is updated in place. It must be positive definite, and equal
            to `correlation` on the edges.
        tolerance: The sum of the residual variances' relative changes that counts as convergence.

    Returns:
        True if the fit converged.
    """
    p = len(graph)
    residual_variances = np.ones(p)
    system = np.empty((p, p + 1))
    fitted = np.empty(p)
    for sweep in range(MAX_SWEEPS):
        total_change = 0.0
        for node in range(p):
            neighbours = np.flatnonzero(graph[node])
            degree = len(neighbours)
            for a in range(degree):
                for b in range(degree):
                    system[a, b] = covariance[neighbours[a], neighbours[b]]
                system[a, degree] = correlation[node, neighbours[a]]
            _solve_augmented_system(system, degree)
            fitted[:] = 0
            residual_variance = 1.0
            for a in range(degree):
                beta = system[a, degree]
                residual_variance -= beta * correlation[node, neighbours[a]]
                for i in range(p):
                    fitted[i] += beta * covariance[neighbours[a], i]
            fitted[node] = 1
            for i in range(p):
                covariance[node, i] = covariance[i, node] = fitted[i]
            total_change += abs(residual_variance / residual_variances[node] - 1)
            residual_variances[node] = residual_variance
        if sweep > 0 and total_change < tolerance:
            return True
    return False


@compile_kernel
def _solve_augmented_system(system: Array, size: int) -> None:
    """Overwrite b with A⁻¹b in the augmented matrix [A | b], for a positive definite A.

    At these sizes, a call to LAPACK would be mostly overhead.
    """
    for a in range(size):
        for b in range(a + 1, size):
            factor = system[a, b] / system[a, a]
            for c in range(b, size + 1):
                system[b, c] -= factor * system[a, c]
    for a in range(size - 1, -1, -1):
        for b in range(a + 1, size):
            system[a, size] -= system[a, b] * system[b, size]
        system[a, size] /= system[a, a]
