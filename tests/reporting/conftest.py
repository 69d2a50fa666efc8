"""Studies that the reporting tests share.

A test that uses a session fixture belongs to the xdist group "report", so that one worker runs
the study.
"""

import io

import pandas as pd
import pytest

from ggmstudy.reporting.assembly import assemble_section
from ggmstudy.reporting.export import export_table
from ggmstudy.reporting.html import create_environment, render_section_macro
from ggmstudy.reporting.outline import plan_sections
from ggmstudy.reporting.results import load_results
from helpers import build_test_dag, make_config, make_experiment, run_study, write_config


@pytest.fixture(scope="session")
def default_study(tmp_path_factory):
    """The directory of the default study, run with few replicates."""
    directory = tmp_path_factory.mktemp("default")
    run_study(directory, "--config", "replicates=400")
    return directory


@pytest.fixture(scope="session")
def special_label():
    """A label with characters that are special in HTML, LaTeX, Matplotlib and spreadsheets."""
    return "=<b>50% $x^$ & co_1</b> λΩ≤"


@pytest.fixture(scope="session")
def custom_study(tmp_path_factory, special_label):
    """The directory of a study with awkward names, sweeps and none of the paper's designs."""
    directory = tmp_path_factory.mktemp("custom") / "my étude"
    directory.mkdir()
    config = make_config(name="density", n=[25, 500], procedures=["holm", "odd"], alpha=[0.05, 0.2])
    config["procedures"] = [
        {"name": "odd", "adjust": "sidak", "label": special_label},
        {
            "name": "lasso",
            "adjust": "neighbourhood",
            "sweep": {"gamma": [0, 0.25], "rule": ["and", "or"]},
        },
    ]
    config["experiments"] += [
        make_experiment(
            name="null",
            title=special_label,
            model={"kind": "dominant", "p": [4, 6], "q": [0, 1], "matrices": 2},
            curves=True,
            edges=True,
        ),
        make_experiment(name="NULL/é", procedures=["holm", "odd"], losses={"a": 3, "b": 1}),
        make_experiment(
            name="swept",
            replicates=40,
            model={"kind": "hub", "p": 10, "q": 0.2, "strength": [0.2, 0.6]},
            distribution={"kind": "t", "df": [3, 300]},
            n=[50, 100],
            procedures=["lasso", "bh"],
            highlight="bh",
            measures=["mcc", "auc", "weight_mse", "seconds"],
        ),
        make_experiment(
            name="single",
            model={"kind": "shifted", "p": 4, "q": 0.5, "matrices": 1},
            procedures=["bh", "k_fwer"],
        ),
    ]
    write_config(directory, config)
    run_study(directory)
    return directory


@pytest.fixture
def export_items():
    """A function that returns each item with its exported CSV table (None for a figure), by anchor.

    The config's result tables must be in the working directory.
    """

    def export_config_items(config):
        items = {}
        for plan in plan_sections(build_test_dag(config).experiments):
            for item in assemble_section(plan).items:
                saved = None
                if item.kind == "table":
                    content = export_table(plan, item.name).contents[item.path]
                    saved = pd.read_csv(io.BytesIO(content))
                items[item.anchor] = item, saved
        return items

    return export_config_items


@pytest.fixture
def render_findings():
    """A function that returns each section's finding as one line of HTML, by section name.

    The config's result tables must be in the working directory.
    """

    def render_config_findings(config):
        findings = {}
        for plan in plan_sections(build_test_dag(config).experiments):
            if plan.prose.finding_macro:
                environment = create_environment(load_results(plan.experiments), provenance={})
                section = assemble_section(plan)
                finding = render_section_macro(environment, section, plan.prose.finding_macro)
                findings[plan.name] = " ".join(finding.split())
        return findings

    return render_config_findings
