"""The report page, in a browser."""

import re

import numpy as np
import pandas as pd
import pytest

from browser import find_print_overflow, open_page
from helpers import (
    PAPER_PROCEDURES,
    make_experiment,
    read_table,
    run_command,
    run_study,
    write_config,
)

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("report")]
DESKTOP_WIDTH = 1200
PHONE_WIDTH = 380


def open_report(study_directory, width=DESKTOP_WIDTH):
    return open_page(study_directory / "results/report.html", width)


def download_file(page, button):
    with page.expect_download() as download:
        button.click()
    return download.value.path()


@pytest.mark.parametrize("width", [1400, PHONE_WIDTH])
def test_report_shows_every_figure_and_paper_item(default_study, width):
    figures = pd.read_csv(default_study / "results/figures/index.csv")
    with open_report(default_study, width) as page:
        is_drawn = page.evaluate(
            "[...document.images].map(image => image.naturalWidth > 0 && image.height > 100)"
        )
        text = page.evaluate("document.body.textContent")
    assert is_drawn == [True] * len(figures)
    assert all(f"Table {number}." in text for number in range(1, 8))
    assert all(f"Figure {number}." in text for number in range(1, 6))
    assert not re.search(r"\bnan\b|\bNone\b|\binf\b", text)
    assert (default_study / "results/report.html").stat().st_size < 8_000_000
    for path in figures.path:
        assert (default_study / path).with_suffix(".pdf").read_bytes().startswith(b"%PDF")


def test_findings_claims_and_guide_link_to_their_evidence(default_study):
    with open_report(default_study) as page:
        headings = page.locator("h2").all_inner_texts()
        assert headings[:3] == ["What was replicated", "Which procedure to use", "Findings"]
        findings = page.locator("#findings + ol > li").all()
        claims = page.locator("#table-claims td + td + td").all()
        guide_cells = page.locator(".guide td + td").all()[::7]
        assert 0 < len(findings) <= 6
        assert claims and guide_cells
        for element in [*findings, *claims, *guide_cells]:
            element.locator("a").last.click()
            target = page.locator(":target")
            assert target.evaluate("target => target.matches('figure, details[open], figure tr')")
            assert -5 < target.bounding_box()["y"] < 900


def test_save_buttons_download_the_exported_files(default_study):
    with open_report(default_study) as page:
        for anchor, button_text, path in [
            ("table-table6", "Save CSV", "results/tables/table6.csv"),
            ("table-guide", "Save LaTeX", "results/tables/guide.tex"),
            ("figure-figure2", "Save SVG", "results/figures/figure2.svg"),
        ]:
            saved_path = download_file(page, page.locator(f"#{anchor}").get_by_text(button_text))
            assert saved_path.read_bytes() == (default_study / path).read_bytes()


def test_explorer_ranks_procedures_and_saves_the_ranking(default_study):
    rows = read_table(default_study).query(
        "experiment == 'procedures' and metric == 'sensitivity' and q == 0.3 and n == 500"
    )
    labels = read_table(default_study, "procedures").set_index("procedure").label
    with open_report(default_study) as page:
        page.select_option("#experiment", label="procedures: Every procedure on the same samples")
        page.select_option("#measure", label="Sensitivity")
        page.select_option("#setting", label="shifted, p = 25, q = 0.3, n = 500, gaussian, α = 0.1")
        assert page.locator("#ranking .dot").count() == len(rows)
        ranking = pd.read_csv(download_file(page, page.locator("#save-ranking")))
        assert page.locator("#ranking td.text").all_inner_texts() == list(ranking.procedure)
        printed_verdicts = page.locator("#ranking td:last-child").all_inner_texts()
    assert ranking.estimate.is_monotonic_decreasing
    expected = rows.set_index(rows.procedure.map(labels)).estimate[ranking.procedure]
    np.testing.assert_allclose(ranking.estimate, expected, rtol=1e-5)
    verdict_labels = {"kept": "controlled", "undecided": "inconclusive", "broken": "exceeded"}
    assert ranking.promise.notna().any()
    assert printed_verdicts == list(ranking.promise.map(verdict_labels).fillna("–"))


def test_phone_keeps_row_labels_in_view_and_print_clips_nothing(default_study):
    with open_report(default_study, PHONE_WIDTH) as page:
        container = page.locator("#table-table6 .scroll")
        container.evaluate("element => { element.scrollIntoView(); element.scrollLeft = 1000 }")
        assert container.evaluate("element => element.scrollLeft") > 50
        label_x = container.locator("td").first.bounding_box()["x"]
        assert label_x == pytest.approx(container.bounding_box()["x"], abs=2)
        page.get_by_role("link", name="Contents").click()
        assert 0 <= page.locator("nav").bounding_box()["y"] < 100
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        assert (
            page.locator(".collapsible[open]").count() == page.locator(".collapsible").count() > 0
        )
        assert not find_print_overflow(page)


def test_item_lineage_lists_only_its_inputs_and_matches_trace(default_study):
    trace = run_command(default_study, "ggmstudy", "trace", "results/tables/table6.csv").stdout
    shards = re.findall(r"^results/shards/.*", trace, re.MULTILINE)
    assert len(shards) == 5
    assert all("_q0.6_" in path and "/holm_sidak-" in path for path in shards)
    assert "report/published.csv" in trace
    assert len(trace.splitlines()) < 35
    with open_report(default_study) as page:
        lineage = page.locator("#table-table6 .lineage").text_content()
        auc_lineage = page.locator("#table-auc .lineage").text_content()
    assert "published.csv" in lineage
    assert "published.csv" not in auc_lineage
    assert re.findall(r"results/shards/\S+npz", lineage) == shards
    seeds = set(re.findall(r"seed (\d+)", trace))
    assert len(seeds) > len(shards)
    assert set(re.findall(r"seed (\d+)", lineage)) == seeds


def test_every_citation_has_a_reference(default_study):
    with open_report(default_study) as page:
        references = page.locator(".reference").all_inner_texts()
        text = page.evaluate("document.querySelector('main').innerText")
    body, _ = text.split("\nReferences\n")
    citations = set(re.findall(r"(\w+)(?: et al\.)? \(((?:19|20)\d\d[ab]?)\)", body))
    assert len(citations) > 20
    for author, year in citations:
        assert any(author in entry and f"({year})" in entry for entry in references), (author, year)


def test_custom_experiments_get_sections_but_no_claims(custom_study, default_study, special_label):
    assert pd.read_csv(custom_study / "results/tables/claims.csv").empty
    with open_report(custom_study) as page:
        assert page.locator("h3").all_inner_texts()[:3] == ["density", special_label, "NULL/é"]
        assert page.locator(".verdict").count() == 0
    with open_report(default_study) as page:
        assert page.locator(".verdict").count() == len(read_table(default_study, "claims")) > 0
    assert f",'{special_label}," in (custom_study / "results/tables/procedures.csv").read_text()


def test_measures_highlight_sweeps_and_model_notes_reach_the_page(custom_study):
    with open_report(custom_study) as page:
        swept_table = page.locator("#table-experiment-swept-estimates")
        headings = swept_table.locator("th").all_text_contents()
        assert headings[-5:] == ["MCC", "AUC", "MSE of weights", "Seconds", "Replicates"]
        assert swept_table.locator("tr[data-highlight]").count() == 8
        swept_text = swept_table.text_content()
        single_text = page.locator("#table-experiment-single-estimates").text_content()
        for name in ("gamma", "rule", "model-strength", "distribution-df"):
            assert page.locator(f"[id^=figure-experiment-swept-sweep-{name}]").count() == 2
        assert not re.search(r"\bnan\b", page.evaluate("document.body.textContent"))
    assert "strength was lowered from 0.6 to 0.3 for hub(strength=0.6)" in swept_text
    assert "strength was lowered" not in single_text
    assert "apply to that matrix and not to the model" in single_text
    measures = read_table(custom_study, "measures").query("metric == 'promised_error'")
    assert measures.label.iloc[0] in single_text
    procedures = read_table(custom_study, "procedures").set_index("procedure")
    assert procedures.params["lasso(gamma=0.25, rule=or)"] == '{"gamma": 0.25, "rule": "or"}'


def test_verify_reproduces_every_report_file(custom_study):
    run_command(custom_study, "ggmstudy", "verify", "--all")  # exits with 1 if a file differs


def test_every_chapter_renders_degenerate_experiments(study_directory):
    (study_directory / "never.py").write_text(
        "def adjust(sample):\n    return sample.p_values * float('nan')"
    )
    (study_directory / "losses.csv").write_text("9,2,3\n2,9,4\n3,4,9\n")
    empty_model = {"kind": "random", "p": 3, "q": 0, "matrices": 1}
    designs = [
        {"model": empty_model, "procedures": "coin", "curves": True, "edges": True},
        {
            "model": empty_model | {"q": [0.5, 1]},
            "procedures": PAPER_PROCEDURES[:2],
            "losses": {"a": "losses.csv", "b": 1},
        },
        {
            "procedures": ["simultaneous", "never", "ebic_glasso"],
            "alpha": [0.1, 0.2],
            "curves": True,
        },
        {"procedures": "never", "curves": True},
        {"procedures": ["never", "simultaneous", "coin"]},
        {"procedures": "never", "edges": True},
    ]
    chapters = [
        "paper",
        "procedures",
        "optimality",
        "structure",
        "tails",
        "real_data",
        "guide",
        "few_rows",
    ]
    experiments = [
        make_experiment(name=f"{chapter}{index}", chapter=chapter, guide=index % 2 == 0, **design)
        for chapter in chapters
        for index, design in enumerate(designs)
    ]
    failing_procedure = {"name": "never", "use": "never.py:adjust", "controls": "fwer"}
    write_config(
        study_directory,
        {"replicates": 20, "procedures": failing_procedure, "experiments": experiments},
    )
    run_study(study_directory)
    with open_report(study_directory) as page:
        text = page.evaluate("document.body.textContent")
    assert f"{80 * len(chapters)} fits failed" in text
    assert not re.search(r"\bnan\b", text)
