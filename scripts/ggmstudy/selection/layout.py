"""Lay out a graph so that adjacent nodes are close and no two labels overlap.

A position is the complex number x + iy, and a size is width + i height, both in pixels.
"""

import networkx as nx
import numpy as np

from ggmstudy.stats.pairs import Array

EDGE_LENGTH = 90.0  # pixels
_STRESS_ITERATIONS = 80
_JITTER_SCALE = 0.05  # in edge lengths; it separates nodes that have the same neighbours
_EXPANSION_FACTOR = 1.01  # for each round of overlap removal, which guarantees termination


def compute_layout(graph: nx.Graph, sizes: Array) -> Array:
    """Return the centre of each node's box, given the boxes' `sizes` in the graph's node order."""
    if len(graph) < 2:
        return np.zeros(len(graph), complex)
    positions = _minimize_stress(_compute_graph_distances(graph)) * EDGE_LENGTH
    min_separations = (sizes[:, None] + sizes) / 2
    while _remove_overlaps(positions, min_separations):
        positions *= _EXPANSION_FACTOR
    return positions


def _compute_graph_distances(graph: nx.Graph) -> Array:
    """Return the path lengths. Two components are separated by about the sum of their radii."""
    distances = np.full((len(graph), len(graph)), np.nan, np.float32)
    index_by_node = {node: index for index, node in enumerate(graph)}
    for node, lengths in nx.all_pairs_shortest_path_length(graph):
        targets = [index_by_node[target] for target in lengths]
        distances[index_by_node[node], targets] = list(lengths.values())
    radii = np.nanmax(distances, axis=1) / 2
    component_distances = np.maximum(radii[:, None] + radii + 0.5, np.sqrt(len(graph)) / 3)
    return np.where(np.isnan(distances), component_distances, distances).astype(np.float32)


def _minimize_stress(distances: Array) -> Array:
    """Apply classical scaling, then stress majorisation (Gansner, Koren and North, 2004)."""
    squares = distances**2
    centred = squares - squares.mean(axis=0) - squares.mean(axis=1, keepdims=True) + squares.mean()
    eigenvalues, eigenvectors = np.linalg.eigh(-centred / 2)
    leading = [-1, -2]
    jitter = np.random.default_rng(0).normal(0, _JITTER_SCALE, (len(distances), 2))
    points = eigenvectors[:, leading] * np.sqrt(np.abs(eigenvalues[leading])) + jitter
    points = points.astype(np.float32)

    weights = np.divide(1, squares, out=np.zeros_like(squares), where=squares > 0)
    weights /= weights.sum(axis=1, keepdims=True)
    weighted_distances = weights * distances
    for _ in range(_STRESS_ITERATIONS):
        dx, dy = (np.subtract.outer(axis, axis) for axis in points.T.copy())
        ratios = weighted_distances / np.sqrt(dx * dx + dy * dy + 1e-9)
        updated = (weights - ratios) @ points + ratios.sum(axis=1, keepdims=True) * points
        points = (points + 3 * updated) / 4  # without damping, a two-node graph oscillates
    return points[:, 0].astype(float) + 1j * points[:, 1]


def _remove_overlaps(positions: Array, min_separations: Array) -> bool:
    """Move overlapping boxes apart in place, along the shorter axis. Return True if any moved."""
    vertical_distances = np.abs(np.subtract.outer(positions.imag, positions.imag))
    i, j = np.nonzero(vertical_distances < min_separations.imag)
    offsets = positions[i] - positions[j]
    required = min_separations[i, j]
    x_overlaps = required.real - np.abs(offsets.real)
    y_overlaps = required.imag - np.abs(offsets.imag)
    offsets += (1e-6 + 1e-6j) * np.sign(i - j)  # coincident boxes move in opposite directions
    shifts = np.where(
        x_overlaps < y_overlaps,
        np.sign(offsets.real) * (x_overlaps + 1),
        1j * np.sign(offsets.imag) * (y_overlaps + 1),
    )
    is_overlapping = (x_overlaps > 0) & (i != j)
    np.add.at(positions, i[is_overlapping], shifts[is_overlapping] / 2)
    return bool(is_overlapping.any())
