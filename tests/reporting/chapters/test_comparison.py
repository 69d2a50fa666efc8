import pytest
import yaml

from ggmstudy.resources import DEFAULT_CONFIG
from helpers import read_table, simulate_study

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("report")]


def test_published_values_are_exported_beside_the_estimates(default_study):
    table = read_table(default_study, "table7")
    (row,) = table.query("metric == 'missed_edges' and n == 100").itertuples()
    assert (row.procedure, row.q, row.published) == ("holm_sidak", 0.95, 263.477)
    assert "263.477" in (default_study / "results/tables/table7.tex").read_text()


def test_printed_error_includes_the_variation_between_matrices(default_study):
    table = read_table(default_study, "table6")
    (row,) = table.query("metric == 'missed_edges' and n == 500").itertuples()
    source = (default_study / "results/tables/table6.tex").read_text()
    assert rf"{row.estimate:.1f} $\pm$ {row.se:.1f}" in source
    assert rf"{row.estimate:.1f} $\pm$ {row.mcse:.1f}" not in source


def test_paper_table_shows_the_level_by_level_auc(default_study):
    expected = read_table(default_study, "secondary").query(
        "experiment == 'roc' and metric == 'level_auc'"
    )
    table = read_table(default_study, "auc")
    assert list(table.estimate) == pytest.approx(list(expected.estimate))
    assert table.exact.notna().any()
    assert "level-by-level" in (default_study / "results/tables/auc.tex").read_text()


def test_findings_are_asserted_only_with_enough_replicates(
    default_study, study_directory, monkeypatch, render_findings
):
    config = yaml.safe_load(DEFAULT_CONFIG.read_text()) | {
        "replicates": 40,
        "only": ["error_rate", "density", "generators", "rivals"],
    }
    simulate_study(config)
    weak_findings = render_findings(config)
    monkeypatch.chdir(default_study)
    strong_findings = render_findings(config | {"replicates": 400})
    for name in ("error_rate", "grid", "generators"):
        assert weak_findings[name].startswith("These replicates do not show")
        assert "<b>" not in weak_findings[name]
        assert strong_findings[name].startswith("<b>")
    assert "no competing unbiased procedure is shown to have less risk" in weak_findings["theorem"]
