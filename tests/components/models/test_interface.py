import numpy as np
import pytest

from ggmstudy.errors import StudyError
from ggmstudy.stats.pairs import to_pairs
from helpers import build_test_dag, make_config, simulate_study, write_plugin

pytestmark = pytest.mark.usefixtures("study_directory")
RANDOM_DENSITY = """
def f(p, rng, weight=0.2):
    edges = np.triu(rng.random((p, p)) < rng.random(), 1) * weight
    return np.eye(p) * 2 + edges + edges.T
"""
INVALID_BODIES = [
    ("return np.eye(p + 1)", r"shape \(7, 7\), but numbers of shape \(6, 6\)"),
    ("return np.tri(p)", "not symmetric"),
    ("return np.ones((p, p))", "not positive definite"),
    ("return np.eye(p) * np.nan", "contains NaN"),
    ("return 1 / 0", r"raised ZeroDivisionError: division by zero.*mine.py, line 6"),
    ("return np.eye(p) * (1 + RNG.random())", "is not deterministic"),
]


def make_model_config(text, capabilities=(), **model):
    definition = write_plugin(text, "models", capabilities=list(capabilities))
    return make_config(model={"kind": "mine", "p": 6, **model}) | definition


def format_model_source(body):
    return f"RNG = np.random.default_rng(0)\ndef f(p, rng):\n    {body}"


def test_q_is_mean_density_if_edge_counts_vary():
    tables = simulate_study(make_model_config(RANDOM_DENSITY, matrices=100))
    edge_counts = tables["models"].edges
    assert (edge_counts.min(), edge_counts.max()) == (0, 15)
    assert tables["summary"].q[0] == pytest.approx(edge_counts.mean() / 15)


def test_empty_and_complete_graphs_do_not_bias_estimates():
    settings = make_model_config(RANDOM_DENSITY, matrices=100, weight=0.35)
    settings["experiments"][0] |= {"n": 100_000, "curves": True}
    estimates = simulate_study(settings)["summary"].set_index("metric").estimate
    assert (estimates["auc"], estimates["sensitivity"]) == pytest.approx((1, 1))


@pytest.mark.parametrize("matrices", ["each", 5000])
def test_matrix_count_is_at_most_replicate_count(matrices):
    tables = simulate_study(make_model_config(RANDOM_DENSITY, matrices=matrices))
    assert len(tables["models"]) == 200
    assert set(tables["summary"].replicates) == {200}
    row = tables["summary"].set_index("metric").loc["missed_edges"]
    assert np.isnan(row.mcse)
    assert row.se == pytest.approx(row.matrix_sd / np.sqrt(200))


def test_rounding_error_is_not_an_edge():
    autoregressive = np.linalg.inv(0.7 ** np.abs(np.subtract.outer(range(10), range(10))))
    assert np.count_nonzero(to_pairs(autoregressive)) > 9
    np.savetxt("k.csv", autoregressive, delimiter=",")
    text = "def f(p, rng):\n    return np.loadtxt('k.csv', delimiter=',')"
    for settings in (
        make_config(model={"kind": "file", "path": "k.csv"}),
        make_model_config(text, p=10),
    ):
        assert set(simulate_study(settings)["models"].edges) == {9}


def test_list_of_params_is_a_sweep():
    settings = make_model_config(RANDOM_DENSITY, weight=[0.1, 0.3], p=[4, 5], matrices=3)
    tables = simulate_study(settings)
    assert list(tables["summary"].model.unique()) == ["mine(weight=0.1)", "mine(weight=0.3)"]
    assert list(tables["sweeps"].value) == [0.1, 0.3]
    assert list(tables["models"].groupby("model").strength.mean()) == pytest.approx([0.05, 0.15])


@pytest.mark.parametrize(("body", "message"), INVALID_BODIES)
def test_invalid_model_is_reported(body, message):
    with pytest.raises(StudyError, match=f"Model mine failed on matrix .*{message}"):
        simulate_study(make_model_config(format_model_source(body)))


@pytest.mark.parametrize(
    ("expression", "edge_counts"),
    [("np.eye(p) + 0.1", [15]), ("[np.eye(p), np.eye(p) + 0.1]", [0, 15])],
)
def test_deterministic_model_returns_all_its_matrices(expression, edge_counts):
    text = f"def f(p, rng):\n    assert rng is None\n    return {expression}"
    tables = simulate_study(make_model_config(text, ["deterministic"]))
    assert list(tables["models"].edges) == edge_counts
    assert not tables["models"].drawn.any()
    assert set(tables["summary"].replicates) == {200}


def test_deterministic_model_matches_file_with_same_values():
    np.savetxt("k.csv", np.eye(6) + 0.125, delimiter=",")
    expected = simulate_study(make_config(model={"kind": "file", "path": "k.csv"}))["summary"]
    settings = make_model_config("def f(p, rng):\n    return np.eye(p) + 0.125", ["deterministic"])
    assert simulate_study(settings)["summary"].estimate.equals(expected.estimate)


def test_deterministic_model_takes_no_matrix_count():
    with pytest.raises(StudyError, match="takes no `matrices`"):
        build_test_dag(make_model_config(RANDOM_DENSITY, ["deterministic"], matrices=3))


@pytest.mark.parametrize(
    ("body", "message"), [*INVALID_BODIES, ("return rng.random()", "raised AttributeError")]
)
def test_invalid_deterministic_model_is_reported_during_planning(body, message):
    with pytest.raises(StudyError, match=f"Model mine failed: .*{message}"):
        build_test_dag(make_model_config(format_model_source(body), ["deterministic"]))
