from pathlib import Path

import numpy as np
import pytest

from ggmstudy.components.models.generators import generate_table1
from ggmstudy.components.models.interface import compute_matrix_checksum
from ggmstudy.errors import StudyError
from helpers import SHARED, build_test_dag, make_config, needs_shared, plan_shards, simulate_study

pytestmark = pytest.mark.usefixtures("study_directory")
LETTERS = list("abcdefg")
FROM_ONE = list("1234567")
FROM_ZERO = list("0123456")


def plan_matrix_file(text):
    """Return the experiment whose model is a file that contains `text`."""
    Path("k.csv").write_text(text, newline="")
    (experiment,) = build_test_dag(make_config(model={"kind": "file", "path": "k.csv"})).experiments
    return experiment


def format_table1(separator=",", header=None, labels=None, decimal=".", is_triangular=False):
    lines = [separator.join(header)] if header else []
    for index, row in enumerate(generate_table1()):
        cells = [f"{value:g}".replace(".", decimal) for value in row]
        if is_triangular:
            cells = [cell if column <= index else "" for column, cell in enumerate(cells)]
        if labels:
            cells.insert(0, labels[index])
        lines.append(separator.join(cells))
    return "\n".join(lines) + "\n"


def save_chain_matrix(path, edge_count, delimiter=","):
    matrix = np.eye(3)
    for index in range(edge_count):
        matrix[index, index + 1] = matrix[index + 1, index] = 0.3
    np.savetxt(path, matrix, delimiter=delimiter)


FORMATS = {
    "header": format_table1(header=LETTERS),
    "header and labels": format_table1(header=["", *LETTERS], labels=LETTERS),
    "numbered rows": format_table1(header=["", *LETTERS], labels=FROM_ONE),
    "spaces": format_table1(" ", header=LETTERS, labels=LETTERS),
    "labels": format_table1(labels=LETTERS),
    "tabs": format_table1("\t", header=["Σ", *FROM_ONE], labels=FROM_ONE),
    "numbered from zero": format_table1(header=["", *FROM_ZERO], labels=FROM_ZERO),
    "decimal commas": format_table1(";", decimal=","),
    "triangle": format_table1(is_triangular=True),
    "ragged triangle": "\n".join(
        line.rstrip(",") for line in format_table1(is_triangular=True).splitlines()
    ),
    "labelled triangle": format_table1(header=["", *LETTERS], labels=LETTERS, is_triangular=True),
    "title and blank rows": "\ufeffOur pilot, 2026\r\n\r\n"
    + format_table1(header=LETTERS).replace("\n", "\r\n,,,,,,\r\n"),
}


@pytest.mark.parametrize("text", FORMATS.values(), ids=FORMATS)
def test_file_format_changes_neither_matrix_nor_shards(text):
    experiment = plan_matrix_file(text)
    (model,) = experiment.models.values()
    assert model.matrix_set.checksum == compute_matrix_checksum(generate_table1())
    assert experiment.shards.keys() == plan_matrix_file(format_table1()).shards.keys()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,0.5\n0.2,1\n", "not symmetric: row 1, column 2 is 0.5"),
        ("1,2.5\n2.5,1\n", "not positive definite"),
        ("1,0,0\n0,1,0\n", "not a square matrix"),
        ("1,0,0\n0,1,x\n0,0,1\n", "line 2 .*column 3: 'x' is not a number"),
        ("1,0.1,<0.2\n0.1,1,<0.3\n-0.2,-0.3,1\n", "line 1 .*column 3: '<0.2' is not a number"),
    ],
)
def test_invalid_matrix_is_rejected(text, message):
    with pytest.raises(StudyError, match=message):
        plan_matrix_file(text)


def test_directory_gives_one_matrix_per_file_in_natural_order():
    Path("ks").mkdir()
    save_chain_matrix("ks/k1.csv", edge_count=0)
    save_chain_matrix("ks/k2.CSV", edge_count=1)
    save_chain_matrix("ks/k10.tsv", edge_count=2, delimiter="\t")
    save_chain_matrix("ks/.hidden.csv", edge_count=1)
    Path("ks/README.md").write_text("Three matrices")
    settings = make_config(model={"kind": "file", "path": "ks"})
    assert list(simulate_study(settings)["models"].edges) == [0, 1, 2]

    shard_paths = plan_shards(settings).keys()
    save_chain_matrix("ks/k3.csv", edge_count=0)
    assert shard_paths.isdisjoint(plan_shards(settings))

    np.savetxt("ks/k4.csv", np.eye(4), delimiter=",")
    with pytest.raises(StudyError, match=r"k4.csv has 4 variables, but ks/k1.csv has 3"):
        build_test_dag(settings)


def count_true_edges(path, **keys):
    settings = make_config(2, model={"kind": "file", "path": str(path), **keys}, n=100)
    return simulate_study(settings)["models"].edges.item()


def save_table1_with_residue(size, scale=1):
    matrix = generate_table1()
    np.savetxt("k.csv", scale * np.where(matrix == 0, size, matrix), delimiter=",")
    return "k.csv"


@pytest.mark.parametrize("scale", [1e-8, 1, 1e8])
def test_residue_is_not_an_edge_at_any_scale(scale):
    assert count_true_edges(save_table1_with_residue(1e-7, scale)) == 9


@needs_shared
def test_residue_of_a_sampler_is_not_an_edge():
    assert count_true_edges(SHARED / "data/reported/sampler_residue.csv") == 39


def test_ambiguous_residue_requires_a_threshold():
    path = save_table1_with_residue(2e-5)
    with pytest.raises(StudyError, match=r"12 of its 21 .* at most 2.0e-05.*set `threshold`"):
        count_true_edges(path)
    assert count_true_edges(path, threshold=1e-4) == 9
    assert count_true_edges(path, threshold=0) == 21
