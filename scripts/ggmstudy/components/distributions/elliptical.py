"""The Gaussian distribution and its heavy-tailed scale mixtures."""

import numpy as np
from numpy.random import Generator

from ggmstudy.components.distributions.interface import DrawBatch, make_distribution
from ggmstudy.stats import sampling
from ggmstudy.stats.pairs import Array


@make_distribution
def draw_gaussian(concentration: Array, n: int, size: int, rngs: list[Generator]) -> Array:
    """Draw from the multivariate normal distribution with mean zero."""
    inverse_root = np.linalg.inv(sampling.compute_lower_root(concentration))
    # Each variable is contiguous in memory, so that NumPy's inner loops run over n and not over p.
    return (inverse_root @ rngs[0].standard_normal((size, len(concentration), n))).mT


@make_distribution
def draw_t(
    concentration: Array,
    n: int,
    size: int,
    rngs: list[Generator],
    df: float,
    draw_input: DrawBatch = draw_gaussian.batch,
) -> Array:
    """Draw from the multivariate t distribution with `df` > 0 degrees of freedom."""
    data = draw_input(concentration, n, size, rngs)
    data *= np.sqrt(df / rngs[1].chisquare(df, (size, n, 1)))
    return data


@make_distribution
def draw_contaminated(
    concentration: Array,
    n: int,
    size: int,
    rngs: list[Generator],
    fraction: float,
    scale: float,
    draw_input: DrawBatch = draw_gaussian.batch,
) -> Array:
    """Draw Gaussian observations, and multiply each by `scale` with probability `fraction`."""
    data = draw_input(concentration, n, size, rngs)
    data *= np.where(rngs[1].random((size, n, 1)) < fraction, scale, 1.0)
    return data


def _draw_inverse_scatter_roots(
    concentrations: Array, n: int, size: int, rngs_by_matrix: list[list[Generator]]
) -> Array:
    """Draw `size` roots for each true matrix, as shape (matrix_count × size, p, p)."""
    p = concentrations.shape[-1]
    roots = sampling.compute_lower_root(concentrations)
    factors = [sampling.draw_bartlett_factors(p, n - 1, size, *rngs) for rngs in rngs_by_matrix]
    if len(roots) == 1:  # A single root broadcasts, which avoids the copies below.
        return sampling.compute_inverse_scatter_roots(roots, *factors[0])
    below_diagonal, diagonal = map(np.concatenate, zip(*factors, strict=True))
    roots = roots.repeat(size, axis=0)
    return sampling.compute_inverse_scatter_roots(roots, below_diagonal, diagonal)


def _draw_data_with_scatter(
    inverse_scatter_root: Array, concentration: Array, n: int, rng: Generator
) -> Array:
    """Draw the (n, p) observations of a replicate whose scatter matrix is already drawn."""
    root = sampling.compute_lower_root(concentration)
    return sampling.draw_data_with_scatter(inverse_scatter_root, root, n, rng)


draw_gaussian.scatter = _draw_inverse_scatter_roots
draw_gaussian.rows = _draw_data_with_scatter
