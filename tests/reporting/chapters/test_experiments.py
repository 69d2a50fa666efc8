import numpy as np
import pandas as pd
import pytest

from helpers import SHARED, make_config, read_table, run_study, simulate_study, write_plugin


@pytest.mark.parametrize("chapter", ["mine", "procedures"])
def test_one_ranking_has_one_curve_and_one_auc(study_directory, export_items, chapter):
    plugin = write_plugin("def f(sample):\n    return Fit(scores=-sample.p_values)")
    config = make_config(n=10, procedures=["simultaneous", "mine"], curves=True, chapter=chapter)
    tables = simulate_study(config | plugin)
    items = export_items(config | plugin)
    figure, _ = items["figure-experiment-e-roc"]
    expected = tables["roc"].query("procedure == 'mine'")[["false_positive_rate", "sensitivity"]]
    for name in ("simultaneous", "mine"):
        points = figure.plot.points[figure.plot.points.procedure == name]
        np.testing.assert_allclose(points[["x", "y"]], expected)
    if chapter != "procedures":
        table, saved = items["table-experiment-e-auc"]
        assert table.cells["n = 10"].nunique() == 1
        assert list(saved.estimate) == list(tables["summary"].query("metric == 'auc'").estimate)


@pytest.mark.slow
def test_williams_et_al_are_reproduced(study_directory):
    table_name = "experiment-williams-published"
    run_study(study_directory, f"results/tables/{table_name}.csv", "--config", "only=williams")
    table = read_table(study_directory, table_name)
    assert len(table) == 40
    assert set(table.replicates) == set(table.matrices) == {1000}
    z_scores = (table.estimate - table.published) / np.hypot(table.se, table.published_se)
    # The largest of 40 standard normal values exceeds 3.5 in one of fifty studies.
    assert z_scores.abs().max() < 3.5
    assert (z_scores**2).mean() < 2
    if SHARED.is_dir():
        reference = pd.read_csv(SHARED / "reference/williams2019.csv")
        merged = table.merge(
            reference.rename(columns={"measure": "metric"}), on=["p", "q", "metric"]
        )
        assert len(merged) == 40
        assert list(merged.published) == list(merged["mean"])
