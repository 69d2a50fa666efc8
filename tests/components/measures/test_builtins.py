import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from ggmstudy.components.measures.interface import FitDetails, TruthDetails, evaluate_measure
from ggmstudy.components.measures.specs import BUILTIN_MEASURES
from helpers import make_config, simulate_study, write_plugin


def evaluate_builtin(name, weights, rho, scores):
    """Return the measure of one fit, which selects the pairs with nonzero `weights`."""
    selected = weights[None] != 0
    edges = rho[None] != 0
    undefined = np.full(selected.shape, np.nan)
    fit = FitDetails(
        level=0.1,
        false_edges=np.sum(selected & ~edges, axis=1, dtype=float),
        missed_edges=np.sum(~selected & edges, axis=1, dtype=float),
        selected=selected,
        p_values=undefined,
        scores=scores[None],
        weights=weights[None],
        lower=undefined,
        upper=undefined,
    )
    truth = TruthDetails(
        edge_count=edges.sum(axis=1, dtype=float),
        pair_count=len(rho),
        edges=edges,
        partial_correlations=rho[None],
    )
    (value,) = evaluate_measure(BUILTIN_MEASURES[name].function, fit, truth)
    return value


@given(seed=st.integers(0, 10**6), pair_count=st.integers(6, 200))
def test_measures_match_scikit_learn(seed, pair_count):
    rng = np.random.default_rng(seed)
    weights, rho = rng.normal(size=(2, pair_count)) * (rng.random((2, pair_count)) < 0.4)
    # One false and one missed edge, so that every measure is defined.
    weights[:2] = 1, 0
    rho[:2] = 0, 1
    tied_scores = np.round(weights + rng.normal(size=pair_count))
    edges = rho != 0
    selected = weights != 0
    expected_values = {
        "precision": metrics.precision_score(edges, selected),
        "f1": metrics.f1_score(edges, selected),
        "mcc": metrics.matthews_corrcoef(edges, selected),
        "average_precision": metrics.average_precision_score(edges, tied_scores),
        "weight_correlation": np.corrcoef(weights, rho)[0, 1],
        "weight_mse": metrics.mean_squared_error(rho, weights),
    }
    for name, expected in expected_values.items():
        assert evaluate_builtin(name, weights, rho, tied_scores) == pytest.approx(expected), name


@pytest.mark.parametrize(
    ("name", "expected"),
    [("precision", np.nan), ("mcc", 0), ("weight_correlation", np.nan), ("f1", 0)],
)
def test_value_for_empty_selection(name, expected):
    zeros = np.zeros(3)
    actual = evaluate_builtin(name, weights=zeros, rho=np.array([0.3, 0, 0]), scores=zeros)
    np.testing.assert_equal(actual, expected)


@pytest.mark.filterwarnings("ignore:A single label")
@pytest.mark.parametrize("edges", [[0, 0, 0], [1, 0, 0], [1, 1, 1]])
@pytest.mark.parametrize("selected", [[0, 0, 0], [1, 1, 0], [1, 1, 1]])
def test_mcc_and_f1_match_scikit_learn_on_empty_and_complete_graphs(edges, selected):
    arguments = np.array(selected, float), np.array(edges, float), np.zeros(3)
    expected_f1 = metrics.f1_score(edges, selected, zero_division=0)
    assert evaluate_builtin("f1", *arguments) == pytest.approx(expected_f1)
    expected_mcc = metrics.matthews_corrcoef(edges, selected)
    assert evaluate_builtin("mcc", *arguments) == pytest.approx(expected_mcc)


def test_empty_selections_count_as_zero_mcc_unless_omitted(study_directory):
    plugin = write_plugin(
        """
        def f(sample):
            selected = np.zeros(sample.p_values.shape, dtype=bool)
            selected[:, 0] = sample.data[:, 0, 0] > 1  # a true edge, in a few replicates
            return selected
        """
    )
    is_edge = np.arange(21) < 9
    single_mcc = metrics.matthews_corrcoef(is_edge, np.arange(21) == 0)

    def estimate_mcc(**keys):
        settings = make_config(20, procedures="mine", measures="mcc", **keys) | plugin
        row = simulate_study(settings)["summary"].set_index("metric").loc["mcc"]
        return row.estimate, row.replicates, row.replicates_used

    estimate, replicate_count, defined_count = estimate_mcc(undefined="omit")
    assert (estimate, replicate_count) == pytest.approx((single_mcc, 20))
    assert 0 < defined_count < 10
    assert estimate_mcc() == pytest.approx((single_mcc * defined_count / 20, 20, 20))
