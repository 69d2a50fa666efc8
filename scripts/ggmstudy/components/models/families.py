"""Models with a structured graph: chains, bands, hubs, clusters, lattices and others.

A graph family assigns an integer priority to every pair. The pairs with the lowest values become
edges, and ties are broken at random, so that a family can have any number of edges.
"""

from collections.abc import Callable
from math import ceil, sqrt

import numpy as np
from numpy.random import Generator
lazy import networkx as nx  # Planning imports this module, and must start quickly.

from ggmstudy.components.models.interface import MIN_EIGENVALUE, compute_edge_count
from ggmstudy.stats.pairs import Array, count_pairs, get_pair_indices, to_matrix

# Maps p, the number of edges and a generator to priorities of shape (pair_count,).
type PairRanking = Callable[[int, int, Generator], Array]

NODES_PER_HUB = 10
NODES_PER_CLUSTER = 5


def generate_family_matrix(p: int, rng: Generator, family: str, q: float, strength: float) -> Array:
    """Generate a matrix whose edges have equal absolute partial correlations and random signs.

    Args:
        p: The number of variables.
        rng: The random number generator.
        family: A key of FAMILIES.
        q: The fraction of the pairs that are edges, in [0, 1].
        strength: The absolute partial correlation, in (0, 1). It is reduced if the smallest
            eigenvalue would otherwise be below MIN_EIGENVALUE.

    Returns:
        A concentration matrix of shape (p, p), with a unit diagonal.
    """
    edge_count = compute_edge_count(p, q)
    priorities = FAMILIES[family](p, edge_count, rng) + rng.random(count_pairs(p))
    signs = np.zeros(count_pairs(p))
    signs[np.argsort(priorities)[:edge_count]] = rng.choice([-1, 1], edge_count)
    signed_adjacency = to_matrix(signs, p)
    max_strength = (1 - MIN_EIGENVALUE) / max(-np.linalg.eigvalsh(signed_adjacency)[0], 1)
    return np.eye(p) + min(strength, max_strength) * signed_adjacency


def generate_graded(p: int, rng: Generator, strength: float) -> Array:
    """Generate p // 2 disjoint edges with partial correlations from -`strength` to `strength`.

    The values are spaced quadratically, so they are densest near zero. `rng` is not used.
    """
    edge_count = p // 2
    # A grid with an even number of points does not contain zero.
    grid = np.linspace(-1, 1, edge_count + edge_count % 2)[:edge_count]
    nodes = 2 * np.arange(edge_count)
    matrix = np.eye(p)
    matrix[nodes, nodes + 1] = matrix[nodes + 1, nodes] = -strength * grid * np.abs(grid)
    return matrix


def generate_common_factor(p: int, rng: Generator, loading: float) -> Array:
    """Generate a star whose centre, the first variable, has correlation `loading` with each leaf.

    `loading` is in (-1, 1). `rng` is not used.
    """
    root = np.eye(p)
    root[1:, 0] = -loading
    root[1:] /= sqrt(1 - loading**2)
    return root.T @ root


def count_default_edges(family: str, p: int) -> int:
    """Return the number of edges when `q` is omitted: p - 1 for a chain, or else the lattice's."""
    if family == "chain":
        return p - 1
    return int(np.count_nonzero(_mark_lattice_edges(p)))


def _rank_band_pairs(p: int, edge_count: int, rng: Generator) -> Array:
    i, j = get_pair_indices(p)
    return j - i


def _rank_hub_pairs(p: int, edge_count: int, rng: Generator) -> Array:
    """Join each other node to one hub, then to a second, and so on. The first nodes are hubs."""
    i, j = get_pair_indices(p)
    hub_count = ceil(p / NODES_PER_HUB)
    priorities = (j - i) % hub_count
    priorities[j < hub_count] = hub_count  # two hubs
    priorities[i >= hub_count] = hub_count + 1  # no hub
    return priorities


def _rank_cluster_pairs(p: int, edge_count: int, rng: Generator) -> Array:
    i, j = get_pair_indices(p)
    return i // NODES_PER_CLUSTER != j // NODES_PER_CLUSTER


def _rank_scale_free_pairs(p: int, edge_count: int, rng: Generator) -> Array:
    """Prefer the edges of the sparsest Barabási-Albert graph with at least `edge_count` edges."""
    sufficient_degrees = (m for m in range(1, p) if m * (p - m) >= edge_count)
    edges_per_node = next(sufficient_degrees, max(p // 2, 1))
    graph = nx.barabasi_albert_graph(p, edges_per_node, seed=int(rng.integers(2**32)))
    return 1 - nx.to_numpy_array(graph, range(p))[get_pair_indices(p)]


def _rank_lattice_pairs(p: int, edge_count: int, rng: Generator) -> Array:
    return ~_mark_lattice_edges(p)


def _rank_random_pairs(p: int, edge_count: int, rng: Generator) -> Array:
    return np.zeros(count_pairs(p))


def _mark_lattice_edges(p: int) -> Array:
    """Return True for the pairs that are adjacent in a square grid, filled row by row."""
    i, j = get_pair_indices(p)
    width = ceil(sqrt(p))
    return (j - i == width) | ((j - i == 1) & (j % width > 0))


FAMILIES: dict[str, PairRanking] = {
    "chain": _rank_band_pairs,
    "band": _rank_band_pairs,
    "hub": _rank_hub_pairs,
    "cluster": _rank_cluster_pairs,
    "scale_free": _rank_scale_free_pairs,
    "lattice": _rank_lattice_pairs,
    "random": _rank_random_pairs,
}
FIXED_DENSITY = ("chain", "lattice")  # the families whose number of edges depends only on p
