"""The results of Kalyagin et al. (2017), checked from that paper's definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, optimize

from ggmstudy.components.models.generators import generate_table1
from ggmstudy.stats.exact_power import compute_critical_correlation
from ggmstudy.stats.pairs import compute_partial_correlations, to_pairs
from helpers import (
    draw_gaussian_data,
    iter_samples,
    make_config,
    plan_shards,
    run_builtin,
    simulate_study,
)

P = 7  # the number of variables of Table 1


@pytest.mark.parametrize(("n", "alpha"), [(10, 0.3), (14, 0.05), (40, 0.1), (40, 0.01)])
def test_equations_7_and_8_give_rule_9(n, alpha):
    covariance = np.cov(draw_gaussian_data(generate_table1(), n), rowvar=False)

    def replace_entry(x):
        modified = covariance.copy()
        modified[0, 1] = modified[1, 0] = x
        return modified

    def compute_relative_determinant(x):
        return np.linalg.det(replace_entry(x)) / np.linalg.det(covariance)

    # The determinant is quadratic in x, and the matrix is positive definite between its roots.
    points = [-1, 0, 1]
    quadratic = np.polyfit(points, [compute_relative_determinant(x) for x in points], 2)
    lower, upper = sorted(np.roots(quadratic))

    def integrate_moment(start, stop, order):
        def compute_integrand(x):
            return x**order * max(compute_relative_determinant(x), 0) ** ((n - P - 2) / 2)

        integral, _ = integrate.quad(compute_integrand, start, stop)
        return integral

    def evaluate_equations(thresholds):
        residuals = [
            integrate_moment(*thresholds, order)
            - (1 - alpha) * integrate_moment(lower, upper, order)
            for order in (0, 1)
        ]
        return np.array(residuals) / integrate_moment(lower, upper, 0)

    initial_guess = lower + (upper - lower) * np.array([0.35, 0.6])
    thresholds = optimize.fsolve(evaluate_equations, initial_guess, xtol=1e-10)
    r_at_thresholds = [
        compute_partial_correlations(np.linalg.inv(replace_entry(x)))[0] for x in sorted(thresholds)
    ]
    critical_r = compute_critical_correlation(np.array(alpha), n - P)
    assert r_at_thresholds == pytest.approx([-critical_r, critical_r], abs=1e-6)


@given(st.integers(8, 300), st.floats(0.001, 0.999))
def test_rule_9_matches_simultaneous_procedure(n, alpha):
    data = draw_gaussian_data(generate_table1(), n, seed=n)
    r = compute_partial_correlations(np.linalg.inv(np.cov(data, rowvar=False)))
    expected = np.abs(r) >= compute_critical_correlation(np.array(alpha), n - P)
    np.testing.assert_array_equal(
        run_builtin("simultaneous", data).select_edges(alpha)[0], expected
    )


@pytest.mark.usefixtures("study_directory")
def test_risk_is_sum_of_edge_risks_as_in_theorem_1():
    a, b = (m + m.T for m in np.random.default_rng(0).uniform(0.1, 3, (2, P, P)))
    np.savetxt("a.csv", a, delimiter=",")
    np.savetxt("b.csv", b, delimiter=",")
    config = make_config(500, procedures="simultaneous", losses={"a": "a.csv", "b": "b.csv"})
    loss = simulate_study(config)["summary"].set_index("metric").estimate["loss"]

    (shard,) = plan_shards(config).values()
    datasets = [data for *_, data in iter_samples(shard)]
    covariances = [np.cov(data, rowvar=False) for data in datasets]
    r = compute_partial_correlations(np.linalg.inv(covariances))
    false_cost = to_pairs(a)
    missed_cost = to_pairs(b)
    alphas = missed_cost / (false_cost + missed_cost)
    critical_r = compute_critical_correlation(alphas, len(datasets[0]) - P)
    selection_rates = (np.abs(r) >= critical_r).mean(axis=0)
    is_edge = to_pairs(generate_table1()) != 0
    risks = np.where(is_edge, missed_cost * (1 - selection_rates), false_cost * selection_rates)
    assert loss == pytest.approx(risks.sum())


@pytest.mark.usefixtures("study_directory")
def test_scalar_losses_determine_alpha_and_scale_risk():
    summary = simulate_study(make_config(losses={"a": 6, "b": 2}))["summary"].set_index("metric")
    assert set(summary.alpha) == {0.25}
    assert summary.estimate["loss"] == pytest.approx(8 * summary.estimate["risk"])
