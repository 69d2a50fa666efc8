"""Format CSV text that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Mapping
from functools import cache

import numpy as np

from ggmstudy.io.cells import is_number
from ggmstudy.redaction import redact_paths

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def format_csv(rows: Iterable[Iterable[object]]) -> str:
    """Return `rows` as CSV text. Floats keep full precision, and None and NaN are empty cells.

    Text that a spreadsheet would evaluate as a formula, such as "=A1", gets a leading apostrophe.
    """
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(map(_sanitize_cell, row) for row in rows)
    return buffer.getvalue()


def format_csv_columns(columns: Mapping[str, np.ndarray]) -> str:
    """Return the text that `format_csv` gives for a header and its rows, in half the time.

    Args:
        columns: One-dimensional arrays of equal length, by column name. Text has dtype object.
    """

    @cache  # variable names repeat, so each is quoted once
    def format_text_cell(cell: str) -> str:
        return format_csv([[cell]]).removesuffix("\n")

    def format_column(column: np.ndarray) -> Iterable[str]:
        if column.dtype == object:
            return map(format_text_cell, column)
        # Only NaN differs from itself.
        return [repr(value) if value == value else "" for value in column.tolist()]

    header = format_csv([columns.keys()])
    rows = zip(*map(format_column, columns.values()), strict=True)
    return header + "\n".join(map(",".join, rows)) + "\n"


def _sanitize_cell(cell: object) -> object:
    """Redact paths, escape text that starts like a formula, and replace NaN with None."""
    if not isinstance(cell, str):
        return cell if cell == cell else None
    if "/" in cell:
        cell = redact_paths(cell)
    if cell.startswith(_FORMULA_PREFIXES) and not is_number(cell):
        return f"'{cell}"
    return cell
