"""Non-Gaussian distributions whose inverse covariance matrix is the true concentration matrix."""

import numpy as np
from numpy.random import Generator

from ggmstudy.components.distributions.interface import make_distribution
from ggmstudy.errors import StudyError
from ggmstudy.stats.pairs import Array
from ggmstudy.stats.sampling import compute_lower_root


@make_distribution
def draw_skewed_errors(
    concentration: Array, n: int, size: int, rngs: list[Generator], skew: float
) -> Array:
    """Draw each variable as a linear function of the earlier ones, plus a gamma error.

    The errors are standardised and have the skewness `skew` > 0. An absent edge is a zero partial
    correlation, which need not imply conditional independence.
    """
    shape = 4 / skew**2
    errors = (rngs[0].standard_gamma(shape, (size, n, len(concentration))) - shape) / np.sqrt(shape)
    return errors @ np.linalg.inv(compute_lower_root(concentration)).T


@make_distribution
def draw_binary_cause(
    concentration: Array, n: int, size: int, rngs: list[Generator], fraction: float
) -> Array:
    """Make the variable of highest degree binary, and the others Gaussian conditional on it.

    The binary variable takes its higher value with probability `fraction`. The true graph is the
    conditional independence graph of the observed variables.

    Raises:
        StudyError: If `fraction` is not in (0, 1).
    """
    if not 0 < fraction < 1:
        raise StudyError(
            f"`fraction` is {fraction:g}, which makes the binary variable constant. "
            "Choose a value strictly between 0 and 1"
        )
    cause = np.count_nonzero(concentration, axis=0).argmax()
    covariance = np.linalg.inv(concentration)
    variance = covariance[cause, cause]
    data = rngs[0].standard_normal((size, n, len(covariance))) @ np.linalg.cholesky(covariance).T
    is_high = rngs[1].random((size, n, 1)) < fraction
    binary_values = (is_high - fraction) * np.sqrt(variance / (fraction * (1 - fraction)))
    data += (binary_values - data[..., [cause]]) * covariance[cause] / variance
    data[..., [cause]] = binary_values  # exactly two values, without rounding error
    return data
