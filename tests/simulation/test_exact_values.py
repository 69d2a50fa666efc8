import numpy as np
import pandas as pd
import pytest

from ggmstudy.stats.exact_power import compute_miss_probability
from ggmstudy.stats.pairs import compute_partial_correlations
from helpers import PAPER_PROCEDURES, make_config, plan_shards, simulate_study

pytestmark = pytest.mark.usefixtures("study_directory")


@pytest.mark.slow
def test_estimates_agree_with_exact_values():
    model = {"kind": "cholesky", "p": 12, "q": [0, 0.4, 1], "matrices": 4}
    tables = simulate_study(
        make_config(4000, model=model, n=[13, 60], procedures=PAPER_PROCEDURES, curves=True)
    )
    summary = pd.concat([tables["summary"], tables["secondary"]]).dropna(subset="exact")
    assert set(summary.procedure) == {"simultaneous", "bonferroni", "sidak"}
    assert {"false_edges", "missed_edges", "risk", "level_auc"} <= set(summary.metric)
    assert summary[(summary.estimate - summary.exact).abs() > 4 * summary.mcse + 1e-9].empty
    points = tables["curves"].query("alpha == 0.5 and procedure == 'sidak'")
    assert ((points.risk - points.risk_exact).abs() < 4 * points.risk_mcse).all()


def test_exact_values_average_over_matrices_with_different_edge_counts():
    model = {"kind": "g_wishart", "p": 12, "q": 0.3, "df": 20, "matrices": 300}
    settings = make_config(6000, model=model, n=50, procedures="bonferroni")
    summary = simulate_study(settings)["summary"].set_index("metric").dropna(subset="exact")
    (shard,) = plan_shards(settings).values()
    df = 50 - 12
    edge_alphas = np.array([0.1 / 66])
    miss_probabilities = [
        compute_miss_probability(rho[rho != 0], df, edge_alphas)
        for rho in compute_partial_correlations(np.load(shard.cell.matrices_path))
    ]
    missed_edges = np.mean([values.sum() for values in miss_probabilities])
    sensitivity = 1 - np.mean([values.mean() for values in miss_probabilities])
    assert summary.exact["missed_edges"] == pytest.approx(missed_edges, abs=1e-6)
    assert summary.exact["sensitivity"] == pytest.approx(sensitivity, abs=1e-7)
    assert ((summary.estimate - summary.exact).abs() < 4 * summary.mcse).all()
