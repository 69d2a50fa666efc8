"""Graph selection by the extended BIC (EBIC): along lasso paths, and by stepwise search.

Each function takes one (p, p) sample correlation matrix R, its sample size `n`, and the EBIC's
parameter `gamma` ≥ 0, where 0 gives the BIC. The deviance of a concentration matrix K is
tr KR - log det K, and its EBIC is n × deviance + edge_count × (log n + 4 gamma log p).
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ggmstudy.stats.lasso import fit_graphical_lasso, fit_nodewise_lasso
from ggmstudy.stats.pairs import (
    Array,
    count_pairs,
    get_pair_indices,
    is_positive_definite,
    to_matrix,
    to_pairs,
)
from ggmstudy.stats.refit import refit_covariance

# The penalties as fractions of the largest absolute correlation, as in qgraph.
RELATIVE_PENALTIES = np.geomspace(1, 0.01, 100)
GLASSO_TOLERANCE = 1e-4
NODEWISE_TOLERANCE = GLASSO_TOLERANCE / 10
# Edges can leave a path as the penalty falls, so the rules that stop a path early have margins.
MIN_RETAINED_FRACTION = 0.9
EDGE_COUNT_MARGIN = 3

BIC_TOLERANCE = 0.01
# The search refits a move if its approximate statistic is within this factor of lowering the BIC.
SCREENING_FACTOR = 1.3
CHUNK_SIZE = 2_000_000  # array elements


@dataclass(frozen=True)
class GraphFit:
    """The unpenalised maximum-likelihood fit of one graph.

    Attributes:
        edges: Booleans of shape (pair_count,).
        covariance: The fitted covariance matrix, of shape (p, p).
        bic: The fit's EBIC.
    """

    edges: Array
    covariance: Array
    bic: float


class _NodewisePath(NamedTuple):
    penalties: Array
    betas: Array
    variances: Array


def iter_glasso_path(correlation: Array, tolerance: float = GLASSO_TOLERANCE) -> Iterator[Array]:
    """Yield the graphical lasso's (p, p) concentration matrix at each penalty, largest first.

    Raises:
        LinAlgError: If a fit does not converge.
    """
    p = len(correlation)
    covariance = np.eye(p)
    betas = np.zeros((p, p))
    for penalty in _compute_glasso_penalties(correlation):
        concentration = fit_graphical_lasso(correlation, penalty, tolerance, covariance, betas)
        if not concentration[0, 0] > 0:
            raise np.linalg.LinAlgError(f"The graphical lasso did not converge at {penalty=:g}.")
        yield concentration
        # A step toward R keeps the next warm start feasible and positive definite.
        covariance += (1 - RELATIVE_PENALTIES[1]) * (correlation - covariance)


def fit_ebic_glasso(
    correlation: Array, n: int, gamma: float, tolerance: float = GLASSO_TOLERANCE
) -> Array:
    """Return the (p, p) concentration matrix with the smallest EBIC on the graphical lasso's path.

    Raises:
        LinAlgError: If a fit does not converge.
    """
    p = len(correlation)
    penalty_per_edge = _compute_penalty_per_edge(n, p, gamma)
    min_total_deviance = n * _compute_deviance_bound(correlation)
    best_concentration = np.eye(p)
    best_ebic = np.inf
    for concentration in iter_glasso_path(correlation, tolerance):
        edge_count = int(np.count_nonzero(concentration) - p) // 2
        if _can_stop_path(edge_count, penalty_per_edge, best_ebic - min_total_deviance):
            break
        deviance = np.vdot(concentration, correlation) - _compute_log_determinant(concentration)
        ebic = n * deviance + penalty_per_edge * edge_count
        if ebic < best_ebic:
            best_concentration = concentration
            best_ebic = ebic
    return best_concentration


def compute_glasso_entry_penalties(correlation: Array) -> Array:
    """Return the largest penalty at which each pair is an edge, or 0, as shape (pair_count,)."""
    entry_penalties = np.zeros(count_pairs(len(correlation)))
    path = zip(_compute_glasso_penalties(correlation), iter_glasso_path(correlation), strict=True)
    with suppress(np.linalg.LinAlgError):  # The pairs that have not entered tie at 0.
        for penalty, concentration in path:
            entry_penalties[(entry_penalties == 0) & (to_pairs(concentration) != 0)] = penalty
            if entry_penalties.all():
                break
    return entry_penalties


def fit_neighbourhoods(correlation: Array, n: int, gamma: float) -> Array:
    """Fit each node's lasso regression at the penalty that minimises that regression's EBIC.

    Returns:
        An asymmetric matrix of shape (p, p). Row j holds the coefficients of node j as partial
        correlations, β_jk σ_k / σ_j, where σ is a regression's residual standard deviation.

    Raises:
        LinAlgError: If a fit does not converge.
    """
    p = len(correlation)
    penalty_per_edge = np.log(n) + 2 * gamma * np.log(p - 1)
    max_degrees = np.full(p, n // 2)  # With nearly n coefficients, any fit is almost perfect.
    if n > p:
        # No fit can reduce the deviance by more than least squares on all the variables.
        max_deviance_reductions = n * np.log(np.linalg.inv(correlation).diagonal())
        max_degrees = np.minimum(
            max_degrees, max_deviance_reductions / penalty_per_edge + EDGE_COUNT_MARGIN
        )
    betas = np.zeros((p, p))
    residual_sds = np.ones(p)
    for node in range(p):
        path = _fit_nodewise_path(correlation, node, int(max_degrees[node]))
        if not (path.variances > 0).all():
            raise np.linalg.LinAlgError(f"The lasso regression of node {node} did not converge.")
        ebic = n * np.log(path.variances) + penalty_per_edge * np.count_nonzero(path.betas, axis=1)
        best_step = ebic.argmin()
        betas[node] = path.betas[best_step]
        residual_sds[node] = np.sqrt(path.variances[best_step])
    return betas * residual_sds / residual_sds[:, None]


def compute_nodewise_entry_penalties(correlation: Array, n: int) -> Array:
    """Return a (p, p) matrix: the largest penalty at which variable k is in the regression of j."""
    entry_penalties = np.empty(correlation.shape)
    for node in range(len(correlation)):
        path = _fit_nodewise_path(correlation, node, n // 2)
        entry_penalties[node] = ((path.betas != 0) * path.penalties[:, None]).max(axis=0)
    return entry_penalties


def search_graphs(correlation: Array, n: int, gamma: float) -> GraphFit:
    """Search for the unpenalised fit with the smallest EBIC, as qgraph's ggmModSelect does.

    It refits each graph on the graphical lasso's path. From the best of those, it adds or removes
    single edges while that lowers the EBIC.

    Raises:
        LinAlgError: If a fit does not converge.
    """
    p = len(correlation)
    penalty_per_edge = _compute_penalty_per_edge(n, p, gamma)
    min_total_deviance = n * _compute_deviance_bound(correlation)

    def fit_graph(edges: Array, warm_start: Array) -> GraphFit:
        graph = to_matrix(edges, p)
        covariance = np.where(graph, correlation, warm_start)
        if not is_positive_definite(covariance):
            covariance = correlation.copy()
        if not refit_covariance(correlation, graph, covariance, BIC_TOLERANCE / n):
            raise np.linalg.LinAlgError(f"The fit of {edges.sum()} edges did not converge.")
        deviance = _compute_log_determinant(covariance) + p
        return GraphFit(edges, covariance, bic=n * deviance + penalty_per_edge * edges.sum())

    best = latest = fit_graph(np.zeros(count_pairs(p), dtype=bool), np.eye(p))
    for concentration in iter_glasso_path(correlation):
        edges = to_pairs(concentration) != 0
        if _can_stop_path(edges.sum(), penalty_per_edge, best.bic - min_total_deviance):
            break
        if (edges != latest.edges).any():
            latest = fit_graph(edges, latest.covariance)
            if latest.bic < best.bic:
                best = latest

    while True:
        start = best
        # A ratio above 1 predicts that adding the absent pair or removing the edge lowers the EBIC.
        gain_ratios = n * _approximate_likelihood_ratios(correlation, start) / penalty_per_edge
        np.divide(1, gain_ratios, out=gain_ratios, where=start.edges)
        candidate_count = np.count_nonzero(gain_ratios * SCREENING_FACTOR > 1)
        for pair in np.argsort(-gain_ratios)[:candidate_count]:
            edges = best.edges.copy()
            edges[pair] = not edges[pair]
            candidate = fit_graph(edges, best.covariance)
            if candidate.bic < best.bic - BIC_TOLERANCE:
                best = candidate
        if best is start:
            return best


def _compute_glasso_penalties(correlation: Array) -> Array:
    return np.abs(np.triu(correlation, 1)).max() * RELATIVE_PENALTIES


def _compute_penalty_per_edge(n: int, p: int, gamma: float) -> float:
    return np.log(n) + 4 * gamma * np.log(p)


def _compute_log_determinant(matrix: Array) -> float:
    return 2 * np.log(np.linalg.cholesky(matrix).diagonal()).sum()


def _compute_deviance_bound(correlation: Array) -> float:
    """Return a lower bound of the deviance of every matrix on the graphical lasso's path."""
    eigenvalues = np.maximum(np.linalg.eigvalsh(correlation), np.finfo(float).tiny)
    saturated_deviance = np.log(eigenvalues).sum() + len(correlation)
    # For a singular R: (1 - t) R + t I is feasible at every penalty, and tr KR is positive.
    return max(
        saturated_deviance,
        np.log((1 - RELATIVE_PENALTIES[-1]) * eigenvalues + RELATIVE_PENALTIES[-1]).sum(),
    )


def _can_stop_path(edge_count: int, penalty_per_edge: float, max_deviance_reduction: float) -> bool:
    """Return True if the penalty of every later graph exceeds `max_deviance_reduction`."""
    min_later_edge_count = MIN_RETAINED_FRACTION * edge_count - EDGE_COUNT_MARGIN
    return min_later_edge_count * penalty_per_edge > max_deviance_reduction


def _fit_nodewise_path(correlation: Array, node: int, max_degree: int) -> _NodewisePath:
    is_node = np.arange(len(correlation)) == node
    penalties = np.abs(correlation[node] - is_node).max() * RELATIVE_PENALTIES
    betas, variances = fit_nodewise_lasso(
        correlation, node, penalties, NODEWISE_TOLERANCE, max_degree
    )
    return _NodewisePath(penalties[: len(betas)], betas, variances)


def _approximate_likelihood_ratios(correlation: Array, fit: GraphFit) -> Array:
    """Approximate each pair's likelihood ratio statistic over n, without refitting.

    It uses the Wald statistic for an edge, and the score statistic for an absent pair.
    """
    p = len(correlation)
    w = fit.covariance
    i, j = get_pair_indices(p)
    # The free parameters are the entries (a, b) of K: first the edges, then the diagonal.
    a = np.append(i[fit.edges], np.arange(p))
    b = np.append(j[fit.edges], np.arange(p))
    w_a = w[:, a]
    w_b = w[:, b]
    inverse_information = np.linalg.inv(w_a[a] * w_b[b] + w_a[b] * w_b[a])

    statistics = np.empty(len(i))
    edge_variances = inverse_information.diagonal()[: fit.edges.sum()]
    statistics[fit.edges] = to_pairs(np.linalg.inv(w))[fit.edges] ** 2 / edge_variances
    absent_pairs = np.flatnonzero(~fit.edges)
    for chunk in np.array_split(absent_pairs, 1 + len(absent_pairs) * len(a) // CHUNK_SIZE):
        k, m = i[chunk], j[chunk]
        cross_information = w_a[k] * w_b[m] + w_a[m] * w_b[k]
        explained = np.vecdot(cross_information @ inverse_information, cross_information)
        variance = 1 + w[k, m] ** 2 - explained
        score = (correlation[k, m] - w[k, m]) ** 2 / np.maximum(variance, 1e-15)
        statistics[chunk] = -np.log1p(-np.minimum(score, 0.999))  # finite for any score
    return statistics
