import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from ggmstudy.stats.roc import ROC_RATES, compute_auc, count_ranked_edges, interpolate_sensitivities


@given(
    seed=st.integers(0, 10**6), pair_count=st.integers(3, 200), decimals=st.sampled_from([0, 1, 9])
)
def test_area_and_curve_match_scikit_learn(seed, pair_count, decimals):
    rng = np.random.default_rng(seed)
    edges = rng.random((4, pair_count)) < 0.4
    edges[:, :2] = True, False
    scores = np.round(edges + rng.normal(size=edges.shape), decimals)  # rounding makes ties
    counts = count_ranked_edges(scores, edges)
    areas = compute_auc(*counts)
    curves = interpolate_sensitivities(*counts)
    for index in range(len(edges)):
        assert areas[index] == pytest.approx(metrics.roc_auc_score(edges[index], scores[index]))
        rates, sensitivities, _ = metrics.roc_curve(edges[index], scores[index])
        expected = np.interp(ROC_RATES + 1e-12, rates, sensitivities)
        np.testing.assert_allclose(curves[index], expected, atol=1e-6)


def test_infinite_scores_are_ranked_and_tied():
    scores = np.array([[np.inf, np.inf, 0, -np.inf]])
    edges = np.array([[True, False, True, False]])
    assert compute_auc(*count_ranked_edges(scores, edges)) == 2.5 / 4
