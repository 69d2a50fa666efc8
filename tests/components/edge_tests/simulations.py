"""Monte Carlo estimates of Holm's procedure on an edge test, without running a study."""

from dataclasses import dataclass

import numpy as np

from ggmstudy.components.distributions.interface import draw_dataset_batch
from ggmstudy.components.registry import ComponentRegistry
from ggmstudy.config.schema import DistributionConfig
from ggmstudy.hashing import create_rng
from ggmstudy.simulation.expansion import expand_distributions
from ggmstudy.stats.pairs import to_pairs
from helpers import run_builtin

ALPHA = 0.05


@dataclass(frozen=True)
class Rates:
    fwer: float
    sensitivity: float


def draw_replicates(distribution, concentration, n, replicate_count):
    """Draw from a distribution that is written as in a config."""
    config = DistributionConfig.model_validate(distribution)
    (expanded,) = expand_distributions(config, ComponentRegistry())
    rngs = [create_rng(1), create_rng(2)]
    return draw_dataset_batch(expanded.spec.function, concentration, n, replicate_count, rngs)


def estimate_rates(test_name, datasets, concentration):
    p_values = run_builtin(f"{test_name}+holm", datasets).p_values
    assert not np.isnan(p_values).any()
    is_selected = p_values <= ALPHA
    is_edge = to_pairs(concentration) != 0
    return Rates(is_selected[:, ~is_edge].any(axis=1).mean(), is_selected[:, is_edge].mean())


def compute_max_fwer(replicate_count):
    """Return α plus three binomial standard errors."""
    return ALPHA + 3 * np.sqrt(ALPHA * (1 - ALPHA) / replicate_count)
