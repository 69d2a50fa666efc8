"""Trees whose partial correlations are all positive, as those of a symptom scale usually are."""

import numpy as np
from numpy.random import Generator

from ggmstudy.stats.pairs import Array


def generate_chain(p: int, rng: Generator, strength: float) -> Array:
    """Generate a path with the partial correlation `strength` < 0.5. `rng` is not used."""
    return np.eye(p) - strength * (np.eye(p, k=1) + np.eye(p, k=-1))


def generate_stars(p: int, rng: Generator, strength: float, leaves: int) -> Array:
    """Generate disjoint stars of `leaves` edges. `strength` < 1 / √leaves. `rng` is not used."""
    nodes = np.arange(p)
    hubs = nodes - nodes % (leaves + 1)
    matrix = np.zeros((p, p))
    matrix[nodes, hubs] = matrix[hubs, nodes] = -strength
    np.fill_diagonal(matrix, 1)
    return matrix
