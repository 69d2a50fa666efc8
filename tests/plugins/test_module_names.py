"""A plug-in may have the name of any standard or installed module."""

from pathlib import Path

import pytest

from helpers import assert_no_traceback, make_config, read_table, run_command, write_config

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("study_directory")]

SOURCE = """import {name}
lazy from helper import get_factor

def f(sample):
    import scipy.stats
    {name}.{attribute}
    return sample.p_values * get_factor()
"""
MODULE_ATTRIBUTES = {
    "random": "Random",
    "numpy": "eye",
    "sklearn": "clone",
    "fractions": "Fraction",
}


@pytest.fixture(autouse=True)
def write_study(study_directory):
    run_command(study_directory, "ggmstudy", "init", ".")
    Path("helper.py").write_text("def get_factor(): return 1")
    procedures = []
    for name, attribute in MODULE_ATTRIBUTES.items():
        Path(f"{name}.py").write_text(SOURCE.format(name=name, attribute=attribute))
        procedures.append({"name": name, "use": f"{name}.py:f"})
    config = make_config(20, procedures=["simultaneous", *MODULE_ATTRIBUTES])
    write_config(study_directory, config | {"procedures": procedures})


@pytest.mark.parametrize("command", [["ggmstudy", "run"], ["snakemake", "--cores", "2"]])
def test_study_runs(study_directory, command):
    assert_no_traceback(run_command(study_directory, *command, "tables").stdout)
    estimates = read_table(study_directory).groupby("procedure").estimate.sum()
    assert estimates.to_dict() == dict.fromkeys(
        ["simultaneous", *MODULE_ATTRIBUTES], estimates["simultaneous"]
    )


@pytest.mark.parametrize("name", ["random", "sklearn"])
@pytest.mark.parametrize(
    ("command", "expected_text"),
    [(["check"], "ok     determinism"), (["select", "data.csv", "--procedure"], "Add --out")],
)
def test_command_runs(study_directory, command, expected_text, name):
    output = run_command(study_directory, "ggmstudy", *command, f"{name}.py:f").stdout
    assert_no_traceback(output)
    assert expected_text in output
