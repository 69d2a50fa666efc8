"""The edge tests for sparse graphs, which also apply when n ≤ p."""

import tracemalloc
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.linear_model import Lasso

from ggmstudy import select
from ggmstudy.components.models.families import (
    count_default_edges,
    generate_common_factor,
    generate_family_matrix,
)
from ggmstudy.stats.pairs import compute_partial_correlations, count_pairs, to_pairs
from helpers import SHARED, draw_gaussian_data, needs_shared, run_builtin

EDGE_TESTS = ["desparsified", "ant", "psi"]


class ScaledLassoFit(NamedTuple):
    beta: np.ndarray
    residuals: np.ndarray
    penalty: float


def generate_sparse_matrix(family, p, strength=0.3):
    q = count_default_edges(family, p) / count_pairs(p) if family == "lattice" else 2 / p
    return generate_family_matrix(p, np.random.default_rng(0), family, q, strength)


CHAIN_DATA = draw_gaussian_data(generate_sparse_matrix("chain", 14, strength=0.48), 40)


def compute_edge_table(data, edge_test):
    return select(data, test=edge_test, scores=False).edges


def fit_reference_scaled_lasso(z, node, omitted=None):
    """Alternate between scikit-learn's lasso and the residual standard deviation."""
    n, p = z.shape
    predictors = [k for k in range(p) if k not in (node, omitted)]
    penalty_rate = np.sqrt(np.log(p) / n)
    penalty = penalty_rate
    beta = np.zeros(p)
    for _ in range(14):
        model = Lasso(penalty, fit_intercept=False, tol=1e-10).fit(z[:, predictors], z[:, node])
        beta[predictors] = model.coef_
        residuals = z[:, node] - z @ beta
        penalty = penalty_rate * residuals.std()
    return ScaledLassoFit(beta, residuals, penalty)


def simulate_desparsified_error_rates(concentration):
    """Return the FWER of Holm's procedure at 0.05, and the FDR of BH at 0.1."""
    data = draw_gaussian_data(concentration, 500, 50)
    is_absent = to_pairs(concentration) == 0
    holm_edges = run_builtin("desparsified+holm", data).p_values <= 0.05
    bh_edges = run_builtin("desparsified+bh", data).p_values <= 0.1
    fwer = (holm_edges & is_absent).any(axis=1).mean()
    fdr = np.mean((bh_edges & is_absent).sum(axis=1) / bh_edges.sum(axis=1).clip(1))
    return fwer, fdr


def test_desparsified_matches_its_definition():
    n, p = CHAIN_DATA.shape
    z = stats.zscore(CHAIN_DATA)
    theta = np.empty((p, p))
    for node in range(p):
        fit = fit_reference_scaled_lasso(z, node)
        tau_squared = fit.residuals.var() + fit.penalty * np.abs(fit.beta).sum()
        theta[node] = (np.eye(p)[node] - fit.beta) / tau_squared
    debiased = theta + theta.T - theta @ np.corrcoef(z.T) @ theta.T
    variances = np.outer(theta.diagonal(), theta.diagonal()) + ((theta + theta.T) / 2) ** 2
    expected_p_values = 2 * stats.norm.sf(to_pairs(abs(debiased) / np.sqrt(variances / n)))

    edges = compute_edge_table(CHAIN_DATA, "desparsified")
    expected_r = compute_partial_correlations(debiased)
    np.testing.assert_allclose(edges.partial_correlation, expected_r, atol=1e-5)
    np.testing.assert_allclose(edges.p_value, expected_p_values, rtol=1e-3)


def test_ant_matches_its_definition():
    z = stats.zscore(CHAIN_DATA[:, :6])
    expected = []
    for i, j in combinations(range(6), 2):
        residuals_i = fit_reference_scaled_lasso(z, i, omitted=j).residuals
        residuals_j = fit_reference_scaled_lasso(z, j, omitted=i).residuals
        result = stats.pearsonr(residuals_i, residuals_j)
        expected.append([result.statistic, result.pvalue])
    edges = compute_edge_table(z, "ant")
    np.testing.assert_allclose(edges[["partial_correlation", "p_value"]], expected, atol=1e-5)


@pytest.mark.parametrize(
    "data",
    [CHAIN_DATA, draw_gaussian_data(generate_common_factor(14, None, 0.8), 30)],
    ids=["chain", "common_factor"],
)
def test_psi_matches_its_definition(data):
    n, p = data.shape
    correlation = np.corrcoef(data.T)
    pairs = list(combinations(range(p), 2))
    marginal_p_values = [stats.pearsonr(data[:, i], data[:, j]).pvalue for i, j in pairs]
    adjusted = stats.false_discovery_control(marginal_p_values)
    screened = [set(pair) for pair, q in zip(pairs, adjusted, strict=True) if q <= 0.05]

    def compute_set_size_and_psi(i, j):
        neighbours = [k for k in range(p) if {i, k} in screened]
        neighbours.sort(key=lambda k: -abs(correlation[i, k]))
        conditioning_set = [k for k in neighbours[: int(n / np.log(n))] if k != j]
        nodes = [i, j, *conditioning_set]
        psi = compute_partial_correlations(np.linalg.inv(correlation[np.ix_(nodes, nodes)]))[0]
        return len(conditioning_set), abs(psi)

    set_sizes, psi = np.transpose(
        [min(compute_set_size_and_psi(i, j), compute_set_size_and_psi(j, i)) for i, j in pairs]
    )
    expected = 2 * stats.norm.sf(np.sqrt(n - set_sizes - 3) * np.arctanh(psi))
    np.testing.assert_allclose(compute_edge_table(data, "psi").p_value, expected, rtol=1e-7)


@needs_shared
def test_desparsified_and_ant_match_silggm():
    data = pd.read_csv(SHARED / "reference/wide/chain_n60_p80_data.csv")
    expected = pd.read_csv(SHARED / "reference/wide/chain_n60_p80_silggm_sqrtlogp.csv")
    desparsified = select(data, test="desparsified").edges
    ant = select(data, test="ant").edges
    z = -np.sign(desparsified.partial_correlation) * stats.norm.isf(desparsified.p_value / 2)
    r_tolerance = 0.02 / np.sqrt(len(data))
    np.testing.assert_allclose(z, expected.dsnw_z, atol=0.02)
    np.testing.assert_allclose(desparsified.partial_correlation, expected.dsnw_r, atol=r_tolerance)
    np.testing.assert_allclose(ant.partial_correlation, expected.ant_r, atol=r_tolerance)


@pytest.mark.parametrize("edge_test", EDGE_TESTS)
@given(st.lists(st.integers(-8, 8), min_size=14, max_size=14), st.permutations(range(14)))
def test_p_values_are_invariant_to_scale_and_variable_order(edge_test, exponents, order):
    data = CHAIN_DATA[:12]
    transformed = ((data + 3) * 10.0 ** np.array(exponents))[:, order]
    expected = run_builtin(f"{edge_test}+simultaneous", data).p_values[0]
    p_values = run_builtin(f"{edge_test}+simultaneous", transformed).p_values[0]
    np.testing.assert_allclose(np.sort(p_values), np.sort(expected), atol=1e-4)


@pytest.mark.parametrize("edge_test", ["desparsified", "ant"])
def test_intervals_have_nominal_coverage_and_agree_with_p_values(edge_test):
    replicate_count = 40
    concentration = generate_sparse_matrix("chain", 40)
    datasets = draw_gaussian_data(concentration, replicate_count, 60)
    edges = pd.concat(compute_edge_table(data, edge_test) for data in datasets)
    rho = np.tile(compute_partial_correlations(concentration), replicate_count)
    is_covered = (edges.lower < rho) & (rho < edges.upper)
    assert 0.94 < is_covered.mean() < 0.975
    assert is_covered[rho != 0].mean() > 0.9
    excludes_zero = edges.lower * edges.upper > 0
    assert (excludes_zero == (edges.p_value < 0.05)).mean() > 0.999


@pytest.mark.slow
@pytest.mark.parametrize("family", ["chain", "hub", "cluster", "scale_free", "lattice", "random"])
def test_desparsified_controls_error_rates_on_sparse_graphs(family):
    fwer, fdr = simulate_desparsified_error_rates(generate_sparse_matrix(family, 60))
    assert fwer < 0.07
    assert fdr < 0.11


@pytest.mark.slow
def test_desparsified_exceeds_fwer_under_common_factor():
    fwer, _ = simulate_desparsified_error_rates(generate_common_factor(60, None, 0.7))
    assert fwer > 0.2


@pytest.mark.parametrize("edge_test", EDGE_TESTS)
@pytest.mark.parametrize("p", [200, 800])
def test_peak_memory_is_quadratic_in_p(edge_test, p):
    run_builtin(f"{edge_test}+holm", CHAIN_DATA)  # Exclude imports and compilation from the trace.
    data = np.random.default_rng(p).standard_normal((100, p))
    tracemalloc.start()
    try:
        run_builtin(f"{edge_test}+holm", data)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    matrix_bytes = 8 * p**2
    assert peak_bytes < 20 * matrix_bytes


@pytest.mark.parametrize("edge_test", EDGE_TESTS)
def test_constant_variable_fails_only_its_replicate(edge_test):
    datasets = np.array([CHAIN_DATA] * 3)
    datasets[1, :, 0] = 1
    datasets[2, 3, 3] = np.nan
    result = run_builtin(f"{edge_test}+holm", datasets)
    assert result.failed.tolist() == [False, True, False]
    complete_case_result = run_builtin(f"{edge_test}+holm", np.delete(CHAIN_DATA, 3, axis=0))
    np.testing.assert_allclose(result.p_values[2], complete_case_result.p_values[0])
