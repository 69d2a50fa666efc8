"""Unbiased but inefficient procedures: controls for the optimality theorem of Kalyagin et al."""

import numpy as np

from ggmstudy.components.sample import Sample
from ggmstudy.fit import Fit
from ggmstudy.stats.p_values import compute_t_log_p
from ggmstudy.stats.pairs import (
    apply_or_nan,
    compute_correlation,
    compute_partial_correlations,
    count_pairs,
)


def select_half_sample(sample: Sample) -> Fit:
    """Apply the unadjusted t test to the first half of the observations."""
    return _run_t_test_on_subsample(sample, sample.n // 2)


def select_nine_tenths(sample: Sample) -> Fit:
    """Apply the unadjusted t test to the first 90% of the observations."""
    return _run_t_test_on_subsample(sample, 9 * sample.n // 10)


def select_coin(sample: Sample) -> Fit:
    """Select each pair with probability alpha, independently of the data."""
    return Fit(p_values=sample.rng.random((len(sample), count_pairs(sample.p))))


def _run_t_test_on_subsample(sample: Sample, n: int) -> Fit:
    concentration = apply_or_nan(np.linalg.inv, compute_correlation(sample.data[:, :n]))
    r = compute_partial_correlations(concentration)
    return Fit(p_values=np.exp(compute_t_log_p(r, n - sample.p)))
