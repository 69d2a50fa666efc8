import tomllib

import pytest

import ggmstudy
from helpers import ROOT, run_command

VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]


def test_version_attribute_matches_pyproject():
    assert ggmstudy.__version__ == VERSION


def test_version_option_prints_version(tmp_path):
    assert run_command(tmp_path, "ggmstudy", "--version").stdout == f"ggmstudy {VERSION}\n"


def test_unknown_attribute_raises_attribute_error():
    with pytest.raises(AttributeError, match="no attribute 'version'"):
        _ = ggmstudy.version
