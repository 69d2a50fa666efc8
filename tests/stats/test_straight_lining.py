import numpy as np
import pytest
from scipy import stats

from ggmstudy.stats.straight_lining import compute_rectangle_probability, find_straight_liners

CORRELATION = 0.6 + 0.4 * np.eye(6)
LATENT = np.random.default_rng(0).multivariate_normal(np.zeros(6), CORRELATION, 2000)


def test_rectangle_probability_matches_scipy():
    lower, upper = np.array([-np.inf, -1, 0, -2, -1, 0.5]), np.array([1, 1, np.inf, 2, 3, 2])
    expected = stats.multivariate_normal(cov=CORRELATION).cdf(upper, lower_limit=lower)
    actual = compute_rectangle_probability(np.linalg.cholesky(CORRELATION), lower, upper)
    assert actual == pytest.approx(expected, rel=0.05)


def test_only_the_unexplained_constant_rows_are_found():
    items = np.searchsorted([0.4, 1, 1.6], LATENT).astype(float)
    assert (items == 0).all(axis=1).mean() > 0.3
    assert len(find_straight_liners(items)) == 0
    items[:40] = 2
    rows = find_straight_liners(items)
    assert (items[rows] == 2).all()
    assert len(rows) == pytest.approx(40, abs=3)
