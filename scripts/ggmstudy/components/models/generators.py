"""Concentration matrices for replicating Grechikhin (2017), which does not specify its generator.

Each function returns a positive definite (p, p) matrix with a unit diagonal. In the random models,
exactly round(q × pair_count) pairs are non-zero, for a density `q` in [0, 1].
"""

import numpy as np
from numpy.random import Generator

from ggmstudy.components.models.interface import (
    MIN_EIGENVALUE,
    compute_edge_count,
    is_well_conditioned,
)
from ggmstudy.errors import StudyError
from ggmstudy.stats.pairs import Array, count_pairs, scale_to_unit_diagonal, to_matrix

MAX_ATTEMPTS = 200
WEIGHT_RANGE = (0.2, 0.55)  # of the absolute off-diagonal entries, before scaling

# Grechikhin (2017), Table 1: the off-diagonal entries, with the variables numbered from 1.
TABLE_1_VARIABLE_COUNT = 7
TABLE_1_ENTRIES = {
    (1, 2): 0.465,
    (1, 5): 0.511,
    (1, 6): 0.392,
    (2, 5): 0.448,
    (3, 6): 0.32,
    (4, 5): 0.262,
    (4, 7): 0.314,
    (5, 6): 0.459,
    (5, 7): 0.42,
}


def generate_table1(p: int | None = None, rng: Generator | None = None) -> Array:
    """Return the published 7 × 7 matrix. The arguments are not used."""
    matrix = np.eye(TABLE_1_VARIABLE_COUNT)
    for (i, j), value in TABLE_1_ENTRIES.items():
        matrix[i - 1, j - 1] = matrix[j - 1, i - 1] = value
    return matrix


def generate_sparse_factor(p: int, rng: Generator, q: float) -> Array:
    """Generate AᵀA, where A is the identity plus random off-diagonal U(-1, 1) entries."""
    is_off_diagonal = ~np.eye(p, dtype=bool)
    return _draw_factor_product(is_off_diagonal, (-1, 1), compute_edge_count(p, q), rng)


def generate_cholesky(p: int, rng: Generator, q: float) -> Array:
    """Generate AᵀA, where A is unit triangular with entries -U(0.1, 0.9), as in scikit-learn."""
    is_below_diagonal = np.tri(p, k=-1, dtype=bool)
    return _draw_factor_product(is_below_diagonal, (-0.9, -0.1), compute_edge_count(p, q), rng)


def generate_shifted(p: int, rng: Generator, q: float) -> Array:
    """Draw random weights, and shift the diagonal to a smallest eigenvalue of MIN_EIGENVALUE."""
    weights = _draw_weights(p, compute_edge_count(p, q), rng)
    shift = MIN_EIGENVALUE - np.linalg.eigvalsh(weights)[0]
    return scale_to_unit_diagonal(weights + shift * np.eye(p))


def generate_dominant(p: int, rng: Generator, q: float) -> Array:
    """Draw random weights, and make the diagonal dominant by a margin of MIN_EIGENVALUE."""
    weights = _draw_weights(p, compute_edge_count(p, q), rng)
    return scale_to_unit_diagonal(weights + np.diag(np.abs(weights).sum(axis=1) + MIN_EIGENVALUE))


def _draw_weights(p: int, edge_count: int, rng: Generator) -> Array:
    """Draw a symmetric matrix with a zero diagonal and `edge_count` weights of random sign."""
    weights = np.zeros(count_pairs(p))
    weights[:edge_count] = rng.uniform(*WEIGHT_RANGE, edge_count) * rng.choice([-1, 1], edge_count)
    return to_matrix(rng.permutation(weights), p)


def _draw_factor_product(
    is_allowed: Array, bounds: tuple[float, float], edge_count: int, rng: Generator
) -> Array:
    """Draw AᵀA, where A is the identity plus uniform entries at some of the allowed indices."""
    p = len(is_allowed)
    candidates = np.argwhere(is_allowed)
    for _ in range(MAX_ATTEMPTS):
        order = rng.permutation(len(candidates))
        support = _choose_factor_support(edge_count, candidates[order].tolist(), p)
        if support is None:
            continue
        factor = np.eye(p)
        for index, value in zip(support, rng.uniform(*bounds, len(support)), strict=True):
            factor[index] = value
        matrix = scale_to_unit_diagonal(factor.T @ factor)
        if is_well_conditioned(matrix):
            return matrix
    raise StudyError(
        f"None of {MAX_ATTEMPTS} draws gave a well-conditioned matrix with p = {p} and "
        f"{edge_count} edges. Decrease `p` or `q`, or use the model `shifted`."
    )


def _choose_factor_support(
    edge_count: int, candidates: list[list[int]], p: int
) -> list[tuple[int, int]] | None:
    """Greedily choose entries of A so that AᵀA has exactly `edge_count` edges, or return None."""
    columns_by_row = [{row} for row in range(p)]
    neighbours = [{column} for column in range(p)]
    remaining_count = edge_count
    support = []
    for row, column in candidates:
        if remaining_count == 0:
            break
        # AᵀA joins every two columns that are non-zero in the same row of A.
        new_neighbours = columns_by_row[row] - neighbours[column]
        if len(new_neighbours) <= remaining_count:
            remaining_count -= len(new_neighbours)
            support.append((row, column))
            columns_by_row[row].add(column)
            neighbours[column] |= new_neighbours
            for neighbour in new_neighbours:
                neighbours[neighbour].add(column)
    return support if remaining_count == 0 else None
