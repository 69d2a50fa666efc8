"""Each built-in distribution has the marginals and the true graph that the manual states."""

import numpy as np
import pytest
from scipy import signal, stats

from ggmstudy.components.distributions.interface import draw_dataset_batch
from ggmstudy.components.distributions.specs import BUILTIN_DISTRIBUTIONS
from ggmstudy.components.models.generators import generate_table1
from ggmstudy.hashing import create_rng
from ggmstudy.plugins.function_spec import FunctionSpec
from ggmstudy.stats.pairs import compute_partial_correlations, scale_to_unit_diagonal

SCALES = np.arange(1, 8)
CONCENTRATION = generate_table1() * np.outer(SCALES, SCALES)
LATENT_CORRELATION = scale_to_unit_diagonal(np.linalg.inv(CONCENTRATION))
REQUIRED_PARAMS = {"df": 5, "fraction": 0.1, "scale": 3}


def draw_batch(name, n, size, **params):
    spec = BUILTIN_DISTRIBUTIONS[name]
    required = {
        key: REQUIRED_PARAMS[key] for key, value in spec.parameters.items() if value.required
    }
    function = FunctionSpec(spec.entry_point, required | spec.params | params)
    return draw_dataset_batch(function, CONCENTRATION, n, size, [create_rng(1), create_rng(2)])


def draw_large_sample(name, **params):
    return draw_batch(name, n=200_000, size=1, **params)[0]


def assert_partial_correlations_match(data, concentration=CONCENTRATION):
    estimates = compute_partial_correlations(np.linalg.inv(np.cov(data.T)))
    np.testing.assert_allclose(estimates, compute_partial_correlations(concentration), atol=0.015)


@pytest.mark.parametrize("name", BUILTIN_DISTRIBUTIONS)
def test_larger_batch_extends_smaller_batch(name):
    larger = draw_batch(name, n=23, size=5)
    np.testing.assert_array_equal(larger[:2], draw_batch(name, n=23, size=2))


@pytest.mark.parametrize(
    "name", ["t", "skewed_errors", "binary_cause", "serial", "grouped", "band_pass"]
)
def test_observations_have_true_partial_correlations(name):
    assert_partial_correlations_match(draw_large_sample(name))


@pytest.mark.parametrize(
    ("name", "params", "marginal"),
    [("skewed", {"skew": 0.5}, stats.norm()), ("skewed_t", {"df": 8}, stats.t(8))],
)
def test_logarithm_of_skewed_data_has_latent_distribution(name, params, marginal):
    latent = np.log(draw_large_sample(name, **params)) / 0.5
    assert_partial_correlations_match(latent)
    assert stats.kstest(latent[:, 6], marginal.cdf).pvalue > 0.001


@pytest.mark.parametrize(
    ("name", "params", "category", "threshold"),
    [
        ("ordinal", {}, 2, -0.45),
        ("ordinal", {"levels": 4, "shift": 1.25}, 1, 0.125),
        ("zero_inflated", {"fraction": 0.7}, 0, stats.norm.ppf(0.7)),
    ],
)
def test_thresholded_variables_have_latent_orthant_probabilities(name, params, category, threshold):
    is_below = draw_large_sample(name, **params) <= category
    bivariate_normal = stats.multivariate_normal(cov=LATENT_CORRELATION[np.ix_([0, 4], [0, 4])])
    joint_probability = bivariate_normal.cdf([threshold, threshold])
    assert is_below.mean(axis=0) == pytest.approx([stats.norm.cdf(threshold)] * 7, abs=0.005)
    assert (is_below[:, 0] & is_below[:, 4]).mean() == pytest.approx(joint_probability, abs=0.005)


def test_skewed_errors_have_requested_skewness():
    data = draw_large_sample("skewed_errors", skew=1.5)
    assert stats.skew(data[:, 0]) == pytest.approx(1.5, abs=0.05)


def test_variables_follow_model_conditional_on_binary_cause():
    cause = 4  # the variable of highest degree
    data = draw_large_sample("binary_cause", fraction=0.3)
    values, counts = np.unique(data[:, cause], return_counts=True)
    assert counts / len(data) == pytest.approx([0.7, 0.3], abs=0.005)
    is_effect = np.arange(7) != cause
    low_group = data[data[:, cause] == values[0]][:, is_effect]
    assert_partial_correlations_match(low_group, CONCENTRATION[np.ix_(is_effect, is_effect)])


def test_serial_data_are_stationary_ar1():
    series = draw_batch("serial", n=3, size=50_000, persistence=0.8)[..., 2]
    np.testing.assert_allclose(np.corrcoef(series.T)[0], [1, 0.8, 0.64], atol=0.01)
    np.testing.assert_allclose(series.var(axis=0), np.linalg.inv(CONCENTRATION)[2, 2], rtol=0.03)


def test_grouped_data_have_requested_intraclass_correlation():
    values = draw_batch("grouped", n=4, size=50_000, rows=3, fraction=0.3)[..., 2]
    np.testing.assert_allclose(np.corrcoef(values.T)[0], [1, 0.3, 0.3, 0], atol=0.015)


def test_values_are_missing_completely_at_random_by_default():
    data = draw_large_sample("missing", fraction=0.1)
    assert np.isnan(data).mean(axis=0) == pytest.approx([0.1] * 7, abs=0.003)
    assert_partial_correlations_match(data[~np.isnan(data).any(axis=1)])


def test_missingness_depends_on_first_variable():
    data = draw_large_sample("missing", fraction=0.1, dependence=0.6)
    assert np.isnan(data).mean(axis=0) == pytest.approx([0] + [0.1] * 6, abs=0.003)
    mean_shift = data[np.isnan(data[:, 3]), 0].mean() / data[:, 0].std()
    assert mean_shift == pytest.approx(0.6 * stats.norm.pdf(stats.norm.ppf(0.9)) / 0.1, abs=0.03)


def compute_added_means(name, **params):
    """Return the means in standard deviations. The Gaussian deviations use the same stream."""
    means = draw_batch(name, n=60, size=200, **params) - draw_batch("gaussian", n=60, size=200)
    return means / np.sqrt(np.linalg.inv(CONCENTRATION).diagonal())


def test_trend_is_linear_with_a_random_sign():
    slopes = compute_added_means("trend", amplitude=2) / np.linspace(-2, 2, 60)[:, None]
    np.testing.assert_allclose(np.abs(slopes), 1)
    assert abs(slopes.mean()) < 0.1


def test_cycle_has_requested_period_and_amplitude():
    means = compute_added_means("cycle", period=12, amplitude=2)
    np.testing.assert_allclose(np.hypot(means[:, 3:], means[:, :-3]), 2)


def test_batches_have_constant_means():
    means = compute_added_means("batches", count=3, scale=2).reshape(200, 3, 20, 7)
    np.testing.assert_allclose(np.ptp(means, axis=2), 0, atol=1e-12)
    assert means.std() == pytest.approx(2, rel=0.05)


def test_drift_is_slow_with_requested_scale():
    means = compute_added_means("drift", scale=2)
    np.testing.assert_allclose(means.std(axis=1), 2)
    assert np.diff(means, axis=1).std() < 1


@pytest.mark.parametrize("order", [0, 4])
def test_band_pass_keeps_the_variance_within_the_band(order):
    series = draw_large_sample("band_pass", low=0.1, high=0.2, order=order)[:, 2]
    frequencies, power = signal.periodogram(series)
    assert power[(frequencies > 0.09) & (frequencies < 0.21)].sum() > 0.99 * power.sum()
    assert series.var() == pytest.approx(np.linalg.inv(CONCENTRATION)[2, 2], rel=0.03)


@pytest.mark.parametrize(
    ("name", "params", "expected"),
    [("floor", {}, [0.65, 0.2, 0.1, 0.05]), ("binary", {"fraction": 0.3}, [0.7, 0.3])],
)
def test_items_have_requested_category_frequencies(name, params, expected):
    item = draw_large_sample(name, **params)[:, 3].astype(int)
    assert np.bincount(item) / len(item) == pytest.approx(expected, abs=0.005)


def test_nested_pair_is_an_edge_between_an_amount_and_its_indicator():
    data = draw_large_sample("nested", fraction=0.7)
    is_discrete = (data == 0).any(axis=0)
    indicator, amount = sorted(
        np.flatnonzero(is_discrete), key=lambda column: data[:, column].max()
    )
    np.testing.assert_array_equal(data[:, indicator], data[:, amount] > 0)
    assert data[:, indicator].mean() == pytest.approx(0.3, abs=0.005)
    assert CONCENTRATION[indicator, amount] != 0


def test_straight_liners_give_each_answer_equally_often():
    data = draw_large_sample("straight_lining", fraction=0.2)
    is_changed = (data != draw_large_sample("ordinal")).any(axis=1)
    assert (np.ptp(data[is_changed], axis=1) == 0).all()
    counts = np.bincount(data[is_changed, 0].astype(int))[1:]
    assert counts / len(data) == pytest.approx([0.04] * 5, abs=0.002)
