"""Parse a sheet as a symmetric matrix, including the layouts that journals and SPSS print."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ggmstudy.errors import StudyError
from ggmstudy.io.cells import is_number
from ggmstudy.io.numbers import FloatArray, read_numbers
from ggmstudy.io.sheet import Sheet, is_consecutive, read_sheet

_SYMMETRY_TOLERANCE = 1e-8  # relative to the scale of the entry
_MAX_ROW_TYPE_COLUMNS = 3  # SPSS prints the type of each row in one of the first columns
_ANNOTATION = re.compile(
    r"""(?<=\d)\ ?[*†‡ᵃᵇᶜ]+ | (?<=\.\d\d)([abc+]|\ ?n\.?s\.?)(?!\w)  # significance marks
    | (?<![^\t])\ *[-–—−]+\ *(?![^\t])  # a cell that holds only a dash
    | \[[-−–\d.\ ]+[,;][-−–\d.\ ]+\]  # a confidence interval
    | (?<=[-−–])\ (?=\.\d|0\.\d)  # the space after a minus sign in text copied from a PDF
    """,
    re.VERBOSE,
)
_NUMBER_IN_SQUARE_BRACKETS = re.compile(r"\[([\d.,]+)\]")
_STATISTIC_NAME = re.compile(
    r"(m|means?|mdn|median|s\.? ?d\.?s?|std\.? ?dev\w*\.?|standard deviations?|se|n|min\w*|max\w*"
    r"|range|skew\w*|kurt\w*|(cronbach.*)?(α|alpha)|ω|omega|reliability|ave|cr|vif|m ?\(sd\))",
    re.IGNORECASE,
)
_COEFFICIENT_ROW_TYPE = re.compile(r"corr|cov|(pearson )?correlation( coefficient)?", re.IGNORECASE)
_NUMBERED_LABEL = re.compile(r"\(?(?P<number>\d+)(?:[.)]\s*(?!\d)|\s+|$)(?P<name>.*)")


@dataclass(frozen=True)
class Matrix:
    """A square matrix as it was printed, which may be only one triangle.

    Attributes:
        names: The name of each variable, or None if the table has no names.
        values: An array of shape (p, p). A blank entry is NaN, and one in brackets (a reliability
            on the diagonal) is negative.
        has_statistics: Whether the table also held descriptive statistics, such as means.
    """

    names: list[str] | None
    values: FloatArray
    has_statistics: bool


def read_matrix(path: Path) -> tuple[list[str] | None, FloatArray]:
    """Read a symmetric matrix, or one triangle of it, from a text file or a workbook.

    Returns:
        The variable names (None if the file has none), and the matrix of shape (p, p).
    """
    matrix = parse_matrix(read_sheet(path))
    return matrix.names, symmetrize_matrix(matrix.values, str(path))


def parse_matrix(sheet: Sheet) -> Matrix:
    """Extract the matrix from `sheet`, without annotations, labels and descriptive statistics.

    Raises:
        StudyError: An entry is not a number, or the entries do not form a square matrix.
    """
    sheet = _select_coefficient_rows(_remove_annotations(sheet))
    header = sheet.header or [""] * sheet.column_count
    text_columns = _find_text_columns(sheet)
    row_labels = _get_row_labels(sheet, header, text_columns)

    numeric_columns = [column for column in range(len(header)) if column not in text_columns]
    if not row_labels and len(numeric_columns) == len(sheet.rows):
        matrix_columns = numeric_columns
    else:
        matrix_columns = [
            column for column in numeric_columns if not _is_statistic(header[column], row_labels)
        ]
    column_labels = [header[column] for column in matrix_columns]
    values = read_numbers(sheet, matrix_columns)

    has_statistics = len(matrix_columns) < len(numeric_columns)
    while row_labels and _is_statistic(row_labels[-1], column_labels):
        row_labels.pop()
        values = values[:-1]
        has_statistics = True

    if aligned := _align_by_labels(values, row_labels, column_labels):
        names, values = aligned
        return Matrix(names, values, has_statistics)
    row_count, column_count = values.shape
    if row_count != column_count:
        raise StudyError(
            f"{sheet.source} is not a square matrix: it has {row_count} rows and {column_count} "
            "columns of numbers."
        )
    if sheet.header:
        return Matrix(column_labels, values, has_statistics)
    return Matrix(row_labels or None, values, has_statistics)


def symmetrize_matrix(matrix: FloatArray, source: str) -> FloatArray:
    """Return an exactly symmetric copy of `matrix`, with each NaN filled from the transpose.

    Args:
        matrix: An array of shape (p, p).
        source: The name of the matrix, for messages.

    Raises:
        StudyError: An entry is infinite or missing from both triangles, or the triangles differ.
    """
    matrix = np.where(np.isnan(matrix), matrix.T, matrix)
    if not np.isfinite(matrix).all():
        i, j = np.argwhere(~np.isfinite(matrix))[0]
        raise StudyError(f"{source} has no number in row {i + 1}, column {j + 1} of the matrix.")
    scale = np.sqrt(np.abs(np.diagonal(matrix)))
    tolerance = _SYMMETRY_TOLERANCE * np.maximum(np.outer(scale, scale), np.abs(matrix))
    is_asymmetric = np.abs(matrix - matrix.T) > tolerance
    if is_asymmetric.any():
        i, j = np.argwhere(is_asymmetric)[0]
        raise StudyError(
            f"{source} is not symmetric: row {i + 1}, column {j + 1} is {matrix[i, j]:g}, "
            f"but row {j + 1}, column {i + 1} is {matrix[j, i]:g}. Make them equal."
        )
    return (matrix + matrix.T) / 2


def _remove_annotations(sheet: Sheet) -> Sheet:
    rows = [_ANNOTATION.sub("", row) for row in sheet.rows]
    return replace(sheet, rows=[_NUMBER_IN_SQUARE_BRACKETS.sub(r"(\1)", row) for row in rows])


def _select_coefficient_rows(sheet: Sheet) -> Sheet:
    """Drop the rows of means, counts and p-values from SPSS output, and its column of row types."""
    for type_column, cells in enumerate(sheet.columns[:_MAX_ROW_TYPE_COLUMNS]):
        row_indices = [
            index
            for index, cell in enumerate(cells)
            if _COEFFICIENT_ROW_TYPE.fullmatch(cell.strip())
        ]
        if len(row_indices) > 1:
            columns = [column for column in range(sheet.column_count) if column != type_column]
            return Sheet(
                source=sheet.source,
                header=sheet.header and [sheet.header[column] for column in columns],
                rows=[sheet.rows[index] for index in row_indices],
                cell_indices=[sheet.cell_indices[column] for column in columns],
                line_numbers=sheet.line_numbers and [sheet.line_numbers[i] for i in row_indices],
            )
    return sheet


def _find_text_columns(sheet: Sheet) -> list[int]:
    """Return the columns that hold labels or row numbers, as opposed to entries of the matrix."""
    text_columns = [column for column in range(sheet.column_count) if sheet.is_text(column)]
    if sheet.column_count > len(sheet.rows) and 0 not in text_columns:
        first_column = [cell.strip(" .()") for cell in sheet.columns[0]]
        repeats_header = sorted(first_column) == sorted((sheet.header or [])[1:])
        if is_consecutive(first_column) or repeats_header:
            return [0, *text_columns]
    # A later column with any number in it is part of the matrix, so its words are reported.
    return [
        column
        for column in text_columns
        if column == 0 or not any(map(is_number, sheet.columns[column]))
    ]


def _get_row_labels(sheet: Sheet, header: list[str], text_columns: list[int]) -> list[str]:
    """Return the cells of the last text column that is not a statistic such as "M (SD)"."""
    for column in reversed(text_columns):
        if not _STATISTIC_NAME.fullmatch(header[column]):
            return [label.strip() for label in sheet.columns[column]]
    return []


def _is_statistic(label: str, other_axis_labels: list[str]) -> bool:
    """Return True if `label` names a statistic. A label on both axes, such as N, is a variable."""
    return label not in other_axis_labels and bool(_STATISTIC_NAME.fullmatch(label))


def _align_by_labels(
    values: FloatArray, row_labels: list[str], column_labels: list[str]
) -> tuple[list[str], FloatArray] | None:
    """Arrange `values` in a square matrix by matching its row labels to its column labels.

    A triangle without a diagonal omits one variable from the rows and another from the columns.

    Returns:
        The variable names and the matrix, or None if the labels do not match.
    """
    row_keys, column_keys, names_by_key = _assign_variable_keys(row_labels, column_labels)
    # An empty row is a heading, unless its label is also that of a column.
    row_indices = [
        index
        for index, key in enumerate(row_keys)
        if key in column_keys or not np.isnan(values[index]).all()
    ]
    row_keys = [row_keys[index] for index in row_indices]
    if row_keys and row_keys[0] not in column_keys:
        keys = list(dict.fromkeys([*row_keys, *column_keys]))
    else:
        keys = list(dict.fromkeys([*column_keys, *row_keys]))
    has_duplicates = len(set(row_keys)) < len(row_keys) or len(set(column_keys)) < len(column_keys)
    if has_duplicates or len(keys) > min(len(row_keys), len(column_keys)) + 1:
        return None

    index_by_key = {key: index for index, key in enumerate(keys)}
    target_rows = [index_by_key[key] for key in row_keys]
    target_columns = [index_by_key[key] for key in column_keys]
    matrix = np.full((len(keys), len(keys)), np.nan)
    matrix[np.ix_(target_rows, target_columns)] = values[row_indices]
    # A label that is spelled differently on the two axes leaves a pair without a value.
    if np.triu(np.isnan(matrix) & np.isnan(matrix.T), 1).any():
        return None
    return [names_by_key[key] for key in keys], matrix


def _assign_variable_keys(
    row_labels: list[str], column_labels: list[str]
) -> tuple[list[str], list[str], dict[str, str]]:
    """Return a key for each row, a key for each column, and the variable name of each key.

    A key is the case-folded label, or the variable's number if the columns are only numbered.
    """
    row_keys = [label.casefold() for label in row_labels]
    column_keys = [label.casefold() for label in column_labels]
    column_matches = map(_NUMBERED_LABEL.fullmatch, column_labels)
    column_numbers = [match["number"] for match in column_matches if match]
    if len(column_numbers) < len(column_labels) or set(row_keys) & set(column_keys):
        names = dict(zip([*row_keys, *column_keys], [*row_labels, *column_labels], strict=True))
        return row_keys, column_keys, names

    row_numbers = []
    row_names = []
    for label in row_labels:
        if match := _NUMBERED_LABEL.fullmatch(label):
            row_numbers.append(match["number"])
            row_names.append(match["name"] or match["number"])
        else:
            row_numbers.append("")
            row_names.append(label)
    if not any(row_numbers):
        row_numbers = [str(number) for number in range(1, len(row_labels) + 1)]
    names = dict(zip([*column_numbers, *row_numbers], [*column_labels, *row_names], strict=True))
    return row_numbers, column_numbers, names
