"""Estimators of partial correlations for sparse graphs with n ≤ p: debiased lassos and ψ."""

import numpy as np

from ggmstudy.stats.jit import compile_kernel
from ggmstudy.stats.lasso import compute_pairwise_residual_correlations, fit_scaled_lassos
from ggmstudy.stats.multiple_testing import adjust_bh
from ggmstudy.stats.p_values import compute_t_log_p
from ggmstudy.stats.pairs import (
    Array,
    compute_partial_correlations,
    get_pair_indices,
    to_matrix,
    to_pairs,
)

PSI_SCREENING_FDR = 0.05


def estimate_desparsified(correlation: Array, n: int) -> tuple[Array, Array]:
    """Compute the desparsified nodewise lasso estimator (Janková and van de Geer, 2017).

    Args:
        correlation: A sample correlation matrix, of shape (p, p).
        n: Its sample size.

    Returns:
        The partial correlations, which can lie outside [-1, 1], and their z-scores. Both have shape
        (pair_count,), and are NaN if a lasso does not converge.
    """
    penalty_rate = _compute_penalty_rate(n, len(correlation))
    betas, residual_covariance = fit_scaled_lassos(correlation, penalty_rate)
    diagonal = 1 / (1 - np.vecdot(betas, correlation))  # at the optimum, 1 / (σ² + λσ |β|₁)
    return _debias_concentration(betas, diagonal, residual_covariance, n)


def estimate_residual_correlations(correlation: Array, n: int) -> Array:
    """Correlate each pair's residuals from scaled lassos on the other variables (Ren et al., 2015).

    Args:
        correlation: A sample correlation matrix, of shape (p, p).
        n: Its sample size.

    Returns:
        Correlations of shape (pair_count,), with NaN if a lasso does not converge.
    """
    p = len(correlation)
    penalty_rate = _compute_penalty_rate(n, p)
    betas, residual_covariance = fit_scaled_lassos(correlation, penalty_rate)
    estimates = -compute_partial_correlations(residual_covariance)
    # Omitting a variable whose coefficient is zero changes nothing, so refit only the other pairs.
    refit_indices = np.flatnonzero(to_pairs((betas != 0) | (betas.T != 0)))
    pairs = np.column_stack([nodes[refit_indices] for nodes in get_pair_indices(p)])
    estimates[refit_indices] = compute_pairwise_residual_correlations(
        correlation, penalty_rate, pairs, betas
    )
    return estimates


def estimate_psi_correlations(correlation: Array, n: int) -> tuple[Array, Array]:
    """Compute ψ-partial correlations (Liang, Song and Qiu, 2015).

    Each pair is conditioned on the smaller of its two neighbourhoods in the graph of significant
    marginal correlations.

    Args:
        correlation: A sample correlation matrix, of shape (p, p).
        n: Its sample size.

    Returns:
        The correlations and the sizes of their conditioning sets, both of shape (pair_count,).
    """
    marginal_p_values = np.exp(compute_t_log_p(to_pairs(correlation), n - 2))
    is_significant = adjust_bh(marginal_p_values[None])[0] <= PSI_SCREENING_FDR
    graph = to_matrix(is_significant, len(correlation))
    max_degree = max(min(int(n / np.log(n)), n - 4), 0)
    psi, set_sizes = _compute_neighbourhood_correlations(correlation, graph, max_degree)
    # A tie in size goes to the weaker correlation, so that the column order is irrelevant.
    is_weaker = np.abs(psi) < np.abs(psi.T)
    uses_row = (set_sizes < set_sizes.T) | ((set_sizes == set_sizes.T) & is_weaker)
    return to_pairs(np.where(uses_row, psi, psi.T)), to_pairs(np.minimum(set_sizes, set_sizes.T))


def _compute_penalty_rate(n: int, p: int) -> float:
    return np.sqrt(np.log(p) / n)


@compile_kernel
def _debias_concentration(
    betas: Array, diagonal: Array, residual_covariance: Array, n: int
) -> tuple[Array, Array]:
    """Return the partial correlations and z-scores of T = Θ + Θᵀ - ΘRΘᵀ.

    Θ has the specified `diagonal`, and Θ_ij = -β_ij Θ_ii.
    """
    p = len(betas)
    r = np.empty(p * (p - 1) // 2)
    z = np.empty(p * (p - 1) // 2)
    scales = 1 / np.sqrt(2 * diagonal - diagonal**2 * np.diag(residual_covariance))
    pair = 0
    for i in range(p):
        for j in range(i + 1, p):
            minus_theta_sum = betas[i, j] * diagonal[i] + betas[j, i] * diagonal[j]
            diagonal_product = diagonal[i] * diagonal[j]
            minus_t = minus_theta_sum + diagonal_product * residual_covariance[i, j]
            r[pair] = minus_t * scales[i] * scales[j]
            z[pair] = minus_t * np.sqrt(n / (diagonal_product + minus_theta_sum**2 / 4))
            pair += 1
    return r, z


@compile_kernel
def _compute_neighbourhood_correlations(
    correlation: Array, graph: Array, max_degree: int
) -> tuple[Array, Array]:
    """Condition each (i, j) on the `max_degree` strongest neighbours of i, omitting j.

    It returns the partial correlations and the sizes of the conditioning sets, of shape (p, p).
    """
    p = len(correlation)
    psi = np.zeros((p, p))
    set_sizes = np.zeros((p, p), np.int32)
    for i in range(p):
        neighbours = np.flatnonzero(graph[i])
        neighbours = neighbours[np.argsort(-np.abs(correlation[i][neighbours]))[:max_degree]]
        # Apply the sweep operator to each neighbour. Their columns then hold the inverse matrix.
        tableau = np.vstack((correlation[neighbours], correlation[i : i + 1]))
        variances = np.ones(p)
        for a, k in enumerate(neighbours):
            pivot = tableau[a, k]
            pivot_row = tableau[a].copy()
            variances -= pivot_row * pivot_row / pivot
            pivot_row[k] = -1
            for b in range(len(tableau)):
                factor = tableau[b, k] / pivot
                tableau[b, k] = 0
                for j in range(p):
                    tableau[b, j] -= factor * pivot_row[j]
            tableau[a] = pivot_row / pivot
        node_row = tableau[-1]
        psi[i] = node_row / np.sqrt(node_row[i] * variances)
        set_sizes[i] = len(neighbours)
        for a, k in enumerate(neighbours):
            psi[i, k] = node_row[k] / np.sqrt(node_row[k] ** 2 - node_row[i] * tableau[a, k])
            set_sizes[i, k] -= 1
    return psi, set_sizes
