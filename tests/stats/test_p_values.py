import numpy as np
import pytest
from scipy import integrate, special, stats

from ggmstudy.stats.p_values import compute_fisher_z_log_p, compute_t_log_p, deflate_correlation


def compute_t_statistic(r, df):
    return r * np.sqrt(df / (1 - r**2))


@pytest.mark.parametrize("df", [1, 2, 3, 18, 75, 475, 7455, 100_000, 10_000_000])
@pytest.mark.parametrize("stride", [1, 50], ids=["tabulated", "direct"])
def test_t_p_values_match_scipy(df, stride):
    near_zero = np.linspace(0, min(0.99, 30 / np.sqrt(df)), 10_000)
    r = np.concatenate([np.linspace(-0.99999, 0.99999, 20_001), near_zero])[::stride]
    expected = 2 * stats.t.sf(np.abs(compute_t_statistic(r, df)), df)
    np.testing.assert_allclose(np.exp(compute_t_log_p(r, df)), expected, rtol=1e-9, atol=1e-300)


def test_log_p_is_accurate_where_p_underflows():
    r = 0.9
    df = 5000
    tail, _ = integrate.quad(lambda x: ((1 - x**2) / (1 - r**2)) ** (df / 2 - 1), r, 0.91)
    expected = np.log(2 * tail) + (df / 2 - 1) * np.log(1 - r**2) - special.betaln(df / 2, 0.5)
    assert compute_t_log_p(np.array([r]), df)[0] == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("copy_count", [1, 1000], ids=["direct", "tabulated"])
def test_t_p_values_at_boundaries_and_nan(copy_count):
    p_values = np.exp(compute_t_log_p(np.tile([0, 1, -1, np.nan], copy_count), 10))
    np.testing.assert_array_equal(p_values[:4], [1, 0, 0, np.nan])


def test_fisher_z_p_values_match_normal_tail():
    r = np.linspace(-0.9, 0.9, 19)
    expected = 2 * stats.norm.sf(np.sqrt(29) * np.abs(np.arctanh(r)))
    np.testing.assert_allclose(np.exp(compute_fisher_z_log_p(r, 30)), expected)


def test_deflation_divides_t_statistic_by_square_root():
    r = np.linspace(-0.9, 0.9, 19)
    deflated = deflate_correlation(r, 4.0)
    np.testing.assert_allclose(compute_t_statistic(deflated, 9), compute_t_statistic(r, 9) / 2)
