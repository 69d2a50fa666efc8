import re

import pytest

from ggmstudy.plugins.loader import import_entry_point
from helpers import ROOT

ENTRY_POINT_LITERAL = re.compile(r"""["'](ggmstudy(?:\.\w+)+:\w+)["']""")


@pytest.mark.slow
def test_every_entry_point_literal_resolves():
    """`components/test_spec.py` covers the entry points that the specifications assemble."""
    paths = [ROOT / "Snakefile", *(ROOT / "scripts").rglob("*.py")]
    entry_points = {
        entry_point
        for path in paths
        for entry_point in ENTRY_POINT_LITERAL.findall(path.read_text())
    }
    assert "ggmstudy.simulation.shard_tasks:simulate_shards" in entry_points
    for entry_point in sorted(entry_points):
        assert callable(import_entry_point(entry_point)), entry_point
