from itertools import combinations

import numpy as np

from ggmstudy import select
from ggmstudy.selection.drawing import draw_graph
from selection.helpers import draw_family_data

CLUSTER_DATA = draw_family_data("cluster", 30, 60 / 435, 2000).sample(
    frac=1, axis=1, random_state=0
)


def test_adjacent_nodes_are_close_and_no_nodes_overlap():
    drawing = draw_graph(select(CLUSTER_DATA).selection)
    positions = {variable: complex(node.x, node.y) for variable, node in drawing.nodes.items()}
    distances = [abs(a - b) for a, b in combinations(positions.values(), 2)]
    edge_lengths = [abs(positions[edge.a] - positions[edge.b]) for edge in drawing.edges]
    assert np.mean(edge_lengths) < np.mean(distances) / 2
    assert min(distances) > 30


def test_long_label_wraps():
    width = draw_graph(select(CLUSTER_DATA).selection).width
    renamed_data = CLUSTER_DATA.rename(columns={"item 0": "word " * 60})
    assert draw_graph(select(renamed_data).selection).width < 1.3 * width
