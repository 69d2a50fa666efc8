"""`ggmstudy run` on each platform, with each source of its number of cores."""

import sys
from pathlib import Path

import pytest
from snakemake import cli as snakemake_cli

from ggmstudy.errors import StudyError
from ggmstudy.workflow.launcher import run_snakemake
from ggmstudy.workflow.snakemake_adapter import Study
from helpers import ROOT, run_command

MACHINE_CORE_COUNT = 64
# Removes what Python lacks on Windows, and then runs the command line.
WITHOUT_POSIX = """
import os, signal, sys
for name in ("fcntl", "resource", "pwd", "grp", "termios"):
    sys.modules[name] = None
for name in ("SIGALRM", "SIGKILL", "pthread_kill", "pthread_sigmask", "setitimer"):
    delattr(signal, name)
del os.fork, os.killpg, os.register_at_fork
from ggmstudy.cli import main
main()
"""


@pytest.mark.parametrize(
    ("arguments", "profile_variable", "expected_cores"),
    [
        ([], None, MACHINE_CORE_COUNT),
        (["--profile", "other"], None, MACHINE_CORE_COUNT),
        (["--profile", "three"], None, 3),
        (["--workflow-profile", "three"], None, 3),
        ([], "three", 3),
        (["--profile", "three", "--cores", "5"], None, 5),
        (["--jobs", "4"], None, None),  # Snakemake then uses --jobs
    ],
)
def test_all_cores_is_only_the_default(
    study_directory, monkeypatch, arguments, profile_variable, expected_cores
):
    for name, text in {"three": "cores: 3", "other": "keep-going: true"}.items():
        Path(name).mkdir()
        Path(name, "config.yaml").write_text(text)
    monkeypatch.setenv("PWD", str(study_directory))
    if profile_variable:
        monkeypatch.setenv("SNAKEMAKE_PROFILE", profile_variable)
    calls = []
    monkeypatch.setattr(snakemake_cli, "available_cpu_count", lambda: MACHINE_CORE_COUNT)
    monkeypatch.setattr(snakemake_cli, "args_to_api", lambda options, _: calls.append(options))
    run_snakemake(arguments)
    assert [options.cores for options in calls] == [expected_cores]


def test_study_on_windows_names_wsl(monkeypatch):
    monkeypatch.setattr("ggmstudy.workflow.snakemake_adapter.gc.freeze", lambda: None)
    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(StudyError, match="a study needs WSL"):
        run_snakemake([])
    with pytest.raises(SystemExit, match="a study needs WSL"):
        Study(workflow=None, logger=None)


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        ["plan", "--p", "10", "--rho", "0.3"],
        ["select", ROOT / "examples/data.csv", "--out", "graph"],
    ],
)
def test_select_and_plan_need_no_posix_module(study_directory, arguments):
    run_command(study_directory, "python", "-c", WITHOUT_POSIX, *arguments)
