import pytest

from ggmstudy.reporting.text import format_distribution, format_with_error


@pytest.mark.parametrize(
    ("value", "standard_error", "expected"),
    [
        (0.12345, 0.002, "0.123 ± 0.002"),
        (0.12345, 0.0098, "0.12 ± 0.01"),
        (-1234.56, 12, "−1,234.6 ± 12.0"),
        (0.5, float("nan"), "0.500"),
    ],
)
def test_estimate_is_rounded_to_the_first_digit_of_its_error(value, standard_error, expected):
    assert format_with_error(value, standard_error) == expected


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("ordinal(5, 0)", "ordinal (5 categories)"),
        ("ordinal(4, 1.25)", "ordinal (4 categories, skewed by a shift of 1.25)"),
        ("serial(0.5)", "autocorrelated (lag-1 correlation 0.5)"),
        ("missing(0.05, 0)", "missing values (fraction 0.05)"),
        ("t(5)", "t(5)"),
    ],
)
def test_format_distribution(label, expected):
    assert format_distribution(label) == expected
