"""A distribution that applies several built-in distributions, each to the output of the last."""

from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from ggmstudy.components.distributions import (
    elliptical,
    linear,
    marginals,
    sampling_designs,
    time_order,
)
from ggmstudy.components.distributions.interface import DrawBatch, make_distribution
from ggmstudy.stats.pairs import Array

# The functions are named here, and not looked up by entry point, so that a composition's
# fingerprint covers their code.
FUNCTIONS = {
    "gaussian": elliptical.draw_gaussian,
    "t": elliptical.draw_t,
    "contaminated": elliptical.draw_contaminated,
    "skewed_errors": linear.draw_skewed_errors,
    "binary_cause": linear.draw_binary_cause,
    "serial": sampling_designs.draw_serial,
    "band_pass": sampling_designs.draw_band_pass,
    "grouped": sampling_designs.draw_grouped,
    "missing": sampling_designs.draw_missing,
    "trend": time_order.draw_trend,
    "cycle": time_order.draw_cycle,
    "batches": time_order.draw_batches,
    "drift": time_order.draw_drift,
    "skewed": marginals.draw_skewed,
    "skewed_t": marginals.draw_skewed_t,
    "ordinal": marginals.draw_ordinal,
    "floor": marginals.draw_floor,
    "binary": marginals.draw_binary,
    "zero_inflated": marginals.draw_zero_inflated,
    "nested": marginals.draw_nested,
    "straight_lining": marginals.draw_straight_lining,
}

type Stages = list[dict[str, Any]]  # each has the keys "kind" and "params"


@make_distribution
def draw_composition(
    concentration: Array, n: int, size: int, rngs: list[Generator], stages: Stages
) -> Array:
    """Apply `stages` in order. Each has its own second generator."""
    draw: DrawBatch | None = None
    for stage, stage_rng in zip(stages, rngs[1].spawn(len(stages)), strict=True):
        params = stage["params"] | ({"draw_input": draw} if draw else {})
        draw = _bind_generator(partial(FUNCTIONS[stage["kind"]].batch, **params), stage_rng)
    assert draw is not None
    return draw(concentration, n, size, rngs)


def _bind_generator(draw: DrawBatch, stage_rng: Generator) -> DrawBatch:
    return lambda concentration, n, size, rngs: draw(concentration, n, size, [rngs[0], stage_rng])


def _get_group_labels(n: int, stages: Stages) -> Array:
    for stage in stages:
        if get_labels := getattr(FUNCTIONS[stage["kind"]], "groups", None):
            return get_labels(n, **stage["params"])
    return np.zeros(n)


draw_composition.groups = _get_group_labels
