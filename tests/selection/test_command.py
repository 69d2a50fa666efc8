"""Test `ggmstudy select` and `ggmstudy plan` as commands."""

from pathlib import Path

import networkx as nx
import pandas as pd
import pytest

from browser import open_page
from ggmstudy import select
from helpers import assert_no_traceback, run_command
from selection.helpers import DATA, IS_MISSING, ROUNDED_DATA, write_text

pytestmark = pytest.mark.slow
SPECIAL_NAMES = [
    "p44/42",
    "<b>x</b>",
    "=A1",
    "a, b",
    "é & 'ü'",
    "NA",
    "a very long name " * 3 + "!",
]


def run_ggmstudy(*arguments, **options):
    return run_command(Path.cwd(), "ggmstudy", *arguments, **options).stdout


def test_plugin_runs_by_configured_name_and_by_entry_point():
    run_ggmstudy("init", ".")
    write_text("def select_edges(sample):\n    return sample.p_values <= 0.5\n", "raw.py")
    p_values = select(DATA).edges.p_value
    expected_by_name = {"mine": 42 * p_values <= 0.05, "raw.py:select_edges": p_values <= 0.5}
    for name, expected in expected_by_name.items():
        run_ggmstudy("select", "data.csv", "--out", "out", "--procedure", name)
        assert pd.read_csv("out/edges.csv").selected.equals(expected)


@pytest.mark.parametrize("width", [1200, 380])
def test_special_characters_in_names_are_escaped_in_every_file(width):
    DATA.set_axis(SPECIAL_NAMES, axis=1).to_csv("<i>d.csv", index=False)
    run_ggmstudy("select", "<i>d.csv", "--out", "a b")

    edges = pd.read_csv("a b/edges.csv", keep_default_na=False)
    header = "a,b,partial_correlation,lower,upper,p_value,log10_p,adjusted_p,selected"
    assert list(edges) == header.split(",")
    assert list(edges.a.unique()) == [name.replace("=", "'=") for name in SPECIAL_NAMES[:-1]]

    graph = nx.read_graphml("a b/graph.graphml")
    expected_labels = {f"n{index}": name for index, name in enumerate(SPECIAL_NAMES)}
    assert dict(graph.nodes(data="label")) == expected_labels
    assert len(graph.edges) == select(DATA).edges.selected.sum()

    with open_page(Path("a b/report.html").resolve(), width) as page:
        labels = page.locator("#graph text")
        assert sorted(labels.all_text_contents()) == sorted(SPECIAL_NAMES)
        graph_box = page.locator("#graph").bounding_box()
        for label in labels.all():
            box = label.bounding_box()
            assert graph_box["x"] <= box["x"] <= graph_box["x"] + graph_box["width"] - box["width"]


def test_input_file_is_not_overwritten():
    DATA.to_csv("edges.csv", index=False)
    output = run_ggmstudy("select", "edges.csv", "--out", ".", expect_success=False)
    assert "edges.csv was not written by `select`" in output
    assert "with --out." in output
    assert pd.read_csv("edges.csv").equals(DATA)
    assert_no_traceback(output)


def test_suggested_flag_declares_a_missing_word():
    path = write_text(ROUNDED_DATA.mask(IS_MISSING).to_csv(index=False, na_rep="refused"))
    assert "pass --missing refused if" in run_ggmstudy("select", path, expect_success=False)
    output = run_ggmstudy("select", path, "--missing", "-99,refused")
    assert f"includes {IS_MISSING.any(axis=1).sum()} observations with missing values" in output


def test_error_names_flags_and_preserves_the_column_name():
    path = write_text(DATA.assign(**{"`alpha`": range(200)}).to_csv(index=False))
    output = run_ggmstudy("select", path, expect_success=False)
    assert "Column '`alpha`' looks like" in output
    assert "--exclude '`alpha`'" in output


def test_given_flag_conditions_on_a_covariate():
    path = write_text(DATA.assign(site=["a", "b"] * 100).to_csv(index=False))
    output = run_ggmstudy("select", path, "--given", "site", "--out", "out")
    assert "adjusted for site (a factor with 2 levels)" in output


def test_plan_error_names_the_flag():
    assert "--rho must be" in run_ggmstudy("plan", "--p", 5, "--rho", 0, expect_success=False)


def test_select_imports_only_the_libraries_that_it_uses():
    path = write_text(DATA.to_csv(index=False))
    output = run_ggmstudy("select", path, "--out", "out", env={"PYTHONPROFILEIMPORTTIME": "1"})
    modules = {line.rpartition("|")[2].strip() for line in output.splitlines()}
    assert "networkx" in modules
    slow_modules = {"pandas", "matplotlib", "scipy.stats", "numba", "ruamel.yaml", "snakemake"}
    assert not modules & slow_modules
