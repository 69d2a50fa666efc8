"""Compiled coordinate descent for the graphical lasso, the nodewise lasso and the scaled lasso.

`correlation` is a (p, p) correlation matrix R. `beta`, of shape (p,), holds the coefficients of the
regression of one node on the others, and `fitted` holds its product with the Gram matrix.
"""

import numpy as np

from ggmstudy.stats.jit import compile_kernel
from ggmstudy.stats.pairs import Array

MAX_SWEEPS = 10_000
SCALED_LASSO_TOLERANCE = 1e-6
# A variable joins the working set when its gradient exceeds this fraction of the penalty.
WORKING_SET_FRACTION = 0.9
# Without this floor, the scaled lasso's penalty could fall until the fit is perfect when n < p.
MIN_RESIDUAL_SD = 0.05
NO_NODE = -1


@compile_kernel
def fit_graphical_lasso(
    correlation: Array, penalty: float, tolerance: float, covariance: Array, betas: Array
) -> Array:
    """Fit the graphical lasso by block coordinate descent (Friedman et al., 2008).

    Args:
        correlation: The sample correlation matrix.
        penalty: The non-negative L1 penalty. The diagonal is not penalised.
        tolerance: The largest change of a covariance entry in a sweep that counts as convergence.
        covariance: A positive definite warm start of shape (p, p), updated in place.
        betas: A warm start for each node's coefficients, of shape (p, p), updated in place.

    Returns:
        The concentration matrix, of shape (p, p). It is NaN if the fit does not converge.
    """
    p = len(correlation)
    fitted = np.empty(p)
    concentration = np.empty((p, p))
    for _ in range(MAX_SWEEPS):
        max_change = 0.0
        for node in range(p):
            beta = betas[node]
            target = correlation[node]
            _multiply_sparse(beta, covariance, fitted)
            if not _solve_lasso(covariance, target, node, penalty, tolerance, beta, fitted):
                return concentration * np.nan
            fitted[node] = 1.0
            residual_variance = 1.0
            for i in range(p):
                max_change = max(max_change, abs(fitted[i] - covariance[node, i]))
                covariance[node, i] = covariance[i, node] = fitted[i]
                residual_variance -= beta[i] * fitted[i]
            for i in range(p):
                concentration[node, i] = ((i == node) - beta[i]) / residual_variance
        if max_change < tolerance:
            return (concentration + concentration.T) / 2
    return concentration * np.nan


@compile_kernel
def fit_nodewise_lasso(
    correlation: Array, node: int, penalties: Array, tolerance: float, max_degree: int
) -> tuple[Array, Array]:
    """Fit one node's lasso regression along a path of penalties, with warm starts.

    Args:
        correlation: The sample correlation matrix.
        node: The index of the response variable.
        penalties: Decreasing penalties, of shape (penalty_count,).
        tolerance: The largest change of a coefficient in a sweep that counts as convergence.
        max_degree: The path ends before the first fit with more non-zero coefficients than this.

    Returns:
        The coefficients, of shape (step_count, p), and the residual variances, of shape
        (step_count,). A variance is NaN if its fit does not converge.
    """
    p = len(correlation)
    target = correlation[node]
    betas = np.zeros((len(penalties), p))
    variances = np.ones(len(penalties))
    beta = np.zeros(p)
    fitted = np.zeros(p)
    for step, penalty in enumerate(penalties):
        if not _solve_lasso(correlation, target, node, penalty, tolerance, beta, fitted):
            variances[step] = np.nan
        degree = 0
        for i in range(p):
            betas[step, i] = beta[i]
            variances[step] += beta[i] * (fitted[i] - 2 * target[i])
            degree += beta[i] != 0
        if degree > max_degree:
            return betas[:step], variances[:step]
    return betas, variances


@compile_kernel
def fit_scaled_lassos(correlation: Array, penalty_rate: float) -> tuple[Array, Array]:
    """Fit every node's scaled lasso (Sun and Zhang, 2012).

    Args:
        correlation: The sample correlation matrix.
        penalty_rate: The ratio of each regression's penalty to its residual standard deviation.

    Returns:
        The coefficients, with one row for each node, and the covariance matrix of the residuals.
        Both have shape (p, p). The covariance matrix is NaN if any fit does not converge.
    """
    p = len(correlation)
    betas = np.zeros((p, p))
    covariances = np.empty((p, p))
    fitted = np.empty(p)
    for node in range(p):
        variance = _solve_scaled_lasso(correlation, node, node, penalty_rate, betas[node], fitted)
        if np.isnan(variance):
            return betas, correlation * np.nan
        for i in range(p):
            covariances[node, i] = correlation[node, i] - fitted[i]
    # Each row holds a residual's covariances with the variables. Convert them to its covariances
    # with the residuals.
    responses, predictors = np.nonzero(betas)
    coefficients = np.array([betas[responses[k], predictors[k]] for k in range(len(predictors))])
    for row in covariances:
        variable_covariances = row.copy()
        for k in range(len(predictors)):
            row[responses[k]] -= coefficients[k] * variable_covariances[predictors[k]]
    return betas, covariances


@compile_kernel
def compute_pairwise_residual_correlations(
    correlation: Array, penalty_rate: float, pairs: Array, betas: Array
) -> Array:
    """Correlate each pair's residuals from scaled lassos on the other p - 2 variables.

    Args:
        correlation: The sample correlation matrix.
        penalty_rate: As in `fit_scaled_lassos`.
        pairs: Node indices of shape (count, 2).
        betas: The coefficients from `fit_scaled_lassos`, as warm starts.

    Returns:
        Correlations of shape (count,). All are NaN if any fit does not converge.
    """
    residual_correlations = np.empty(len(pairs))
    fitted_i = np.empty(len(correlation))
    fitted_j = np.empty(len(correlation))
    for index, (i, j) in enumerate(pairs):
        beta_i = betas[i].copy()
        beta_j = betas[j].copy()
        variance_i = _solve_scaled_lasso(correlation, i, j, penalty_rate, beta_i, fitted_i)
        variance_j = _solve_scaled_lasso(correlation, j, i, penalty_rate, beta_j, fitted_j)
        if np.isnan(variance_i * variance_j):
            return residual_correlations * np.nan
        covariance = correlation[i, j] - fitted_i[j] - fitted_j[i] + (beta_i * fitted_j).sum()
        residual_correlations[index] = covariance / np.sqrt(variance_i * variance_j)
    return residual_correlations


@compile_kernel
def _solve_lasso(
    gram: Array,
    target: Array,
    node: int,
    penalty: float,
    tolerance: float,
    beta: Array,
    fitted: Array,
) -> bool:
    """Minimise βᵀGβ/2 - βᵀtarget + penalty |β|₁ with β[node] = 0, where G has a unit diagonal.

    It starts from `beta` and `fitted` = Gβ, updates both in place, and returns True on convergence.
    """
    for _ in range(MAX_SWEEPS):
        if _run_sweep(gram, target, node, penalty, beta, fitted) < tolerance:
            return True
    return False


@compile_kernel
def _run_sweep(
    gram: Array, target: Array, node: int, penalty: float, beta: Array, fitted: Array
) -> float:
    """Update every coefficient but that of `node` once, and return the largest absolute change."""
    p = len(beta)
    max_change = 0.0
    for k in range(p):
        unpenalised = beta[k] + target[k] - fitted[k]
        if (beta[k] == 0 and abs(unpenalised) <= penalty) or k == node:
            continue
        soft_thresholded = unpenalised - min(max(unpenalised, -penalty), penalty)
        change = soft_thresholded - beta[k]
        beta[k] = soft_thresholded
        max_change = max(max_change, abs(change))
        for i in range(p):
            fitted[i] += change * gram[k, i]
    return max_change


@compile_kernel
def _solve_scaled_lasso(
    correlation: Array, node: int, omitted: int, penalty_rate: float, beta: Array, fitted: Array
) -> float:
    """Regress `node` on all variables but `omitted`, and return the residual variance or NaN.

    It updates `beta` in place and sets `fitted` to Rβ. It alternates between a fit on a small
    working set and a check of the optimality conditions on all variables.
    """
    p = len(beta)
    target = correlation[node]
    working_set = np.empty(p, np.intp)
    beta[omitted] = 0
    _multiply_sparse(beta, correlation, fitted)
    variance = np.nan
    penalty = _compute_penalty(penalty_rate, _compute_residual_variance(target, beta, fitted))
    for _ in range(MAX_SWEEPS):
        size = 0
        is_optimal = not np.isnan(variance)
        for k in range(p):
            gradient = abs(target[k] - fitted[k])
            is_candidate = beta[k] != 0 or gradient > WORKING_SET_FRACTION * penalty
            if is_candidate and k != node and k != omitted:
                working_set[size] = k
                size += 1
                is_optimal &= beta[k] != 0 or gradient < penalty + SCALED_LASSO_TOLERANCE
        if is_optimal:
            return variance
        variance = _solve_on_working_set(
            correlation, target, working_set[:size], penalty_rate, beta, fitted
        )
        if np.isnan(variance):
            break
        penalty = _compute_penalty(penalty_rate, variance)
        _multiply_sparse(beta, correlation, fitted)
    return np.nan


@compile_kernel
def _solve_on_working_set(
    correlation: Array,
    target: Array,
    working_set: Array,
    penalty_rate: float,
    beta: Array,
    fitted: Array,
) -> float:
    """Update `beta[working_set]` by the scaled lasso, and return the residual variance or NaN."""
    gram = np.empty((len(working_set), len(working_set)))
    for a, i in enumerate(working_set):
        for b, j in enumerate(working_set):
            gram[a, b] = correlation[i, j]
    working_beta = beta[working_set]
    working_target = target[working_set]
    working_fitted = fitted[working_set]
    max_change = np.inf
    for _ in range(MAX_SWEEPS):
        variance = _compute_residual_variance(working_target, working_beta, working_fitted)
        if max_change < SCALED_LASSO_TOLERANCE:
            beta[working_set] = working_beta
            return variance
        penalty = _compute_penalty(penalty_rate, variance)
        max_change = _run_sweep(
            gram, working_target, NO_NODE, penalty, working_beta, working_fitted
        )
    return np.nan


@compile_kernel
def _compute_penalty(penalty_rate: float, variance: float) -> float:
    return penalty_rate * np.sqrt(max(variance, MIN_RESIDUAL_SD**2))


@compile_kernel
def _compute_residual_variance(target: Array, beta: Array, fitted: Array) -> float:
    variance = 1.0
    for i in range(len(beta)):
        if beta[i]:
            variance += beta[i] * (fitted[i] - 2 * target[i])
    return variance


@compile_kernel
def _multiply_sparse(beta: Array, gram: Array, product: Array) -> None:
    """Set `product` to βᵀG, skipping the zeros of β."""
    product[:] = 0
    for k in range(len(beta)):
        if beta[k]:
            coefficient = beta[k]
            row = gram[k]
            for i in range(len(product)):
                product[i] += coefficient * row[i]
