"""Format a table as LaTeX that fits an article's margins. It needs booktabs and longtable."""

import re
import textwrap
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import floor

from ggmstudy.reporting.items import Table

TEXT_WIDTH_POINTS = 345
COLUMN_GAP_POINTS = 6
EM_POINTS_BY_FONT_SIZE = {"small": 9.25, "footnotesize": 8.5, "scriptsize": 7.97}
SMALLEST_FONT_SIZE = "scriptsize"
CHARACTER_WIDTH_EMS = 0.56  # an overestimate of the mean
# Widths in characters:
MAX_UNBROKEN_WORD_LENGTH = 16
MAX_UNWRAPPED_LABEL_LENGTH = 22
MAX_COLUMN_WIDTH = 60

_BREAK_POINT = "\N{ZERO WIDTH SPACE}"
_RAGGED_RIGHT = r"\rightskip=0pt plus 1fil\relax "  # unlike \raggedright, it does not redefine \\
_MATH_COMMANDS = {
    "±": "pm",
    "×": "times",
    "µ": "mu",
    "≈": "approx",
    "≤": "leq",
    "≥": "geq",
    "≠": "neq",
    "→": "rightarrow",
    "√": "surd",
    "∞": "infty",
    "†": "dagger",
    "·": "cdot",
    "‖": "|",
    "ς": "varsigma",
}


def _get_greek_command(letter: str) -> str:
    name = unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    return name.title() if letter.isupper() else name


_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        # Without braces, these would be read as arguments of a preceding \\.
        **{character: f"{{{character}}}" for character in "[]*"},
        **{character: f"$\\{command}$" for character, command in _MATH_COMMANDS.items()},
        **{
            letter: f"$\\{_get_greek_command(letter)}$"
            for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"
        },
        # LaTeX has no commands for the Greek letters that look like Latin ones.
        **dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True)),
        **{character: f"$_{digit}$" for digit, character in enumerate("₀₁₂₃₄₅₆₇₈₉")},
        **{character: f"$^{digit}$" for digit, character in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "\n": " ",
        "−": "$-$",
        _BREAK_POINT: r"\allowbreak{}",
    }
)


@dataclass(frozen=True)
class _Column:
    """A table column. Widths are in characters."""

    heading: str
    cells: list[str]
    is_label: bool

    @cached_property
    def max_cell_length(self) -> int:
        return max(map(len, self.cells), default=0)

    @cached_property
    def min_width(self) -> int:
        """The width with the heading wrapped, and the cells too if they are long labels."""
        words = self.heading.split()
        widths = []
        if self.is_label and self.max_cell_length > MAX_UNWRAPPED_LABEL_LENGTH:
            words += [word for cell in self.cells for word in cell.split()]
        else:
            widths += [len(cell) for cell in self.cells]
        widths += [min(len(word), MAX_UNBROKEN_WORD_LENGTH) for word in words]
        return max(widths, default=1)

    @cached_property
    def preferred_width(self) -> int:
        unwrapped_width = max(len(self.heading), self.max_cell_length)
        return max(self.min_width, min(unwrapped_width, MAX_COLUMN_WIDTH))


def format_latex_table(table: Table) -> str:
    """Return `table` in the largest font that fits.

    If no font fits, its text is wrapped. If that fails too, its columns are split over several
    tables, each of which repeats the row labels.
    """
    columns = [
        _Column(str(heading), list(map(str, cells)), is_label=index < table.label_column_count)
        for index, (heading, cells) in enumerate(table.cells.items())
    ]
    font_size = _choose_font_size(columns)
    em_points = EM_POINTS_BY_FONT_SIZE[font_size]
    lines = [rf"\begingroup\{font_size}\setlength\tabcolsep{{{COLUMN_GAP_POINTS // 2}pt}}"]
    for index, group in enumerate(_split_columns(columns, em_points)):
        widths = _allocate_widths(group, em_points)
        lines += _format_longtable(table, group, widths, is_continuation=index > 0)
    return "\n".join([*lines, "\\endgroup\n"])


def _can_fit(widths: list[int], em_points: float) -> bool:
    text_points = sum(widths) * CHARACTER_WIDTH_EMS * em_points
    return text_points + COLUMN_GAP_POINTS * len(widths) <= TEXT_WIDTH_POINTS


def _choose_font_size(columns: list[_Column]) -> str:
    preferred_widths = [column.preferred_width for column in columns]
    min_widths = [column.min_width for column in columns]
    for widths in (preferred_widths, min_widths):
        for font_size, em_points in EM_POINTS_BY_FONT_SIZE.items():
            if _can_fit(widths, em_points):
                return font_size
    return SMALLEST_FONT_SIZE


def _split_columns(columns: list[_Column], em_points: float) -> list[list[_Column]]:
    """Return groups that fit the page, each with all label columns and at least one other."""
    label_columns = [column for column in columns if column.is_label]
    groups = [label_columns.copy()]
    for column in columns[len(label_columns) :]:
        widths = [member.min_width for member in [*groups[-1], column]]
        if not _can_fit(widths, em_points) and len(groups[-1]) > len(label_columns):
            groups.append(label_columns.copy())
        groups[-1].append(column)
    return groups


def _allocate_widths(columns: list[_Column], em_points: float) -> list[float]:
    """Return widths in characters, dividing the spare width among the columns that wrap."""
    available_points = TEXT_WIDTH_POINTS - COLUMN_GAP_POINTS * len(columns)
    available_width = available_points / (CHARACTER_WIDTH_EMS * em_points)
    spare_width = available_width - sum(column.min_width for column in columns)
    shortfall = sum(column.preferred_width - column.min_width for column in columns)
    fraction = min(1, max(0, spare_width) / shortfall) if shortfall else 0
    return [
        column.min_width + fraction * (column.preferred_width - column.min_width)
        for column in columns
    ]


def _format_longtable(
    table: Table, columns: list[_Column], widths: list[float], is_continuation: bool
) -> Iterator[str]:
    specifiers = []
    headings = []
    wrap_flags = []
    for column, width in zip(columns, widths, strict=True):
        is_wrapped = column.max_cell_length > width
        if is_wrapped:
            specifiers.append(f"p{{{_format_width(width)}}}")
        else:
            specifiers.append("l" if column.is_label else "r")
        headings.append(_format_heading(column, width))
        wrap_flags.append(is_wrapped)

    yield rf"\begin{{longtable}}{{{''.join(specifiers)}}}"
    header = rf"\toprule {' & '.join(headings)} \\ \midrule"
    if not is_continuation:
        yield rf"\caption{{{_escape_breakable(table.caption)}}}\label{{tab:{table.name}}} \\"
        yield rf"{header} \endfirsthead"
    yield rf"{header} \endhead"
    for row in zip(*(column.cells for column in columns), strict=True):
        is_bold = not set(table.highlighted_labels).isdisjoint(row[: table.label_column_count])
        cells = [
            _format_cell(text, is_wrapped, is_bold)
            for text, is_wrapped in zip(row, wrap_flags, strict=True)
        ]
        yield " & ".join(cells) + r" \\"
    yield r"\bottomrule"
    if is_continuation:
        yield r"\end{longtable}\addtocounter{table}{-1}"
    else:
        yield r"\end{longtable}"


def _format_width(width: float) -> str:
    """Return `width` characters in ems, rounded down so that the columns never exceed the page."""
    return f"{floor(10 * width * CHARACTER_WIDTH_EMS) / 10:.1f}em"


def _format_heading(column: _Column, width: float) -> str:
    if len(column.heading) <= width:
        return column.heading.translate(_ESCAPES)
    alignment = r"\raggedright" if column.is_label else r"\raggedleft"
    content = rf"{alignment}\strut {_escape_breakable(column.heading)}\strut"
    return rf"\parbox[b]{{{_format_width(width)}}}{{{content}}}"


def _format_cell(text: str, is_wrapped: bool, is_bold: bool) -> str:
    cell = _escape_breakable(text) if is_wrapped else text.translate(_ESCAPES)
    if is_bold:
        cell = rf"\textbf{{{cell}}}"
    return _RAGGED_RIGHT + cell if is_wrapped else cell


def _escape_breakable(text: str) -> str:
    """Escape `text`, and allow line breaks within words that are too long for a column."""

    def insert_break_points(word: re.Match[str]) -> str:
        return _BREAK_POINT.join(textwrap.wrap(word[0], MAX_UNBROKEN_WORD_LENGTH // 2))

    long_word = rf"\S{{{MAX_UNBROKEN_WORD_LENGTH + 1},}}"
    return re.sub(long_word, insert_break_points, text).translate(_ESCAPES)
