import runpy
import shlex
import sys
import sysconfig

import pytest

from helpers import ROOT, assert_no_traceback, run_command

SCRIPT = ROOT / "scripts/check_prerequisites.py"


@pytest.fixture
def header_path(tmp_path, monkeypatch):
    """Simulate a machine that has a compiler, and return the path of its Python.h."""
    monkeypatch.setenv("CC", f"{shlex.quote(sys.executable)} -pthread")
    monkeypatch.setattr(sysconfig, "get_path", lambda name: str(tmp_path))
    path = tmp_path / "Python.h"
    path.touch()
    return path


def run_script():
    runpy.run_path(str(SCRIPT), run_name="__main__")


def test_missing_compiler_is_reported(tmp_path):
    environment = {"CC": "absent-cc -pthread"}
    output = run_command(tmp_path, "python", SCRIPT, env=environment, expect_success=False).stdout
    assert "The C compiler 'absent-cc' was not found" in output
    assert "apt-get install gcc" in output
    assert_no_traceback(output)


@pytest.mark.usefixtures("header_path")
def test_complete_toolchain_passes_silently(capsys):
    run_script()
    assert capsys.readouterr() == ("", "")


def test_missing_header_is_reported(header_path):
    header_path.unlink()
    with pytest.raises(SystemExit, match=r"Python\.h was not found"):
        run_script()


def test_old_python_is_reported(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "version_info", (3, 14, 0))
        with pytest.raises(SystemExit, match=r"requires Python 3\.15"):
            run_script()
