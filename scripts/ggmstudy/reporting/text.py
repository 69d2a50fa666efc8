"""Format estimates and simulation settings for table cells, captions and prose."""

import re
from collections.abc import Iterable
from functools import cache
from math import floor, isnan, log10

import pandas as pd

from ggmstudy.formatting import format_number
from ggmstudy.reporting.replicate_counts import ReplicateCount, annotate_estimates
from ggmstudy.simulation.table_schemas import CONTROLLED, EXCEEDED, INCONCLUSIVE

MAX_DECIMALS = 5
DEFAULT_DECIMALS = 3
SETTING_FORMATS = {
    "model": "{}",
    "p": "p = {}",
    "q": "q = {:.3g}",
    "n": "n = {}",
    "distribution": "{}",
    "alpha": "α = {:.4g}",
}
# What the report prints for each value of the `verdict` column of promises.csv.
VERDICT_LABELS = {CONTROLLED: "controlled", INCONCLUSIVE: "inconclusive", EXCEEDED: "exceeded"}
# Descriptions of the built-in distributions whose labels are obscure. The first match applies.
_DISTRIBUTION_DESCRIPTIONS = {
    r"ordinal\((\d+), 0\)": r"ordinal (\1 categories)",
    r"ordinal\((\d+), ([-\d.]+)\)": r"ordinal (\1 categories, skewed by a shift of \2)",
    r"serial\(([-\d.]+)\)": r"autocorrelated (lag-1 correlation \1)",
    r"missing\(([\d.]+), 0\)": r"missing values (fraction \1)",
    r"missing\(([\d.]+), ([-\d.]+)\)": r"missing values (fraction \1, dependence \2)",
}


def format_with_error(value: float, standard_error: float) -> str:
    """Return "value ± standard_error", rounded to the first significant digit of the error."""
    if isnan(value) or isnan(standard_error):
        return format_number(value)
    decimals = _choose_decimals(standard_error)
    return f"{format_number(value, decimals)} ± {format_number(standard_error, decimals)}"


def format_estimate(row: pd.Series) -> str:
    """Return the row's `estimate` with its `se`, and its replicate count if that is reduced."""
    text = format_with_error(row["estimate"], row["se"])
    return ReplicateCount.from_row(row).annotate_estimate(text)


def format_estimates(rows: pd.DataFrame, include_exact: bool = False) -> list[str]:
    """Return `format_estimate` of each row, and optionally its `exact` value in brackets."""
    cells = list(map(format_with_error, rows["estimate"], rows["se"], strict=True))
    cells = annotate_estimates(cells, rows)
    if not include_exact:
        return cells
    return [
        cell if isnan(exact) else f"{cell} [{format_number(exact, _choose_decimals(error))}]"
        for cell, exact, error in zip(cells, rows["exact"], rows["se"], strict=True)
    ]


@cache
def format_distribution(label: str) -> str:
    """Return a readable form of a value of the `distribution` column."""
    for pattern, description in _DISTRIBUTION_DESCRIPTIONS.items():
        if match := re.fullmatch(pattern, label):
            return match.expand(description)
    return label


def strip_sweep_parameters(label: str) -> str:
    """Return the label of a sweep, given that of a variant such as "EBIC(gamma=0.5)"."""
    return re.sub(r"\([^()]*=[^()]*\)$", "", label)


def find_varying_settings(rows: pd.DataFrame, exclude: Iterable[str] = ()) -> list[str]:
    """Return the setting columns, apart from `exclude`, that have several values in `rows`."""
    return [
        column
        for column in SETTING_FORMATS
        if column in rows and column not in exclude and rows[column].nunique() > 1
    ]


def format_settings(rows: pd.DataFrame, columns: Iterable[str]) -> list[str]:
    """Return each row's values of the setting `columns`, such as "hub, q = 0.08, n = 100"."""
    phrases_by_row: list[list[str]] = [[] for _ in range(len(rows))]
    for column in columns:
        for phrases, value in zip(phrases_by_row, rows[column].tolist(), strict=True):
            if pd.isna(value) or value == "":
                continue
            if column == "distribution":
                value = format_distribution(value)
            phrases.append(SETTING_FORMATS[column].format(value))
    return [", ".join(phrases) for phrases in phrases_by_row]


def describe_constant_settings(rows: pd.DataFrame) -> str:
    """Return a caption sentence with the settings that all `rows` share, or "" if none."""
    columns = [
        column for column in SETTING_FORMATS if column in rows and rows[column].nunique() == 1
    ]
    if not columns:
        return ""
    return f"In all settings: {format_settings(rows.head(1), columns)[0]}."


def _choose_decimals(standard_error: float) -> int:
    if not standard_error > 0:
        return DEFAULT_DECIMALS
    # The factor 1.05 treats an error that rounds up to a power of ten as that power.
    return min(MAX_DECIMALS, max(1, -floor(log10(standard_error * 1.05))))
