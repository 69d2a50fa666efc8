"""Interpret a printed matrix as correlations or covariances, whatever its diagonal holds."""

from enum import StrEnum

import numpy as np

from ggmstudy.errors import StudyError
from ggmstudy.io.matrix import Matrix, symmetrize_matrix
from ggmstudy.option_syntax import format_option
from ggmstudy.selection.collinearity import SINGULARITY_TOLERANCE
from ggmstudy.stats.pairs import Array, scale_to_unit_diagonal

_MIN_RELIABILITY = 0.5  # a diagonal with a lower median is unlikely to hold reliabilities
_PRINTED_DECIMALS = 3
_LISTED_DIAGONAL_ENTRIES = 4


class MatrixKind(StrEnum):
    """The values of the option `matrix`."""

    CORRELATIONS = "correlations"
    COVARIANCES = "covariances"


def detect_matrix_kind(matrix: Matrix, title: str) -> MatrixKind:
    """Infer what `matrix` holds from its diagonal and the range of its entries.

    Raises:
        StudyError: The diagonal could hold either variances or other statistics.
    """
    diagonal = matrix.values.diagonal()
    exceeds_one = np.abs(matrix.values) > 1
    is_bounded = not exceeds_one.any()
    could_be_variance = diagonal >= 0  # a blank entry is NaN, and one in brackets is negative
    if not could_be_variance.any():
        return MatrixKind.CORRELATIONS
    if is_bounded and (
        matrix.has_statistics or (diagonal == 1).all() or not could_be_variance.all()
    ):
        return MatrixKind.CORRELATIONS

    is_rounded = (diagonal == diagonal.round(_PRINTED_DECIMALS)).all()
    is_off_diagonal = ~np.eye(len(diagonal), dtype=bool)
    if is_bounded and is_rounded and np.median(diagonal) >= _MIN_RELIABILITY:
        alternative = "reliabilities"
    elif matrix.has_statistics and not exceeds_one[is_off_diagonal].any():
        # A table with means often prints standard deviations or the root of the AVE there.
        alternative = "standard deviations"
    else:
        return MatrixKind.COVARIANCES
    entries = ", ".join(f"{entry:g}" for entry in diagonal[:_LISTED_DIAGONAL_ENTRIES])
    options = " or ".join(format_option("matrix", kind.value) for kind in MatrixKind)
    raise StudyError(
        f"The diagonal of {title} ({entries}) could hold {alternative} or variances. "
        f"Pass {options}."
    )


def convert_to_covariance(matrix: Matrix, kind: MatrixKind, title: str) -> Array:
    """Return the full symmetric matrix, with a unit diagonal if it holds correlations."""
    values = matrix.values.copy()
    if kind is MatrixKind.CORRELATIONS:
        np.fill_diagonal(values, 1)
    return symmetrize_matrix(values, title)


def require_positive_definite(covariance: Array, names: list[str], title: str) -> None:
    """Raise a StudyError for a non-positive variance or a clearly negative eigenvalue."""
    is_invalid = covariance.diagonal() <= 0
    if is_invalid.any():
        raise StudyError(
            f"The variance of {names[is_invalid.argmax()]!r} in {title} is not positive. "
            "Correct it."
        )
    min_eigenvalue = np.linalg.eigvalsh(scale_to_unit_diagonal(covariance))[0]
    if min_eigenvalue < -SINGULARITY_TOLERANCE:
        raise StudyError(
            f"The matrix in {title} is not positive definite (its smallest eigenvalue is "
            f"{min_eigenvalue:.2g}), so no data can have these correlations. A typing error, "
            "rounding or pairwise deletion can cause that."
        )
