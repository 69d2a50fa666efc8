import subprocess
import sys

import pytest

from ggmstudy.config.loader import load_config
from ggmstudy.errors import StudyError
from ggmstudy.simulation.plan import select_experiments
from helpers import build_test_dag, make_config, plan_shards, simulate_study

pytestmark = pytest.mark.usefixtures("study_directory")
MODEL = {"kind": "shifted", "p": 5, "q": 0.2}


def make_published_config(**values):
    return make_config(published={"citation": "X", "values": values})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (make_config(procedures="bonferoni"), r"experiments\[e\].procedures: .*mean 'bonferroni'"),
        (make_config(procedures="HOLM"), "mean 'holm'"),
        (make_config(model=MODEL | {"kind": "shiftd"}), "mean 'shifted'"),
        (make_config(model={"kind": "shifted", "p": 5}), "requires `q`"),
        (make_config(model={"kind": "table1", "p": 5}), "takes no `p`"),
        (make_config(model={"kind": "file", "path": "absent.csv"}), r"\.model: .*absent.csv"),
        (make_config(model={"kind": "hub", "p": 5, "strenght": 0.2}), "Did you mean 'strength'"),
        (make_config(model=MODEL | {"kind": "hub", "strength": [0.2, 2]}), "strength: .*than 1"),
        (make_config(model=MODEL | {"kind": "g_wishart"}), "requires `df`"),
        (make_config(distribution="t"), "t requires `df`"),
        (make_config(measures=["mc"]), r"\.measures: .*mean 'mcc'"),
        (make_config(measures="loss"), "requires the experiment's `losses`"),
        (make_config(highlight="bh"), "highlight: The procedure 'bh' is not in this experiment"),
        (make_config(procedures="ebic_glasso", sweep={"gama": 0}), "has the parameter 'gama'"),
        (make_published_config(n=21, fwer=0.1), "matches 0 of"),
        (make_published_config(mcc=0.1), "does not measure 'mcc'"),
        (make_published_config(fwer="high"), r"\[mean, se\]"),
        (make_config() | {"only": "f"}, "no experiment or chapter 'f'"),
    ],
)
def test_invalid_experiment_is_rejected(settings, message):
    with pytest.raises(StudyError, match=message):
        build_test_dag(settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (make_config(n=7), r"\[e\]: holm requires n ≥ 8 at p = 7"),
        (make_config(model=MODEL | {"p": 201}, n=300, procedures="bic_search"), "to p = 200"),
        (make_config(model=MODEL | {"p": 500, "matrices": 999}, n=600), "limit is 200 matrices"),
        (make_config(6000, model=MODEL | {"matrices": "each"}, curves=True), "to 5,000 matrices"),
        (make_config(model=MODEL | {"p": 500}, n=[*range(600, 641)], edges=True), "edges.csv"),
        (make_config(n=10**7, distribution={"kind": "t", "df": 5}), "n × p = 50,000,000"),
        pytest.param(
            make_config(10**8, n=[20, 21]) | {"replicates_per_job": 1},
            "limit of 50,000 shards",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_size_limit_is_enforced(settings, message):
    with pytest.raises(StudyError, match=message):
        build_test_dag(settings)


@pytest.mark.parametrize(
    ("only", "expected"),
    [
        ("paper", {"error_rate", "density", "roc", "risk", "generators"}),
        (["roc", "risk"], {"roc", "risk"}),
    ],
)
def test_only_selects_chapter_or_experiments(only, expected):
    experiments = select_experiments(load_config(overrides={"only": only}))
    assert {experiment.name for experiment in experiments} == expected


def test_experiment_sweep_applies_to_procedures_with_that_parameter():
    settings = make_config(procedures=["holm", "ebic_glasso"], sweep={"gamma": [0, 1]})
    names = [shard.procedure_name for shard in plan_shards(settings).values()]
    assert names == ["holm", "ebic_glasso(gamma=0)", "ebic_glasso(gamma=1)"]


@pytest.mark.slow
def test_planning_default_config_imports_no_slow_library():
    code = """
import sys
from ggmstudy.workflow.snakemake_adapter import Invocation, build_dag
assert build_dag(Invocation().load_config()).experiments
print(*sys.modules)
"""
    modules = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "numpy" in modules
    assert modules & {"scipy", "pandas", "numba", "matplotlib"} == set()


@pytest.mark.slow
def test_study_runs_at_maximum_p():
    model = {"kind": "chain", "p": 1000, "strength": 0.45, "matrices": 1}
    tables = simulate_study(make_config(2, model=model, n=300, procedures="desparsified+bh"))
    estimates = tables["summary"].set_index("metric").estimate
    assert estimates["sensitivity"] > 0.95
    assert estimates["fdr"] < 0.1
