"""Name the columns of a table, and choose the variables among them."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from ggmstudy.errors import StudyError, suggest_alternatives
from ggmstudy.formatting import format_list
from ggmstudy.option_syntax import format_option

MAX_VARIABLES = 2000
MAX_LISTED_NAMES = 5
_MAX_LISTED_EXCLUSIONS = 10  # in an error message
_WHITESPACE_OR_CONTROL = re.compile(r"[\s\0-\x1f\x7f-\x9f]+")


class ExclusionReason(StrEnum):
    """Why a column is not a variable. The values appear in the summary."""

    REQUESTED = "as requested"
    ROW_LABELS = "row labels"
    NOT_NUMERIC = "not numeric"
    EMPTY = "empty"


type Exclusions = dict[str, ExclusionReason]  # by column name


@dataclass(frozen=True, kw_only=True)
class ColumnOptions:
    """The column names that the user passed.

    Attributes:
        include: If not empty, the only columns to use.
        exclude: Columns to omit.
        keep: Columns to use even if they do not look like measurements.
        covariates: Columns to condition on.
    """

    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    keep: Sequence[str] = ()
    covariates: Sequence[str] = ()


def normalize_names(header: list[str] | None, column_count: int) -> list[str]:
    """Return a single-line name for each column. Unnamed columns become V1, V2 and so on."""
    names = [_WHITESPACE_OR_CONTROL.sub(" ", name).strip() for name in header or []]
    names = names or [""] * column_count
    return [name or f"V{number}" for number, name in enumerate(names, start=1)]


def resolve_names(requested_names: Sequence[str], names: list[str]) -> list[str]:
    """Match each requested name to one of `names`: exactly, or else ignoring case.

    Raises:
        StudyError: A name has no unique match.
    """
    resolved_names = []
    for requested in requested_names:
        if requested in names:
            matches = [requested]
        else:
            matches = [name for name in names if name.casefold() == requested.casefold()]
        if len(matches) != 1:
            hint = suggest_alternatives(requested, names)
            raise StudyError(f"There is no column {requested!r}. {hint}")
        resolved_names.append(matches[0])
    return resolved_names


def choose_variables(
    names: list[str],
    options: ColumnOptions,
    find_exclusion_reason: Callable[[int], ExclusionReason | None] | None = None,
) -> tuple[list[int], Exclusions]:
    """Choose the columns that become nodes of the graph.

    Args:
        names: The name of every column.
        options: The user's choices.
        find_exclusion_reason: Inspects a column that `options` neither includes nor keeps.

    Returns:
        The indices of the variables, and the excluded columns. Covariates are in neither.
    """
    included_names = set(resolve_names(options.include, names))
    excluded_names = set(resolve_names(options.exclude, names))
    trusted_names = included_names | set(resolve_names(options.keep, names))
    covariate_names = set(resolve_names(options.covariates, names))
    columns = []
    exclusions: Exclusions = {}
    for column, name in enumerate(names):
        if name in covariate_names:
            continue
        reason = None
        if name in excluded_names or (included_names and name not in included_names):
            reason = ExclusionReason.REQUESTED
        elif find_exclusion_reason and name not in trusted_names:
            reason = find_exclusion_reason(column)
        if reason:
            exclusions[name] = reason
        else:
            columns.append(column)

    validate_variable_count(len(columns), exclusions)
    [(name, count)] = Counter(names[column] for column in columns).most_common(1)
    if count > 1:
        raise StudyError(f"{count} columns are named {name!r}. Rename all but one.")
    return columns, exclusions


def validate_variable_count(variable_count: int, exclusions: Exclusions) -> None:
    """Raise a StudyError unless there are from 2 to `MAX_VARIABLES` variables."""
    if variable_count > MAX_VARIABLES:
        raise StudyError(
            f"There are {variable_count:,} variables, but the limit is {MAX_VARIABLES:,}. Choose "
            f"a subset with {format_option('columns')}."
        )
    if variable_count < 2:
        excluded = format_names(describe_exclusions(exclusions), _MAX_LISTED_EXCLUSIONS)
        raise StudyError(
            f"A graph requires at least two numeric columns, but the data have {variable_count}. "
            f"Excluded columns: {excluded}."
        )


def describe_exclusions(exclusions: Exclusions) -> list[str]:
    """Return "name (reason)" for each excluded column."""
    return [f"{name} ({reason})" for name, reason in exclusions.items()]


def format_names(names: list[str], limit: int = MAX_LISTED_NAMES) -> str:
    """Join the first `limit` names as in a sentence, and count the others: "a, b and 3 more"."""
    if len(names) <= limit:
        return format_list(names)
    return format_list([*names[:limit], f"{len(names) - limit:,} more"])
