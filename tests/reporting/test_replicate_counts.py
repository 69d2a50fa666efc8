"""Estimates that omit replicates say so in every table, figure and the explorer."""

import pytest

from browser import open_page
from ggmstudy.reporting.latex import format_latex_table
from helpers import (
    make_config,
    make_experiment,
    read_table,
    run_study,
    simulate_study,
    write_config,
    write_plugin,
)

pytestmark = pytest.mark.usefixtures("study_directory")

FAILING_PLUGIN = """
def f(sample):
    has_failed = sample.p_values[:, :1] > np.exp(-2)
    return np.where(has_failed, np.nan, sample.p_values)
"""
RARELY_SELECTING_PLUGIN = """
def f(sample):
    return (sample.p_values < 0.001) & (sample.p_values[:, :1] < 0.05)
"""


def make_undefined_mcc_config(**changes):
    config = make_config(100, n=30, procedures=["simultaneous", "mine"], **changes)
    config["experiments"][0]["measures"] = ["mcc", "fwer"]
    return config | write_plugin(RARELY_SELECTING_PLUGIN)


def test_omitted_mcc_is_counted_in_tables_and_captions(export_items):
    config = make_undefined_mcc_config(undefined="omit")
    tables = simulate_study(config)
    (row,) = tables["summary"].query("metric == 'mcc' and procedure == 'mine'").itertuples()
    assert 0 < row.replicates_used < 50
    count = f"{row.replicates_used} of 100"
    items = export_items(config)

    table, saved = items["table-experiment-e-estimates"]
    cells = table.cells.set_index("Procedure").loc["mine"]
    assert cells["MCC"].endswith(f"({count})")
    assert "of" not in cells["FWER"]
    assert "uses k of the N replicates" in table.caption
    assert f"({count})" in format_latex_table(table)
    assert row.replicates_used in set(saved.replicates_used)

    differences, _ = items["table-experiment-e-paired"]
    assert differences.cells["MCC"][0].endswith(f"({count})")
    figure, _ = items["figure-experiment-e-errors"]
    assert f"MCC of mine, {count}" in figure.caption
    assert "FWER of" not in figure.caption


def test_complete_estimates_have_no_counts(export_items):
    config = make_undefined_mcc_config(curves=True, edges=True, replicates_for={"mine": 30})
    config["experiments"][0]["measures"].append("seconds")
    config["experiments"][0]["model"] = {"kind": "hub", "p": 8, "q": 0.2, "matrices": 7}
    simulate_study(config)
    items = export_items(config)
    assert len(items) > 7
    for item, _ in items.values():
        assert "the fit failed" not in item.caption, item.name


@pytest.mark.slow
def test_every_chapter_counts_failed_fits(export_items):
    model = {"kind": "shifted", "p": 6, "q": [0.3, 0.6], "matrices": 2}
    designs = [
        {"curves": True, "edges": True},
        {"chapter": "guide", "guide": True, "alpha": 0.999, "replicates": 1000},  # recommended
        {"chapter": "guide", "alpha": [0.0001, 0.01, 0.5]},
        {"chapter": "procedures", "n": [20, 30]},
        {"chapter": "procedures", "curves": True},
        {"chapter": "optimality", "edges": True},
        {"chapter": "structure"},
        {"chapter": "tails"},
        {"chapter": "real_data"},
        {"chapter": "few_rows"},
    ]
    experiments = [
        make_experiment(name=f"e{index}", model=model, procedures="mine", **design)
        for index, design in enumerate(designs)
    ]
    config = {"replicates": 100, "experiments": experiments}
    config |= write_plugin(FAILING_PLUGIN, controls="fwer")
    summary = simulate_study(config)["summary"]
    assert summary.failed.between(0, summary.replicates, inclusive="neither").all()
    items = export_items(config)
    without_estimates = {
        "table-claims",
        "table-design",
        "table-true-matrices",
        "figure-experiment-e6-graphs",
    }
    assert len(items) > 25
    for anchor in items.keys() - without_estimates:
        item, saved = items[anchor]
        assert "the fit failed" in item.caption, anchor
        if saved is not None:
            assert (saved.replicates_used < saved.replicates_attempted).all(), anchor

    used_counts = 100 - summary.query("experiment == 'e0' and metric == 'fwer'").failed
    for name in ("errors", "roc", "risk"):
        figure, _ = items[f"figure-experiment-e0-{name}"]
        assert f"mine, {used_counts.min()} to {used_counts.max()} of 100." in figure.caption
    costs, _ = items["table-experiment-e3-costs"]
    failed_count = summary.query("experiment == 'e3' and metric == 'fwer'").failed.sum()
    assert costs.cells["Total errors"][0].endswith(f"({400 - failed_count} of 400)")


@pytest.mark.slow
def test_explorer_counts_omitted_replicates(study_directory):
    write_config(study_directory, make_undefined_mcc_config(undefined="omit", curves=True))
    run_study(study_directory)
    (row,) = (
        read_table(study_directory).query("metric == 'mcc' and procedure == 'mine'").itertuples()
    )
    with open_page(study_directory / "results/report.html", 380) as page:
        page.select_option("#measure", label="MCC")
        assert f"({row.replicates_used} of 100)" in page.locator("#ranking").inner_text()
        measures = page.locator("#measure option").all_inner_texts()
    assert [label for label in measures if "AUC" in label] == ["AUC"]
