"""The scores and weights that the penalised procedures pass to the measures."""

import numpy as np
import pytest
from sklearn.covariance import graphical_lasso
from sklearn.linear_model import lasso_path

from ggmstudy.components.models.generators import generate_table1
from ggmstudy.stats.pairs import compute_partial_correlations, to_matrix, to_pairs
from ggmstudy.stats.penalised import RELATIVE_PENALTIES
from helpers import draw_gaussian_data, run_builtin


def test_nodewise_scores_are_entry_penalties():
    data = draw_gaussian_data(generate_table1(), 80)
    n, p = data.shape
    standardised = (data - data.mean(axis=0)) / data.std(axis=0)
    entry_penalties = np.zeros((p, p))
    for node in range(p):
        x = np.delete(standardised, node, axis=1)
        y = standardised[:, node]
        penalties = np.abs(x.T @ y / n).max() * (1 + 1e-12) * RELATIVE_PENALTIES
        _, coefficients, _ = lasso_path(x, y, alphas=penalties, tol=1e-11, max_iter=10**6)
        entry_penalties[node, np.arange(p) != node] = ((coefficients != 0) * penalties).max(axis=1)
    (scores,) = run_builtin("neighbourhood", data, scores=True).scores
    expected = to_pairs(np.minimum(entry_penalties, entry_penalties.T))
    np.testing.assert_allclose(scores, expected, rtol=1e-6)


def test_glasso_scores_are_entry_penalties():
    data = draw_gaussian_data(generate_table1(), 80)
    correlation = np.corrcoef(data.T)
    (scores,) = run_builtin("ebic_glasso", data, scores=True).scores
    assert scores.argmax() == np.abs(to_pairs(correlation)).argmax()
    penalty = np.median(scores)
    _, concentration = graphical_lasso(correlation, penalty, tol=1e-8, enet_tol=1e-10)
    np.testing.assert_array_equal(scores >= penalty, to_pairs(concentration) != 0)


@pytest.mark.parametrize(
    ("name", "tolerance"), [("ebic_glasso", 0.04), ("neighbourhood", 0.02), ("bic_search", 0.01)]
)
def test_weights_are_partial_correlations_of_selected_edges(name, tolerance):
    result = run_builtin(name, draw_gaussian_data(generate_table1(), 200_000) * np.arange(1, 8))
    np.testing.assert_array_equal(result.weights != 0, result.selection)
    (weights,) = result.weights
    assert np.abs(weights - compute_partial_correlations(generate_table1())).max() < tolerance
    assert np.linalg.eigvalsh(to_matrix(-weights, 7, 1)).min() > 0
