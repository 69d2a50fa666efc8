"""The edge tests for skewed, ordinal, autocorrelated, clustered and incomplete data."""

import numpy as np
import pytest

from components.edge_tests.simulations import draw_replicates
from ggmstudy.components.edge_tests import adaptive, estimators
from ggmstudy.components.edge_tests.preprocessing import preprocess_data
from ggmstudy.components.models.generators import generate_table1
from ggmstudy.components.sample import Sample, SampleBatch
from ggmstudy.stats import influence
from ggmstudy.stats.normal_scores import compute_normal_scores
from ggmstudy.stats.pairs import compute_partial_correlations, scale_to_unit_diagonal, to_pairs
from helpers import draw_gaussian_data, make_config, run_builtin, simulate_study

CONCENTRATION = np.linalg.inv(scale_to_unit_diagonal(np.linalg.inv(generate_table1())))
GAUSSIAN_DESCRIPTION = "t, because the data are consistent with a Gaussian distribution (auto)."


def discretise_data(data):
    return np.searchsorted([0.1, 0.8, 1.5], data).astype(float)


def run_auto_test(datasets):
    return adaptive.run_auto_test(Sample(SampleBatch.from_data(datasets.copy()), None, None))


def assert_variance_is_calibrated(estimate):
    z = np.arctanh(estimate.partial_correlations)
    mean_variance = estimate.compute_variance(7).mean(axis=0)
    assert np.abs(z.std(axis=0) / np.sqrt(mean_variance) - 1).max() < 0.12
    assert np.median(estimate.inflation) > 1.4  # The Gaussian variance would not pass.


@pytest.fixture
def disable_inflation_floor(monkeypatch):
    monkeypatch.setattr(influence, "_apply_floor", lambda inflation, p: inflation)


@pytest.mark.slow
@pytest.mark.usefixtures("disable_inflation_floor")
def test_sandwich_variance_matches_sampling_variance():
    radii = np.random.default_rng(1).uniform(0.3, 2, (600, 1500, 1))
    data = preprocess_data(draw_gaussian_data(CONCENTRATION, 600, 1500) * radii, None)
    assert_variance_is_calibrated(estimators.estimate_sandwich(data))


@pytest.mark.slow
@pytest.mark.usefixtures("disable_inflation_floor")
def test_latent_variance_matches_sampling_variance():
    scores = compute_normal_scores(discretise_data(draw_gaussian_data(CONCENTRATION, 600, 1500)))
    data = preprocess_data(scores.values, None)
    fit = estimators.fit_latent_model(data, scores.hermite_coefficients)
    assert_variance_is_calibrated(estimators.estimate_latent(data, fit))


def test_result_does_not_depend_on_the_other_replicates():
    names = ["gaussian", "skewed", "skewed_t", "floor", "binary_cause", "nested", "missing"]
    names += ["trend", "serial", "straight_lining"]
    datasets = np.concatenate([draw_replicates(name, CONCENTRATION, 200, 3) for name in names])
    datasets[1, :, 0] = 1
    datasets[2, :, 0] = datasets[2, :, 1]
    log_p_values = run_auto_test(datasets).log_p_values
    assert np.flatnonzero(np.isnan(log_p_values[:, 0])).tolist() == [1, 2]
    expected = [run_auto_test(data[None]).log_p_values[0] for data in datasets]
    np.testing.assert_allclose(log_p_values, expected, rtol=1e-4, atol=1e-6)


def test_sorted_observations_are_not_treated_as_autocorrelated():
    data = draw_gaussian_data(CONCENTRATION, 2000)
    datasets = [data, data[data[:, 0].argsort()], data[data.sum(axis=1).argsort()]]
    unsorted, by_variable, by_total = run_builtin("auto+holm", np.array(datasets)).p_values
    np.testing.assert_allclose(by_variable, unsorted, rtol=1e-6)
    np.testing.assert_allclose(by_total, unsorted, rtol=1e-6)


def test_auto_is_robust_to_extreme_outlier_in_skewed_data():
    data = np.exp(draw_gaussian_data(CONCENTRATION, 500))
    expected = run_auto_test(data[None]).partial_correlations
    data[0] = 1e30
    estimates = run_auto_test(data[None]).partial_correlations
    np.testing.assert_allclose(estimates, expected, atol=0.05)


def test_auto_equals_t_test_on_gaussian_data():
    datasets = draw_gaussian_data(CONCENTRATION, 100, 200)
    descriptions = np.array(run_auto_test(datasets).descriptions)
    uses_t_test = descriptions == GAUSSIAN_DESCRIPTION
    assert uses_t_test.mean() > 0.85
    np.testing.assert_allclose(
        run_builtin("auto+holm", datasets).p_values[uses_t_test],
        run_builtin("holm", datasets).p_values[uses_t_test],
        rtol=1e-6,
    )


@pytest.mark.slow
@pytest.mark.parametrize(("n", "p", "df"), [(35, 3, 4), (25, 6, 6)])
def test_auto_controls_fwer_in_small_heavy_tailed_samples(n, p, df):
    replicate_count = 3000
    rng = np.random.default_rng(0)
    data = rng.standard_normal((replicate_count, n, p))
    data /= np.sqrt(rng.chisquare(df, (replicate_count, n, 1)))
    fwer = (run_builtin("auto+holm", data).p_values <= 0.05).any(axis=1).mean()
    assert 0.025 < fwer < 0.05 + 3 * np.sqrt(0.05 * 0.95 / replicate_count)


def test_model_selection_uses_correlations_of_edge_test():
    data = discretise_data(draw_gaussian_data(CONCENTRATION, 100_000))
    rho = compute_partial_correlations(CONCENTRATION)
    latent_weights = run_builtin("latent+bic_search", data).weights[0]
    pearson_weights = run_builtin("bic_search", data).weights[0]
    assert np.abs(latent_weights - rho).max() < 0.02
    assert np.abs(pearson_weights - rho).max() > 0.08
    np.testing.assert_array_equal(latent_weights != 0, to_pairs(generate_table1()) != 0)


@pytest.mark.slow
@pytest.mark.usefixtures("study_directory")
@pytest.mark.parametrize(
    "distribution",
    [
        "skewed",
        "skewed_t",
        {"kind": "ordinal", "levels": 3, "shift": 1},
        "zero_inflated",
        "serial",
        "grouped",
    ],
)
def test_auto_controls_fwer_where_t_test_does_not(distribution):
    config = make_config(
        400,
        model={"kind": "hub", "p": 10, "q": 0.2, "strength": 0.3},
        n=1000,
        distribution=distribution,
        alpha=0.05,
        procedures=["holm", "auto+holm"],
        measures="coverage",
    )
    summary = simulate_study(config)["summary"]
    estimates = summary.pivot(index="metric", columns="procedure", values="estimate")
    assert estimates["holm"]["fwer"] > 0.15
    assert estimates["auto+holm"]["fwer"] < 0.085
    assert estimates["auto+holm"]["coverage"] > 0.92
    assert estimates["auto+holm"]["sensitivity"] > 0.5


@pytest.mark.slow
@pytest.mark.usefixtures("study_directory")
def test_failed_edge_test_does_not_fail_other_procedures():
    def count_failures(procedures):
        distribution = {"kind": "missing", "fraction": 0.15}
        tables = simulate_study(make_config(distribution=distribution, procedures=procedures))
        return tables["summary"].groupby("procedure").failed.first()

    isolated = count_failures(["ebic_glasso"])
    combined = count_failures(["shrinkage", "ebic_glasso", "max_t"])
    assert isolated["ebic_glasso"] == combined["ebic_glasso"] < combined["max_t"]
