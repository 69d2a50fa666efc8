"""The two-stage design, on simulated values whose true mean is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ggmstudy.stats.monte_carlo import compute_moments, compute_stratified_estimates
from ggmstudy.stats.replicate_counts import (
    Design,
    VarianceComponents,
    choose_design,
    estimate_variance_components,
)

SEED_COUNT = 1500
FIRST_COUNT = 200
MAX_COUNT = 20_000


def draw_rate(rate):
    return lambda rng, levels, count: (rng.random((len(levels), count)) < rate).astype(float)


def draw_varying_rate(rng, levels, count):
    return (rng.random((len(levels), count)) < 0.2 * levels[:, None]).astype(float)


def draw_skewed_values(rng, levels, count):
    return rng.exponential(levels[:, None], (len(levels), count))


def estimate_mean(values):
    return compute_stratified_estimates(compute_moments(values[None]))


def run_two_stages(rng, draw_values, matrix_count, target):
    """Return the final estimate, its standard error and the number of replicates."""
    levels = rng.random(matrix_count)  # one property of each matrix
    first = draw_values(rng, levels, FIRST_COUNT // matrix_count)
    estimates = estimate_mean(first)
    squares = (first - estimates.estimate) ** 2
    components = estimate_variance_components(
        estimates, squares.sum()[None], (squares**2).sum()[None], FIRST_COUNT
    )
    design = choose_design(
        VarianceComponents(components.within / target**2, components.between / target**2),
        Design(FIRST_COUNT, matrix_count),
        Design(MAX_COUNT, MAX_COUNT if matrix_count > 1 else 1),
    )
    levels = np.append(levels, rng.random(design.matrix_count - matrix_count))
    values = draw_values(rng, levels, design.replicate_count // design.matrix_count)
    reused = first[:, : values.shape[1]]
    values[:matrix_count, : reused.shape[1]] = reused
    final = estimate_mean(values)
    return final.estimate.item(), final.se.item(), values.size


def repeat_two_stages(draw_values, matrix_count, target):
    rng = np.random.default_rng(0)
    runs = [run_two_stages(rng, draw_values, matrix_count, target) for _ in range(SEED_COUNT)]
    return np.transpose(runs)


# The final estimate includes the first stage, which sets the count, so its bias is not exactly 0.
# The bounds on it in these two tests are those that the manual states.
@pytest.mark.parametrize(
    ("draw_values", "matrix_count", "target", "true_mean"),
    [
        (draw_rate(0.1), 1, 0.005, 0.1),
        (draw_rate(0.05), 20, 0.005, 0.05),
        (draw_varying_rate, 20, 0.01, 0.1),
        (draw_skewed_values, 10, 0.02, 0.5),
        (draw_skewed_values, 200, 0.02, 0.5),
    ],
)
def test_bias_is_negligible_and_errors_are_honest(draw_values, matrix_count, target, true_mean):
    estimates, errors, counts = repeat_two_stages(draw_values, matrix_count, target)
    assert counts.mean() > 8 * FIRST_COUNT
    assert abs(estimates.mean() - true_mean) < 0.1 * estimates.std()
    assert estimates.std() == pytest.approx(np.sqrt(np.mean(errors**2)), rel=0.1)
    assert np.mean(abs(estimates - true_mean) < 1.96 * errors) > 0.93
    assert np.mean(errors <= target) >= 0.95
    assert np.mean(errors) > 0.65 * target  # few replicates are wasted


@pytest.mark.parametrize(("rate", "target"), [(0.05, 0.01), (0.05, 0.016), (0.01, 0.01)])
def test_bias_is_small_if_the_first_stage_has_few_events(rate, target):
    estimates, _, _ = repeat_two_stages(draw_rate(rate), 1, target)
    assert abs(estimates.mean() - rate) < 0.25 * estimates.std()


@given(
    within=st.floats(0, 1e5),
    between=st.floats(0, 1e4),
    matrix_count=st.integers(1, 200),
    extra_matrices=st.integers(0, 5000),
    max_count=st.integers(200, 50_000),
)
def test_design_is_within_its_limits(within, between, matrix_count, extra_matrices, max_count):
    limits = Design(max_count, matrix_count + extra_matrices)
    components = VarianceComponents(np.array([within]), np.array([between]))
    design = choose_design(components, Design(200, matrix_count), limits)
    assert 200 <= design.replicate_count <= max_count
    assert matrix_count <= design.matrix_count <= min(limits.matrix_count, design.replicate_count)
    if design.replicate_count < max_count and between < limits.matrix_count:
        assert within / design.replicate_count + between / design.matrix_count <= 1 + 1e-9
