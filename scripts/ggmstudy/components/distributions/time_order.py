"""Observations whose means change with their order. The true graph is that of the deviations.

Each variable's change is independent of the others', and is measured in its standard deviations.
"""

import numpy as np
from numpy.random import Generator

from ggmstudy.components.distributions.elliptical import draw_gaussian
from ggmstudy.components.distributions.interface import DrawBatch, make_distribution
from ggmstudy.stats.pairs import Array


@make_distribution
def draw_trend(
    concentration: Array,
    n: int,
    size: int,
    rngs: list[Generator],
    amplitude: float,
    draw_input: DrawBatch = draw_gaussian.batch,
) -> Array:
    """Add a line from -`amplitude` to `amplitude`, which rises or falls with equal probability."""
    signs = np.sign(rngs[1].standard_normal((size, 1, len(concentration))))
    means = signs * np.linspace(-amplitude, amplitude, n)[:, None]
    return _add_means(draw_input(concentration, n, size, rngs), means, concentration)


@make_distribution
def draw_cycle(
    concentration: Array,
    n: int,
    size: int,
    rngs: list[Generator],
    period: float,
    amplitude: float,
    draw_input: DrawBatch = draw_gaussian.batch,
) -> Array:
    """Add a sinusoid of `period` observations, with a uniformly random phase."""
    phases = 2 * np.pi * rngs[1].random((size, 1, len(concentration)))
    angles = 2 * np.pi * np.arange(n)[:, None] / period
    means = amplitude * (np.sin(angles) * np.cos(phases) + np.cos(angles) * np.sin(phases))
    return _add_means(draw_input(concentration, n, size, rngs), means, concentration)


@make_distribution
def draw_batches(
    concentration: Array,
    n: int,
    size: int,
    rngs: list[Generator],
    count: int,
    scale: float,
    draw_input: DrawBatch = draw_gaussian.batch,
) -> Array:
    """Add a N(0, `scale`²) mean to each of `count` consecutive batches of equal size."""
    batch_means = scale * rngs[1].standard_normal((size, count, len(concentration)))
    means = batch_means[:, np.arange(n) * count // n]
    return _add_means(draw_input(concentration, n, size, rngs), means, concentration)


@make_distribution
def draw_drift(
    concentration: Array,
    n: int,
    size: int,
    rngs: list[Generator],
    scale: float,
    draw_input: DrawBatch = draw_gaussian.batch,
) -> Array:
    """Add a random walk whose standard deviation within the data set is `scale`."""
    walks = rngs[1].standard_normal((size, len(concentration), n)).cumsum(axis=2)
    walks -= walks.mean(axis=2, keepdims=True)
    walks *= scale / walks.std(axis=2, keepdims=True)
    return _add_means(draw_input(concentration, n, size, rngs), walks.mT, concentration)


def _add_means(data: Array, standardised_means: Array, concentration: Array) -> Array:
    data += standardised_means * np.sqrt(np.linalg.inv(concentration).diagonal())
    return data
