"""Compute sample sizes and detectable effects from the exact power of one pair's t test."""

from bisect import bisect_left

import numpy as np

from ggmstudy.errors import StudyError, suggest_alternatives
from ggmstudy.option_syntax import format_option
from ggmstudy.stats.exact_power import compute_edge_alpha, compute_power
from ggmstudy.stats.pairs import count_pairs

MAX_N = 100_000_000
MAX_RHO = 0.999  # beyond it, the exact series has too many terms
_RHO_GRID_SIZE = 1000
_MIN_PROBABILITY = 1e-12
_MAX_PROBABILITY = 1 - 1e-9

# For each adjustment, the single-step adjustment that it equals or whose edges it always includes.
SINGLE_STEP_BOUNDS = {
    "none": "none",
    "simultaneous": "none",
    "bonferroni": "bonferroni",
    "sidak": "sidak",
    "holm": "bonferroni",
    "holm_sidak": "sidak",
    "hochberg": "bonferroni",
    "bh": "bonferroni",
}


def plan_sample_size(p: int, rho: float, power: float, alpha: float, adjust: str) -> list[str]:
    """Return the lines that `ggmstudy plan` prints.

    Args:
        p: The number of variables.
        rho: The partial correlation of the edge to detect, with 0 < |rho| ≤ `MAX_RHO`.
        power: The required probability of detecting it.
        alpha: The significance level before adjustment.
        adjust: A key of `SINGLE_STEP_BOUNDS`.
    """
    for name, value in [("power", power), ("alpha", alpha)]:
        if not _MIN_PROBABILITY <= value <= _MAX_PROBABILITY:
            raise StudyError(f"{format_option(name)} must be between 0 and 1, but it is {value}.")
    pair_alpha = compute_pair_alpha(adjust, alpha, p)
    n = find_min_sample_size(p, rho, power, pair_alpha)
    lines = [
        f"n = {n}",
        f"With {p} Gaussian variables, this sample size detects a given edge with a partial "
        f"correlation of {rho:g} with probability {compute_power(rho, n - p, pair_alpha):.4f}, at "
        f"the per-pair significance level {pair_alpha:.3g}.",
    ]
    bound = SINGLE_STEP_BOUNDS[adjust]
    if bound not in (adjust, "none"):
        lines.append(
            f"That is exact for {bound}. It is an upper bound on the sample size for {adjust}, "
            f"which selects every edge that {bound} selects."
        )
    return lines


def compute_pair_alpha(adjust: str, alpha: float, p: int) -> float:
    """Return the significance level at which the single-step bound of `adjust` tests each pair."""
    if adjust not in SINGLE_STEP_BOUNDS:
        hint = suggest_alternatives(adjust, SINGLE_STEP_BOUNDS)
        raise StudyError(
            f"Exact power is not available for {format_option('adjust', adjust)}. {hint}"
        )
    return float(compute_edge_alpha(SINGLE_STEP_BOUNDS[adjust], np.array(alpha), count_pairs(p)))


def find_min_sample_size(p: int, rho: float, power: float, pair_alpha: float) -> int:
    """Return the smallest n at which the t test at `pair_alpha` detects `rho` with `power`."""
    if not 0 < abs(rho) <= MAX_RHO:
        raise StudyError(
            f"The absolute value of {format_option('rho')} must be above 0 and at most {MAX_RHO}, "
            f"but it is {rho}."
        )

    def has_power(df: int) -> bool:
        return compute_power(rho, df, pair_alpha) >= power

    # Bracket the result by doubling, because the series is slow to evaluate far above it.
    max_df = 1
    while not has_power(max_df):
        max_df *= 2
        if max_df > 2 * MAX_N:
            raise StudyError(
                f"That power requires more than {MAX_N:,} observations. Increase "
                f"{format_option('rho')}."
            )
    return p + bisect_left(range(max_df), True, lo=max_df // 2 + 1, key=has_power)


def find_detectable_correlation(df: int, pair_alpha: float, power: float) -> float | None:
    """Return the smallest |ρ|, to three decimals, that the t test detects with `power`.

    The result is None if even `MAX_RHO` is not detected.
    """

    def has_power(step: int) -> bool:
        return compute_power(step / _RHO_GRID_SIZE, df, pair_alpha) >= power

    steps = range(1, round(_RHO_GRID_SIZE * MAX_RHO) + 1)
    index = bisect_left(steps, True, key=has_power)
    return steps[index] / _RHO_GRID_SIZE if index < len(steps) else None
