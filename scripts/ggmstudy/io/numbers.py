"""Parse the columns of a sheet as floating-point numbers."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from ggmstudy.errors import StudyError
from ggmstudy.io.cells import UNSAVED_FORMULA, find_decimal_marks, normalize_number
from ggmstudy.io.sheet import Sheet
from ggmstudy.option_syntax import format_option

type FloatArray = NDArray[np.float64]


def read_numbers(sheet: Sheet, columns: Sequence[int]) -> FloatArray:
    """Parse `columns` of `sheet`.

    NumPy parses the text. If it fails, the cells are normalised and it parses them again.

    Returns:
        An array of shape (row count, len(columns)), with NaN for missing values.

    Raises:
        StudyError: A cell is neither a number nor a missing value, or the decimal mark is
            ambiguous.
    """
    if all(sheet.rows):  # NumPy would skip an empty row
        with suppress(ValueError):
            return _parse_rows(sheet.rows, [sheet.cell_indices[column] for column in columns])
    decimal_mark = _detect_decimal_mark(sheet, columns)
    return _parse_rows(_normalize_rows(sheet, columns, decimal_mark))


def _parse_rows(rows: Iterable[str], cell_indices: list[int] | None = None) -> FloatArray:
    return np.loadtxt(rows, delimiter="\t", comments=None, usecols=cell_indices, ndmin=2)


def _split_rows(sheet: Sheet, columns: Sequence[int]) -> Iterator[list[str]]:
    """Yield the cells of each row that are in `columns`."""
    cell_indices = [sheet.cell_indices[column] for column in columns]
    for row in sheet.rows:
        cells = row.split("\t")
        yield [cells[index] for index in cell_indices]


def _normalize_rows(sheet: Sheet, columns: Sequence[int], decimal_mark: str) -> list[str]:
    """Return tab-separated rows that hold only `columns`, in the syntax that NumPy accepts."""
    rows = []
    for row_index, cells in enumerate(_split_rows(sheet, columns)):
        numbers = [normalize_number(cell, decimal_mark) or "" for cell in cells]
        if "" in numbers:
            invalid_index = numbers.index("")
            location = _format_location(sheet, row_index, columns[invalid_index])
            raise StudyError(_describe_invalid_cell(cells[invalid_index].strip(), location))
        rows.append("\t".join(numbers))
    return rows


def _describe_invalid_cell(cell: str, location: str) -> str:
    if cell == UNSAVED_FORMULA:
        return (
            f"{location} is a formula with no saved value. Open the file in a spreadsheet "
            "program and save it, so that the formula is evaluated."
        )
    return (
        f"{location}: {cell!r} is not a number. Correct it, or pass "
        f"{format_option('missing', [cell])} if it marks a missing value."
    )


def _detect_decimal_mark(sheet: Sheet, columns: Sequence[int]) -> str:
    """Return the decimal mark of the first unambiguous cell, trying cells with a comma first."""
    if not any("," in row for row in sheet.rows):
        return "."

    ambiguous_cell = None
    for row_index, column, cell in _find_cells_containing(",", sheet, columns):
        decimal_marks = find_decimal_marks(cell)
        if len(decimal_marks) == 1:
            return decimal_marks.pop()
        if decimal_marks and ambiguous_cell is None:
            ambiguous_cell = f"{_format_location(sheet, row_index, column)}: in {cell.strip()!r}"
    if ambiguous_cell is None:
        return "."

    for _, _, cell in _find_cells_containing(".", sheet, columns):
        decimal_marks = find_decimal_marks(cell)
        if len(decimal_marks) == 1:
            return decimal_marks.pop()
    raise StudyError(
        f"{ambiguous_cell} the comma could mark decimals or thousands. "
        "Save the file with decimal points and no thousands separators."
    )


def _find_cells_containing(
    character: str, sheet: Sheet, columns: Sequence[int]
) -> Iterator[tuple[int, int, str]]:
    """Yield the row index, column index and text of each cell that contains `character`."""
    for row_index, cells in enumerate(_split_rows(sheet, columns)):
        for column, cell in zip(columns, cells, strict=True):
            if character in cell:
                yield row_index, column, cell


def _format_location(sheet: Sheet, row_index: int, column: int) -> str:
    column_name = repr(sheet.header[column]) if sheet.header else str(column + 1)
    row_name = f"row {row_index + 1}"
    if sheet.line_numbers:
        row_name = f"line {sheet.line_numbers[row_index]} (data {row_name})"
    return f"{sheet.source}, {row_name}, column {column_name}"
