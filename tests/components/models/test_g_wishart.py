import numpy as np
from scipy import stats

from ggmstudy.components.models.g_wishart import generate_g_wishart
from ggmstudy.stats.pairs import count_pairs, to_pairs


def draw_matrices(p, q, df, count):
    rng = np.random.default_rng(0)
    return np.array([generate_g_wishart(p, rng, q=q, df=df) for _ in range(count)])


def test_complete_graph_gives_wishart_distribution():
    actual = draw_matrices(p=4, q=1, df=5, count=2000)
    expected = stats.wishart(5 + 3, np.eye(4)).rvs(2000, np.random.default_rng(1))
    for i, j in (0, 0), (3, 3), (1, 2):
        assert stats.ks_2samp(actual[:, i, j], expected[:, i, j]).pvalue > 0.001


def test_empty_graph_gives_chi_squared_diagonal():
    matrices = draw_matrices(p=4, q=0, df=5, count=2000)
    assert stats.kstest(matrices[:, 2, 2], stats.chi2(5).cdf).pvalue > 0.001


def test_mean_trace_matches_theory_on_any_graph():
    """Scaling K in the density gives E tr K = p × df + 2 × edges."""
    matrices = draw_matrices(p=7, q=0.4, df=6, count=3000)
    edge_counts = np.count_nonzero(to_pairs(matrices), axis=1)
    assert stats.binomtest(edge_counts.sum(), 3000 * count_pairs(7), 0.4).pvalue > 0.001
    traces = np.trace(matrices, axis1=1, axis2=2)
    assert stats.ttest_1samp(traces - 2 * edge_counts, 7 * 6).pvalue > 0.001
