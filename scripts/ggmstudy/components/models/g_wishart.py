"""G-Wishart concentration matrices on random graphs, as in Williams et al. (2019)."""

import numpy as np
from numpy.random import Generator

from ggmstudy.errors import StudyError
from ggmstudy.stats.pairs import Array, count_pairs, scale_to_unit_diagonal, to_matrix
from ggmstudy.stats.refit import refit_covariance
from ggmstudy.stats.sampling import compute_inverse_scatter_roots, draw_bartlett_factors

COMPLETION_TOLERANCE = 1e-10


def generate_g_wishart(p: int, rng: Generator, q: float, df: float) -> Array:
    """Draw a random graph, and a G-Wishart(`df`, I) concentration matrix on it.

    Lenkoski's (2013) direct sampler inverts a Wishart(df + p - 1, I) draw, and computes the
    positive definite completion of its entries on the graph.

    Args:
        p: The number of variables.
        rng: The random number generator.
        q: The probability that each pair is an edge, in [0, 1].
        df: The degrees of freedom.

    Returns:
        A concentration matrix of shape (p, p).

    Raises:
        StudyError: If the completion does not converge.
    """
    graph = to_matrix(rng.random(count_pairs(p)) < q, p)
    below_diagonal, diagonal = draw_bartlett_factors(p, df + p - 1, 1, rng, rng)
    (root,) = compute_inverse_scatter_roots(np.eye(p)[None], below_diagonal, diagonal)
    covariance = root.T @ root
    correlation = scale_to_unit_diagonal(covariance)
    completion = correlation.copy()
    if not refit_covariance(correlation, graph, completion, COMPLETION_TOLERANCE):
        raise StudyError(f"The G-Wishart sampler did not converge with df = {df:g}. Increase `df`")
    scale = np.sqrt(covariance.diagonal())
    is_nonzero = graph | np.eye(p, dtype=bool)
    return np.linalg.inv(completion) / np.outer(scale, scale) * is_nonzero
