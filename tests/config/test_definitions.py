"""The keys that define a user's component. `test_parameters.py` covers `parameters`."""

import pytest

from ggmstudy.errors import StudyError
from ggmstudy.simulation.planner import SLOW_BATCH_SIZE
from helpers import build_test_dag, make_config, plan_shards, simulate_study, write_plugin

pytestmark = pytest.mark.usefixtures("study_directory")
PLUGINS = {
    "models": "def f(p, rng, **params):\n    return np.eye(p)",
    "distributions": "def f(concentration, n, rng, **params):\n    return rng.normal(size=(n, 7))",
    "tests": "def f(sample):\n    return sample.p_values",
    "procedures": "def f(sample):\n    return sample.p_values",
    "measures": "def f(fit, truth):\n    return fit.false_edges",
}
EXPERIMENTS = {
    "models": {"model": {"kind": "mine", "p": 7}},
    "distributions": {"distribution": "mine"},
    "tests": {"procedures": "mine+holm"},
    "procedures": {"procedures": "mine"},
    "measures": {"measures": "mine"},
}


def make_plugin_config(key, n=20, **definition):
    """Return a study at p = 7 that defines and uses a component of the config's list `key`."""
    return make_config(20, n=n, **EXPERIMENTS[key]) | write_plugin(PLUGINS[key], key, **definition)


def plan_batch_size(settings):
    (shard,) = plan_shards(settings).values()
    return shard.batch_size


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        ({"adjust": "fdp", "params": {"proportion": 1}}, "proportion: .*less than 1"),
        ({"adjust": "k_fwer", "params": {"k": 1.5}}, "k: .*integer"),
        ({"adjust": "ebic_glasso", "params": {"gama": 1}}, "Did you mean 'gamma'"),
        ({"adjust": "coin", "test": "tyler"}, "reads no p-values"),
        ({"adjust": "holm", "test": "tylor"}, "Did you mean 'tyler'"),
        ({"use": "absent.py:f"}, "absent.py"),
        ({"adjust": "ebic_glasso", "sweep": {"gamma": [0, -1]}}, "gamma: .*greater than"),
        ({"adjust": "fdp", "sweep": {"k": [1]}, "params": {"k": 1}}, "both `params` and `sweep`"),
        ({"use": "a.py:f", "sweep": {name: [*range(11)] for name in "abc"}}, "1,331 combinations"),
        ({"adjust": "holm", "timeout": 0}, "timeout: .*greater than 0"),
        ({"use": "mine.py"}, "file.py:function"),
        ({}, "Set either `use`"),
        ({"use": "a.py:f", "controls": "k_fwer"}, "requires `k` in `params`"),
        ({"adjust": "holm", "capabilities": "vectorized"}, "are inherited"),
        ({"adjust": "holm", "parameters": {}}, "are inherited"),
    ],
)
def test_invalid_procedure_definition_is_rejected(definition, message):
    settings = make_config(procedures="mine") | {"procedures": {"name": "mine", **definition}}
    with pytest.raises(StudyError, match=message):
        build_test_dag(settings)


@pytest.mark.parametrize("key", ["models", "distributions", "measures"])
def test_only_procedures_and_edge_tests_can_be_in_r(key):
    with pytest.raises(StudyError, match=r"Write this \w+ in Python"):
        build_test_dag(make_config() | {key: {"name": "m", "use": "m.R:f"}})


@pytest.mark.parametrize("key", PLUGINS)
@pytest.mark.parametrize(("min_n", "expected"), [(30, 30), ("2p + 4", 18), ("p+9", 16), ("3p", 21)])
def test_min_n_is_enforced(key, min_n, expected):
    assert plan_shards(make_plugin_config(key, n=expected, min_n=min_n))
    with pytest.raises(StudyError, match=f"mine.* requires n ≥ {expected} at p = 7"):
        build_test_dag(make_plugin_config(key, n=expected - 1, min_n=min_n))


def test_procedure_keeps_min_n_with_another_edge_test():
    with pytest.raises(StudyError, match="requires n ≥ 30"):
        build_test_dag(make_plugin_config("procedures", min_n=30, test="tyler"))


@pytest.mark.parametrize("min_n", [0, 2.5, True, "p - 1", "2n", ""])
def test_invalid_min_n_is_rejected(min_n):
    with pytest.raises(StudyError, match=r"min_n: .*such as 2p \+ 4"):
        build_test_dag(make_plugin_config("procedures", min_n=min_n))


@pytest.mark.parametrize("key", ["tests", "procedures"])
def test_capabilities_determine_batch_size(key):
    def plan_with_capabilities(*capabilities):
        return plan_batch_size(make_plugin_config(key, n=100, capabilities=list(capabilities)))

    builtin_size = plan_batch_size(make_config(n=100))
    assert plan_with_capabilities() == SLOW_BATCH_SIZE
    assert SLOW_BATCH_SIZE < plan_with_capabilities("vectorized") < builtin_size
    assert plan_with_capabilities("vectorized", "correlation_input") == builtin_size


def test_unbiased_capability_is_saved():
    tables = simulate_study(make_plugin_config("procedures", capabilities="unbiased"))
    assert list(tables["procedures"].unbiased) == [True]


@pytest.mark.parametrize(("capabilities", "needs_scores"), [([], True), ("ignores_scores", False)])
def test_measure_can_decline_scores(capabilities, needs_scores):
    (shard,) = plan_shards(make_plugin_config("measures", capabilities=capabilities)).values()
    assert shard.evaluation.needs_scores == needs_scores


@pytest.mark.parametrize(
    ("key", "capability", "message"),
    [
        ("procedures", "vectorised", "Did you mean 'vectorized'"),
        ("models", "vectorized", "no model capability 'vectorized'. Choose from deterministic"),
        ("distributions", "vectorized", "A distribution has no `capabilities`"),
    ],
)
def test_invalid_capability_is_rejected(key, capability, message):
    with pytest.raises(StudyError, match=message):
        build_test_dag(make_plugin_config(key, capabilities=capability))


@pytest.mark.parametrize(
    ("key", "table", "column", "expected"),
    [
        ("models", "summary", "model", "Ours"),
        ("distributions", "summary", "distribution", "Ours"),
        ("tests", "procedures", "label", "Holm (Ours)"),
        ("procedures", "procedures", "label", "Ours"),
        ("measures", "measures", "label", "Ours"),
    ],
)
def test_label_is_saved_and_changes_no_estimate(key, table, column, expected):
    tables = simulate_study(make_plugin_config(key, label="Ours"))
    assert tables[table][column].iloc[-1] == expected
    unlabelled = simulate_study(make_plugin_config(key))
    assert tables["summary"].estimate.equals(unlabelled["summary"].estimate)


@pytest.mark.parametrize(
    ("key", "column", "citation"),
    [
        ("procedures", "description", "Doe (2020)"),
        ("tests", "test_description", "Holm (1979); Doe (2020)"),
    ],
)
def test_description_and_citation_are_saved(key, column, citation):
    settings = make_plugin_config(key, description="Two,\nlines.", citation="Doe (2020)")
    row = simulate_study(settings)["procedures"].iloc[0]
    assert row[column] == "Two,\nlines."
    assert row.citation == citation
