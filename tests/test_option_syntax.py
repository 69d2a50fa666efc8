import pytest

from ggmstudy.option_syntax import format_option, use_command_line_syntax


@pytest.mark.parametrize(
    ("name", "value", "argument", "flag"),
    [
        ("alpha", None, "`alpha`", "--alpha"),
        ("folder", None, "`folder`", "--out"),
        ("header", True, "`header=True`", "--header"),
        ("scores", False, "`scores=False`", "--no-scores"),
        ("matrix", "covariances", "`matrix='covariances'`", "--matrix covariances"),
        ("missing", [-8, 99], "`missing=[-8, 99]`", "--missing -8,99"),
        ("exclude", ["a, b"], "`exclude=['a, b']`", """--exclude '"a, b"'"""),
        ("params", {"sweeps": 100}, "`params={'sweeps': 100}`", "--param sweeps=100"),
    ],
)
def test_option_is_formatted_in_the_callers_syntax(name, value, argument, flag):
    with use_command_line_syntax():
        assert format_option(name, value) == flag
    assert format_option(name, value) == argument
