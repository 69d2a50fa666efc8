"""Test `select` on the reference files in ../shared/data, some of which have results from R."""

import numpy as np
import pytest

from ggmstudy import StudyError, select
from ggmstudy.selection.columns import ExclusionReason
from helpers import SHARED, needs_shared, read_shared_data
from selection.helpers import get_selected_pairs

pytestmark = needs_shared
MATRIX_SAMPLE_SIZES = {"fowlbones": 276, "anger": 684, "hiv": 107}


def select_file(name, **options):
    [path] = (path for path in (SHARED / "data").glob(f"{name}.*") if len(path.suffixes) == 1)
    return select(path, **options)


@pytest.mark.parametrize("name", ["marks", "bodyfat", "sachs", "isoprenoid", *MATRIX_SAMPLE_SIZES])
def test_t_test_and_adjustments_match_r(name):
    expected = read_shared_data(f"{name}.expected").merge(read_shared_data(f"{name}.sidak"))
    for adjust in ["bonferroni", "holm", "hochberg", "bh", "by", "sidak", "holm_sidak"]:
        edges = select_file(name, n=MATRIX_SAMPLE_SIZES.get(name), test="t", adjust=adjust).edges
        np.testing.assert_allclose(edges.adjusted_p, expected[adjust], rtol=1e-9)
    assert edges[["a", "b"]].equals(expected[["a", "b"]])
    np.testing.assert_allclose(
        edges.partial_correlation, expected.partial_correlation, rtol=0, atol=1e-12
    )
    for column in ["p_value", "log10_p"]:
        np.testing.assert_allclose(edges[column], expected[column], rtol=1e-9)


def test_shrinkage_matches_r_on_high_dimensional_data():
    edges = select_file("nutrimouse", procedure="shrinkage", scores=False).edges
    expected = read_shared_data("nutrimouse.shrink").partial_correlation
    np.testing.assert_allclose(edges.partial_correlation, expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "exclusions"),
    [("scale_big", {}), ("scale_small", {}), ("id_text", {"id": ExclusionReason.NOT_NUMERIC})],
)
def test_variant_of_marks_gives_the_same_p_values(name, exclusions):
    expected = select(read_shared_data("marks")).edges.p_value
    np.testing.assert_allclose(select_file(f"awkward/{name}").edges.p_value, expected, rtol=1e-9)
    result = select_file(f"awkward/{name}", test="t")
    expected = read_shared_data("marks.expected").p_value
    np.testing.assert_allclose(result.edges.p_value, expected, rtol=1e-9)
    assert result.selection.dataset.exclusions == exclusions


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("id_num", r"`exclude=\['id'\]`.*`keep=\['id'\]`"),
        ("constant", "'k'"),
        ("duplicate", "Columns 'algebra' and 'dup' are"),
        ("total", "'mechanics', 'vectors', 'algebra', 'analysis', 'statistics' and 'total'"),
        ("n_eq_p", "p = 5, but n = 5.*ebic_glasso"),
        ("n_lt_p", "p = 5, but n = 4.*ebic_glasso"),
    ],
)
def test_invalid_variant_of_marks_is_rejected(name, message):
    with pytest.raises(StudyError, match=message):
        select_file(f"awkward/{name}")


def test_kept_identifier_is_analysed():
    assert select_file("awkward/id_num", keep="id", test="t").edges.selected.sum() == 8


def test_incomplete_observations_are_dropped_only_by_the_t_test():
    result = select_file("awkward/na", test="t")
    assert result.edges.equals(select(read_shared_data("awkward/na").dropna(), test="t").edges)
    assert "Missing values excluded 20 of 88 observations" in str(result)
    assert "includes 20 observations with missing values" in str(select_file("awkward/na"))


@pytest.mark.parametrize("procedure", ["shrinkage", "ebic_glasso", "neighbourhood"])
def test_high_dimensional_estimates_are_correlations(procedure):
    edges = select_file("awkward/n_lt_p", procedure=procedure).edges
    assert edges.partial_correlation.between(-1, 1).all()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("code_minus99", {}, "-99 occurs"),
        ("total_of_rounded", {}, "'a', 'b', 'c', 'd' and 'total'"),
        ("duplicate_rows", {}, "Only 6 of 12 observations are distinct"),
        ("matrix_alphas", {"n": 400}, "reliabilities or variances"),
        ("matrix_spss", {}, "matrix, not observations"),
        ("repeated_subjects", {}, r"`given=\['subject'\]`"),
    ],
)
def test_misleading_export_is_rejected(name, options, message):
    with pytest.raises(StudyError, match=message):
        select_file(f"as-saved/{name}", test="t", **options)


@pytest.mark.parametrize(
    ("name", "options", "phrases", "estimates"),
    [
        ("code_minus99", {"missing": -99}, ["170 obs", "selects 0 of"], {("q1", "q2"): -0.137}),
        ("stata_dot_a", {}, ["199 observations"], {}),
        ("planned_missing", {"test": None}, ["observations with missing values"], {}),
        ("total_of_rounded", {"exclude": "total"}, ["selects 0 of"], {}),
        ("negatives_in_brackets", {}, [], {("weight", "income"): 0.516}),
        ("two_header_rows", {}, ["40 observations", "Line 2 holds labels"], {}),
        ("later_sheet", {}, [], {("weight", "income"): 0.516}),
        ("genes_in_rows", {}, ["variables are s0, s1"], {}),
        (
            "genes_in_rows",
            {"transpose": True, "test": "desparsified"},
            ["30 observations of 40 variables"],
            {},
        ),
        ("matrix_apa", {"n": 400}, ["selects 3 of"], {("Sleep", "Mood"): 0.443}),
        ("matrix_nodiag", {"n": 400}, ["selects 3 of"], {("Stress", "Sleep"): 0.515}),
        ("matrix_spss", {"n": 400}, ["selects 2 of 3"], {}),
        ("repeated_subjects", {"given": "subject"}, ["selects 0 of"], {}),
        ("site_text", {"given": "site"}, [], {("a", "b"): 0.106}),
        ("site_coded", {"given": "site"}, [], {("a", "b"): 0.106}),
        ("rare_binary", {}, ["selects 2 of"], {("age", "bp"): 0.498, ("bp", "chol"): 0.549}),
        ("rare_binary", {"test": None, "procedure": "ebic_glasso"}, ["age -- bp"], {}),
        ("skewed_wide", {"test": None, "procedure": "shrinkage"}, ["(FDR) may exceed"], {}),
    ],
)
def test_export_gives_the_reference_result(name, options, phrases, estimates):
    result = select_file(f"as-saved/{name}", **({"test": "t"} | options))
    for phrase in phrases:
        assert phrase in str(result)
    partial_correlations = result.edges.set_index(["a", "b"]).partial_correlation
    for pair, expected in estimates.items():
        assert round(partial_correlations[pair], 3) == expected


def test_default_test_handles_a_rare_binary_variable():
    result = select_file("as-saved/rare_binary")
    assert get_selected_pairs(result) == {("age", "bp"), ("bp", "chol")}


def test_default_test_recovers_a_chain_under_planned_missingness():
    edges = select_file("as-saved/planned_missing").edges.nlargest(5, "partial_correlation")
    assert (edges.b.str[1:].astype(int) - edges.a.str[1:].astype(int) == 1).all()


def test_default_intervals_agree_with_p_values():
    edges = select_file("as-saved/interval_vs_p").edges
    assert not edges.selected.any()
    assert (edges.lower * edges.upper > 0).equals(edges.p_value < 0.05)
