"""The penalised estimators, compared with scikit-learn, with R and with their definitions."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.covariance import graphical_lasso
from sklearn.linear_model import lasso_path

from ggmstudy.components.edge_tests.high_dimensional import run_shrunk_test
from ggmstudy.components.models.generators import generate_shifted, generate_table1
from ggmstudy.components.sample import Sample, SampleBatch
from ggmstudy.stats import lasso, penalised
from ggmstudy.stats.pairs import compute_partial_correlations, to_matrix, to_pairs
from ggmstudy.stats.penalised import RELATIVE_PENALTIES
from helpers import draw_gaussian_data, needs_shared, read_shared_data, run_builtin

SEEDS = st.integers(0, 10_000)


def draw_sparse_data(seed, p=8, n=60):
    concentration = generate_shifted(p, np.random.default_rng(seed), 2 / (p - 1))
    return draw_gaussian_data(concentration, n, seed=seed)


def fit_glasso(correlation, penalty, tolerance=1e-11):
    betas = np.zeros_like(correlation)
    return lasso.fit_graphical_lasso(correlation, penalty, tolerance, correlation.copy(), betas)


def compute_deviance(concentration, correlation):
    return np.trace(concentration @ correlation) - np.linalg.slogdet(concentration).logabsdet


def compute_reference_bic(correlation, n, edges):
    """Fit the graph by iterative proportional scaling over its edges and nodes."""
    p = len(correlation)
    cliques = [*np.argwhere(np.triu(to_matrix(edges, p))), *([node] for node in range(p))]
    concentration = np.eye(p)
    previous = np.zeros((p, p))
    while np.abs(concentration - previous).max() > 1e-6:
        previous = concentration.copy()
        for clique in cliques:
            block = np.ix_(clique, clique)
            fitted = np.linalg.inv(concentration)[block]
            concentration[block] += np.linalg.inv(correlation[block]) - np.linalg.inv(fitted)
    return n * compute_deviance(concentration, correlation) + edges.sum() * np.log(n)


def read_r_partial_correlations(dataset_name, method):
    """Return R's estimate for every pair. Its files omit the zeros."""
    estimates = read_shared_data(f"{dataset_name}.{method}").set_index(["a", "b"])
    variables = read_shared_data(dataset_name).select_dtypes("number").columns
    pairs = combinations(variables, 2)
    return estimates.partial_correlation.reindex(pairs, fill_value=0).to_numpy()


@given(SEEDS, st.floats(0.02, 0.5))
def test_graphical_lasso_matches_scikit_learn(seed, penalty):
    correlation = np.corrcoef(draw_sparse_data(seed).T)
    _, expected = graphical_lasso(correlation, penalty, tol=1e-9, enet_tol=1e-11, max_iter=1000)
    np.testing.assert_allclose(fit_glasso(correlation, penalty), expected, atol=1e-5)


@pytest.mark.slow
@given(SEEDS, st.sampled_from([7, 12, 60, 400]), st.sampled_from(["and", "or"]))
def test_neighbourhood_matches_scikit_learn_lasso_path(seed, n, rule):
    p = 8
    data = draw_sparse_data(seed, p, n)
    z = (data - data.mean(axis=0)) / data.std(axis=0)
    is_neighbour = np.zeros((p, p), dtype=bool)
    for node in range(p):
        x = np.delete(z, node, axis=1)
        y = z[:, node]
        penalties = np.abs(x.T @ y / n).max() * (1 + 1e-12) * RELATIVE_PENALTIES
        _, betas, _ = lasso_path(x, y, alphas=penalties, tol=1e-11, max_iter=10**6)
        degrees = (betas != 0).sum(axis=0)
        variances = ((y[:, None] - x @ betas) ** 2).mean(axis=0)
        ebic = n * np.log(variances) + degrees * (np.log(n) + np.log(p - 1))
        ebic[np.maximum.accumulate(degrees) > n // 2] = np.inf
        is_neighbour[node, np.arange(p) != node] = betas[:, ebic.argmin()] != 0
    graph = is_neighbour & is_neighbour.T if rule == "and" else is_neighbour | is_neighbour.T
    result = run_builtin("neighbourhood", data, rule=rule)
    np.testing.assert_array_equal(result.selection[0], to_pairs(graph))


@given(SEEDS, st.sampled_from([6, 15, 100, 2000]), st.sampled_from([0, 0.5]))
def test_early_stopping_preserves_ebic_minimum(seed, n, gamma):
    p = 12
    correlation = np.corrcoef(draw_sparse_data(seed, p, n).T)

    def compute_ebic(concentration):
        penalty = np.count_nonzero(to_pairs(concentration)) * (np.log(n) + 4 * gamma * np.log(p))
        return n * compute_deviance(concentration, correlation) + penalty

    expected = min(penalised.iter_glasso_path(correlation), key=compute_ebic)
    np.testing.assert_array_equal(penalised.fit_ebic_glasso(correlation, n, gamma), expected)


def test_bic_glasso_minimises_yuan_and_lin_criterion():
    n = 80
    data = draw_gaussian_data(generate_shifted(12, np.random.default_rng(0), 0.3), n)
    correlation = np.corrcoef(data.T)

    def compute_bic(concentration):
        penalty = np.log(n) / n * np.count_nonzero(np.triu(concentration))
        return compute_deviance(concentration, correlation) + penalty

    best_concentration = min(penalised.iter_glasso_path(correlation), key=compute_bic)
    expected = compute_partial_correlations(best_concentration)
    np.testing.assert_allclose(run_builtin("bic_glasso", data).weights[0], expected, atol=1e-9)
    assert run_builtin("ebic_glasso", data).selection.sum() < np.count_nonzero(expected)


@pytest.mark.parametrize("seed", range(6))
def test_bic_search_reaches_local_minimum(seed):
    n = 150 if seed % 2 else 25
    data = draw_sparse_data(seed, p=7, n=n)
    correlation = np.corrcoef(data.T)
    edges = run_builtin("bic_search", data).selection[0]
    neighbouring_bics = [
        compute_reference_bic(correlation, n, edges ^ move) for move in np.eye(21, dtype=bool)
    ]
    assert compute_reference_bic(correlation, n, edges) < min(neighbouring_bics) + 0.02


def test_bic_search_recovers_true_graph_in_large_samples():
    edges = run_builtin("bic_search", draw_gaussian_data(generate_table1(), 20, 100_000)).selection
    assert (edges == (to_pairs(generate_table1()) != 0)).all(axis=1).mean() > 0.8


@pytest.mark.parametrize("name", ["ebic_glasso", "neighbourhood", "shrinkage"])
def test_strong_edge_is_selected_with_n_below_p(name):
    concentration = np.eye(40)
    concentration[0, 1] = concentration[1, 0] = 0.98
    result = run_builtin(name, draw_gaussian_data(concentration, 5, 35))
    assert not result.failed.any()
    assert result.select_edges(0.5)[:, 0].any()


def test_unconverged_graphical_lasso_returns_nan():
    correlation = np.corrcoef(draw_sparse_data(0).T)
    assert np.isnan(fit_glasso(correlation, 0.1, tolerance=0.0)).all()


def test_unconverged_graphical_lasso_gives_failed_fit(monkeypatch):
    monkeypatch.setattr(penalised, "fit_graphical_lasso", lambda matrix, *_: np.nan * matrix)
    assert run_builtin("ebic_glasso", draw_sparse_data(0)).failed.all()


@needs_shared
@pytest.mark.parametrize("dataset_name", ["marks", "isoprenoid"])
def test_graphical_lasso_matches_r_glasso(dataset_name):
    correlation = np.corrcoef(read_shared_data(dataset_name).to_numpy().T)
    estimates = compute_partial_correlations(fit_glasso(correlation, 0.1))
    expected = read_r_partial_correlations(dataset_name, "glasso")
    np.testing.assert_allclose(estimates, expected, rtol=0, atol=1e-7)


@needs_shared
@pytest.mark.parametrize("dataset_name", ["marks", "isoprenoid"])
def test_ebic_glasso_matches_qgraph(dataset_name):
    data = read_shared_data(dataset_name).to_numpy()
    expected = read_r_partial_correlations(dataset_name, "ebicglasso")
    concentration = penalised.fit_ebic_glasso(np.corrcoef(data.T), len(data), 0.5)
    estimates = compute_partial_correlations(concentration)
    np.testing.assert_allclose(estimates, expected, rtol=0, atol=1e-4)
    np.testing.assert_array_equal(run_builtin("ebic_glasso", data).selection[0], expected != 0)


@needs_shared
@pytest.mark.parametrize("dataset_name", ["marks", "isoprenoid", "nutrimouse"])
def test_shrinkage_matches_corpcor(dataset_name):
    data = read_shared_data(dataset_name).select_dtypes("number").to_numpy(float)
    sample = Sample(SampleBatch.from_data(data[None]), run_shrunk_test, np.random.default_rng)
    expected = read_r_partial_correlations(dataset_name, "shrink")
    np.testing.assert_allclose(sample.partial_correlations[0], expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("test", ["desparsified", "ant", "psi"])
@pytest.mark.parametrize("lasso", ["ebic_glasso", "neighbourhood"])
def test_lasso_on_a_pairwise_test_fits_pearsons_correlations(lasso, test):
    noise = draw_gaussian_data(np.eye(60), 30)
    result = run_builtin(f"{test}+{lasso}", noise)
    np.testing.assert_array_equal(result.weights, run_builtin(lasso, noise).weights)
    assert result.selection.sum() < 0.01 * 1770
