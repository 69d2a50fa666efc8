"""Monte Carlo estimates and their standard errors. NaN marks an undefined value throughout."""

from dataclasses import dataclass, fields

import numpy as np

from ggmstudy.stats.pairs import Array


@dataclass(frozen=True)
class Estimates:
    """Sufficient statistics for the mean, over true matrices, of each matrix's mean.

    All fields have one shape. A matrix that has no defined value is omitted.

    Attributes:
        matrices: The number of matrices.
        replicates: The number of replicates with a defined value.
        total: The sum of the matrices' means.
        between: The sum of the squared deviations of those means from the estimate.
        within: The sum of the sampling variances of those means.
    """

    matrices: Array
    replicates: Array
    total: Array
    between: Array
    within: Array

    @classmethod
    def concatenate(cls, parts: list[Estimates]) -> Estimates:
        """Join the estimates of different quantities along the first axis."""
        names = (field.name for field in fields(cls))
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))

    @property
    def estimate(self) -> Array:
        """The mean of the matrices' means."""
        return _compute_ratio(self.total, self.matrices)

    @property
    def mcse(self) -> Array:
        """The standard error conditional on the matrices. NaN if one has a single replicate."""
        return _compute_ratio(np.sqrt(self.within), self.matrices)

    @property
    def matrix_sd(self) -> Array:
        """The standard deviation of the matrices' means."""
        return np.sqrt(_compute_ratio(self.between, self.matrices - 1))

    @property
    def se(self) -> Array:
        """The standard error over both matrices and replicates."""
        between_matrix_se = _compute_ratio(self.matrix_sd, np.sqrt(self.matrices))
        return combine_standard_errors(between_matrix_se, self.mcse)

    def __add__(self, other: Estimates) -> Estimates:
        """Pool two disjoint sets of matrices."""
        between_sets = _compute_between_squares(
            self.matrices, self.total, other.matrices, other.total
        )
        return Estimates(
            matrices=self.matrices + other.matrices,
            replicates=self.replicates + other.replicates,
            total=self.total + other.total,
            between=self.between + other.between + between_sets,
            within=self.within + other.within,
        )


def compute_moments(values: Array) -> Array:
    """Return the count, sum and sum of squared deviations along the last axis, omitting NaN.

    Deviations from the mean keep their precision when the mean is large relative to the spread.

    Args:
        values: An array of shape (..., replicate_count).

    Returns:
        An array of shape (3, ...).
    """
    is_undefined = np.isnan(values)
    has_undefined = is_undefined.any()
    count = np.full(values.shape[:-1], float(values.shape[-1]))
    if has_undefined:
        values = np.where(is_undefined, 0, values)
        count = count - is_undefined.sum(axis=-1)
    total = values.sum(axis=-1)
    deviations = values - (total / np.maximum(count, 1))[..., None]
    if has_undefined:
        deviations[is_undefined] = 0
    return np.stack([count, total, np.einsum("...i,...i->...", deviations, deviations)])


def merge_moments(first: Array, second: Array) -> Array:
    """Return the `compute_moments` of two disjoint sets of replicates, from those of each set."""
    first_count, first_total, first_squares = first
    second_count, second_total, second_squares = second
    between_sets = _compute_between_squares(first_count, first_total, second_count, second_total)
    squares = first_squares + second_squares + between_sets
    return np.stack([first_count + second_count, first_total + second_total, squares])


def compute_stratified_estimates(moments_by_matrix: Array) -> Estimates:
    """Combine results of `compute_moments`, of shape (3, ..., matrix_count), over the matrices."""
    count, total, squared_deviations = moments_by_matrix
    means = _compute_ratio(total, count)
    variances = _compute_ratio(squared_deviations, (count - 1) * count)
    matrix_count = (count > 0).sum(axis=-1)
    sum_of_means = np.nansum(means, axis=-1)
    grand_mean = _compute_ratio(sum_of_means, matrix_count)
    return Estimates(
        matrices=matrix_count,
        replicates=count.sum(axis=-1),
        total=sum_of_means,
        between=np.nansum((means - grand_mean[..., None]) ** 2, axis=-1),
        within=np.where(count > 0, variances, 0).sum(axis=-1),
    )


def combine_standard_errors(between_matrix_se: Array, conditional_se: Array) -> Array:
    """Return the standard error over both matrices and replicates.

    The variance of the matrices' means includes the sampling variance, so `between_matrix_se` is
    below `conditional_se` only by chance. With one matrix, only `conditional_se` is defined.
    """
    return np.fmax(between_matrix_se, conditional_se)


def compute_standard_deviation(by_group: Array) -> Array:
    """Return the standard deviation along the first axis, or NaN with fewer than two values."""
    count = np.isfinite(by_group).sum(axis=0)
    deviations = by_group - _compute_ratio(np.nansum(by_group, axis=0), count)
    return np.sqrt(_compute_ratio(np.nansum(deviations**2, axis=0), count - 1))


def compute_leave_one_out_means(by_group: Array) -> tuple[Array, Array]:
    """Average an array of shape (group_count, ...) along its first axis, omitting NaN.

    Returns:
        The mean, of shape (...), and the means without each group, of shape (group_count, ...).
    """
    is_defined = np.isfinite(by_group)
    total = np.nansum(by_group, axis=0)
    count = is_defined.sum(axis=0)
    leave_one_out = _compute_ratio(total - np.nan_to_num(by_group), count - is_defined)
    return _compute_ratio(total, count), leave_one_out


def compute_jackknife_error(leave_one_out: Array) -> Array:
    """Return a statistic's standard error from its leave-one-out values along the first axis."""
    group_count = len(leave_one_out)
    standard_deviation = compute_standard_deviation(leave_one_out)
    return standard_deviation * (group_count - 1) / np.sqrt(max(group_count, 1))


def _compute_between_squares(
    first_count: Array, first_total: Array, second_count: Array, second_total: Array
) -> Array:
    """Return what pooling two sets adds to their squared deviations (Chan, Golub and LeVeque)."""
    weight = _compute_ratio(first_count * second_count, first_count + second_count)
    difference = _compute_ratio(first_total, first_count) - _compute_ratio(
        second_total, second_count
    )
    return np.nan_to_num(weight * difference**2)


def _compute_ratio(numerator: Array, denominator: Array) -> Array:
    """Divide without a warning, giving NaN where `denominator` is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.nan)
