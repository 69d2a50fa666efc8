"""Compare the estimates and standard errors with a naive, replicate-by-replicate computation."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from ggmstudy.components.models.generators import generate_table1
from helpers import (
    PAPER_PROCEDURES,
    SHARED,
    iter_samples,
    make_config,
    needs_shared,
    plan_shards,
    simulate_study,
    write_plugin,
)
from oracles import adjust_with_statsmodels

pytestmark = [
    pytest.mark.usefixtures("study_directory"),
    pytest.mark.filterwarnings("ignore:divide by"),
]
ALPHA = 0.1
STATSMODELS_METHODS = {"bonferroni": "b", "sidak": "s", "holm": "h", "holm_sidak": "hs"}
SEED_COUNT = 100


class Estimate(NamedTuple):
    estimate: float
    mcse: float
    matrix_sd: float
    se: float


def compute_adjusted_p_values(data):
    """Return each procedure's adjusted p-values for one data set."""
    n, p = data.shape
    k = np.linalg.inv(np.cov(data, rowvar=False))
    r = np.array([-k[i, j] / np.sqrt(k[i, i] * k[j, j]) for i, j in combinations(range(p), 2)])
    p_values = 2 * stats.t.sf(np.abs(r) * np.sqrt((n - p) / (1 - r**2)), n - p)
    return {"simultaneous": p_values} | {
        name: adjust_with_statsmodels(p_values, method)
        for name, method in STATSMODELS_METHODS.items()
    }


def compute_measures(selected, is_edge):
    false_edges = (selected & ~is_edge).sum()
    missed_edges = (~selected & is_edge).sum()
    return {
        "fwer": false_edges > 0,
        "any_missed": missed_edges > 0,
        "false_edges": false_edges,
        "missed_edges": missed_edges,
        "fdr": false_edges / max(selected.sum(), 1),
        "sensitivity": selected[is_edge].mean(),
        "specificity": 1 - selected[~is_edge].mean(),
        "exact_recovery": (selected == is_edge).all(),
        "risk": (1 - ALPHA) * false_edges + ALPHA * missed_edges,
    }


def evaluate_replicates(samples):
    """Return each procedure's table of replicates, from (matrix index, true matrix, data)."""
    records = {name: [] for name in PAPER_PROCEDURES}
    for matrix_index, matrix, data in samples:
        is_edge = matrix[np.triu_indices(len(matrix), 1)] != 0
        for name, p_values in compute_adjusted_p_values(data).items():
            record = {"matrix": matrix_index, "p_values": p_values, "is_edge": is_edge}
            records[name].append(record | compute_measures(p_values <= ALPHA, is_edge))
    return {name: pd.DataFrame(rows) for name, rows in records.items()}


def compute_level_auc(replicates):
    """Pool the p-values, with the same total weight on each matrix's edges and on its non-edges."""
    pairs = replicates[["matrix", "p_values", "is_edge"]].explode(["p_values", "is_edge"])
    pairs = pairs.astype({"p_values": float, "is_edge": bool})
    weights = 1 / pairs.groupby(["matrix", "is_edge"]).p_values.transform("size")
    return roc_auc_score(pairs.is_edge, -pairs.p_values, sample_weight=weights)


def compute_stratified_estimate(values, matrix_indices):
    by_matrix = values.astype(float).groupby(matrix_indices)
    means = by_matrix.mean()
    mcse = np.sqrt((by_matrix.var() / by_matrix.size()).sum()) / len(means)
    se = max(mcse, means.sem()) if len(means) > 1 else mcse
    return Estimate(estimate=means.mean(), mcse=mcse, matrix_sd=means.std(), se=se)


def simulate_with_many_seeds(settings):
    """Return the tables of SEED_COUNT studies, concatenated."""
    studies = [simulate_study(settings | {"seed": seed}) for seed in range(SEED_COUNT)]
    return {
        name: pd.concat(tables[name] for tables in studies)
        for name in ("summary", "secondary", "differences", "curves", "roc")
    }


def assert_errors_match_variation(table, metrics, error_column):
    for key, rows in table[table.metric.isin(metrics)].groupby(["procedure", "metric"]):
        # The standard deviation of 100 values has a relative standard error of about 7%.
        assert 0.75 < rows.estimate.std() / rows[error_column].mean() < 1.25, key


@pytest.mark.parametrize("distribution", ["gaussian", {"kind": "t", "df": 4}])
# G-Wishart matrices differ in their numbers of edges.
@pytest.mark.parametrize("kind", [{"kind": "sparse_factor"}, {"kind": "g_wishart", "df": 8}])
def test_tables_match_naive_computation_on_same_samples(kind, distribution):
    model = {**kind, "p": 9, "q": 0.3, "matrices": 3}
    settings = make_config(
        200, model=model, n=40, procedures=PAPER_PROCEDURES, curves=True, distribution=distribution
    )
    tables = simulate_study(settings)
    shard, *_ = plan_shards(settings).values()
    replicates_by_procedure = evaluate_replicates(iter_samples(shard))

    assert len(tables["summary"]) == 5 * 10
    assert set(tables["summary"].replicates) == {200}
    for row in tables["summary"].itertuples():
        replicates = replicates_by_procedure[row.procedure]
        if row.metric == "auc":
            areas = replicates.apply(lambda fit: roc_auc_score(fit.is_edge, -fit.p_values), axis=1)
            replicates = replicates.assign(auc=areas)
        expected = compute_stratified_estimate(replicates[row.metric], replicates.matrix)
        actual = row.estimate, row.mcse, row.matrix_sd, row.se
        assert actual == pytest.approx(tuple(expected), abs=1e-9)

    level_rows = tables["secondary"].query("metric == 'level_auc'")
    assert len(level_rows) == 5
    for row in level_rows.itertuples():
        replicates = replicates_by_procedure[row.procedure]
        areas = [compute_level_auc(rows) for _, rows in replicates.groupby("matrix")]
        assert row.estimate == pytest.approx(compute_level_auc(replicates), abs=3e-4)
        assert row.matrix_sd == pytest.approx(np.std(areas, ddof=1), abs=3e-4)

    for row in tables["differences"].query("metric in ['fwer', 'risk', 'fdr']").itertuples():
        first = replicates_by_procedure[row.procedure]
        second = replicates_by_procedure[row.versus]
        differences = first[row.metric].astype(float) - second[row.metric].astype(float)
        expected = compute_stratified_estimate(differences, first.matrix)
        assert (row.estimate, row.mcse, row.se) == pytest.approx(
            (expected.estimate, expected.mcse, expected.se), abs=1e-9
        )


@pytest.mark.slow
@pytest.mark.parametrize("n", [8, 30])
def test_wishart_draws_agree_with_independent_observations(n):
    concentration = generate_table1()
    rng = np.random.default_rng(1)
    datasets = rng.multivariate_normal(np.full(7, 5.0), np.linalg.inv(concentration), (1500, n))
    replicates_by_procedure = evaluate_replicates((0, concentration, data) for data in datasets)
    summary = simulate_study(make_config(20_000, n=n, procedures=PAPER_PROCEDURES))["summary"]
    for row in summary.query("metric in ['fwer', 'false_edges', 'missed_edges']").itertuples():
        replicates = replicates_by_procedure[row.procedure]
        expected = compute_stratified_estimate(replicates[row.metric], replicates.matrix)
        assert abs(row.estimate - expected.estimate) < 4 * np.hypot(expected.mcse, row.mcse), row


@needs_shared
@pytest.mark.slow
def test_table1_agrees_with_reference_simulation():
    reference = pd.read_csv(SHARED / "reference/table1_simulated.csv")
    settings = make_config(
        10_000,
        n=sorted(set(reference.n)),
        procedures=PAPER_PROCEDURES,
        alpha=[0.1, 0.5],
        curves=True,
    )
    reference["metric"] = reference.metric.replace("auc", "level_auc")  # the paper's definition
    tables = simulate_study(settings)
    merged = pd.concat([tables["summary"], tables["secondary"]]).merge(
        reference, on=["n", "procedure", "alpha", "metric"], suffixes=("", "_reference")
    )
    assert len(merged) == len(reference)
    # A rare event that never occurs has a zero standard error. The reference has 20 times as many
    # replicates, so its scaled standard error is a lower bound.
    mcse = np.fmax(merged.mcse, merged.mcse_reference * np.sqrt(20))
    difference_se = np.hypot(merged.mcse_reference.fillna(0), mcse)
    rounding_error = np.where(merged.metric == "level_auc", 0.002, 1e-5)
    difference = (merged.estimate - merged.estimate_reference).abs()
    assert merged[difference > 4 * difference_se + rounding_error].empty


@pytest.mark.slow
def test_mcse_matches_variation_across_seeds():
    tables = simulate_with_many_seeds(
        make_config(400, n=25, procedures=["simultaneous", "holm"], curves=True)
    )
    metrics = ["fwer", "missed_edges", "fdr", "risk", "auc"]
    assert_errors_match_variation(tables["summary"], metrics, "mcse")
    assert_errors_match_variation(tables["secondary"], ["level_auc"], "mcse")
    assert_errors_match_variation(tables["differences"], [*metrics, "level_auc"], "mcse")


@pytest.mark.slow
@pytest.mark.parametrize(("matrices", "replicate_count"), [(20, 1000), ("each", 60)])
def test_se_matches_variation_across_seeds_for_random_model(matrices, replicate_count):
    model = {"kind": "shifted", "p": 8, "q": 0.4, "matrices": matrices}
    settings = make_config(
        replicate_count, model=model, n=60, procedures=["simultaneous", "holm"], curves=True
    )
    tables = simulate_with_many_seeds(settings)
    assert_errors_match_variation(tables["summary"], ["missed_edges", "risk", "auc", "fwer"], "se")
    assert_errors_match_variation(tables["differences"], ["missed_edges", "risk"], "se")
    points = tables["curves"].query("alpha == 0.1 and procedure == 'holm'")
    assert 0.75 < points.sensitivity.std() / points.sensitivity_se.mean() < 1.25
    assert_errors_match_variation(tables["secondary"], ["level_auc"], "se")
    points = tables["roc"].query("false_positive_rate == 0.1 and procedure == 'simultaneous'")
    assert 0.75 < points.sensitivity.std() / points.sensitivity_se.mean() < 1.25
    if matrices != "each":  # mcse omits the variation between matrices, so it would fail this test
        rows = tables["summary"].query("metric == 'missed_edges'")
        assert (rows.se / rows.mcse).mean() > 2


def test_undefined_measures_are_empty():
    model = {"kind": "shifted", "p": 6, "q": [0, 1], "matrices": 3}
    summary = simulate_study(make_config(model=model, curves=True))["summary"]
    undefined = summary[summary.estimate.isna()]
    expected = {(0, "sensitivity"), (0, "auc"), (1, "specificity"), (1, "auc")}
    assert set(zip(undefined.q, undefined.metric, strict=True)) == expected


def test_one_ranking_has_one_auc_and_one_roc_curve():
    plugin = write_plugin("def f(sample):\n    return Fit(scores=-sample.p_values)")
    settings = make_config(
        n=10, procedures=["simultaneous", "mine"], curves=True, alpha=[0.05, 0.1]
    )
    tables = simulate_study(settings | plugin)
    (difference,) = tables["differences"].query("metric == 'auc'").itertuples()
    assert (difference.estimate, difference.se, difference.replicates) == (0, 0, 200)
    curves = tables["roc"].pivot(
        index="false_positive_rate", columns="procedure", values="sensitivity"
    )
    assert curves["mine"].equals(curves["simultaneous"])
    auc = tables["summary"].query("metric == 'auc'").estimate.iloc[0]
    assert np.trapezoid(curves["mine"], curves.index) == pytest.approx(auc, abs=0.005)


@pytest.mark.parametrize("replicate_count", [200, 5000])  # one block, and several
def test_standard_errors_do_not_depend_on_the_mean(replicate_count):
    plugin = write_plugin(
        "def f(fit, truth):\n    return 1e9 + fit.missed_edges", "measures", from_counts=True
    )
    summary = simulate_study(make_config(replicate_count, measures="mine") | plugin)["summary"]
    errors = summary.set_index("metric").mcse
    assert errors["mine"] == pytest.approx(errors["missed_edges"], rel=1e-6)
