import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ggmstudy.stats.exact_power import (
    compute_critical_correlation,
    compute_miss_probability,
    compute_power,
)
from helpers import SHARED, needs_shared


@needs_shared
def test_power_matches_reference_table():
    for row in pd.read_csv(SHARED / "reference/exact_power.csv").itertuples():
        power = compute_power(row.rho, row.n - row.p, row.level)
        assert power == pytest.approx(row.power, abs=1e-8)


@pytest.mark.parametrize(
    ("rho", "df", "alpha"),
    [
        (0.3, 1, 0.1),
        (0.995, 2, 1e-4),
        (-0.262, 43, 0.005),
        (0.01, 100_000, 1e-6),
        (0.9999, 30, 1e-9),
    ],
)
def test_series_matches_noncentral_f_mixture(rho, df, alpha):
    critical_value = stats.f.isf(alpha, 1, df)
    mixing_distribution = stats.chi2(df + 1)
    expected = mixing_distribution.expect(
        lambda u: stats.ncf.cdf(critical_value, 1, df, u * rho**2 / (1 - rho**2)),
        lb=mixing_distribution.ppf(1e-13),
        ub=mixing_distribution.isf(1e-13),
    )
    assert 1 - compute_power(rho, df, alpha) == pytest.approx(expected, abs=1e-8)


def test_absent_pair_is_selected_with_probability_alpha():
    alphas = np.array([0, 1e-6, 0.1, 1])
    (probabilities,) = compute_miss_probability(np.zeros(1), 9, alphas)
    np.testing.assert_allclose(probabilities, 1 - alphas, atol=1e-12)


def test_unconverged_series_gives_nan():
    assert np.isnan(compute_power(0.9999999, 1, 1e-6))


def test_critical_correlation_matches_t_test():
    alphas = np.array([1e-4, 0.05, 0.7])
    df = 13
    r = compute_critical_correlation(alphas, df)
    np.testing.assert_allclose(2 * stats.t.sf(r * np.sqrt(df / (1 - r**2)), df), alphas)
