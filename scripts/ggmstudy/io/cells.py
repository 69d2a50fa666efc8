"""Classify the text of one table cell as a number, a missing value or a word."""

import re

# Replaces a workbook formula that has no cached result, which would otherwise read as empty.
UNSAVED_FORMULA = "=a formula with no saved value"

# The missing-value markers of R, pandas, SQL, SPSS, Stata, SAS and spreadsheets. A dash is not
# among them, because it may mean zero.
_MISSING_VALUE = re.compile(
    r"|n/?a|nan|null|<na>|\?|\\n|\.[a-z_]?|\$?sysmis|#(n/a|null!|div/0!|value!|ref!|num!|name\?)"
)
# A currency or percent sign, or a space or an apostrophe between groups of three digits.
_SYMBOL_OR_GROUP_SEPARATOR = re.compile(
    r"^[$€£]\s*|(?<=[-(])[$€£]|\s*[%€](?=\)?$)|(?<=\d)[\s'’](?=\d{3}(?!\d))"
)
_ACCOUNTING_NEGATIVE = re.compile(r"\((?P<bracketed>[\d.,]+)\)|(?P<suffixed>[\d.,]+)-")
_THOUSANDS_SEPARATORS = {".": ",", ",": "."}  # by decimal mark
_NUMBER_PATTERNS = {
    decimal_mark: re.compile(
        rf"[+-]?(?=[.,]?\d)([1-9]\d{{0,2}}(\{separator}\d{{3}})+|\d*)"
        rf"(\{decimal_mark}\d*)?([eE][+-]?\d+)?",
        re.ASCII,
    )
    for decimal_mark, separator in _THOUSANDS_SEPARATORS.items()
}
# A bound such as <0.5, or a number with a significance star, a unit or square brackets.
_ANNOTATED_NUMBER = re.compile(
    r"[<>≤≥~≈]=?\s*[-−]?[.,]?\d.*|[-−+]?\d*[.,]\d+\s*[^\d.,:/-]+|\d+[*†‡]+"
    r"|(\[|[-−–] ?)?\d*\.\d+([*† ]*\[.*)?\]?"
)


def find_decimal_marks(cell: str) -> set[str]:
    """Return the decimal marks with which `cell` is a number: both for "12" and for "1,234"."""
    text = _strip_formatting(cell)
    return {mark for mark, pattern in _NUMBER_PATTERNS.items() if pattern.fullmatch(text)}


def is_number(cell: str) -> bool:
    """Return True if `cell` is a number with a decimal point or a decimal comma."""
    return bool(find_decimal_marks(cell))


def is_measurement(cell: str) -> bool:
    """Return True if `cell` is a number or represents one, as "<0.5" and "1.2 mg" do."""
    if is_number(cell) or cell == UNSAVED_FORMULA:
        return True
    return bool(_ANNOTATED_NUMBER.fullmatch(cell.strip()))


def is_missing(cell: str) -> bool:
    """Return True if `cell` is empty or is a common missing-value marker, such as "NA"."""
    return bool(_MISSING_VALUE.fullmatch(cell.strip().lower()))


def is_word(cell: str) -> bool:
    """Return True if `cell` is neither a missing value nor a measurement."""
    return not is_missing(cell) and not is_measurement(cell)


def normalize_number(cell: str, decimal_mark: str) -> str | None:
    """Rewrite `cell` in the syntax that `float` accepts.

    Args:
        cell: Text such as "1.234,5", "($3.10)" or "NA".
        decimal_mark: "." or ",".

    Returns:
        The number's text, "nan" for a missing value, or None if `cell` is neither.
    """
    digits = cell.removeprefix("-").replace(decimal_mark, "", 1)
    if digits.isdecimal() and cell.isascii():  # the common case needs no regular expression
        return cell.replace(",", ".")
    text = _strip_formatting(cell)
    if _NUMBER_PATTERNS[decimal_mark].fullmatch(text):
        return text.replace(_THOUSANDS_SEPARATORS[decimal_mark], "").replace(",", ".")
    return "nan" if is_missing(cell) else None


def _strip_formatting(cell: str) -> str:
    """Remove symbols and group separators, and write a negative sign as a leading hyphen."""
    text = cell.strip().replace("−", "-").replace("–", "-")
    text = _SYMBOL_OR_GROUP_SEPARATOR.sub("", text)
    if match := _ACCOUNTING_NEGATIVE.fullmatch(text):
        return f"-{match['bracketed'] or match['suffixed']}"
    return text
