"""A user's definition shadows the built-in of the same kind and name."""

import pytest

from ggmstudy.components.edge_tests.specs import BUILTIN_EDGE_TESTS
from ggmstudy.components.measures.specs import ENGINE_MEASURES
from ggmstudy.components.registry import ComponentRegistry
from ggmstudy.errors import StudyError
from helpers import (
    build_test_dag,
    make_config,
    plan_shards,
    run_study,
    simulate_study,
    write_config,
    write_plugin,
)

pytestmark = pytest.mark.usefixtures("study_directory")
SELECT_NOTHING = "def f(sample):\n    return np.full_like(sample.p_values, 0.99)"
CONSTANT_MEASURE = "def f(fit, truth):\n    return np.full(len(fit.false_edges), 42)"


def get_notices(settings):
    return build_test_dag(settings).planner.registry.format_notices()


def simulate_summary(settings):
    return simulate_study(settings)["summary"].set_index("metric")


@pytest.mark.parametrize(
    ("key", "name", "noun"),
    [
        ("models", "hub", "model"),
        ("distributions", "t", "distribution"),
        ("tests", "t", "edge test"),
        ("procedures", "bh", "procedure"),
        ("measures", "mcc", "measure"),
    ],
)
def test_shadowing_gives_one_notice(key, name, noun):
    (notice,) = get_notices(make_config() | write_plugin(SELECT_NOTHING, key, name))
    assert f"defines the {noun} {name!r}" in notice
    assert not getattr(ComponentRegistry(), key.replace("tests", "edge_tests"))[
        name
    ].is_user_defined


def test_builtin_name_of_another_kind_gives_no_notice():
    assert get_notices(make_config() | write_plugin(SELECT_NOTHING, name="hub")) == []


@pytest.mark.slow
def test_run_prints_notice(study_directory):
    write_config(study_directory, make_config() | write_plugin(SELECT_NOTHING, name="holm"))
    assert "defines the procedure 'holm'" in run_study(study_directory, "--dry-run").stdout


def test_shadowing_model_is_used():
    definition = write_plugin("def f(p, rng):\n    return np.eye(p)", "models", "hub")
    tables = simulate_study(make_config(model={"kind": "hub", "p": 5}) | definition)
    assert set(tables["models"].edges) == {0}


def test_shadowing_distribution_is_used_and_has_no_exact_values():
    text = "def f(concentration, n, rng):\n    return rng.normal(size=(n, 7))"
    definition = write_plugin(text, "distributions", "gaussian")
    summary = simulate_summary(make_config(n=1000, procedures="bonferroni") | definition)
    assert summary.estimate["sensitivity"] < 0.05  # the variables are independent
    assert summary.exact.isna().all()


@pytest.mark.parametrize(
    ("key", "name", "procedure"),
    [("tests", "t", "t+bonferroni"), ("procedures", "bonferroni", "bonferroni")],
)
def test_shadowing_edge_test_or_procedure_is_used_and_has_no_exact_values(key, name, procedure):
    definition = write_plugin(SELECT_NOTHING, key, name)
    summary = simulate_summary(make_config(n=1000, procedures=procedure) | definition)
    assert summary.estimate["sensitivity"] == 0
    assert summary.exact.isna().all()


@pytest.mark.parametrize("from_counts", [False, True])
def test_shadowing_measure_is_used_and_has_no_exact_value(from_counts):
    definition = write_plugin(CONSTANT_MEASURE, "measures", "false_edges", from_counts=from_counts)
    summary = simulate_summary(make_config(procedures="bonferroni") | definition)
    assert summary.estimate["false_edges"] == 42
    exact_metrics = set(summary.dropna(subset="exact").index)
    assert exact_metrics == {"missed_edges", "sensitivity", "specificity", "risk"}


def test_shadowing_fwer_leaves_error_control_unchanged():
    expected = simulate_study(make_config())["promises"]
    definition = write_plugin(CONSTANT_MEASURE, "measures", "fwer")
    assert simulate_study(make_config() | definition)["promises"].equals(expected)


@pytest.mark.parametrize("name", ["loss", "promised_error", "seconds", "auc"])
def test_engine_measure_cannot_be_shadowed(name):
    assert name in ENGINE_MEASURES
    with pytest.raises(StudyError, match=f"The engine computes the measure '{name}' itself"):
        build_test_dag(make_config() | write_plugin(CONSTANT_MEASURE, "measures", name))


@pytest.mark.parametrize(
    ("procedure", "test_name"), [("holm", "t"), ("sin", "fisher_z"), ("shrinkage", "shrunk")]
)
def test_builtin_procedure_keeps_builtin_edge_test(procedure, test_name):
    definition = write_plugin(SELECT_NOTHING, "tests", test_name)
    (shard,) = plan_shards(make_config(procedures=procedure) | definition).values()
    assert shard.method.edge_test == BUILTIN_EDGE_TESTS[test_name].function


def test_procedure_can_vary_the_builtin_that_it_shadows():
    definition = {"name": "k_fwer", "adjust": "k_fwer", "params": {"k": 3}}
    (shard,) = plan_shards(make_config(procedures="k_fwer") | {"procedures": definition}).values()
    assert shard.method.procedure.is_built_in
    assert shard.method.procedure.params == {"k": 3}
