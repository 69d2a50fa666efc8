"""Adjusted p-values, compared with statsmodels and with their definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from ggmstudy.components.models.generators import generate_table1
from ggmstudy.stats import multiple_testing
from ggmstudy.stats.multiple_testing import (
    adjust_adaptive_bh,
    adjust_bh,
    adjust_by,
    adjust_hochberg,
)
from ggmstudy.stats.pairs import compute_partial_correlations
from helpers import draw_gaussian_data
from oracles import adjust_with_statsmodels, select_with_statsmodels

# Sampling from a short list as well makes ties common.
P_VALUE = st.floats(0, 1, allow_subnormal=False) | st.sampled_from([0, 0.001, 0.02, 0.5, 1])
P_VALUES = arrays(float, st.tuples(st.integers(1, 3), st.integers(1, 25)), elements=P_VALUE)
ALPHAS = [0.0013, 0.0517, 0.1031, 0.3373, 0.8761]  # No adjusted p-value equals one of these.
ADJUSTMENTS_BY_STATSMODELS_NAME = {
    "bonferroni": multiple_testing.adjust_bonferroni,
    "sidak": multiple_testing.adjust_sidak,
    "holm": multiple_testing.adjust_holm,
    "holm-sidak": multiple_testing.adjust_holm_sidak,
    "simes-hochberg": adjust_hochberg,
    "fdr_bh": adjust_bh,
    "fdr_by": adjust_by,
}
TABLE_1_RHO = compute_partial_correlations(generate_table1())
pytestmark = pytest.mark.filterwarnings("ignore:divide by zero")


def draw_null_statistics(draw_count):
    rng = np.random.default_rng(0)
    return np.hstack(list(multiple_testing.iter_null_statistics(TABLE_1_RHO, 7, draw_count, rng)))


@pytest.mark.parametrize("method", ADJUSTMENTS_BY_STATSMODELS_NAME)
@given(p_values=P_VALUES)
def test_adjustment_matches_statsmodels(method, p_values):
    expected = [adjust_with_statsmodels(row, method) for row in p_values]
    adjusted = ADJUSTMENTS_BY_STATSMODELS_NAME[method](p_values)
    np.testing.assert_allclose(adjusted, expected, rtol=1e-12)


@given(P_VALUES, st.sampled_from([1, 3]))
def test_adaptive_bh_matches_two_stage_procedure_at_every_alpha(p_values, exponent):
    p_values = p_values**exponent
    for row, adjusted in zip(p_values, adjust_adaptive_bh(p_values), strict=True):
        for alpha in ALPHAS:
            expected = select_with_statsmodels(row, "fdr_tsbky", alpha)
            np.testing.assert_array_equal(adjusted <= alpha, expected)


@given(P_VALUES, st.integers(0, 30))
def test_k_fwer_adds_k_edges_to_holm(p_values, k):
    for row, adjusted in zip(p_values, multiple_testing.adjust_k_fwer(p_values, k), strict=True):
        for alpha in ALPHAS:
            holm_count = select_with_statsmodels(row, "holm", alpha).sum()
            assert sorted(row[adjusted <= alpha]) == sorted(row)[: holm_count + k]


@given(P_VALUES, st.sampled_from([0, 10, 20, 50, 90]))
def test_fdp_adds_a_proportion_of_edges_to_holm(p_values, percent):
    adjusted_rows = multiple_testing.adjust_fdp(p_values, percent / 100)
    for row, adjusted in zip(p_values, adjusted_rows, strict=True):
        for alpha in ALPHAS:
            holm_count = select_with_statsmodels(row, "holm", alpha).sum()
            added_count = percent * holm_count // (100 - percent)
            assert sorted(row[adjusted <= alpha]) == sorted(row)[: holm_count + added_count]


@given(P_VALUES)
def test_holm_sidak_dominates_holm_and_bonferroni(p_values):
    rounding_factor = 1 + 1e-12
    holm = multiple_testing.adjust_holm(p_values)
    holm_sidak = multiple_testing.adjust_holm_sidak(p_values)
    assert (holm <= multiple_testing.adjust_bonferroni(p_values) * rounding_factor).all()
    assert (holm_sidak <= holm * rounding_factor).all()
    assert (p_values <= holm_sidak * rounding_factor).all()


@pytest.mark.parametrize("method", ["sidak", "holm", "holm-sidak"])
@given(seed=st.integers(0, 10**6), alpha=st.floats(1e-6, 0.999))
def test_max_alpha_preserves_smaller_adjusted_p_values(method, seed, alpha):
    adjust = ADJUSTMENTS_BY_STATSMODELS_NAME[method]
    p_values = np.random.default_rng(seed).random((5, 40)) ** 9
    exact = adjust(p_values)
    truncated = adjust(p_values, max_alpha=alpha)
    np.testing.assert_array_equal(
        np.where(truncated <= alpha, truncated, 1), np.where(exact <= alpha, exact, 1)
    )


def test_max_t_critical_value_for_table_1():
    maxima = np.abs(draw_null_statistics(400_000)).max(axis=0)
    assert np.quantile(maxima, 0.9) == pytest.approx(2.775, abs=0.006)


@pytest.mark.slow
def test_null_statistics_have_asymptotic_covariance_of_fisher_z():
    data = draw_gaussian_data(generate_table1(), 6000, 500)
    z = np.arctanh(compute_partial_correlations(np.linalg.inv(data.mT @ data))) * np.sqrt(500 - 7)
    np.testing.assert_allclose(np.cov(draw_null_statistics(100_000)), np.cov(z.T), atol=0.06)


@pytest.mark.parametrize("step_down", [False, True])
def test_max_t_matches_its_definition(step_down):
    draw_count = 5000
    z = np.random.default_rng(1).uniform(0, 3.2, 21)
    p_values = 2 * stats.norm.sf(z)
    null_magnitudes = np.abs(draw_null_statistics(draw_count))

    def compute_exceedance_probability(statistic):
        family = null_magnitudes[z <= statistic] if step_down else null_magnitudes
        return ((family.max(axis=0) >= statistic).sum() + 1) / (draw_count + 1)

    expected = np.array([compute_exceedance_probability(statistic) for statistic in z])
    if step_down:
        expected = [np.maximum(expected, p_values)[z >= statistic].max() for statistic in z]
    adjusted = multiple_testing.adjust_max_t(
        p_values, TABLE_1_RHO, 7, draw_count, step_down, np.random.default_rng(0)
    )
    np.testing.assert_allclose(adjusted, expected)
