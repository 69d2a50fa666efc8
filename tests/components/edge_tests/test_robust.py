"""The edge tests for heavy-tailed data, with their estimators and diagnostics."""

import numpy as np
import pytest
from scipy import stats
from sklearn.covariance import MinCovDet
from statsmodels.robust.covariance import cov_tyler

from ggmstudy.components.edge_tests.specs import BUILTIN_EDGE_TESTS
from ggmstudy.components.models.generators import generate_table1
from ggmstudy.stats.normality import (
    SKEWNESS_Z_THRESHOLD,
    compute_kurtosis_p_value,
    compute_relative_kurtosis,
    compute_skewness_z,
)
from ggmstudy.stats.pairs import compute_partial_correlations
from ggmstudy.stats.robust_covariance import (
    compute_mahalanobis,
    estimate_mcd_concentration,
    estimate_tyler_concentration,
    find_mcd_support,
)
from helpers import draw_gaussian_data, make_config, run_builtin, simulate_study


def draw_t_data(*shape, df=4):
    radii = np.sqrt(df / np.random.default_rng(1).chisquare(df, (*shape, 1)))
    return draw_gaussian_data(generate_table1(), *shape) * radii


def test_tyler_scatter_matches_statsmodels():
    data = draw_t_data(60)
    data = np.vstack([data, -data])  # statsmodels assumes that the location is zero.
    expected = compute_partial_correlations(np.linalg.inv(cov_tyler(data, maxiter=1000).cov))
    (estimates,) = compute_partial_correlations(estimate_tyler_concentration(data[None] + 3))
    np.testing.assert_allclose(estimates, expected, atol=1e-5)


def test_tyler_scatter_with_estimated_location_matches_reference_iteration():
    data = np.exp(draw_t_data(80) / 5)
    location = np.median(data, axis=0)
    scatter = np.eye(7)
    for _ in range(300):
        deviations = data - location
        distances = np.sqrt([x @ np.linalg.solve(scatter, x) for x in deviations])
        scatter = 7 * np.mean([np.outer(x, x) for x in deviations / distances[:, None]], axis=0)
        location = np.average(data, axis=0, weights=1 / distances)
    expected = compute_partial_correlations(np.linalg.inv(scatter))
    (estimates,) = compute_partial_correlations(estimate_tyler_concentration(data[None]))
    np.testing.assert_allclose(estimates, expected, atol=1e-5)


def test_mardia_z_score_has_zero_mean_and_unit_variance():
    distances = compute_mahalanobis(draw_gaussian_data(generate_table1(), 40_000, 15))
    z = stats.norm.isf(compute_kurtosis_p_value(compute_relative_kurtosis(distances, 7), 15, 7))
    assert (z.mean(), z.std()) == pytest.approx((0, 1), abs=0.02)


def test_relative_kurtosis_matches_t_distribution():
    df = 12
    distances = compute_mahalanobis(draw_t_data(1, 400_000, df=df))
    assert compute_relative_kurtosis(distances, 7)[0] == pytest.approx(1 + 2 / (df - 4), abs=0.02)


def test_mcd_matches_scikit_learn_and_excludes_outliers():
    outlier_count = 90
    data = draw_gaussian_data(generate_table1(), 600)
    data[:outlier_count] += 12
    reference = MinCovDet(support_fraction=0.75, random_state=0).fit(data)

    (support,) = find_mcd_support(data[None])
    assert not support[:outlier_count].any()
    reference_determinant = np.linalg.det(np.cov(data[reference.raw_support_].T))
    assert np.linalg.det(np.cov(data[support].T)) < 1.02 * reference_determinant

    (estimates,) = compute_partial_correlations(estimate_mcd_concentration(data[None]))
    expected = compute_partial_correlations(reference.precision_)
    np.testing.assert_allclose(estimates, expected, atol=0.03)


@pytest.mark.parametrize("edge_test", BUILTIN_EDGE_TESTS)
def test_p_values_are_invariant_to_location_and_scale(edge_test):
    data = draw_t_data(3, 80)
    rescaled = (data + 50) * np.geomspace(1e-9, 1e9, 7)
    expected = run_builtin(f"{edge_test}+holm", data).p_values
    p_values = run_builtin(f"{edge_test}+holm", rescaled).p_values
    np.testing.assert_allclose(p_values, expected, rtol=1e-6)


@pytest.mark.parametrize("edge_test", ["kurtosis", "tyler", "mcd", "auto"])
def test_type_i_error_rate_is_nominal_on_gaussian_data(edge_test):
    result = run_builtin(f"{edge_test}+simultaneous", draw_gaussian_data(np.eye(7), 1000, 100))
    assert result.select_edges(0.05).mean() == pytest.approx(0.05, abs=0.007)


@pytest.mark.parametrize("adjustment", ["holm", "k_fwer", "max_t", "adaptive_bh"])
def test_unconverged_edge_test_fails_only_its_replicate(adjustment):
    data = draw_t_data(3, 100)
    data[1, 2:, 0] = 0  # Tyler's scatter does not exist with so many points in one hyperplane.
    assert run_builtin(f"tyler+{adjustment}", data).failed.tolist() == [False, True, False]


@pytest.mark.slow
@pytest.mark.parametrize("distribution", ["exponential", "lognormal"])
def test_skewness_inflates_fwer_of_tyler_but_not_auto(distribution):
    data = getattr(np.random.default_rng(0), distribution)(size=(100, 4000, 5))
    fwer = {
        edge_test: run_builtin(f"{edge_test}+holm", data).select_edges(0.05).any(axis=1).mean()
        for edge_test in ("t", "tyler", "auto")
    }
    assert fwer["tyler"] > 0.5 > fwer["t"] >= fwer["auto"]


def test_symmetric_heavy_tails_are_not_classified_as_skewed():
    max_z = max(compute_skewness_z(data).max() for data in draw_t_data(200, 300, df=2))
    assert max_z < SKEWNESS_Z_THRESHOLD


@pytest.mark.slow
@pytest.mark.usefixtures("study_directory")
def test_heavy_tails_inflate_fwer_of_t_test_but_not_auto():
    config = make_config(
        3000,
        model={"kind": "random", "p": 25, "q": 0, "matrices": 1},
        n=300,
        alpha=0.05,
        distribution=["gaussian", {"kind": "t", "df": 5}],
        procedures=["bonferroni", "auto+bonferroni"],
    )
    summary = simulate_study(config)["summary"].query("metric == 'fwer'")
    fwer = summary.set_index(["distribution", "procedure"]).estimate
    assert fwer.pop(("t(5)", "bonferroni")) == pytest.approx(0.7, abs=0.04)
    assert fwer.tolist() == pytest.approx([0.05] * 3, abs=0.02)
