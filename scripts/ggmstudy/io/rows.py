"""Read a delimited text file or a workbook as rows of text.

A row is stored as one tab-separated string, whatever the file's format. NumPy parses such strings
directly, so a large numeric table is never split into a Python string for each cell.
"""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
lazy from xml.etree import ElementTree
lazy from zipfile import BadZipFile, ZipFile

lazy from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from ggmstudy.errors import StudyError, suggest_alternatives
from ggmstudy.io.cells import UNSAVED_FORMULA
from ggmstudy.option_syntax import format_option

MAX_FILE_BYTES = 500_000_000
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
SAMPLE_ROW_COUNT = 200  # the rows that are inspected to detect a file's layout
_SAMPLE_CHARACTER_COUNT = 500_000
# In order of priority: decimal commas also split a semicolon-separated file into equal rows.
_SEPARATORS = ("\t", ";", "|", ",", " ")
_OPEN_XML_SUFFIXES = (".xlsx", ".xlsm")
# A cell with a formula and no value. The groups are its column letters and its line number.
_UNSAVED_FORMULA_XML = re.compile(
    rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><f[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)


@dataclass(slots=True)
class Row:
    """One row of a file: its line number, counted from 1, and its cells joined by tabs."""

    line_number: int
    text: str

    @property
    def cells(self) -> list[str]:
        return self.text.split("\t")

    @property
    def cell_count(self) -> int:
        return self.text.count("\t") + 1


def join_cells(cells: Iterable[object]) -> str:
    """Join `cells` with tabs. A tab or a newline within a cell becomes a space."""
    return "\t".join([str(cell).replace("\t", " ") for cell in cells]).replace("\n", " ")


def read_rows(
    path: Path, sheet_name: str | None, is_table: Callable[[list[Row]], bool]
) -> tuple[str | None, list[Row]]:
    """Read the non-empty rows of a UTF-8 text file or of one sheet of a workbook.

    Args:
        path: The file. A suffix in `WORKBOOK_SUFFIXES` marks a workbook.
        sheet_name: A sheet's name in any case, or its position counted from 1. If None, the only
            visible sheet that satisfies `is_table` is read.
        is_table: Returns True if a sheet's rows hold a table.

    Returns:
        The name of the sheet (None if there was no choice of sheet), and the rows.

    Raises:
        StudyError: The file is too large or unreadable, or no single sheet is identified.
    """
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise StudyError(
                f"{path} is larger than the limit of {MAX_FILE_BYTES // 10**6} MB. "
                "Save only the columns that you need."
            )
        if path.suffix.lower() in WORKBOOK_SUFFIXES:
            return _read_workbook(path, sheet_name, is_table)
        text = path.read_text(encoding="utf-8-sig")
        return None, _drop_empty_rows(_parse_text(text, _detect_separator(text)))
    except OSError as error:
        raise StudyError(f"Cannot read {path}: {error.strerror or error}.") from error
    except UnicodeDecodeError as error:
        raise StudyError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8' or xlsx.") from error
    except csv.Error as error:
        raise StudyError(f"{path} is not a readable table: {error}.") from error


def _drop_empty_rows(rows: Iterable[Row]) -> list[Row]:
    return [row for row in rows if row.text.strip()]


def _parse_text(text: str, separator: str) -> Iterator[Row]:
    numbered_lines = enumerate(text.split("\n"), start=1)
    for line_number, line in numbered_lines:
        if '"' in line or separator == " ":
            # A quoted cell may span lines. The reader consumes only those that it needs.
            first_line = line.strip() if separator == " " else line
            lines = chain([first_line], (f" {next_line}" for _, next_line in numbered_lines))
            cells = next(csv.reader(lines, delimiter=separator, skipinitialspace=True))
            yield Row(line_number, join_cells(cells))
        elif separator == "\t":
            yield Row(line_number, line)
        else:
            yield Row(line_number, line.expandtabs(1).replace(separator, "\t"))


def _detect_separator(text: str) -> str:
    """Return the first separator that gives over half as many equal-length rows as the best."""
    sample = text[:_SAMPLE_CHARACTER_COUNT]
    consistent_row_counts = {}
    for separator in _SEPARATORS:
        rows = islice(_parse_text(sample, separator), SAMPLE_ROW_COUNT)
        try:
            width_counts = Counter(row.cell_count for row in rows if "\t" in row.text)
        except csv.Error:  # with the wrong separator, a quoted cell can exceed the size limit
            continue
        consistent_row_counts[separator] = max(width_counts.values(), default=0)
    for separator, row_count in consistent_row_counts.items():
        if 2 * row_count > max(consistent_row_counts.values()):
            return separator
    return ","


def _read_workbook(
    path: Path, requested_sheet: str | None, is_table: Callable[[list[Row]], bool]
) -> tuple[str | None, list[Row]]:
    try:
        workbook = CalamineWorkbook.from_path(path)
        if requested_sheet is not None:
            name = _resolve_sheet_name(path, requested_sheet, workbook.sheet_names)
            return name, _read_worksheet(path, workbook, name)
        tables = {}
        for metadata in workbook.sheets_metadata:
            if metadata.visible == SheetVisibleEnum.Visible:
                rows = _read_worksheet(path, workbook, metadata.name)
                if is_table(rows):
                    tables[metadata.name] = rows
    except (CalamineError, BadZipFile, KeyError, ElementTree.ParseError) as error:
        raise StudyError(f"{path} is not a readable workbook: {error}.") from error

    if len(tables) != 1:
        choices = ", ".join(repr(name) for name in tables or workbook.sheet_names)
        raise StudyError(
            f"{path} has a table on {len(tables) or 'none'} of its visible sheets. "
            f"Choose from {choices} with {format_option('sheet')}."
        )
    name, rows = tables.popitem()
    return (name if len(workbook.sheet_names) > 1 else None), rows


def _resolve_sheet_name(path: Path, requested_sheet: str, sheet_names: list[str]) -> str:
    """Match `requested_sheet` to a sheet's name, ignoring case, or else to its position."""
    by_position = {str(position): name for position, name in enumerate(sheet_names, start=1)}
    by_folded_name = {name.casefold(): name for name in sheet_names}
    name = (by_position | by_folded_name).get(requested_sheet.casefold())
    if name is None:
        hint = suggest_alternatives(requested_sheet, sheet_names)
        raise StudyError(f"{path} has no sheet {requested_sheet!r}. {hint}")
    return name


def _read_worksheet(path: Path, workbook: CalamineWorkbook, sheet_name: str) -> list[Row]:
    worksheet = workbook.get_sheet_by_name(sheet_name, load_merged_cells=False)
    row_offset, column_offset = worksheet.start or (0, 0)
    unsaved_formulas = _find_unsaved_formulas(path, sheet_name)
    rows = []
    for line_number, cells in enumerate(worksheet.to_python(), start=row_offset + 1):
        for column in unsaved_formulas.get(line_number, []):
            if 0 <= column - column_offset < len(cells):
                cells[column - column_offset] = UNSAVED_FORMULA
        # A workbook stores integers as floats, but a label such as 3 must not become "3.0".
        values = (
            int(cell) if type(cell) is float and cell.is_integer() else cell for cell in cells
        )
        rows.append(Row(line_number, join_cells(values)))
    return _drop_empty_rows(rows)


def _find_unsaved_formulas(path: Path, sheet_name: str) -> dict[int, list[int]]:
    """Return the column indices of the formulas that have no cached result, by line number.

    Scripts write such formulas, and Calamine reads them as empty cells.
    """
    if path.suffix.lower() not in _OPEN_XML_SUFFIXES:
        return {}
    columns_by_line: dict[int, list[int]] = {}
    for letters, line_number in _UNSAVED_FORMULA_XML.findall(_read_sheet_xml(path, sheet_name)):
        columns_by_line.setdefault(int(line_number), []).append(_parse_column_letters(letters))
    return columns_by_line


def _read_sheet_xml(path: Path, sheet_name: str) -> bytes:
    with ZipFile(path) as archive:
        workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        # The namespace of the relationship ID varies, so every attribute is a candidate.
        candidate_ids = {
            value
            for element in workbook.iter()
            if element.get("name") == sheet_name
            for value in element.attrib.values()
        }
        target = next(
            element.attrib["Target"]
            for element in relationships.iter()
            if element.get("Id") in candidate_ids
        )
        member_name = target.removeprefix("/") if target.startswith("/") else f"xl/{target}"
        return archive.read(member_name)


def _parse_column_letters(letters: bytes) -> int:
    """Return the index of a spreadsheet column: 0 for A, 26 for AA."""
    column_number = 0
    for letter in letters:
        column_number = 26 * column_number + (letter - ord("A") + 1)
    return column_number - 1
