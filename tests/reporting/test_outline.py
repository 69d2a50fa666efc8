"""The declarations of the sections, and the plans that follow from them."""

import pickle
import subprocess
import sys
from dataclasses import replace

import jinja2
import pytest
import yaml

from ggmstudy.hashing import compute_digest
from ggmstudy.reporting.assembly import assemble_section
from ggmstudy.reporting.html import render_macro
from ggmstudy.reporting.outline import plan_sections
from ggmstudy.reporting.specs import CHAPTERS
from ggmstudy.resources import DEFAULT_CONFIG, TEMPLATE_DIRECTORY, create_template_environment
from helpers import build_test_dag, make_config, simulate_study

pytestmark = pytest.mark.usefixtures("study_directory")


def plan_config(config):
    return plan_sections(build_test_dag(config).experiments)


@pytest.mark.slow
def test_planning_every_chapter_imports_no_heavy_library():
    experiments = build_test_dag(yaml.safe_load(DEFAULT_CONFIG.read_text())).experiments
    script = (
        "import pickle, sys\n"
        "from ggmstudy.reporting.outline import plan_sections\n"
        "plans = plan_sections(pickle.load(sys.stdin.buffer))\n"
        "print(len(plans), *sys.modules)"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", script], input=pickle.dumps(experiments)
    )
    plan_count, *modules = output.decode().split()
    assert int(plan_count) == len(plan_sections(experiments))
    assert "ggmstudy.reporting.chapters.comparison" in modules
    assert not {"pandas", "matplotlib", "scipy", "numba"} & set(modules)


def test_plans_can_be_pickled_and_hashed():
    plans = plan_config(make_config())
    assert compute_digest(pickle.loads(pickle.dumps(plans))) == compute_digest(plans)
    assert compute_digest(plan_config(make_config(curves=True))) != compute_digest(plans)


@pytest.mark.slow
def test_every_declared_macro_exists():
    plans = plan_config(yaml.safe_load(DEFAULT_CONFIG.read_text()))
    assert {plan.chapter for plan in plans} >= {
        name for name in CHAPTERS if CHAPTERS[name].template
    }
    for prose in {plan.prose for plan in plans}:
        source = (TEMPLATE_DIRECTORY / prose.template).read_text()
        for macro in {prose.body_macro, prose.finding_macro, prose.replication_macro} - {None}:
            assert f"{{% macro {macro}(context) %}}" in source


def test_missing_macro_raises():
    environment = create_template_environment()
    environment.loader = jinja2.DictLoader({"a.j2": "{% macro render_a() %}text{% endmacro %}"})
    assert render_macro(environment, "a.j2", "render_a") == "text"
    with pytest.raises(jinja2.TemplateError, match="does not define macro 'render_b'"):
        render_macro(environment, "a.j2", "render_b")


def test_undeclared_item_raises():
    config = make_config(20)
    simulate_study(config)
    (plan,) = (plan for plan in plan_config(config) if plan.name == "experiment")
    assert [item.name for item in assemble_section(plan).items] == [*plan.figures, *plan.tables]
    with pytest.raises(ValueError, match="table 'experiment-e-estimates'"):
        assemble_section(replace(plan, tables=[]))
