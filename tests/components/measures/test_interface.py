import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from ggmstudy.components.models.generators import generate_table1
from ggmstudy.errors import StudyError
from ggmstudy.stats.pairs import compute_partial_correlations
from helpers import iter_samples, make_config, plan_shards, simulate_study, write_plugin

pytestmark = pytest.mark.usefixtures("study_directory")
HAMMING = "def f(fit, truth):\n    return (fit.selected != truth.edges).sum(axis=1)"
THRESHOLDING = """
def f(sample):
    r = sample.partial_correlations
    return Fit(selected=abs(r) > 0.3, scores=100 * abs(r), weights=r)
"""


def test_measures_receive_selection_scores_and_weights():
    settings = make_config(
        procedures=["mine", "simultaneous"],
        measures=["hamming", "weight_mse", "average_precision", "auc", "total_errors"],
        alpha=[0.1, 0.3],
    )
    settings |= write_plugin(THRESHOLDING) | write_plugin(HAMMING, "measures", "hamming", "m.py")
    tables = simulate_study(settings)
    summary = tables["summary"].query("alpha != 0.1")  # the rows of `auc` have no level
    estimates = summary.pivot(index="metric", columns="procedure", values="estimate")
    assert list(estimates.loc["hamming"]) == list(estimates.loc["total_errors"])

    shard, *_ = plan_shards(settings).values()
    covariances = [np.cov(data.T) for *_, data in iter_samples(shard)]
    r = compute_partial_correlations(np.linalg.inv(covariances))
    rho = compute_partial_correlations(generate_table1())
    assert estimates.mine["weight_mse"] == pytest.approx(np.mean((r - rho) ** 2))
    assert np.isnan(estimates.simultaneous["weight_mse"])
    precision = np.mean([metrics.average_precision_score(rho != 0, scores) for scores in abs(r)])
    assert list(estimates.loc["average_precision"]) == pytest.approx([precision, precision])
    auc = np.mean([metrics.roc_auc_score(rho != 0, scores) for scores in abs(r)])
    assert estimates.mine["auc"] == pytest.approx(auc, abs=5e-4)
    assert tables["curves"].query("procedure == 'mine'")[["alpha", "risk"]].isna().all(axis=None)


def test_scores_without_selection_define_only_auc():
    definition = write_plugin("def f(sample):\n    return Fit(scores=-sample.p_values)")
    summary = simulate_study(make_config(procedures="mine", curves=True) | definition)["summary"]
    assert list(summary.dropna(subset="estimate").metric) == ["auc"]


def test_measure_from_counts_reuses_shards():
    text = "def f(fit, truth, factor):\n    return factor * (fit.false_edges + fit.missed_edges)"
    definition = write_plugin(text, "measures", params={"factor": 2}, from_counts=True)
    settings = make_config(measures=["precision", "f1", "mcc", "mine"]) | definition
    assert plan_shards(settings).keys() == plan_shards(make_config()).keys()

    tables = simulate_study(settings)
    estimates = pd.concat([tables["summary"], tables["secondary"]]).set_index("metric").estimate
    assert estimates["mine"] == pytest.approx(2 * estimates["total_errors"])
    default_summary = simulate_study(make_config())["summary"]
    pd.testing.assert_frame_equal(tables["summary"].head(9), default_summary)


@pytest.mark.parametrize("from_counts", [False, True])
@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return fit.false_edges.mean()", "one for each replicate"),
        ("fit.false_edges[:] = 0", "raised ValueError: .*read-only"),
    ],
)
def test_invalid_measure_is_reported(body, message, from_counts):
    text = f"def f(fit, truth):\n    {body}"
    definition = write_plugin(text, "measures", from_counts=from_counts)
    with pytest.raises(StudyError, match=f"Measure mine.* failed.*{message}"):
        simulate_study(make_config(measures="mine") | definition)
