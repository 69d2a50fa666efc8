"""One interface to the columns of a text file, a workbook, an SPSS or Stata file or a DataFrame."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
lazy import pandas as pd
lazy import pyreadstat

from ggmstudy.errors import StudyError
from ggmstudy.formatting import format_list
from ggmstudy.io.cells import is_number, normalize_number
from ggmstudy.io.files import compute_file_checksum
from ggmstudy.io.matrix import Matrix, parse_matrix
from ggmstudy.io.numbers import read_numbers
from ggmstudy.io.rows import WORKBOOK_SUFFIXES
from ggmstudy.io.sheet import Sheet, read_sheet
from ggmstudy.option_syntax import format_option
from ggmstudy.stats.pairs import Array

type TableInput = str | PathLike[str] | pd.DataFrame | ArrayLike | Mapping[str, ArrayLike]

MIN_OBSERVATIONS = 3
_SPSS_SUFFIXES = (".sav", ".zsav")
_STATA_SUFFIX = ".dta"
_CODE_TOLERANCE = 1e-7  # relative, because single precision stores -99.99 only approximately
_INDEX_HEADER = re.compile(r"|Unnamed: 0|\.\.\.1")  # as R, pandas and readr name an index column


class Source(ABC):
    """A table whose columns have not yet been chosen or validated.

    Attributes:
        title: Its name in messages.
        header: The name of each column, or None if it has no header.
        row_count: The number of data rows.
        column_count: The number of columns.
        notes: Sentences that tell the user how it was read.
        checksum: The SHA-256 of its file, if it has one.
        missing_codes: The numbers that `read_columns` replaces with NaN.
        index: The row labels of a DataFrame.
    """

    title: str
    header: list[str] | None
    row_count: int
    column_count: int
    notes: tuple[str, ...] = ()
    checksum: str | None = None
    missing_codes: Sequence[float] = ()
    index: Iterable[object] = ()

    @abstractmethod
    def is_text(self, column: int) -> bool:
        """Return True if `column` holds labels, as opposed to numbers."""

    @abstractmethod
    def read_labels(self, column: int) -> Iterable[str]:
        """Return the cells of `column` as text."""

    @abstractmethod
    def read_matrix(self) -> Matrix:
        """Parse the whole table as a square matrix."""

    @abstractmethod
    def format_row(self, row: int) -> str:
        """Return the name of a data row in a message, such as "line 12"."""

    @abstractmethod
    def _parse_columns(self, columns: list[int]) -> Array:
        """Return `columns` as a new array of floats."""

    def read_columns(self, columns: list[int]) -> Array:
        """Return a new array of shape (row_count, len(columns)), with NaN for missing values."""
        values = self._parse_columns(columns)
        for code in self.missing_codes:
            values[np.abs(values - code) <= _CODE_TOLERANCE * abs(code)] = np.nan
        return values

    def is_index_column(self, column: int) -> bool:
        """Return True if `column` holds the row labels that R or pandas saved with the data."""
        return column == 0 and bool(self.header and _INDEX_HEADER.fullmatch(self.header[0]))


def open_source(
    data: TableInput,
    *,
    has_header: bool | None,
    sheet_name: str | None,
    missing_markers: list[str],
    transpose: bool,
) -> Source:
    """Open a file or wrap an in-memory table.

    Args:
        data: A path, or any argument of `pandas.DataFrame`.
        has_header: Whether a file has a header. None means that it is detected.
        sheet_name: The sheet of a workbook.
        missing_markers: Numbers and words that mark a missing value, besides the standard ones.
        transpose: Whether each row is a variable.
    """
    path = Path(data) if isinstance(data, str | PathLike) else None
    if sheet_name is not None and not (path and path.suffix.lower() in WORKBOOK_SUFFIXES):
        raise StudyError(
            f"{format_option('sheet')} applies only to a workbook "
            f"({', '.join(WORKBOOK_SUFFIXES)}). Omit it."
        )
    missing_words = [marker for marker in missing_markers if not is_number(marker)]
    source: Source
    if path is None:
        source = _FrameSource(_convert_to_frame(data), "the data", missing_words)
    elif path.suffix.lower() in (*_SPSS_SUFFIXES, _STATA_SUFFIX):
        source = _FrameSource(_read_spss_or_stata(path), path.name, missing_words)
    else:
        sheet = _clear_words(read_sheet(path, has_header, sheet_name), missing_words)
        source = _SheetSource(sheet, path.name)
    source.missing_codes = [
        float(normalize_number(marker, ".") or "nan")
        for marker in missing_markers
        if is_number(marker)
    ]
    if transpose:
        source = _TransposedSource(source)
    source.checksum = compute_file_checksum(path) if path else None
    return source


class _SheetSource(Source):
    """A text file or a sheet of a workbook. It does not import pandas."""

    def __init__(self, sheet: Sheet, title: str) -> None:
        self._sheet = sheet
        self.title = title
        self.header = sheet.header
        self.row_count = len(sheet.rows)
        self.column_count = sheet.column_count
        self.notes = sheet.notes

    def is_text(self, column: int) -> bool:
        return self._sheet.is_text(column)

    def read_labels(self, column: int) -> Iterable[str]:
        return self._sheet.columns[column]

    def read_matrix(self) -> Matrix:
        return parse_matrix(self._sheet)

    def format_row(self, row: int) -> str:
        return f"line {self._sheet.line_numbers[row]}"

    def _parse_columns(self, columns: list[int]) -> Array:
        return read_numbers(self._sheet, columns)


class _FrameSource(Source):
    """A DataFrame. Its ordered categories are replaced in place with their integer codes."""

    def __init__(self, frame: pd.DataFrame, title: str, missing_words: list[str]) -> None:
        if frame.empty:
            raise StudyError("The data have no rows or no columns.")
        self._frame = frame
        self._dtypes = list(frame.dtypes)
        self._missing_words = missing_words
        self.title = title
        self.header = [str(name) for name in frame.columns.tolist()]
        self.row_count, self.column_count = frame.shape
        self.index = frame.index

        ordinal_names = []
        for column, dtype in enumerate(self._dtypes):
            if getattr(dtype, "ordered", False) and self.is_text(column):
                self._encode_categories(column)
                ordinal_names.append(self.header[column])
        if ordinal_names:
            names = format_list(ordinal_names)
            self.notes = (f"The ordered categories of {names} were coded as 0, 1, 2 and so on.",)

    def is_text(self, column: int) -> bool:
        if self._dtypes[column].kind == "O":
            return self._convert_to_sheet(self._frame.iloc[:, [column]]).is_text(0)
        return self._dtypes[column].kind not in "iuf"

    def read_labels(self, column: int) -> Iterable[str]:
        return self._convert_to_sheet(self._frame.iloc[:, [column]]).columns[0]

    def read_matrix(self) -> Matrix:
        frame = self._frame
        repeats_header = sorted(map(str, frame.index)) == sorted(self.header or [])
        if frame.index.dtype.kind == "O" or repeats_header:
            frame = frame.reset_index(allow_duplicates=True)
        return parse_matrix(self._convert_to_sheet(frame))

    def format_row(self, row: int) -> str:
        return f"row {self._frame.index[row]}"

    def _parse_columns(self, columns: list[int]) -> Array:
        frame = self._frame if len(columns) == self.column_count else self._frame.iloc[:, columns]
        text_positions = [
            position
            for position, column in enumerate(columns)
            if self._dtypes[column].kind not in "iufb"
        ]
        if text_positions:
            sheet = self._convert_to_sheet(frame.iloc[:, text_positions])
            frame = frame.copy()
            frame.isetitem(text_positions, read_numbers(sheet, range(len(text_positions))))
        return frame.to_numpy(float, copy=True)

    def _encode_categories(self, column: int) -> None:
        categories = self._frame.iloc[:, column]
        is_observed = categories.notna() & ~categories.isin(self._missing_words)
        self._frame.isetitem(column, categories.cat.codes.where(is_observed))
        self._dtypes[column] = self._frame.dtypes.iloc[column]

    def _convert_to_sheet(self, frame: pd.DataFrame) -> Sheet:
        cells = frame.astype("string").to_numpy(object, na_value="")
        header = [str(name) for name in frame.columns]
        return _clear_words(Sheet.from_cells(self.title, header, cells), self._missing_words)


class _TransposedSource(Source):
    """A table whose rows are variables. Its first text column names them; others are ignored."""

    def __init__(self, source: Source) -> None:
        text_columns = []
        self._numeric_columns = []
        for column in range(source.column_count):
            if source.is_index_column(column) or source.is_text(column):
                text_columns.append(column)
            else:
                self._numeric_columns.append(column)
        if len(self._numeric_columns) < MIN_OBSERVATIONS:
            raise StudyError(
                f"With {format_option('transpose', True)}, each numeric column is an observation. "
                f"At least {MIN_OBSERVATIONS} are required, but {source.title} has "
                f"{len(self._numeric_columns)}."
            )
        self._source = source
        self._values = source.read_columns(self._numeric_columns).T
        names = source.read_labels(text_columns[0]) if text_columns else source.index
        self.title = source.title
        self.header = [str(name).strip() for name in names] or None
        self.row_count, self.column_count = self._values.shape
        self.notes = (*source.notes, "Each row of the input was read as a variable.")

    def is_text(self, column: int) -> bool:
        return False

    def read_labels(self, column: int) -> Iterable[str]:
        return map(str, self._values[:, column])

    def read_matrix(self) -> Matrix:
        return self._source.read_matrix()

    def format_row(self, row: int) -> str:
        column = self._numeric_columns[row]
        return f"column {self._source.header[column] if self._source.header else column + 1}"

    def _parse_columns(self, columns: list[int]) -> Array:
        return self._values[:, columns]


def _convert_to_frame(data: TableInput) -> pd.DataFrame:
    try:
        return pd.DataFrame(data)
    except (ValueError, TypeError) as error:
        raise StudyError(
            f"`data` must be a DataFrame, a 2-D array or the path of a file: {error}"
        ) from None


def _read_spss_or_stata(path: Path) -> pd.DataFrame:
    """Return the file's rows, numbered from 1, with NaN for its declared missing values."""
    is_stata = path.suffix.lower() == _STATA_SUFFIX
    try:
        frame, _ = pyreadstat.read_dta(path) if is_stata else pyreadstat.read_sav(path)
    except (pyreadstat.PyreadstatError, pyreadstat.ReadstatError, ValueError) as error:
        raise StudyError(f"Cannot read {path}: {error}") from None
    return frame.set_axis(range(1, len(frame) + 1))


def _clear_words(sheet: Sheet, words: list[str]) -> Sheet:
    """Empty every cell that equals one of `words`, ignoring case and surrounding spaces."""
    if not words:
        return sheet
    alternatives = "|".join(map(re.escape, words))
    pattern = re.compile(rf"(?<![^\t]) *({alternatives}) *(?![^\t])", re.IGNORECASE)
    return replace(sheet, rows=[pattern.sub("", row) for row in sheet.rows])
