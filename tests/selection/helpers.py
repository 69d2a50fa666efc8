"""Data sets and assertions that the tests of `select` share."""

from pathlib import Path

import numpy as np
import pandas as pd

from ggmstudy import select
from ggmstudy.components.models.families import generate_family_matrix
from ggmstudy.selection.summary import summarize_selection
from helpers import ROOT, draw_gaussian_data

DATA = pd.read_csv(ROOT / "examples/data.csv")  # 200 Gaussian observations of x1 to x7
ROUNDED_DATA = DATA.round(2)
LIKERT_DATA = (ROUNDED_DATA / ROUNDED_DATA.std()).round().clip(-2, 2).astype(int) + 3
IS_MISSING = pd.DataFrame(np.random.default_rng(0).random(DATA.shape) < 0.02, columns=DATA.columns)
HEAVY_TAILED_DATA = DATA.div(np.sqrt(np.random.default_rng(0).chisquare(3, len(DATA))), axis=0)
CHAIN_CONCENTRATION = generate_family_matrix(60, np.random.default_rng(0), "chain", 2 / 60, 0.45)
HIGH_DIMENSIONAL_DATA = draw_gaussian_data(CHAIN_CONCENTRATION, 50)


def write_text(text, name="d.csv"):
    """Write a file in the working directory, and return its name."""
    Path(name).write_text(text, newline="")
    return name


def draw_family_data(family, p, q, n):
    concentration = generate_family_matrix(p, np.random.default_rng(0), family, q, 0.3)
    return pd.DataFrame(draw_gaussian_data(concentration, n)).add_prefix("item ")


def summarize_data(data, **options):
    return summarize_selection(select(data, **options).selection)


def list_violations(summary):
    return [diagnostic.violation for diagnostic in summary.diagnostics if diagnostic.is_detected]


def get_selected_pairs(result):
    edges = result.edges.query("selected")
    return set(zip(edges.a, edges.b, strict=True))


def assert_same_edges(result, expected, rtol=1e-8):
    pd.testing.assert_frame_equal(result.edges, expected.edges, rtol=rtol)


def assert_reads_as(data, expected_data, **options):
    """Assert that the t test agrees on both inputs, and return the printed summary of the first."""
    result = select(data, test="t", **options)
    assert_same_edges(result, select(expected_data, test="t"), rtol=1e-6)
    return str(result)
