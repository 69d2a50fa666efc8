"""Distributions that transform or threshold each of the latent variables.

The true graph is that of the latent variables, which have unit scale.
"""

import numpy as np
from numpy.random import Generator
from scipy import special

from ggmstudy.components.distributions.elliptical import draw_gaussian, draw_t
from ggmstudy.components.distributions.interface import DrawBatch, make_distribution
from ggmstudy.errors import StudyError
from ggmstudy.stats.pairs import Array, scale_to_unit_diagonal, scale_to_unit_variances

ORDINAL_RANGE = 4.5  # standard deviations, divided equally among the categories
MAX_EXPONENT = 100  # so that the square of an extreme value does not overflow


@make_distribution
def draw_skewed(
    concentration: Array,
    n: int,
    size: int,
    rngs: list[Generator],
    skew: float,
    draw_input: DrawBatch = draw_gaussian.batch,
) -> Array:
    """Draw lognormal variables exp(`skew` × z), where z is standard normal."""
    latent = draw_input(scale_to_unit_variances(concentration), n, size, rngs)
    return np.exp(skew * latent)


@make_distribution
def draw_skewed_t(
    concentration: Array,
    n: int,
    size: int,
    rngs: list[Generator],
    df: float,
    skew: float,
    draw_input: DrawBatch = draw_gaussian.batch,
) -> Array:
    """Draw exp(`skew` × t), where t is multivariate t with `df` > 0 degrees of freedom."""
    latent = draw_t.batch(scale_to_unit_variances(concentration), n, size, rngs, df, draw_input)
    return np.exp(np.minimum(skew * latent, MAX_EXPONENT))


@make_distribution
def draw_ordinal(
    concentration: Array,
    n: int,
    size: int,
    rngs: list[Generator],
    levels: int,
    shift: float,
    draw_input: DrawBatch = draw_gaussian.batch,
) -> Array:
    """Threshold latent normal variables into the categories 1 to `levels`.

    The thresholds are equally spaced and centred on `shift`, so a positive `shift` concentrates the
    observations in the first category.
    """
    thresholds = shift + (np.arange(1, levels) / levels - 0.5) * ORDINAL_RANGE
    latent = draw_input(scale_to_unit_variances(concentration), n, size, rngs)
    return 1.0 + np.searchsorted(thresholds, latent)


@make_distribution
def draw_zero_inflated(
    concentration: Array,
    n: int,
    size: int,
    rngs: list[Generator],
    fraction: float,
    draw_input: DrawBatch = draw_gaussian.batch,
) -> Array:
    """Draw lognormal variables, and set the values below their `fraction` quantile to zero."""
    latent = draw_input(scale_to_unit_variances(concentration), n, size, rngs)
    return np.where(latent > special.ndtri(fraction), np.exp(latent), 0)


@make_distribution
def draw_floor(
    concentration: Array,
    n: int,
    size: int,
    rngs: list[Generator],
    fraction: float,
    levels: int,
    draw_input: DrawBatch = draw_gaussian.batch,
) -> Array:
    """Threshold into the categories 0 to `levels` - 1, of which 0 has the probability `fraction`.

    From category 1 onward, each is half as frequent as the one before.
    """
    weights = 0.5 ** np.arange(levels - 1)
    cumulative = fraction + (1 - fraction) * (weights.cumsum() - weights) / weights.sum()
    latent = draw_input(scale_to_unit_variances(concentration), n, size, rngs)
    return np.searchsorted(special.ndtri(cumulative), latent).astype(float)


@make_distribution
def draw_binary(
    concentration: Array,
    n: int,
    size: int,
    rngs: list[Generator],
    fraction: float,
    draw_input: DrawBatch = draw_gaussian.batch,
) -> Array:
    """Threshold into 0 and 1, of which 1 has the probability `fraction`."""
    return draw_floor.batch(concentration, n, size, rngs, 1 - fraction, 2, draw_input)


@make_distribution
def draw_nested(
    concentration: Array,
    n: int,
    size: int,
    rngs: list[Generator],
    fraction: float,
    draw_input: DrawBatch = draw_gaussian.batch,
) -> Array:
    """Turn one edge into an amount that is 0 with probability `fraction`, and its indicator.

    The indicator replaces the connected variable of lowest degree, and the amount is its strongest
    neighbour. The other latent variables keep the graph that they have without the indicator.

    Raises:
        StudyError: If the graph has no edge.
    """
    p = len(concentration)
    strengths = np.abs(scale_to_unit_diagonal(concentration)) * (1 - np.eye(p))
    degrees = np.count_nonzero(strengths, axis=0)
    if not degrees.any():
        raise StudyError("A nested pair is an edge, but the graph has none. Increase `q`")
    indicator = np.where(degrees > 0, degrees, p).argmin()
    amount = strengths[indicator].argmax()
    is_indicator = np.arange(p) == indicator
    detached = np.where(is_indicator[:, None] == is_indicator, concentration, 0)
    data = draw_input(scale_to_unit_variances(detached), n, size, rngs)
    data[..., amount] = np.maximum(data[..., amount] - special.ndtri(fraction), 0)
    data[..., indicator] = data[..., amount] > 0
    return data


@make_distribution
def draw_straight_lining(
    concentration: Array,
    n: int,
    size: int,
    rngs: list[Generator],
    fraction: float,
    levels: int,
    draw_input: DrawBatch = draw_gaussian.batch,
) -> Array:
    """Draw ordinal items, of which a `fraction` of the rows repeat one uniformly random answer."""
    data = draw_ordinal.batch(concentration, n, size, rngs, levels, 0, draw_input)
    selectors, answers = np.moveaxis(rngs[1].random((size, 2, n, 1)), 1, 0)
    return np.where(selectors < fraction, 1 + np.floor(levels * answers), data)
