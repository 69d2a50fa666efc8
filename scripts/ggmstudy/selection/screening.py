"""Reject rows and columns that parse as numbers but are not measurements.

Every function takes `values` of shape (n, p), and raises a StudyError that names the row or column.
"""

import re
from collections.abc import Callable

import numpy as np

from ggmstudy.errors import StudyError
from ggmstudy.option_syntax import format_option
from ggmstudy.stats.pairs import Array

type RowFormatter = Callable[[int], str]

_MIN_PATTERN_LENGTH = 8  # fewer rows can form a pattern by chance
_MIN_PERMUTATION_LENGTH = 20
_STEP_TOLERANCE = 1e-6  # relative
_MAX_SUMMARY_ROWS = 4  # at the end of the table
_SUMMARY_COLUMN_COUNT = 20  # the columns in which a summary row is sought
_RANGE_SAMPLE_SIZE = 100
_IDENTIFIER_NAME = re.compile(
    r"(?i:(.*[_. -])?(id|index|subject|participant)|id[_. -].*)|.*[a-z]I[dD]"
)


def reject_infinite_values(values: Array, names: list[str], format_row: RowFormatter) -> None:
    """Reject the first infinite value."""
    positions = np.argwhere(np.isinf(values))
    if len(positions):
        row, column = positions[0]
        raise StudyError(f"Column {names[column]!r} is infinite in {format_row(row)}. Correct it.")


def reject_numeric_header(values: Array, format_row: RowFormatter) -> None:
    """Reject a first row that may be a header of years or wavelengths."""
    first_row, other_rows = values[0], values[1:]
    steps = np.diff(first_row)
    is_evenly_spaced = len(steps) > 1 and steps[0] != 0 and np.allclose(steps, steps[0])
    is_monotonic = abs(np.sign(steps).sum()) == len(steps)
    is_extreme = (first_row < other_rows.min(axis=0)) | (first_row > other_rows.max(axis=0))
    if is_evenly_spaced or (is_monotonic and is_extreme.all()):
        raise StudyError(
            f"The numbers in {format_row(0)} could be column names or data. Pass "
            f"{format_option('header', True)} or {format_option('header', False)}."
        )


def reject_summary_row(values: Array, format_row: RowFormatter) -> None:
    """Reject a row near the end that holds the total or the mean of the rows above it."""
    values = values[:, :_SUMMARY_COLUMN_COUNT]
    start = max(len(values) - _MAX_SUMMARY_ROWS, _MIN_PATTERN_LENGTH)
    approximate_sd = np.ptp(values[: min(start, _RANGE_SAMPLE_SIZE)], axis=0) / 5
    # With few columns the tolerance is tighter, so that a chance match stays near one in a million.
    tolerances = approximate_sd * min(0.05, 1e-6 ** (1 / values.shape[1]))
    if not tolerances.any():
        return
    total = values[:start].sum(axis=0)
    for row in range(start, len(values)):
        for statistic, expected in [("total", total), ("mean", total / row)]:
            if (np.abs(values[row] - expected) <= tolerances).all():
                raise StudyError(
                    f"The numbers in {format_row(row)} are the {statistic} of the rows above. "
                    "Delete that row, or move it up if it is an observation."
                )
        total += values[row]


def reject_identifiers(values: Array, names: list[str], trusted_names: set[str]) -> None:
    """Reject a column of identifiers or row numbers, unless it is in `trusted_names`."""
    first_rows = values[:_MIN_PATTERN_LENGTH]
    is_integer = (first_rows == first_rows.round()).all(axis=0)
    steps = np.diff(first_rows, axis=0)
    is_evenly_spaced = (np.abs(steps - steps[0]) < _STEP_TOLERANCE * np.abs(steps[0])).all(axis=0)
    identifiers = []
    for column in np.flatnonzero(is_integer | is_evenly_spaced):
        name = names[column]
        if name in trusted_names:
            continue
        has_identifier_name = is_integer[column] and _IDENTIFIER_NAME.fullmatch(name)
        if has_identifier_name or _is_row_number(values[:, column]):
            identifiers.append(name)
    if 0 < len(identifiers) < len(names):  # if every column qualifies, the data are ranks
        name = identifiers[0]
        raise StudyError(
            f"Column {name!r} looks like an identifier or a row number, not a measurement. Omit it "
            f"with {format_option('exclude', [name])}, or use it with "
            f"{format_option('keep', [name])}. If it identifies subjects with repeated "
            f"observations, pass {format_option('given', [name])}."
        )


def _is_row_number(column: Array) -> bool:
    if len(column) < _MIN_PATTERN_LENGTH:
        return False
    steps = np.diff(column)
    if steps[0] and np.allclose(steps, steps[0], rtol=_STEP_TOLERANCE, atol=0):
        return True
    # Row numbers may have been shuffled, or have gaps where rows were removed.
    levels = np.unique(column)
    max_range_per_row = 10 if (steps > 0).all() else 1.25
    return (
        len(levels) == len(column) >= _MIN_PERMUTATION_LENGTH
        and levels[-1] - levels[0] < max_range_per_row * len(column)
        and (levels == levels.round()).all()
    )
