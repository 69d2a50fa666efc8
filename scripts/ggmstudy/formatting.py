"""Format values for file names, component names, messages and reports."""

import json
import re
from collections.abc import Iterable
from hashlib import sha256
from math import isnan

from ggmstudy.redaction import redact_paths

UNDEFINED = "–"  # printed in place of NaN
MAX_SLUG_LENGTH = 60
# Each entry is (smallest value shown in the unit, size of the unit, name of the unit).
_DURATION_UNITS = [(5400, 3600, "hours"), (90, 60, "minutes"), (1, 1, "s"), (1e-3, 1e-3, "ms")]


def make_slug(text: str) -> str:
    """Return a form of `text` that is safe as a file name."""
    return re.sub(r"[^A-Za-z0-9_.+]+", "-", redact_paths(text)).strip("-.")[:MAX_SLUG_LENGTH] or "x"


def make_unique_slug(text: str) -> str:
    """Return a lower-case slug that differs for different texts, by appending a hash if needed."""
    slug = make_slug(text).lower()
    if slug == text:
        return slug
    return f"{slug}-{sha256(text.encode()).hexdigest()[:6]}"


def format_value(value: object) -> str:
    """Format a parameter value from the config."""
    if isinstance(value, float):
        return f"{value:.10g}"
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False)


def format_variant_name(name: str, params: dict[str, object]) -> str:
    """Return the name of one point of a parameter sweep, such as "ebic(gamma=0.25)"."""
    if not params:
        return name
    settings = ", ".join(f"{key}={format_value(value)}" for key, value in params.items())
    return f"{name}({settings})"


def format_number(value: float, decimals: int = 3) -> str:
    """Format `value` with thousands separators and a typographic minus sign."""
    if isnan(value):
        return UNDEFINED
    return f"{value:,.{decimals}f}".replace("-", "−")


def format_percent(fraction: float) -> str:
    """Format `fraction` as a whole percentage."""
    return UNDEFINED if isnan(fraction) else f"{fraction:.0%}"


def format_duration(seconds: float, significant_digits: int = 2) -> str:
    """Format `seconds` in a unit from microseconds to hours."""
    if isnan(seconds):
        return UNDEFINED
    for min_seconds, unit_seconds, unit in _DURATION_UNITS:
        if seconds >= min_seconds:
            return _format_quantity(seconds / unit_seconds, unit, significant_digits)
    return _format_quantity(seconds * 1e6, "µs", significant_digits)


def format_byte_count(byte_count: float) -> str:
    """Format `byte_count` to two significant digits, in MB or GB."""
    if byte_count > 1e9:
        return _format_quantity(byte_count / 1e9, "GB")
    return _format_quantity(byte_count / 1e6, "MB")


def format_list(items: Iterable[object]) -> str:
    """Join `items` as in a sentence: "a, b and c". Return "none" if there are no items."""
    *leading, last = [str(item) for item in items] or ["none"]
    return f"{', '.join(leading)} and {last}" if leading else last


def _format_quantity(value: float, unit: str, significant_digits: int = 2) -> str:
    rounded = float(f"{value:.{significant_digits}g}")
    return f"{rounded:g} {unit}"
