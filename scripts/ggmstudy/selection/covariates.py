"""Read the covariates and regress them out, and detect a grouping column that should be one."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ggmstudy.errors import StudyError
from ggmstudy.io.cells import is_missing
from ggmstudy.option_syntax import format_option
from ggmstudy.selection.missing_values import reject_missing_codes
from ggmstudy.selection.sources import Source
from ggmstudy.stats.covariates import Covariates, compute_residuals
from ggmstudy.stats.normal_scores import compute_normal_scores
from ggmstudy.stats.pairs import Array

MAX_INDICATOR_COLUMNS = 2000
_MAX_FACTOR_LEVEL_FRACTION = 0.75  # integers with more distinct values than this are numeric
_MIN_RESIDUAL_SCALE = 1e-9  # relative to the variable's standard deviation
_MIN_CLUSTER_COUNT = 8  # also the fewest within-cluster degrees of freedom
_CLUSTER_TEST_ALPHA = 0.001


@dataclass(frozen=True, kw_only=True)
class CovariateTable:
    """The covariates of every row of a source.

    Attributes:
        covariates: Their values, which are arbitrary where they are missing.
        is_complete: For each row, whether all of them are observed.
        descriptions: For each covariate, its name and, for a factor, its number of levels.
    """

    covariates: Covariates
    is_complete: Array
    descriptions: list[str]


def read_covariates(
    source: Source, columns_by_name: dict[str, int], trusted_names: set[str]
) -> CovariateTable:
    """Read covariates. Text and repeated integers are factors, and other columns are numeric.

    `trusted_names` are not checked for missing-value codes.
    """
    is_complete = np.ones(source.row_count, dtype=bool)
    factors = []
    regressors = []
    descriptions = []
    for name, column in columns_by_name.items():
        is_text = source.is_text(column)
        values = _encode_labels(source, column) if is_text else source.read_columns([column])[:, 0]
        is_observed = np.isfinite(values)
        is_complete &= is_observed
        levels = np.unique(values[is_observed])
        is_integer = (levels == levels.round()).all()
        has_repeats = len(levels) <= _MAX_FACTOR_LEVEL_FRACTION * is_observed.sum()
        if is_text or (is_integer and has_repeats):  # here a missing-value code is one more level
            factors.append(np.searchsorted(levels, np.where(is_observed, values, -np.inf)))
            descriptions.append(f"{name} (a factor with {len(levels):,} levels)")
        else:
            reject_missing_codes(values[:, None], [name], trusted_names)
            regressors.append(np.where(is_observed, values, 0))
            descriptions.append(name)

    factors.sort(key=np.max)
    groups = factors.pop() if factors else np.zeros(source.row_count, dtype=int)
    indicator_count = sum(map(np.max, factors))
    if indicator_count > MAX_INDICATOR_COLUMNS:
        raise StudyError(
            f"Apart from the largest, the factors in {format_option('given')} require "
            f"{indicator_count:,} indicator columns, but the limit is {MAX_INDICATOR_COLUMNS:,}. "
            "Use fewer factors, or merge their levels."
        )
    for codes in factors:
        regressors.extend(codes == level for level in range(1, codes.max() + 1))
    design = np.array(regressors, float).reshape(-1, source.row_count).T
    return CovariateTable(
        covariates=Covariates(groups=groups, columns=design),
        is_complete=is_complete,
        descriptions=descriptions,
    )


def regress_out_covariates(
    values: Array, names: list[str], covariates: Covariates
) -> tuple[Array, int]:
    """Return the residuals of `values`, of shape (n, p), and their effective sample size.

    Raises:
        StudyError: Too few degrees of freedom remain, or the covariates determine a variable.
    """
    residuals, covariate_df = compute_residuals(values, covariates)
    effective_sample_size = len(values) - covariate_df
    if effective_sample_size <= len(names):
        raise StudyError(
            f"The covariates in {format_option('given')} use {covariate_df:,} degrees of freedom "
            f"of {len(values):,} observations, which leaves too few for {len(names)} variables. "
            "Use fewer covariates."
        )
    is_determined = residuals.std(axis=0) < _MIN_RESIDUAL_SCALE * values.std(axis=0)
    if is_determined.any():
        raise StudyError(
            f"Column {names[is_determined.argmax()]!r} has zero residual variance after regression "
            f"on the {format_option('given')} covariates. Add it to {format_option('exclude')}."
        )
    return residuals, effective_sample_size


def reject_clustering(source: Source, column: int, name: str, values: Array, rows: Array) -> None:
    """Raise a StudyError if the text column `name` divides the observations into clusters.

    Observations of one subject are not independent, and no other diagnostic would reveal that.

    Args:
        source: The table.
        column: The index of the text column.
        name: Its name.
        values: The observations, of shape (n, p).
        rows: The row of `source` from which each observation comes.
    """
    codes = _encode_labels(source, column)[rows]
    has_label = ~np.isnan(codes)
    _, groups = np.unique(codes[has_label], return_inverse=True)
    group_count = groups.max(initial=0) + 1
    n = has_label.sum()
    if group_count < _MIN_CLUSTER_COUNT or n - group_count < _MIN_CLUSTER_COUNT:
        return
    scores = np.nan_to_num(compute_normal_scores(values[has_label]).values)
    residuals, _ = compute_residuals(scores, Covariates(groups=groups, columns=np.empty((n, 0))))
    # In a one-way analysis of variance, the within-group fraction has a beta distribution.
    within_fraction = (residuals**2).sum(axis=0) / np.fmax((scores**2).sum(axis=0), 1e-300)
    within_fraction = np.where(scores.any(axis=0), within_fraction, 1).clip(0, 1)
    p_values = special.betainc((n - group_count) / 2, (group_count - 1) / 2, within_fraction)
    # Either one variable is strongly clustered (by Bonferroni), or the typical variable is.
    if min(p_values.min() * len(p_values), np.median(p_values)) < _CLUSTER_TEST_ALPHA:
        raise StudyError(
            f"Column {name!r} divides the observations into {group_count:,} groups within which "
            "they are correlated. That would produce false edges. Condition on it with "
            f"{format_option('given', [name])}, or ignore it with "
            f"{format_option('exclude', [name])}."
        )


def _encode_labels(source: Source, column: int) -> Array:
    """Return a code for each distinct label, ignoring case, and NaN for a missing value."""
    labels = [label.strip().casefold() for label in source.read_labels(column)]
    levels, codes = np.unique(labels, return_inverse=True)
    is_missing_level = np.array([is_missing(level) for level in levels])
    return np.where(is_missing_level[codes], np.nan, codes)
