"""Test statements about estimates, allowing for the error over both samples and matrices."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from math import hypot

import numpy as np
import pandas as pd
from scipy import special

from ggmstudy.reporting.replicate_counts import ReplicateCount
from ggmstudy.reporting.results import MODEL_COLUMNS
from ggmstudy.reporting.text import format_with_error

Z_THRESHOLD = 3  # standard errors by which a difference must exceed zero to be significant
Z_95 = 1.96  # half-width of a 95% interval, in standard errors
# With fewer replicates a rare error may never occur, and its standard error would be zero.
MIN_REPLICATES = 200
MIN_MATRICES = 10  # of a random model, whose standard error is estimated between matrices

HOLDS = "holds"
FAILS = "fails"
INCONCLUSIVE = "inconclusive"


@dataclass(frozen=True)
class Estimate:
    """A value with its standard error. Subtraction treats its operands as independent."""

    value: float
    standard_error: float = 0
    replicates: ReplicateCount = field(default_factory=ReplicateCount)

    @staticmethod
    def from_row(row: pd.Series) -> Estimate:
        return Estimate(row["estimate"], row["se"], ReplicateCount.from_row(row))

    @staticmethod
    def from_mean(rows: pd.DataFrame) -> Estimate:
        """Return the mean over settings, which have independent samples but share matrices.

        Settings in which the estimate is undefined are omitted.
        """
        replicates = ReplicateCount.from_total(rows)
        rows = rows.dropna(subset="estimate")
        if rows.empty:
            return Estimate(np.nan, np.nan, replicates)
        sampling_variances = rows["mcse"].fillna(0) ** 2
        matrix_errors = np.sqrt((rows["se"] ** 2 - sampling_variances).clip(lower=0))
        # The errors that one model's matrices cause are taken as perfectly correlated.
        model_keys = [rows[column] for column in MODEL_COLUMNS]
        model_errors = matrix_errors.groupby(model_keys).sum(skipna=False)
        variance = sampling_variances.sum() + (model_errors**2).sum(skipna=False)
        return Estimate(rows["estimate"].mean(), np.sqrt(variance) / len(rows), replicates)

    def __sub__(self, other: Estimate) -> Estimate:
        standard_error = hypot(self.standard_error, other.standard_error)
        return Estimate(
            self.value - other.value, standard_error, self.replicates + other.replicates
        )

    def __neg__(self) -> Estimate:
        return replace(self, value=-self.value)

    def __abs__(self) -> Estimate:
        return replace(self, value=abs(self.value))

    def __str__(self) -> str:
        return self.replicates.annotate_estimate(format_with_error(self.value, self.standard_error))

    def check_positive(self, margin: float = 0) -> str:
        """Return HOLDS if significantly above 0, FAILS if below `margin`, else INCONCLUSIVE."""
        if self.value > Z_THRESHOLD * self.standard_error:
            return HOLDS
        if self.value + Z_THRESHOLD * self.standard_error < margin:
            return FAILS
        return INCONCLUSIVE

    def check_below(self, limit: float) -> str:
        """Return HOLDS if significantly below `limit`, FAILS if above it, else INCONCLUSIVE."""
        return (Estimate(limit) - self).check_positive()


def compute_margins(rows: pd.DataFrame, z: float, error_column: str = "se") -> pd.Series:
    """Return each row's margin of error at the normal quantile `z`.

    Where the standard error is estimated between matrices, Student's t quantile replaces `z`.
    """
    matrix_counts = rows["matrices"].to_numpy(float)
    t_quantiles = special.stdtrit(np.maximum(matrix_counts - 1, 1), special.ndtr(z))
    return rows[error_column] * np.where(matrix_counts > 1, t_quantiles, z)


def combine_verdicts(verdicts: Iterable[str]) -> str:
    """Return the verdict on the conjunction of several statements."""
    distinct_verdicts = set(verdicts)
    if FAILS in distinct_verdicts:
        return FAILS
    if INCONCLUSIVE in distinct_verdicts:
        return INCONCLUSIVE
    return HOLDS


def has_enough_replicates(rows: pd.DataFrame) -> bool:
    """Return whether `rows` have enough replicates and matrices to decide any statement."""
    matrix_counts = rows.loc[rows["kind"] != "table1", "matrices"]  # table1 is a fixed matrix
    return bool(
        rows["replicates"].min() >= MIN_REPLICATES and (matrix_counts >= MIN_MATRICES).all()
    )
