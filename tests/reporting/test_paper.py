"""Recognising the papers' designs among a config's experiments."""

import pytest

from ggmstudy.reporting.outline import plan_sections
from ggmstudy.reporting.paper import DesignMatch, find_paper_experiments
from helpers import PAPER_PROCEDURES, build_test_dag, make_config, write_plugin

pytestmark = pytest.mark.usefixtures("study_directory")
PROCEDURE_SOURCE = "def f(sample):\n    return sample.p_values"


def match_designs(plugin_config, **changes):
    config = make_config(n=[25, 500], procedures=[*PAPER_PROCEDURES, "bh"], **changes)
    return find_paper_experiments(build_test_dag(config | plugin_config).experiments)


def test_design_is_recognised_by_its_settings():
    assert match_designs({}) == {"error_rate": DesignMatch("e", is_exact=True)}
    assert match_designs({}, alpha=[0.05, 0.1]) == {"error_rate": DesignMatch("e", is_exact=False)}
    assert match_designs({}, alpha=0.05) == {}


@pytest.mark.parametrize(
    ("key", "name", "source"),
    [
        ("procedures", "holm", PROCEDURE_SOURCE),
        ("procedures", "simultaneous", PROCEDURE_SOURCE),
        ("distributions", "gaussian", "def f(k, n, rng):\n    return rng.random((n, len(k)))"),
    ],
)
def test_design_with_a_redefined_component_is_not_recognised(key, name, source):
    assert match_designs(write_plugin(source, key=key, name=name)) == {}


def test_design_with_a_redefined_model_is_not_recognised():
    plugin = write_plugin("def f(p, rng):\n    return np.eye(p)", key="models", name="table1")
    assert match_designs(plugin, model={"kind": "table1", "p": 7}) == {}


def test_redefined_procedure_outside_the_paper_does_not_hide_the_design():
    assert "error_rate" in match_designs(write_plugin(PROCEDURE_SOURCE, name="bh"))


def test_theorem_is_not_tested_on_a_redefined_procedure():
    def list_section_names(config):
        return [plan.name for plan in plan_sections(build_test_dag(config).experiments)]

    config = make_config(chapter="optimality", procedures=["simultaneous", "coin", "half_sample"])
    assert "theorem" in list_section_names(config)
    names = list_section_names(config | write_plugin(PROCEDURE_SOURCE, name="simultaneous"))
    assert "theorem" not in names
    assert "experiment" in names
