"""The adaptive tests on observations whose order matters, and on those that are only sorted."""

import numpy as np
import pytest

from components.edge_tests.simulations import compute_max_fwer, draw_replicates, estimate_rates
from ggmstudy.components.models.positive import generate_chain
from helpers import draw_gaussian_data, run_builtin

CHAIN = generate_chain(8, None, 0.25)
REPLICATE_COUNT = 200


def simulate_rates(test_name, distribution, n=300):
    datasets = draw_replicates(distribution, CHAIN, n, REPLICATE_COUNT)
    return estimate_rates(test_name, datasets, CHAIN)


@pytest.mark.slow
@pytest.mark.parametrize(
    "distribution",
    [
        {"kind": "trend", "amplitude": 1},
        {"kind": "trend", "amplitude": 20},
        {"kind": "cycle", "period": 2, "amplitude": 1},
        {"kind": "cycle", "period": 29.5, "amplitude": 1},
        {"kind": "batches", "count": 3, "scale": 1},
        {"kind": "trend", "plus": {"kind": "cycle", "period": 12, "amplitude": 1}},
    ],
    ids=str,
)
def test_mean_structure_is_removed_at_little_cost(distribution):
    rates = simulate_rates("auto", distribution)
    assert simulate_rates("t", distribution).fwer > 0.2
    assert rates.fwer < compute_max_fwer(REPLICATE_COUNT)
    assert rates.sensitivity > 0.9 * simulate_rates("t", "gaussian").sensitivity


@pytest.mark.slow
@pytest.mark.parametrize(
    "distribution",
    [
        {"kind": "drift", "scale": 1},
        "band_pass",
        {"kind": "band_pass", "low": 0.05, "high": 0.25, "order": 0},
        {"kind": "ordinal", "plus": [{"kind": "serial", "persistence": 0.7}, "missing"]},
    ],
    ids=str,
)
def test_dependence_between_observations_is_corrected(distribution):
    rates = simulate_rates("auto", distribution, n=500)
    assert simulate_rates("t", distribution, n=500).fwer > 0.2
    assert rates.fwer < compute_max_fwer(REPLICATE_COUNT)
    assert rates.sensitivity > 0.3


@pytest.mark.slow
@pytest.mark.parametrize("persistence", [0.6, 0.99])
def test_series_with_gaps_is_filtered(persistence):
    series = {"kind": "serial", "persistence": persistence}
    rates = simulate_rates("auto", series | {"plus": {"kind": "missing", "fraction": 0.01}})
    assert rates.fwer < compute_max_fwer(REPLICATE_COUNT)
    assert rates.sensitivity > 0.85 * simulate_rates("t", "gaussian").sensitivity


SORT_KEYS = {
    "column": lambda data: [data[:, 2]],
    "descending": lambda data: [-data[:, 0]],
    "total": lambda data: [data.sum(axis=1)],
    "every column": lambda data: data.T,
    "column within halves": lambda data: [data[:, 2], np.arange(len(data)) % 2],
}


@pytest.mark.parametrize("get_keys", SORT_KEYS.values(), ids=SORT_KEYS)
@pytest.mark.parametrize("transform", [np.positive, np.exp, np.round])
def test_sorted_observations_keep_their_result(transform, get_keys):
    data = transform(draw_gaussian_data(CHAIN, 400))
    unsorted, ordered = run_builtin("auto+holm", [data, data[np.lexsort(get_keys(data))]]).p_values
    np.testing.assert_allclose(ordered, unsorted, rtol=1e-4)


def test_observations_sorted_by_a_weighted_score_keep_their_result():
    data = draw_gaussian_data(CHAIN, 400)
    order = (data[:, :5] @ [1, -1, 2, 1, 1]).argsort()
    unsorted, ordered = run_builtin("auto+holm", [data, data[order]]).p_values
    np.testing.assert_allclose(ordered, unsorted, rtol=1e-6)


def test_variable_that_is_a_function_of_time_is_conditioned_on():
    data = draw_gaussian_data(CHAIN, 700)
    is_weekend = np.arange(700) % 7 > 4
    data[:, [0, 5]] += 2 * is_weekend[:, None]
    (p_values,) = run_builtin("auto+holm", np.column_stack([is_weekend, data])).p_values
    # A shift in a variable also joins the indicator to that variable's neighbours.
    assert {0, 5} <= set(np.flatnonzero(p_values[:8] < 0.05)) <= {0, 1, 4, 5, 6}
