"""Validate the arrays that components return."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ggmstudy.errors import InvalidOutputError
from ggmstudy.stats.pairs import Array

NUMERIC_DTYPE_KINDS = "biuf"  # booleans, integers and floats


def validate_numeric_array(
    output: Any, shape: tuple[int, ...], axes: str, field_name: str = ""
) -> Array:
    """Return `output` as an array, which is masked if `output` is.

    Args:
        output: What the component returned.
        shape: The required shape.
        axes: The meaning of the axes, for the error message, such as "n × p".
        field_name: The field of a `Fit` that held `output`, if any.

    Raises:
        InvalidOutputError: If `output` does not hold numbers in that shape.
    """
    array = np.asanyarray(output)
    if array.shape != shape or array.dtype.kind not in NUMERIC_DTYPE_KINDS:
        actual = "None" if output is None else f"{array.dtype} of shape {array.shape}"
        location = f" as `{field_name}`" if field_name else ""
        raise InvalidOutputError(
            f"It returned {actual}{location}, but numbers of shape {shape} ({axes}) are required."
        )
    return array


def validate_float_array(output: Any, shape: tuple[int, ...], axes: str) -> Array:
    """Return `output` as floats, with NaN for masked values. Infinite values are invalid."""
    array = validate_numeric_array(output, shape, axes).astype(float, copy=False)
    if isinstance(array, np.ma.MaskedArray):
        array = array.filled(np.nan)
    if np.isinf(array).any():
        raise InvalidOutputError(
            "It returned infinity. Return NaN for a value that is missing or undefined."
        )
    return np.asarray(array)


def validate_pair_array(
    output: Any, shape: tuple[int, int], field_name: str = "", already_failed: Array | bool = False
) -> tuple[Array, Array]:
    """Validate an array with a value for each replicate and pair, and find its failed fits.

    Args:
        output: An array, a masked array, or a sequence of one array for each replicate.
        shape: (replicate_count, pair_count).
        field_name: The field of a `Fit` that held `output`, if any.
        already_failed: The replicates whose edge test failed. Their rows may be partly NaN.

    Returns:
        The values, and booleans of shape (replicate_count,) that mark the rows that are entirely
        NaN or masked.
    """
    if isinstance(output, list | tuple):
        output = _stack_rows(output)
    array = validate_numeric_array(output, shape, "replicates × pairs", field_name)
    values = np.asarray(array)
    has_nan = values.dtype.kind == "f" and np.isnan(values.min())
    if not has_nan and not np.ma.is_masked(array):
        return values, np.zeros(len(values), dtype=bool)
    is_missing = np.isnan(values) | np.ma.getmaskarray(array)
    failed = is_missing.all(axis=1)
    is_partial = is_missing.any(axis=1) & ~(failed | already_failed)
    if is_partial.any():
        raise InvalidOutputError(
            "It returned NaN for only some pairs. To mark a failed fit, return NaN for all pairs.",
            int(is_partial.argmax()),
        )
    return values, failed


def validate_probabilities(values: Array, failed: Array) -> None:
    """Require `values`, of shape (replicate_count, pair_count), in [0, 1] unless `failed`."""
    # One pass suffices: as an unsigned integer, a negative float or NaN is larger than 1.0.
    if np.asarray(values, float).view(np.uint64).max() <= np.float64(1).view(np.uint64):
        return
    is_outside = ((values < 0) | (values > 1)) & ~failed[:, None]
    if is_outside.any():
        raise InvalidOutputError(
            f"It returned the p-value {values[is_outside][0]:g}, outside the range [0, 1].",
            int(is_outside.any(axis=1).argmax()),
        )


def _stack_rows(sequence: Sequence[Any]) -> Array:
    """Stack the rows. Beside boolean rows, NaN rows are masked so that the dtype stays bool."""
    rows = [np.asanyarray(row) for row in sequence]
    if len({row.shape for row in rows}) != 1:
        raise InvalidOutputError("It returned rows of different lengths, or no rows.")
    if any(row.dtype == bool for row in rows):
        masked_row = np.ma.masked_all(rows[0].shape, bool)
        rows = [
            masked_row if row.dtype.kind == "f" and np.isnan(row).all() else row for row in rows
        ]
    return np.ma.stack(rows) if any(map(np.ma.is_masked, rows)) else np.array(rows)
