"""Compute the geometry of the page's SVG graph. Matplotlib would triple the command's run time.

Lengths are in pixels. Positions and sizes are complex numbers, as in `layout`.
"""

import textwrap
from dataclasses import dataclass
from unicodedata import east_asian_width

import networkx as nx
import numpy as np

from ggmstudy.selection.analysis import Selection
from ggmstudy.selection.layout import compute_layout

MAX_DRAWN_EDGES = 1500
MAX_CONNECTED_NODES = 500
MAX_ISOLATED_NODES = 120
_MAX_LINE_LENGTH = 18  # characters; labels wrap, so that a long one does not shrink the graph
_MAX_LINE_COUNT = 4
_CHARACTER_WIDTH = 7.6
_WIDE_CHARACTER_FACTOR = 1.75
_UPPER_CASE_FACTOR = 1.25
_LINE_HEIGHT = 15
_BOX_PADDING = complex(12, 22)
_CIRCLE_OFFSET = 10  # from the top of a node's box; the label is below the circle
_ISOLATED_NODE_MARGIN = 10
_PAGE_WIDTH = 760


@dataclass(frozen=True, kw_only=True)
class Node:
    """The centre of a variable's circle, and the lines of its label."""

    x: float
    y: float
    lines: list[str]


@dataclass(frozen=True, kw_only=True)
class Edge:
    """The indices of two variables, and their partial correlation (0 if it is not estimated)."""

    a: int
    b: int
    estimate: float


@dataclass(frozen=True, kw_only=True)
class Drawing:
    """The nodes by variable index, and the edges in drawing order, with the strongest on top."""

    nodes: dict[int, Node]
    edges: list[Edge]
    width: float
    height: float


def draw_graph(selection: Selection) -> Drawing:
    """Lay out the strongest selected edges, with the isolated variables in rows below them."""
    graph = _build_graph(selection)
    labels = [_wrap_label(name) for name in selection.dataset.names]
    sizes = np.array([_measure_label(lines) for lines in labels])
    connected_sizes = sizes[list(graph)]
    positions = compute_layout(graph, connected_sizes)
    if len(graph):
        top_left_corners = positions - connected_sizes / 2
        positions -= complex(top_left_corners.real.min(), top_left_corners.imag.min())
    bottom_right_corners = positions + connected_sizes / 2
    width = bottom_right_corners.real.max(initial=0)
    height = bottom_right_corners.imag.max(initial=0)
    centres = dict(zip(graph, positions, strict=True))

    x = 0.0
    y = height + _ISOLATED_NODE_MARGIN
    for variable in _list_isolated_variables(selection):
        size = sizes[variable]
        if x + size.real > max(width, _PAGE_WIDTH):
            x = 0
            y = height
        centres[variable] = complex(x, y) + size / 2
        x += size.real
        width = max(width, x)
        height = max(height, y + size.imag)

    nodes = {
        variable: Node(
            x=round(centre.real, 1),
            y=round(centre.imag - sizes[variable].imag / 2 + _CIRCLE_OFFSET, 1),
            lines=labels[variable],
        )
        for variable, centre in sorted(centres.items())
    }
    edges = [Edge(a=a, b=b, estimate=estimate) for a, b, estimate in graph.edges(data="estimate")]
    edges.sort(key=lambda edge: abs(edge.estimate))
    return Drawing(nodes=nodes, edges=edges, width=round(width), height=round(height))


def _build_graph(selection: Selection) -> nx.Graph:
    """Return the graph of the strongest edges, within the limits on edges and nodes."""
    a, b = selection.pair_indices
    estimates = np.nan_to_num(selection.estimates)
    graph = nx.Graph()
    for pair in selection.rank_edges()[:MAX_DRAWN_EDGES]:
        endpoints = int(a[pair]), int(b[pair])
        new_node_count = sum(endpoint not in graph for endpoint in endpoints)
        if len(graph) + new_node_count <= MAX_CONNECTED_NODES:
            graph.add_edge(*endpoints, estimate=float(estimates[pair]))
    return graph


def _list_isolated_variables(selection: Selection) -> list[int]:
    """Return the variables that have no selected edge, or none if they are too many to draw."""
    a, b = selection.pair_indices
    is_selected = selection.is_selected
    isolated = set(range(selection.dataset.p)) - {*a[is_selected], *b[is_selected]}
    return sorted(isolated) if len(isolated) <= MAX_ISOLATED_NODES else []


def _wrap_label(name: str) -> list[str]:
    lines = textwrap.wrap(name, _MAX_LINE_LENGTH, drop_whitespace=False)
    if len(lines) <= _MAX_LINE_COUNT:
        return lines
    return [*lines[: _MAX_LINE_COUNT - 2], "…", lines[-1]]


def _measure_label(lines: list[str]) -> complex:
    width = max(sum(map(_measure_character, line)) for line in lines)
    return complex(width, _LINE_HEIGHT * len(lines)) + _BOX_PADDING


def _measure_character(character: str) -> float:
    if east_asian_width(character) in ("W", "F") or character in "mwMW@%":
        return _CHARACTER_WIDTH * _WIDE_CHARACTER_FACTOR
    if character.isupper():
        return _CHARACTER_WIDTH * _UPPER_CASE_FACTOR
    return _CHARACTER_WIDTH
