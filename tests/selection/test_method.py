from pathlib import Path

import pytest

from ggmstudy import StudyError, select
from helpers import make_config, write_config, write_plugin
from selection.helpers import DATA, HIGH_DIMENSIONAL_DATA, assert_same_edges, summarize_data


def test_high_dimensional_data_require_an_explicit_test():
    with pytest.raises(StudyError, match=r"n = 50\..*the test desparsified"):
        select(HIGH_DIMENSIONAL_DATA)
    assert select(HIGH_DIMENSIONAL_DATA, test="desparsified").edges.selected.sum() > 10


def test_insufficient_sample_size_lists_usable_procedures():
    with pytest.raises(StudyError, match=r"at p = 7, but n = 7\..*: shrinkage, ebic_glasso"):
        select(DATA.head(7))


def shadow_builtins():
    """Define the procedures holm and bh, which select every pair, and the edge test auto."""
    [procedure] = write_plugin("def f(sample):\n    return sample.p_values <= 1")["procedures"]
    edge_tests = write_plugin(
        "def f(sample):\n    return np.full((len(sample), 21), 0.5)",
        key="tests",
        name="auto",
        file="edge_test.py",
    )
    procedures = [procedure | {"name": name} for name in ("holm", "bh")]
    write_config(Path(), make_config() | edge_tests | {"procedures": procedures})


def test_defaults_are_never_shadowed():
    expected = select(DATA)
    shadow_builtins()
    assert_same_edges(select(DATA), expected)
    assert summarize_data(DATA).notices == []


@pytest.mark.parametrize(
    ("options", "shadowed", "edge_count"),
    [
        ({"adjust": "holm"}, "procedure 'holm'", 21),
        ({"procedure": "t+bh"}, "procedure 'bh'", 21),
        ({"test": "auto"}, "edge test 'auto'", 0),
        ({"procedure": "auto+sidak"}, "edge test 'auto'", 0),
    ],
)
def test_explicit_name_is_shadowed_with_one_notice(options, shadowed, edge_count):
    shadow_builtins()
    [notice] = summarize_data(DATA, **options).notices
    assert shadowed in notice
    result = select(DATA, **options)
    assert result.edges.selected.sum() == edge_count
    assert notice in str(result)
    result.save("out")
    assert "in place of the built-in" in Path("out/report.html").read_text()
