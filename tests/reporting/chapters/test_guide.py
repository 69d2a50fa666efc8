"""The guide. Expected values are computed from the saved tables, without the reporting code."""

import re
from itertools import product

import numpy as np
import pandas as pd
import pytest

from ggmstudy.reporting.results import SETTING_COLUMNS
from helpers import make_config, read_table, simulate_study, write_plugin

# Goal: (eligible procedures, criterion, its sign as a cost, error count, error rate).
GOALS = {
    "No false edge": (["bonferroni", "holm"], "sensitivity", -1, "missed_edges", "fwer"),
    "Few false edges": (["bonferroni", "holm", "by"], "sensitivity", -1, "missed_edges", "fdr"),
    "Least total error": (None, "errors_per_edge", 1, "total_errors", "fdr"),
}
PROCEDURES = ["bonferroni", "holm", "by", "simultaneous"]
SAMPLE_SIZES = [12, 150]
MIN_GAIN = 0.02
EMPTY_MODEL = {"kind": "random", "p": 8, "q": 0}


def parse_numbers(text):
    """Return each decimal number in `text`, as an approximation to its printed precision."""
    return [
        pytest.approx(float(match[0]), abs=0.5001 * 10 ** -len(match[1]))
        for match in re.finditer(r"\d+\.(\d+)", text)
    ]


@pytest.fixture
def guide_study(study_directory, export_items):
    """The saved tables and the report's items, for graphs whose size is not q × pairs."""
    models = [
        {"kind": "sparse_factor", "p": 8, "q": 0.3, "matrices": 20},
        {"kind": "g_wishart", "p": 8, "q": 0.4, "df": 3, "matrices": 20},
        {"kind": "hub", "p": 8, "q": 0.2, "strength": 0.3, "matrices": 20},
    ]
    config = make_config(
        6000, model=models, n=SAMPLE_SIZES, procedures=PROCEDURES, guide=True, chapter="guide"
    )
    tables = simulate_study(config)
    edge_counts = tables["models"].groupby(["model", "q"], as_index=False).edges.mean()
    assert (abs(edge_counts.edges / (edge_counts.q * 28) - 1) > 0.05).any()
    tables["estimates"] = pd.concat([tables["summary"], tables["secondary"]])
    return tables, export_items(config)


def pivot_metric(tables, metric, n, column="estimate"):
    rows = tables["estimates"].query("metric == @metric and n == @n")
    return rows.pivot_table(values=column, index="model", columns="procedure")


def test_guide_matches_the_saved_tables(guide_study):
    tables, items = guide_study
    table, saved = items["table-guide"]
    assert len(saved) == len(SAMPLE_SIZES) * len(GOALS) * 3
    regret_count = 0
    for row_index, n in enumerate(SAMPLE_SIZES):
        verdicts = tables["promises"][tables["promises"].n == n]
        verdicts = verdicts.pivot(index="model", columns="procedure", values="verdict")
        for goal, (names, criterion, sign, count_metric, rate_metric) in GOALS.items():
            eligible = [name for name in names or PROCEDURES if (verdicts[name] == "kept").all()]
            costs = sign * pivot_metric(tables, criterion, n)[eligible]
            is_near_best = costs.mean() <= costs.mean().min() + MIN_GAIN
            choice = next(name for name in eligible if is_near_best[name])
            regrets = costs.rsub(costs[choice], axis=0).max()

            rows = saved[(saved.n == n) & (saved.goal == goal)].set_index("model").sort_index()
            assert set(rows.procedure) == {choice}
            assert set(rows.criterion) == {criterion}
            assert set(rows.metric) == {count_metric}
            assert list(rows.verdict) == list(verdicts[choice])
            for column, metric, source_column in [
                ("estimate", count_metric, "estimate"),
                ("se", count_metric, "se"),
                ("rate", rate_metric, "estimate"),
                ("criterion_estimate", criterion, "estimate"),
                ("criterion_se", criterion, "se"),
                ("replicates_used", criterion, "replicates_used"),
                ("replicates_attempted", criterion, "replicates"),
            ]:
                expected = pivot_metric(tables, metric, n, source_column)[choice]
                np.testing.assert_allclose(rows[column], expected)
            np.testing.assert_allclose(rows.worst_cost, regrets.max(), atol=1e-9)
            expected_versus = regrets.idxmax() if regrets.max() > 0 else ""
            assert set(rows.worst_against.fillna("")) == {expected_versus}

            expected_numbers = [
                sign * costs[choice].mean(),
                pivot_metric(tables, rate_metric, n)[choice].max(),
            ]
            if regrets.max() >= MIN_GAIN / 2:
                expected_numbers.append(regrets.max() * (100 if criterion == "sensitivity" else 1))
                regret_count += 1
            heading, evidence = table.cells[goal][row_index].split("\n")
            assert heading == tables["procedures"].set_index("procedure").label[choice]
            assert expected_numbers == parse_numbers(evidence)
    assert regret_count > 0


def test_candidates_match_the_saved_tables(guide_study):
    tables, items = guide_study
    table, _ = items["table-experiment-e-candidates"]
    row_keys = product(SAMPLE_SIZES, PROCEDURES)
    for (n, name), (_, cells) in zip(row_keys, table.cells.iterrows(), strict=True):
        for heading, metric in [
            ("Sensitivity", "sensitivity"),
            ("Errors per true edge", "errors_per_edge"),
        ]:
            mean = pivot_metric(tables, metric, n)[name].mean()
            errors = pivot_metric(tables, metric, n, "se")[name]
            assert [mean, np.linalg.norm(errors) / len(errors)] == parse_numbers(cells[heading])
        rates = tables["promises"].query("n == @n and procedure == @name")
        worst = rates.loc[rates.estimate.idxmax()]
        assert [worst.estimate, worst.se] == parse_numbers(cells["Highest rate"])
        verdict_counts = rates.verdict.value_counts().reindex(["kept", "undecided", "broken"])
        printed_counts = re.findall(r"(\d+) [a-z]+", cells["Error control"].rpartition(":")[2])
        assert list(map(int, printed_counts)) == list(verdict_counts.dropna())


def test_errors_per_edge_divides_by_the_edges_of_each_graph(study_directory):
    model = {"kind": "g_wishart", "p": 5, "q": 0.3, "df": 3, "matrices": 20}
    tables = simulate_study(make_config(100, model=model, procedures="simultaneous"))
    edge_counts = tables["models"].edges.to_numpy()
    assert len(set(edge_counts)) > 2
    (shard_path,) = tables["shards"].shard
    error_counts = np.load(shard_path)["errors"].sum(axis=(1, 2)).reshape(20, 5)
    expected = (error_counts / np.maximum(edge_counts, 1)[:, None]).mean()
    estimates = tables["secondary"].set_index("metric").estimate
    assert estimates["errors_per_edge"] == pytest.approx(expected)


def test_selecting_nothing_has_no_sensitivity_and_one_error_per_edge(study_directory, export_items):
    plugin = write_plugin("def f(sample):\n    return sample.p_values * 0 + 1", controls="fwer")
    model = {"kind": "sparse_factor", "p": 8, "q": 0.3, "matrices": 20}
    config = make_config(model=model, procedures="mine", guide=True) | plugin
    edge_counts = simulate_study(config)["models"].edges
    assert edge_counts.max() < 0.3 * 28
    table, _ = export_items(config)["table-guide"]
    assert "Sensitivity 0.000;" in table.cells["No false edge"][0]
    assert "1.00 errors per true edge" in table.cells["Least total error"][0]


@pytest.mark.parametrize("other_models", [[], [{"kind": "hub", "p": 8, "q": 0.2}]])
def test_graph_without_edges_adds_no_sensitivity(study_directory, export_items, other_models):
    model = [EMPTY_MODEL, *other_models]
    config = make_config(4000, model=model, n=100, procedures=["by", "simultaneous"], guide=True)
    tables = simulate_study(config)
    summary = tables["summary"].query("procedure == 'by'").set_index(["metric", "model"]).estimate
    table, saved = export_items(config)["table-guide"]
    cell = table.cells["Few false edges"][0]
    if other_models:
        assert f"Sensitivity {summary['sensitivity', 'hub']:.3f} (4,000 of 8,000);" in cell
    else:
        assert "Sensitivity –;" in cell
    row = saved.query("model == 'random' and criterion == 'errors_per_edge'").iloc[0]
    assert row.criterion_estimate == row.estimate > 0


@pytest.mark.slow
@pytest.mark.xdist_group("report")
def test_guide_recommends_only_procedures_that_control_their_error_rate(default_study):
    guide = read_table(default_study, "guide")
    verdicts = read_table(default_study, "promises")[[*SETTING_COLUMNS, "procedure", "verdict"]]
    recommended = guide.drop(columns="verdict").merge(verdicts)
    assert len(recommended) > 10
    assert set(recommended.verdict) == {"kept"}
    assert guide.procedure.isna().any()  # 400 replicates cannot show control in every situation
