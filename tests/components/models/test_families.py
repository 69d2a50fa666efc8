import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ggmstudy.components.models.families import (
    FAMILIES,
    count_default_edges,
    generate_family_matrix,
    generate_graded,
)
from ggmstudy.stats.pairs import compute_partial_correlations, count_pairs


def generate_graph(family, p, edge_count=None):
    q = (edge_count or count_default_edges(family, p)) / count_pairs(p)
    matrix = generate_family_matrix(p, np.random.default_rng(0), family, q, 0.2)
    return nx.from_numpy_array(matrix - np.eye(p))


def compute_max_degree(graph):
    return max(degree for _, degree in graph.degree)


@given(st.sampled_from(list(FAMILIES)), st.integers(2, 40), st.floats(0, 1), st.floats(0.01, 0.99))
def test_matrix_has_requested_density_and_uniform_strength(family, p, q, strength):
    edge_count = round(q * count_pairs(p))
    matrix = generate_family_matrix(p, np.random.default_rng(p), family, q, strength)
    magnitudes = np.abs(compute_partial_correlations(matrix))
    min_eigenvalue = np.linalg.eigvalsh(matrix)[0]
    assert np.count_nonzero(magnitudes) == edge_count
    assert len(set(magnitudes) - {0}) <= 1
    assert min_eigenvalue > 0.1 - 1e-9
    if edge_count:
        assert magnitudes.max() == strength or min_eigenvalue == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("family", "edge_count", "expected"),
    [
        ("chain", None, nx.path_graph(12)),
        ("lattice", None, nx.grid_2d_graph(5, 5)),
        ("band", 21, nx.power(nx.path_graph(12), 2)),
        ("hub", 9, nx.star_graph(9)),
        ("cluster", 30, nx.caveman_graph(3, 5)),
    ],
)
def test_graph_is_isomorphic_to_networkx_graph(family, edge_count, expected):
    assert nx.is_isomorphic(generate_graph(family, len(expected), edge_count), expected)


def test_scale_free_graph_has_higher_max_degree_than_random_graph():
    max_degrees = {family: compute_max_degree(generate_graph(family, 100)) for family in FAMILIES}
    assert max_degrees["scale_free"] > 1.5 * max_degrees["random"]


@pytest.mark.parametrize("p", [2, 3, 6, 16, 17])
def test_graded_edges_have_distinct_nonzero_strengths(p):
    partial_correlations = compute_partial_correlations(generate_graded(p, None, 0.5))
    assert len(set(partial_correlations) - {0}) == p // 2
