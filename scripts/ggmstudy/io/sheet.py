"""Locate the header and the data among the rows of a file."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, zip_longest
from pathlib import Path

from ggmstudy.errors import StudyError
from ggmstudy.io.cells import is_measurement, is_number, is_word
from ggmstudy.io.rows import SAMPLE_ROW_COUNT, Row, join_cells, read_rows

# Up to this many distinct values with one unit are labels, as doses are. More are measurements.
_MAX_LABELS_WITH_UNIT = 6
_PREVIEW_ROW_COUNT = 9  # a column that is mostly numeric in these rows is not inspected further
_NUMBER_WITH_UNIT = re.compile(r"\s*[-−]?[\d.,]+\s*(?P<unit>[^\W\d_]{1,7}(/\w+)?|°[CF]?)\s*")
_FOOTNOTE_PREFIX = re.compile(r"(notes?|sources?)\b[.: ]|[*†‡]", re.IGNORECASE)
_NUMBERED_LABEL_PREFIX = re.compile(r"\d+\. ")


@dataclass(frozen=True)
class Sheet:
    """A rectangular table of text. Its rows are split into cells only on demand.

    Attributes:
        source: The name of the file or data set, for messages.
        header: The name of each column, or None if the table has no header.
        rows: The data rows, each a tab-separated string.
        cell_indices: For each column, its index among a row's cells. Empty columns are omitted.
        line_numbers: For each row, its line in the file. Empty if there is no file.
        notes: Sentences that tell the user what was chosen or skipped in reading.
    """

    source: str
    header: list[str] | None
    rows: list[str]
    cell_indices: Sequence[int]
    line_numbers: Sequence[int] = ()
    notes: tuple[str, ...] = ()

    @staticmethod
    def from_cells(source: str, header: list[str], rows: Iterable[Iterable[object]]) -> Sheet:
        """Create a sheet from rows that each have one cell for each name in `header`."""
        return Sheet(source, header, [join_cells(row) for row in rows], range(len(header)))

    @property
    def column_count(self) -> int:
        return len(self.cell_indices)

    @cached_property
    def columns(self) -> list[Sequence[str]]:
        """The cells of each column."""
        return self._split_columns(self.rows)

    def is_text(self, column: int) -> bool:
        """Return True if `column` holds labels, as opposed to numbers with some invalid cells."""
        preview = self._preview_columns[column]
        if sum(map(is_measurement, preview)) > sum(map(is_word, preview)):
            return False

        frequencies = Counter(self.columns[column])
        word_counts = [count for cell, count in frequencies.items() if is_word(cell)]
        number_counts = [count for cell, count in frequencies.items() if is_measurement(cell)]
        unit_matches = map(_NUMBER_WITH_UNIT.fullmatch, frequencies)
        unit_counts = Counter(match["unit"] for match in unit_matches if match)
        if max(unit_counts.values(), default=0) > max(_MAX_LABELS_WITH_UNIT, len(word_counts) / 2):
            return False
        return sum(word_counts) > sum(number_counts) and len(word_counts) >= len(number_counts)

    @cached_property
    def _preview_columns(self) -> list[Sequence[str]]:
        return self._split_columns(self.rows[:_PREVIEW_ROW_COUNT])

    def _split_columns(self, rows: list[str]) -> list[Sequence[str]]:
        columns = list(zip(*(row.split("\t") for row in rows), strict=False))
        return [columns[index] for index in self.cell_indices]


@dataclass(frozen=True)
class _Layout:
    """The header of a table, the rows of labels (such as units) below it, and its data rows."""

    header: list[str] | None
    label_rows: list[Row]
    data_rows: list[Row]


def read_sheet(path: Path, has_header: bool | None = None, sheet_name: str | None = None) -> Sheet:
    """Read the table in a file, without titles, label rows, footnotes, and empty rows or columns.

    Args:
        path: A delimited text file or a workbook.
        has_header: Whether the table has a header. If None, a row above the data that holds
            mostly words, or that numbers the columns, is the header.
        sheet_name: The sheet of a workbook, as for `read_rows`.

    Raises:
        StudyError: The file is unreadable, has fewer than two numeric columns or no data rows, or
            has rows of different lengths.
    """
    chosen_sheet, rows = read_rows(path, sheet_name, _is_table)
    while rows and _is_footnote(rows[-1]):
        rows.pop()
    if _is_unpadded_triangle(rows):
        rows = _pad_rows(rows)
    numeric_indices = _find_numeric_cell_indices(rows)
    if len(numeric_indices) < 2:
        raise StudyError(f"{path} does not hold two or more columns of numbers.")
    layout = _detect_layout(rows, numeric_indices, has_header)
    if not layout.data_rows:
        raise StudyError(f"{path} has a header but no rows of data.")

    width = _find_common_width(path, layout.data_rows)
    names = _align_header(path, layout, width)
    texts = [row.text for row in layout.data_rows]
    cell_indices = [index for index in range(width) if names[index] or _has_value_at(texts, index)]

    notes = [f"The sheet is {chosen_sheet!r}."] if chosen_sheet else []
    for row in layout.label_rows:
        notes.append(f"Line {row.line_number} holds labels, and was skipped.")
    return Sheet(
        source=str(path),
        header=[names[index] for index in cell_indices] if layout.header else None,
        rows=texts,
        cell_indices=cell_indices,
        line_numbers=[row.line_number for row in layout.data_rows],
        notes=tuple(notes),
    )


def is_consecutive(labels: list[str], starts: Iterable[int] = (0, 1)) -> bool:
    """Return True if `labels`, such as "1." or "(1)", count up by 1 from one of `starts`."""
    numbers = [label.strip(" .()") for label in labels]
    return any(numbers == [str(start + i) for i in range(len(numbers))] for start in starts)


def _is_table(rows: list[Row]) -> bool:
    return len(rows) > 1 and len(_find_numeric_cell_indices(rows)) > 1


def _is_footnote(row: Row) -> bool:
    first_cell, *other_cells = [cell.strip() for cell in row.cells if cell.strip()]
    if other_cells:
        return bool(_FOOTNOTE_PREFIX.match(first_cell)) and not any(map(is_number, other_cells))
    # One word among empty cells, or "4. Drive", labels the last row of an upper triangle.
    is_prose = row.cell_count == 1 or " " in first_cell
    return is_prose and is_word(first_cell) and not _NUMBERED_LABEL_PREFIX.match(first_cell)


def _is_unpadded_triangle(rows: list[Row]) -> bool:
    """Return True if, below a possible header, each row is one cell longer than the previous."""
    return len(rows) > 2 and all(
        row.cell_count == previous_row.cell_count + 1 for previous_row, row in pairwise(rows[1:])
    )


def _pad_rows(rows: list[Row]) -> list[Row]:
    width = max(row.cell_count for row in rows)
    return [Row(row.line_number, row.text + "\t" * (width - row.cell_count)) for row in rows]


def _find_numeric_cell_indices(rows: list[Row]) -> set[int]:
    """Return the cell indices at which any of the last rows has a measurement."""
    columns = zip_longest(*(row.cells for row in rows[-SAMPLE_ROW_COUNT:]), fillvalue="")
    return {index for index, cells in enumerate(columns) if any(map(is_measurement, cells))}


def _has_value_at(texts: list[str], cell_index: int) -> bool:
    return any(text.split("\t", cell_index + 1)[cell_index].strip() for text in texts)


def _find_common_width(path: Path, rows: list[Row]) -> int:
    """Return the most common cell count. Other rows may differ only by trailing empty cells."""
    cell_counts = [row.cell_count for row in rows]
    [(width, _)] = Counter(cell_counts).most_common(1)
    for row, cell_count in zip(rows, cell_counts, strict=True):
        if cell_count < width:
            raise StudyError(_describe_wrong_width(path, row.line_number, cell_count, width))
        if cell_count > width:
            _reject_extra_cells(path, row, width)
    return width


def _align_header(path: Path, layout: _Layout, width: int) -> list[str]:
    """Return a name for each of the `width` cells of a data row, or "" where there is none."""
    header = layout.header or []
    if header and len(header) == width - 1:
        is_last_column_empty = all(row.text.endswith("\t") for row in layout.data_rows)
        if not is_last_column_empty:
            header = ["", *header]  # R's write.table writes no header cell above the row names
    header_row = Row(layout.data_rows[0].line_number - 1, "\t".join(header))
    _reject_extra_cells(path, header_row, width)
    return [name.strip() for name in header] + [""] * (width - len(header))


def _reject_extra_cells(path: Path, row: Row, width: int) -> None:
    cell_count = row.text.rstrip().count("\t") + 1
    if cell_count > width:
        raise StudyError(_describe_wrong_width(path, row.line_number, cell_count, width))


def _describe_wrong_width(path: Path, line_number: int, cell_count: int, width: int) -> str:
    return (
        f"{path}, line {line_number} has {cell_count} cells, but most rows have {width}. "
        "Give every row the same number of cells."
    )


def _detect_layout(rows: list[Row], numeric_indices: set[int], has_header: bool | None) -> _Layout:
    def count_numbers_and_words(row: Row) -> tuple[int, int]:
        cells = [
            cell.strip(" -–—−") for index, cell in enumerate(row.cells) if index in numeric_indices
        ]
        return sum(map(is_measurement, cells)), sum(map(is_word, cells))

    def is_data_row(row: Row) -> bool:
        number_count, word_count = count_numbers_and_words(row)
        return number_count > word_count and 2 * number_count >= len(numeric_indices)

    def is_sparse_data_row(row: Row) -> bool:  # such as the top of a lower triangle
        number_count, word_count = count_numbers_and_words(row)
        return row.cell_count == rows[-1].cell_count and number_count > 0 and word_count == 0

    def is_label_row(row: Row) -> bool:
        number_count, word_count = count_numbers_and_words(row)
        has_only_dashes = all(cell.strip() == "-" for cell in row.cells)  # a dash means no unit
        return number_count == 0 and (word_count > 0 or has_only_dashes)

    data_start = next((index for index, row in enumerate(rows) if is_data_row(row)), len(rows) - 1)

    # Among the rows above the data, titles are narrow, and the header is the first of the widest.
    widths = [sum(count_numbers_and_words(row)) for row in rows[:data_start]]
    min_header_width = max(len(numeric_indices) - 1, 2)
    if has_header is not False and max(widths, default=0) >= min_header_width:
        header_index = widths.index(max(widths))
        labels_end = header_index + 1
        while labels_end < data_start and is_label_row(rows[labels_end]):
            labels_end += 1
        return _Layout(
            header=rows[header_index].cells,
            label_rows=rows[header_index + 1 : labels_end],
            data_rows=rows[labels_end:],
        )

    while data_start > 0 and is_sparse_data_row(rows[data_start - 1]):
        data_start -= 1
    first_cells = rows[data_start].cells
    if has_header or (has_header is None and _is_numbered_header(first_cells)):
        return _Layout(header=first_cells, label_rows=[], data_rows=rows[data_start + 1 :])
    return _Layout(header=None, label_rows=[], data_rows=rows[data_start:])


def _is_numbered_header(cells: list[str]) -> bool:
    """Return True for 0, 1, 2, ... (pandas) or 1, 2, 3, ... (journals), possibly among names."""
    numbers = [cell for cell in cells if is_number(cell)]
    if is_number(cells[0]):
        return len(numbers) > 2 and is_consecutive(numbers)
    return is_consecutive(numbers, starts=(0, 1, 2))  # an upper triangle has no column 1
