from math import nan

import pytest

from ggmstudy import formatting


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("tyler+holm", "tyler+holm"),
        ("skewed_t(5, 0.5)", "skewed_t-5-0.5"),
        ("../a/b", "a-b"),
        ("ψ", "x"),
        ("a" * 100, "a" * 60),
    ],
)
def test_make_slug(text, expected):
    assert formatting.make_slug(text) == expected


def test_unique_slugs_differ_on_case_insensitive_file_systems():
    texts = ["a-b", "A-b", "a b", "a/b", "ψ", "φ", "a" * 70, "a" * 71]
    slugs = [formatting.make_unique_slug(text) for text in texts]
    assert slugs[0] == "a-b"
    assert len({slug.lower() for slug in slugs}) == len(texts)


@pytest.mark.parametrize(
    ("value", "expected"),
    [(5.0, "5"), (0.1 + 0.2, "0.3"), ("or", "or"), (True, "true"), ([1, "γ"], '[1, "γ"]')],
)
def test_format_value(value, expected):
    assert formatting.format_value(value) == expected


def test_format_variant_name():
    assert formatting.format_variant_name("a", {}) == "a"
    assert formatting.format_variant_name("a", {"x": 0.25, "rule": "or"}) == "a(x=0.25, rule=or)"


def test_format_number():
    assert formatting.format_number(-1234.5678) == "−1,234.568"
    assert formatting.format_number(0.26, decimals=1) == "0.3"
    assert formatting.format_number(nan) == "–"


def test_format_percent():
    assert formatting.format_percent(0.174) == "17%"
    assert formatting.format_percent(nan) == "–"


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [
        (0, "0 µs"),
        (1.234e-4, "120 µs"),
        (0.001, "1 ms"),
        (1, "1 s"),
        (89, "89 s"),
        (90, "1.5 minutes"),
        (5400, "1.5 hours"),
        (nan, "–"),
    ],
)
def test_format_duration(seconds, expected):
    assert formatting.format_duration(seconds) == expected


@pytest.mark.parametrize(
    ("byte_count", "expected"), [(5e4, "0.05 MB"), (123e6, "120 MB"), (2.54e9, "2.5 GB")]
)
def test_format_byte_count(byte_count, expected):
    assert formatting.format_byte_count(byte_count) == expected


@pytest.mark.parametrize(
    ("items", "expected"),
    [([], "none"), (["a"], "a"), (["a", "b"], "a and b"), ([1, 2, 3], "1, 2 and 3")],
)
def test_format_list(items, expected):
    assert formatting.format_list(iter(items)) == expected
