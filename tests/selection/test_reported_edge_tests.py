"""The default test on the shared inputs that once misled it, and on real data with null pairs."""

import numpy as np
import pandas as pd
import pytest

from components.edge_tests.simulations import ALPHA, compute_max_fwer
from ggmstudy import select
from ggmstudy.stats.pairs import to_pairs
from helpers import SHARED, needs_shared, read_shared_data, run_builtin
from selection.helpers import get_selected_pairs

pytestmark = needs_shared


def select_reported(name, **options):
    return select(SHARED / f"data/reported/{name}.csv", **options)


def test_band_passed_series_have_no_edge():
    assert not select_reported("bandpass_tr2").edges.selected.any()


def test_shared_trend_is_no_edge():
    edges = select_reported("trend_daily").edges
    assert not edges.selected.any()
    assert edges.partial_correlation[0] == pytest.approx(0.073, abs=0.001)


def test_one_gap_in_prices_keeps_the_edges():
    estimates = select_reported("prices_one_gap").edges.query("selected").partial_correlation
    assert sorted(estimates) == pytest.approx([0.454, 0.530, 0.583], abs=0.01)


def test_nested_pair_keeps_the_other_edges():
    edges = select_reported("nested_smoker").edges.query("selected").set_index(["a", "b"])
    estimates = edges.partial_correlation.drop(("smoker", "cigs")).to_dict()
    expected = {("x1", "x2"): 0.426, ("x2", "x3"): 0.473, ("x3", "x4"): 0.591}
    assert estimates == pytest.approx(expected, abs=0.015)


def test_floor_items_have_the_edges_of_their_chain():
    pairs = get_selected_pairs(select_reported("floor_items_16"))
    assert len(pairs) >= 8
    assert pairs <= {(f"q{item}", f"q{item + 1}") for item in range(1, 16)}


def test_lasso_uses_the_observations_of_the_estimates():
    result = select_reported("lasso_missing", procedure="ebic_glasso")
    assert "uses 200 observations" in str(result)
    expected = select_reported("lasso_missing", procedure="ebic_glasso", test="auto")
    pd.testing.assert_frame_equal(result.edges, expected.edges)


@pytest.mark.slow
@pytest.mark.parametrize("operation", ["shuffle", "shift"])
@pytest.mark.parametrize(("name", "n"), [("bodyfat", 252), ("isoprenoid", 118), ("sachs", 1000)])
def test_no_edge_joins_blocks_of_real_data_that_were_moved_apart(name, n, operation):
    replicate_count = 100
    data = read_shared_data(name).select_dtypes("number").to_numpy(float)
    p = data.shape[1]
    rng = np.random.default_rng(0)
    datasets, null_masks = [], []
    for _ in range(replicate_count):
        start = rng.integers(len(data) - n + 1)
        window = data[start : start + n]
        is_moved = rng.permutation(p) < p // 2
        rows = np.roll(np.arange(n), rng.integers(n // 5, 4 * n // 5))
        if operation == "shuffle":
            rng.shuffle(rows)
        datasets.append(np.where(is_moved, window[rows], window))
        null_masks.append(to_pairs(is_moved[:, None] != is_moved))
    is_selected = run_builtin("auto+holm", datasets).p_values <= ALPHA
    assert (is_selected & null_masks).any(axis=1).mean() < compute_max_fwer(replicate_count)
    assert is_selected.any(axis=1).mean() > 0.9
