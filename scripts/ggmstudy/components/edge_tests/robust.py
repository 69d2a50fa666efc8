"""Edge tests for heavy-tailed elliptical data with n > p.

Each divides the t statistic by the square root of its estimator's variance inflation.
"""

import numpy as np

from ggmstudy.components.edge_tests.interface import with_complete_rows
from ggmstudy.components.sample import EdgeTestResult, Sample
from ggmstudy.stats import robust_covariance
from ggmstudy.stats.normality import compute_relative_kurtosis
from ggmstudy.stats.p_values import compute_t_log_p, deflate_correlation
from ggmstudy.stats.pairs import Array, apply_or_nan, compute_partial_correlations


@with_complete_rows
def run_kurtosis_test(sample: Sample) -> EdgeTestResult:
    """Test the sample partial correlations, with Mardia's relative kurtosis as the inflation."""
    concentration = sample.concentration
    with np.errstate(invalid="ignore"):  # A constant variable gives NaN, and so a failed fit.
        distances = robust_covariance.compute_mahalanobis(sample.data)
        inflation = compute_relative_kurtosis(distances, sample.p)
    return _run_corrected_t_test(sample, concentration, inflation[:, None])


@with_complete_rows
def run_tyler_test(sample: Sample) -> EdgeTestResult:
    """Test the partial correlations of Tyler's M-estimator of scatter."""
    concentration = apply_or_nan(robust_covariance.estimate_tyler_concentration, sample.data)
    inflation = robust_covariance.compute_tyler_inflation(sample.p)
    return _run_corrected_t_test(sample, concentration, inflation)


@with_complete_rows
def run_mcd_test(sample: Sample) -> EdgeTestResult:
    """Test the partial correlations of the reweighted minimum covariance determinant estimator."""
    concentration = apply_or_nan(robust_covariance.estimate_mcd_concentration, sample.data)
    inflation = robust_covariance.simulate_mcd_inflation(sample.n, sample.p)
    return _run_corrected_t_test(sample, concentration, inflation)


def _run_corrected_t_test(
    sample: Sample, concentration: Array, inflation: Array | float
) -> EdgeTestResult:
    sample.require_n_above_p()
    r = compute_partial_correlations(concentration)
    log_p = compute_t_log_p(deflate_correlation(r, inflation), sample.n - sample.p)
    return EdgeTestResult(r, log_p, inflation)
