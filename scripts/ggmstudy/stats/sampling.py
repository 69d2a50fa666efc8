"""Gaussian scatter matrices and observations for a true concentration matrix.

The root of a positive definite matrix K is the lower triangular T with K = TᵀT.
"""

import numpy as np
from numpy.random import Generator
lazy from scipy.linalg.blas import dtrsm

from ggmstudy.stats.pairs import Array, centre_columns, count_pairs

# From this p, one BLAS call for each replicate is faster than NumPy on the whole batch.
MIN_P_FOR_BLAS = 40


def compute_lower_root(concentration: Array) -> Array:
    """Return the roots of positive definite matrices of shape (..., p, p)."""
    return np.linalg.cholesky(concentration[..., ::-1, ::-1])[..., ::-1, ::-1].mT.copy()


def draw_bartlett_factors(
    p: int, df: float, size: int, normal_rng: Generator, chi_square_rng: Generator
) -> tuple[Array, Array]:
    """Draw `size` lower triangular matrices A with AAᵀ ~ Wishart(`df`, I), for `df` > p - 1.

    With two distinct generators, a larger `size` extends the draws of a smaller one.

    Returns:
        The entries below the diagonal in row-major order, of shape (size, pair_count), and the
        diagonal, of shape (size, p).
    """
    below_diagonal = normal_rng.standard_normal((size, count_pairs(p)))
    diagonal = np.sqrt(chi_square_rng.chisquare(df - np.arange(p), (size, p)))
    return below_diagonal, diagonal


def compute_inverse_scatter_roots(roots: Array, below_diagonal: Array, diagonal: Array) -> Array:
    """Compute the roots of Gaussian samples' inverse scatter matrices, at a cost independent of n.

    For the Bartlett factor A, the scatter matrix is T⁻¹ A Aᵀ T⁻ᵀ, so its inverse has root A⁻¹ T.

    Args:
        roots: The roots T of the true concentration matrices, of shape (size, p, p) or (1, p, p).
        below_diagonal: The first result of `draw_bartlett_factors`.
        diagonal: The second result of `draw_bartlett_factors`.

    Returns:
        Lower triangular matrices of shape (size, p, p).
    """
    size, p = diagonal.shape
    if p >= MIN_P_FOR_BLAS:
        return _solve_with_blas(roots, below_diagonal, diagonal)
    solutions = np.zeros((size, p, p))
    for i in range(p):  # forward substitution, vectorised over the replicates
        factor_row = below_diagonal[:, None, count_pairs(i) : count_pairs(i + 1)]
        partial_sums = (factor_row @ solutions[:, :i, : i + 1])[:, 0]
        solutions[:, i, : i + 1] = (roots[:, i, : i + 1] - partial_sums) / diagonal[:, i, None]
    return solutions


def draw_data_with_scatter(
    inverse_scatter_root: Array, root: Array, n: int, rng: Generator
) -> Array:
    """Draw Gaussian observations conditional on their scatter matrix about the sample mean.

    Args:
        inverse_scatter_root: The root of the inverse scatter matrix, of shape (p, p).
        root: The root of the true concentration matrix, of shape (p, p).
        n: The number of observations, greater than p.
        rng: The random number generator.

    Returns:
        Observations of shape (n, p).
    """
    noise = rng.standard_normal((n, len(root)))
    basis, triangular = np.linalg.qr(centre_columns(noise))
    basis *= np.sign(np.diagonal(triangular))  # makes the basis uniform over all rotations
    mean = np.linalg.solve(root, noise.mean(axis=0))
    return basis @ np.linalg.inv(inverse_scatter_root).T + mean


def _solve_with_blas(roots: Array, below_diagonal: Array, diagonal: Array) -> Array:
    """Solve Xᵀ Aᵀ = Tᵀ in place for each replicate. The transposes are in Fortran order."""
    size, p = diagonal.shape
    solutions = np.broadcast_to(roots, (size, p, p)).copy()
    factor = np.zeros((p, p))
    is_below_diagonal = np.tri(p, k=-1, dtype=bool)
    for index, solution in enumerate(solutions):
        factor[is_below_diagonal] = below_diagonal[index]
        factor.flat[:: p + 1] = diagonal[index]
        solution.T[:] = dtrsm(1.0, factor.T, solution.T, side=1, overwrite_b=True)
    return solutions
