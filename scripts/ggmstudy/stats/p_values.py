"""Two-sided p-values of sample partial correlations, as logarithms so that none underflows."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import special

from ggmstudy.stats.pairs import Array

TABLE_INTERVAL_COUNT = 2048
# Where log (1 - r²)^(df/2) is below this, quadrature is exact to rounding and cannot underflow.
QUADRATURE_LOG_THRESHOLD = -40
LAGUERRE_NODES, LAGUERRE_WEIGHTS = np.polynomial.laguerre.laggauss(12)


class _InterpolationTable(NamedTuple):
    """A piecewise quadratic on a grid that is uniform in |r| / (|r| + grid_scale)."""

    grid_scale: float
    constant: Array
    linear: Array
    quadratic: Array


def compute_t_log_p(r: Array, df: int, always_interpolate: bool = False) -> Array:
    """Compute log p-values of the t test, whose statistic is t = r sqrt(df / (1 - r²)).

    The p-value is (1 - r²)^(df/2) h(|r|) for a smooth factor h. For large arrays, h is interpolated
    from a table, which is many times faster than `scipy.stats.t.sf` and within 1e-9 of it in
    relative terms.

    Args:
        r: Sample partial correlations in [-1, 1], of any shape. NaN gives NaN.
        df: The degrees of freedom, n - p, at least 1.
        always_interpolate: Whether to use the table for a small array too, so that each value is
            independent of the array's size.

    Returns:
        Values in [-inf, 0], of the shape of `r`.
    """
    abs_r = np.abs(r).clip(0.0, 1.0)
    with np.errstate(divide="ignore", invalid="ignore"):  # at |r| = 1, and for NaN
        if r.size < TABLE_INTERVAL_COUNT and not always_interpolate:
            smooth_factor = _compute_smooth_factor(abs_r, df)
        else:
            smooth_factor = _interpolate_smooth_factor(abs_r, df)
        # The remaining steps work in place, because this is the simulation's innermost loop.
        log_p = np.square(abs_r, out=abs_r)
        np.negative(log_p, out=log_p)
        np.log1p(log_p, out=log_p)
    log_p *= df / 2
    log_p += np.log(smooth_factor, out=smooth_factor)
    return log_p.clip(-np.inf, 0.0, out=log_p)


def compute_t_p_value(r: Array, df: Array | int) -> Array:
    """Compute the t test's p-values directly, for any positive `df` that broadcasts with `r`."""
    with np.errstate(divide="ignore"):
        return 2 * special.stdtr(df, -np.abs(r) * np.sqrt(df / (1 - r * r)))


def compute_fisher_z_log_p(r: Array, df: int) -> Array:
    """Compute log p-values of z = sqrt(df - 1) atanh r, as in Drton and Perlman (2008)."""
    return compute_normal_log_p(np.sqrt(df - 1) * np.arctanh(r))


def compute_normal_log_p(z: Array) -> Array:
    """Compute log p-values of standard normal statistics `z`, of any shape."""
    # The scaled complementary error function cannot underflow, and is faster than `log_ndtr`.
    x = np.abs(z) * np.sqrt(0.5)
    log_p = special.erfcx(x)
    with np.errstate(divide="ignore"):
        np.log(log_p, out=log_p)
    log_p -= np.square(x, out=x)
    return log_p


def deflate_correlation(r: Array, inflation: Array | float) -> Array:
    """Return the correlation whose t statistic is that of `r` divided by sqrt(`inflation`)."""
    return r / np.sqrt(r * r + inflation * (1 - r * r))


def _compute_smooth_factor(abs_r: Array, df: int) -> Array:
    """Compute h(|r|), the p-value divided by (1 - r²)^(df/2)."""
    with np.errstate(divide="ignore"):
        log_power = df / 2 * np.log1p(-abs_r * abs_r)
    in_tail = log_power < QUADRATURE_LOG_THRESHOLD
    factor = np.empty_like(abs_r)
    factor[~in_tail] = compute_t_p_value(abs_r[~in_tail], df) * np.exp(-log_power[~in_tail])
    # The p-value integrates (1 - x²)^(df/2 - 1) over x > |r|. Substituting
    # 1 - x² = (1 - r²) exp(-2w / df) gives a Gauss-Laguerre integral in w.
    x = np.sqrt(1 - (1 - abs_r[in_tail, None] ** 2) * np.exp(-2 * LAGUERRE_NODES / df))
    factor[in_tail] = (1 / x) @ LAGUERRE_WEIGHTS * special.poch(df / 2 + 1, -0.5) / np.sqrt(np.pi)
    return factor


def _interpolate_smooth_factor(abs_r: Array, df: int) -> Array:
    table = _build_interpolation_table(df)
    position = abs_r + table.grid_scale
    np.divide(abs_r, position, out=position)
    position *= TABLE_INTERVAL_COUNT * (1 + table.grid_scale)
    interval = position.astype(np.intp)
    position -= interval
    factor = table.quadratic.take(interval, mode="clip")
    factor *= position
    factor += table.linear.take(interval, mode="clip")
    factor *= position
    factor += table.constant.take(interval, mode="clip")
    return factor


@lru_cache(maxsize=64)
def _build_interpolation_table(df: int) -> _InterpolationTable:
    """Tabulate h on a grid that is dense where its curvature is high: at |r| near 1 / sqrt(df)."""
    grid_scale = 2 / np.sqrt(df)
    grid = np.linspace(0, 1, 2 * TABLE_INTERVAL_COUNT + 1)
    values = _compute_smooth_factor(np.minimum(grid_scale * grid / (1 + grid_scale - grid), 1), df)
    at_start = values[:-2:2]
    at_midpoint = values[1::2]
    at_end = values[2::2]
    quadratic = 2 * (at_start - 2 * at_midpoint + at_end)
    linear = at_end - at_start - quadratic
    return _InterpolationTable(
        grid_scale=grid_scale,
        constant=values[::2].copy(),
        linear=np.append(linear, 0),
        quadratic=np.append(quadratic, 0),
    )
