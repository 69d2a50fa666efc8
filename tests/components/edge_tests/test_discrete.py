"""The `auto` test on coarse items, nested pairs and careless respondents."""

import numpy as np
import pytest

from components.edge_tests.simulations import compute_max_fwer, draw_replicates, estimate_rates
from ggmstudy import select
from ggmstudy.components.models.generators import generate_shifted
from ggmstudy.components.models.positive import generate_chain, generate_stars
from helpers import draw_gaussian_data

CHAIN = generate_chain(16, None, 0.4)
STARS = generate_stars(18, None, 0.4, 5)
DENSE = generate_shifted(12, np.random.default_rng(0), 0.4)
REPLICATE_COUNT = 200


@pytest.mark.slow
@pytest.mark.parametrize(
    ("concentration", "distribution", "n"),
    [(CHAIN, "floor", 120), (CHAIN, "binary", 300), (STARS, "floor", 300)],
)
def test_auto_finds_edges_where_the_latent_test_is_unstable(concentration, distribution, n):
    datasets = draw_replicates(distribution, concentration, n, REPLICATE_COUNT)
    rates = estimate_rates("auto", datasets, concentration)
    scores = estimate_rates("normal_scores", datasets, concentration)
    assert rates.fwer < compute_max_fwer(REPLICATE_COUNT)
    assert rates.sensitivity > 0.8 * scores.sensitivity
    assert estimate_rates("latent", datasets, concentration).sensitivity < rates.sensitivity / 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("concentration", "distribution", "n"),
    [(STARS, "binary", 1000), (DENSE, "floor", 500), (CHAIN, "straight_lining", 2000)],
)
def test_auto_controls_fwer_where_ranks_are_biased(concentration, distribution, n):
    datasets = draw_replicates(distribution, concentration, n, REPLICATE_COUNT)
    assert estimate_rates("spearman", datasets, concentration).fwer > 0.2
    assert estimate_rates("auto", datasets, concentration).fwer < compute_max_fwer(REPLICATE_COUNT)


@pytest.mark.parametrize("test_name", ["auto", "latent"])
@pytest.mark.parametrize("p", [2, 4])
def test_nested_pair_does_not_widen_the_intervals_of_other_pairs(test_name, p):
    data = draw_gaussian_data(generate_chain(p, None, 0.4), 400)
    amount = np.random.default_rng(1).normal(size=400).clip(0)

    def compute_first_width(*columns):
        edges = select(np.column_stack([data, *columns]), test=test_name).edges
        return edges.upper[0] - edges.lower[0]

    assert compute_first_width(amount, amount > 0) == pytest.approx(
        compute_first_width(amount), rel=0.1
    )
