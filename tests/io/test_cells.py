import pytest
from hypothesis import given
from hypothesis import strategies as st

from ggmstudy.io.cells import find_decimal_marks, normalize_number


@given(st.floats(-1e9, 1e9), st.sampled_from(["{:.3f}", "{:,.2f}", "{:.4e}", "{:.0f}"]))
def test_number_is_equal_under_both_decimal_marks(value, template):
    with_point = template.format(value)
    with_comma = with_point.translate(str.maketrans(".,", ",."))
    expected = float(with_point.replace(",", ""))
    assert float(normalize_number(with_point, ".")) == expected
    assert float(normalize_number(with_comma, ",")) == expected


@pytest.mark.parametrize(
    ("cell", "expected"),
    [("($3.10)", "-3.10"), ("1 234.5", "1234.5"), ("NA", "nan"), ("-", None), ("<0.5", None)],
)
def test_normalize_number(cell, expected):
    assert normalize_number(cell, ".") == expected


@pytest.mark.parametrize(
    ("cell", "expected"), [("1,234", {".", ","}), ("0,5", {","}), ("1,234.5", {"."}), ("x", set())]
)
def test_find_decimal_marks(cell, expected):
    assert find_decimal_marks(cell) == expected
