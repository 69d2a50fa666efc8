"""Build the validated data set that is analysed, from observations or from a matrix."""

from dataclasses import dataclass, field, replace

import numpy as np

from ggmstudy.components.sample import RowOrder
from ggmstudy.errors import StudyError
from ggmstudy.io.matrix import symmetrize_matrix
from ggmstudy.option_syntax import format_option
from ggmstudy.selection import screening
from ggmstudy.selection.collinearity import compute_checked_correlation, invert_correlation
from ggmstudy.selection.columns import (
    ColumnOptions,
    ExclusionReason,
    Exclusions,
    choose_variables,
    normalize_names,
    resolve_names,
    validate_variable_count,
)
from ggmstudy.selection.covariates import (
    CovariateTable,
    read_covariates,
    regress_out_covariates,
    reject_clustering,
)
from ggmstudy.selection.matrix_input import (
    MatrixKind,
    convert_to_covariance,
    detect_matrix_kind,
    require_positive_definite,
)
from ggmstudy.selection.missing_values import diagnose_complete_cases, reject_missing_codes
from ggmstudy.selection.sources import MIN_OBSERVATIONS, Source
from ggmstudy.stats.covariates import Covariates
from ggmstudy.stats.normal_scores import compute_normal_scores
from ggmstudy.stats.normality import compute_shapiro_francia_z, has_significant_z
from ggmstudy.stats.pairs import Array, compute_correlation, scale_to_unit_diagonal

_MAX_STATISTIC_ROWS = 10  # rows or columns of means and other statistics beside a matrix
_MAX_ROWS_PER_VARIABLE = 3  # SPSS prints a correlation, a p-value and a count
_MIN_N_FOR_NORMAL_SCORES = 8
_MIN_REPORTED_Z = 3  # the Shapiro-Francia z above which the summary names a variable


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """The variables to analyse, and a record of how they were prepared.

    Attributes:
        title: The file's name, or "the data".
        checksum: The SHA-256 of the file, if there is one.
        notes: Sentences that tell the user how the input was read.
        names: The p variable names.
        exclusions: The columns that are neither variables nor covariates.
        n: The number of `observations`, minus the degrees of freedom of the covariates.
        correlation: The correlation matrix of `observations`, of shape (p, p).
        concentration: Its inverse, or None if n ≤ p.
        observations: The complete observations, as residuals if there are covariates. None if the
            input is a matrix.
        format_row: Names the row of the input from which one of `observations` comes.
        raw_observations: The observations as they were read, with NaN for missing values.
        incomplete_rows: The names of the rows that have a missing value.
        complete_case_error: If too few observations are complete, the error message for a method
            that uses only those. `observations` then holds all of them, with means imputed.
        covariates: The covariates of `raw_observations`.
        covariate_descriptions: The covariates as the summary lists them.
        skewed_names: If `observations` are normal scores, the variables that made it necessary.
        row_order: What the order of the observations means, or None if it is to be inferred.
    """

    title: str
    checksum: str | None
    notes: tuple[str, ...]
    names: list[str]
    exclusions: Exclusions
    n: int
    correlation: Array
    concentration: Array | None
    observations: Array | None = None
    format_row: screening.RowFormatter = str
    raw_observations: Array | None = None
    incomplete_rows: list[str] = field(default_factory=list)
    complete_case_error: str | None = None
    covariates: Covariates | None = None
    covariate_descriptions: list[str] = field(default_factory=list)
    skewed_names: list[str] = field(default_factory=list)
    row_order: RowOrder | None = None

    @property
    def p(self) -> int:
        return len(self.names)


@dataclass(frozen=True, kw_only=True)
class _Variables:
    """The chosen columns of a source. `values` and the masks have an entry for each of its rows."""

    names: list[str]
    values: Array
    exclusions: Exclusions
    has_any_value: Array
    is_complete: Array


@dataclass(frozen=True, kw_only=True)
class _Cases:
    """The observations that are used, as in `Dataset`. `*_rows` arrays index the source's rows."""

    observations: Array
    observation_rows: Array
    raw_observations: Array
    raw_rows: Array
    incomplete_rows: list[str]
    complete_case_error: str | None


def load_matrix(source: Source, n: int, options: ColumnOptions, kind: MatrixKind | None) -> Dataset:
    """Read `source` as the correlation or covariance matrix of `n` observations.

    If `kind` is None, it is inferred.

    Raises:
        StudyError: It is not a positive definite matrix, or n ≤ p.
    """
    if source.row_count > _MAX_ROWS_PER_VARIABLE * source.column_count + _MAX_STATISTIC_ROWS:
        raise StudyError(
            f"{format_option('n')} applies to a correlation or covariance matrix, but there are "
            f"{source.row_count} rows and {source.column_count} columns in {source.title}. For "
            "observations, omit it."
        )
    if options.covariates:
        raise StudyError(
            f"{format_option('given')} requires the observations. With a matrix, include the "
            "covariates as variables."
        )
    matrix = source.read_matrix()
    kind = kind or detect_matrix_kind(matrix, source.title)
    covariance = convert_to_covariance(matrix, kind, source.title)
    column_names = normalize_names(matrix.names, len(covariance))
    columns, exclusions = choose_variables(column_names, options)
    names = [column_names[column] for column in columns]
    covariance = covariance[np.ix_(columns, columns)]
    if n <= len(names):
        raise StudyError(
            f"A matrix requires n > p, but n = {n} and p = {len(names)}. Pass the observations "
            "instead."
        )
    require_positive_definite(covariance, names, source.title)
    correlation = scale_to_unit_diagonal(covariance)
    return Dataset(
        title=source.title,
        checksum=source.checksum,
        notes=(*source.notes, f"Its entries were read as {kind}."),
        names=names,
        exclusions=exclusions,
        n=n,
        correlation=correlation,
        concentration=invert_correlation(correlation, names),
    )


def load_observations(source: Source, options: ColumnOptions, is_header_known: bool) -> Dataset:
    """Read `source` as one observation in each row.

    Unless `is_header_known`, a first row that may be a numeric header is rejected.

    Raises:
        StudyError: The table holds something that would give a misleading graph.
    """
    _reject_symmetric_matrix(source)
    column_names = normalize_names(source.header, source.column_count)
    columns_by_name = {name: column for column, name in enumerate(column_names)}
    covariate_names = resolve_names(options.covariates, column_names)
    variables = _read_variables(source, column_names, options)
    names = variables.names
    kept_names = set(resolve_names(options.keep, list(columns_by_name)))
    trusted_names = kept_names | set(resolve_names(options.include, list(columns_by_name)))
    reject_missing_codes(variables.values, names, kept_names)

    covariate_table = None
    if covariate_names:
        covariate_columns = {name: columns_by_name[name] for name in covariate_names}
        covariate_table = read_covariates(source, covariate_columns, trusted_names)
    cases = _choose_cases(source, variables, covariate_table)
    observations, rows = cases.observations, cases.observation_rows

    def format_row(observation: int) -> str:
        return source.format_row(rows[observation])

    if not (source.header or is_header_known):
        screening.reject_numeric_header(observations, format_row)
    if not cases.complete_case_error:
        screening.reject_summary_row(observations, format_row)
    screening.reject_identifiers(observations, names, trusted_names)

    n = len(observations)
    if covariate_table:
        covariates = covariate_table.covariates.select_rows(rows)
        observations, n = regress_out_covariates(observations, names, covariates)
    for name, reason in variables.exclusions.items():
        if reason is ExclusionReason.NOT_NUMERIC:
            reject_clustering(source, columns_by_name[name], name, observations, rows)
    correlation, concentration = compute_checked_correlation(observations, names, trusted_names)
    return Dataset(
        title=source.title,
        checksum=source.checksum,
        notes=source.notes if source.header else (*source.notes, "The table has no header."),
        names=names,
        exclusions=variables.exclusions,
        n=n,
        correlation=correlation,
        concentration=concentration,
        observations=observations,
        format_row=format_row,
        raw_observations=cases.raw_observations,
        incomplete_rows=cases.incomplete_rows,
        complete_case_error=cases.complete_case_error,
        covariates=covariate_table.covariates.select_rows(cases.raw_rows)
        if covariate_table
        else None,
        covariate_descriptions=covariate_table.descriptions if covariate_table else [],
    )


def apply_normal_scores(dataset: Dataset) -> Dataset:
    """Transform every variable to normal scores, if n ≤ p and any is significantly non-normal.

    No high-dimensional test tolerates skewness, under which a few large values produce edges.
    """
    if dataset.observations is None or dataset.complete_case_error:
        return dataset
    if not _MIN_N_FOR_NORMAL_SCORES <= dataset.n <= dataset.p:
        return dataset
    z = compute_shapiro_francia_z(dataset.observations)
    if not has_significant_z(z):
        return dataset
    scores = compute_normal_scores(dataset.observations).values
    skewed_columns = np.argsort(-z)[: max(1, np.sum(z > _MIN_REPORTED_Z))]
    return replace(
        dataset,
        observations=scores,
        correlation=compute_correlation(scores),
        skewed_names=[dataset.names[column] for column in skewed_columns],
    )


def _reject_symmetric_matrix(source: Source) -> None:
    if abs(source.column_count - source.row_count) > _MAX_STATISTIC_ROWS:
        return
    try:
        values = source.read_matrix().values
        np.fill_diagonal(values, 1)
        symmetrize_matrix(values, source.title)
    except StudyError:
        return
    if len(values) > 1:
        raise StudyError(
            f"The numbers in {source.title} form a symmetric matrix, not observations. If they are "
            f"correlations or covariances, pass the sample size as {format_option('n')}."
        )


def _read_variables(source: Source, column_names: list[str], options: ColumnOptions) -> _Variables:
    def find_exclusion_reason(column: int) -> ExclusionReason | None:
        if source.is_index_column(column):
            return ExclusionReason.ROW_LABELS
        return ExclusionReason.NOT_NUMERIC if source.is_text(column) else None

    columns, exclusions = choose_variables(column_names, options, find_exclusion_reason)
    names = [column_names[column] for column in columns]
    values = source.read_columns(columns)
    has_any_value: Array = np.ones(len(values), dtype=bool)
    is_complete = has_any_value
    if not np.isfinite(values.sum()):  # one pass suffices in the common case of complete data
        screening.reject_infinite_values(values, names, source.format_row)
        is_empty = np.isnan(values).all(axis=0)
        exclusions |= {names[column]: ExclusionReason.EMPTY for column in np.flatnonzero(is_empty)}
        names = [names[column] for column in np.flatnonzero(~is_empty)]
        values = values[:, ~is_empty]
        validate_variable_count(len(names), exclusions)
        is_observed = ~np.isnan(values)
        has_any_value = np.any(is_observed, axis=1)
        is_complete = np.all(is_observed, axis=1)
    return _Variables(
        names=names,
        values=values,
        exclusions=exclusions,
        has_any_value=has_any_value,
        is_complete=is_complete,
    )


def _choose_cases(
    source: Source, variables: _Variables, covariate_table: CovariateTable | None
) -> _Cases:
    """Choose the complete rows or, if they are too few, all usable rows with means imputed."""
    is_usable = variables.has_any_value
    is_complete = variables.is_complete
    if covariate_table:
        is_usable = is_usable & covariate_table.is_complete
        is_complete = is_complete & covariate_table.is_complete
    incomplete_rows = np.flatnonzero(variables.has_any_value & ~is_complete).tolist()
    raw_observations = variables.values if is_usable.all() else variables.values[is_usable]
    error = None
    if incomplete_rows:
        error = diagnose_complete_cases(raw_observations, variables.names, int(is_complete.sum()))

    rows = np.flatnonzero(is_usable if error else is_complete)
    if len(rows) < MIN_OBSERVATIONS:
        raise StudyError(
            f"At least {MIN_OBSERVATIONS} observations are required, but there are {len(rows)} in "
            f"{source.title}."
        )
    observations = (
        raw_observations if len(rows) == len(raw_observations) else variables.values[rows]
    )
    if error:
        means = np.nanmean(observations, axis=0)
        observations = np.where(np.isnan(observations), means, observations)
    return _Cases(
        observations=observations,
        observation_rows=rows,
        raw_observations=raw_observations,
        raw_rows=np.flatnonzero(is_usable),
        incomplete_rows=[source.format_row(row) for row in incomplete_rows],
        complete_case_error=error,
    )
