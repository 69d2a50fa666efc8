"""Test the page of `select` in a browser."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from browser import find_print_overflow, open_page
from ggmstudy import select
from helpers import run_builtin, run_command
from selection.helpers import DATA, draw_family_data

pytestmark = pytest.mark.slow
LONG_NAME = "I_often_find_it_hard_" * 5
DESKTOP_WIDTH = 1100
PHONE_WIDTH = 360


@pytest.fixture(scope="module")
def questionnaire():
    data = draw_family_data("random", 25, 0.3, 3000)
    return select(data.rename(columns={"item 3": LONG_NAME, "item 4": "=A1"}))


def open_result(result, width=DESKTOP_WIDTH, has_scripts=True):
    *_, page_path = result.save("out")
    return open_page(page_path.resolve(), width, has_scripts)


def get_listed_pairs(page, row_selector="tr"):
    return page.locator(f"#pairs tbody {row_selector} td:first-child").all_text_contents()


def format_pairs(edges):
    return list(edges.a + " – " + edges.b)


def test_table_lists_every_pair_with_or_without_scripts(questionnaire):
    edges = questionnaire.edges
    assert edges.selected.sum() > 60
    tables = []
    for has_scripts in (True, False):
        with open_result(questionnaire, has_scripts=has_scripts) as page:
            assert sorted(get_listed_pairs(page)) == sorted(format_pairs(edges))
            selected_pairs = get_listed_pairs(page, ".selected")
            assert set(selected_pairs) == set(format_pairs(edges.query("selected")))
            assert page.locator("#graph .edge").count() == edges.selected.sum()
            cells = page.locator("#pairs tbody td").all_text_contents()
            tables.append([cell.replace("e-0", "e-") for cell in cells])
            assert not find_print_overflow(page)
    assert np.mean(np.equal(*tables)) > 0.998  # single precision may change a last digit


def test_search_sort_highlight_and_download(questionnaire):
    edges = questionnaire.edges
    incident_edges = edges.query("selected and (a == '=A1' or b == '=A1')")
    with open_result(questionnaire) as page:
        page.fill("#search", "often, a1")
        assert get_listed_pairs(page) == [f"{LONG_NAME} – =A1"]

        page.fill("#search", "")
        page.get_by_role("button", name="Estimate").click()
        sorted_edges = edges.sort_values("partial_correlation", key=abs, ascending=False)
        assert get_listed_pairs(page) == format_pairs(sorted_edges)

        page.locator(".node[data-variable='4'] circle").click()
        page.check("#selected-only")
        assert set(get_listed_pairs(page)) == set(format_pairs(incident_edges))
        assert page.locator(".node:not(.faded)").count() == len(incident_edges) + 1

        with page.expect_download() as download:
            page.click("#download")
        downloaded = pd.read_csv(download.value.path())
    assert "'=A1" in {*downloaded.a, *downloaded.b}
    expected = sorted(incident_edges.partial_correlation)
    np.testing.assert_allclose(sorted(downloaded.estimate), expected, rtol=1e-5)


def test_table_fits_a_phone(questionnaire):
    with open_result(questionnaire, PHONE_WIDTH) as page:
        box = page.locator("#pairs").bounding_box()
        assert box["x"] + box["width"] <= PHONE_WIDTH
        assert page.locator("#pairs th", has_text="Adjusted").is_visible()


def test_search_finds_any_pair_of_500_variables():
    result = select(draw_family_data("lattice", 500, 0.0076, 1500), test="t")
    with open_result(result) as page:
        selected_pairs = get_listed_pairs(page, ".selected")
        assert set(selected_pairs) == set(format_pairs(result.edges.query("selected")))
        row_count = len(get_listed_pairs(page))
        page.click("#show-more")
        assert len(get_listed_pairs(page)) > row_count
        page.fill("#search", "item 123, item 499")
        assert get_listed_pairs(page) == ["item 123 – item 499"]
        assert not find_print_overflow(page)


def test_lasso_shows_its_weights_and_no_edge_test(study_directory):
    def run_and_read(*options):
        arguments = "ggmstudy", "select", "d.csv", *options, "--out", "out"
        output = run_command(study_directory, *arguments).stdout
        with open_page(Path("out/report.html").resolve(), DESKTOP_WIDTH) as page:
            return output, page.inner_text("main")

    DATA.to_csv("d.csv", index=False)
    default_text = "".join(run_and_read())
    output, page_text = run_and_read("--procedure", "ebic_glasso", "--param", "gamma=8")
    [weights] = run_builtin("ebic_glasso", DATA, gamma=8).weights
    assert not np.allclose(weights, run_builtin("ebic_glasso", DATA).weights)
    np.testing.assert_allclose(pd.read_csv("out/edges.csv").weight, weights, atol=1e-9)
    assert f"{np.abs(weights).max():.3f}" in page_text
    assert "gamma = 8" in page_text
    for phrase in ("edge test", "(auto)", "p-value"):
        assert phrase in default_text
        assert phrase not in output + page_text


def test_sets_match_the_sin_procedure():
    result = select(DATA.head(40), procedure="sin")
    counts, _ = np.histogram(result.edges.adjusted_p, [0, 0.05, 0.5, 1])
    assert counts.all()
    with open_result(result) as page:
        captions = page.locator("#sin-sets b").all_text_contents()
        letters = page.locator("#pairs tbody td:last-child").all_text_contents()
    assert [int(caption.split()[0]) for caption in captions] == counts.tolist()
    assert letters == np.repeat(["S", "I", "N"], counts).tolist()
