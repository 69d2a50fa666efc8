"""Procedures that adjust the edge test's p-values for multiple testing.

Each returns a `Fit` with adjusted p-values of shape (replicate_count, pair_count). The first five
are the procedures of Kalyagin et al. (2017) and Grechikhin (2017).
"""

import numpy as np

from ggmstudy.components.sample import Sample
from ggmstudy.fit import Fit
from ggmstudy.stats import multiple_testing
from ggmstudy.stats.multiple_testing import (
    adjust_adaptive_bh,
    adjust_bh,
    adjust_by,
    adjust_hochberg,
)
from ggmstudy.stats.pairs import Array


def select_simultaneous(sample: Sample) -> Fit:
    """Test each edge at alpha, without adjustment."""
    return Fit(p_values=sample.p_values)


def select_bonferroni(sample: Sample) -> Fit:
    """Control the FWER by Bonferroni's single-step adjustment."""
    return Fit(p_values=multiple_testing.adjust_bonferroni(sample.p_values))


def select_sidak(sample: Sample) -> Fit:
    """Control the FWER by Šidák's single-step adjustment."""
    return Fit(p_values=multiple_testing.adjust_sidak(sample.p_values, sample.largest_level))


def select_holm(sample: Sample) -> Fit:
    """Control the FWER by Holm's step-down adjustment."""
    sort_keys = _get_sort_keys(sample)
    adjusted = multiple_testing.adjust_holm(sample.p_values, sort_keys, sample.largest_level)
    return Fit(p_values=adjusted)


def select_holm_sidak(sample: Sample) -> Fit:
    """Control the FWER by Šidák's step-down adjustment."""
    sort_keys = _get_sort_keys(sample)
    adjusted = multiple_testing.adjust_holm_sidak(sample.p_values, sort_keys, sample.largest_level)
    return Fit(p_values=adjusted)


def select_hochberg(sample: Sample) -> Fit:
    """Control the FWER by Hochberg's step-up adjustment."""
    return Fit(p_values=adjust_hochberg(sample.p_values))


def select_bh(sample: Sample) -> Fit:
    """Control the FDR by Benjamini and Hochberg's adjustment."""
    return Fit(p_values=adjust_bh(sample.p_values))


def select_by(sample: Sample) -> Fit:
    """Control the FDR under any dependence by Benjamini and Yekutieli's adjustment."""
    return Fit(p_values=adjust_by(sample.p_values))


def select_adaptive_bh(sample: Sample) -> Fit:
    """Control the FDR by Benjamini, Krieger and Yekutieli's two-stage procedure."""
    return Fit(p_values=adjust_adaptive_bh(sample.p_values))


def select_k_fwer(sample: Sample, k: int) -> Fit:
    """Control the probability of more than `k` ≥ 0 false edges."""
    return Fit(p_values=multiple_testing.adjust_k_fwer(sample.p_values, k))


def select_fdp(sample: Sample, proportion: float) -> Fit:
    """Control the probability that the false discovery proportion exceeds `proportion` < 1."""
    return Fit(p_values=multiple_testing.adjust_fdp(sample.p_values, proportion))


def select_max_t(sample: Sample, draws: int, step_down: bool = False) -> Fit:
    """Control the FWER asymptotically, from `draws` simulated maxima of the test statistics."""
    replicates = zip(sample.p_values, np.nan_to_num(sample.partial_correlations), strict=True)
    adjusted = [
        multiple_testing.adjust_max_t(p_values, r, sample.p, draws, step_down, sample.rng)
        for p_values, r in replicates
    ]
    return Fit(p_values=adjusted)


def select_max_t_stepdown(sample: Sample, draws: int) -> Fit:
    """Apply the step-down form of `select_max_t`."""
    return select_max_t(sample, draws, step_down=True)


def _get_sort_keys(sample: Sample) -> Array:
    """Return the sort keys of the p-values, which are computed once for both step-down methods."""
    return sample.derive_from_p_values(multiple_testing.compute_sort_keys)
