"""Tests of the sample partial correlations, for Gaussian data with n > p."""

from ggmstudy.components.edge_tests.interface import with_complete_rows
from ggmstudy.components.sample import EdgeTestResult, Sample
from ggmstudy.stats.p_values import compute_fisher_z_log_p, compute_t_log_p
from ggmstudy.stats.pairs import compute_partial_correlations


@with_complete_rows
def run_t_test(sample: Sample) -> EdgeTestResult:
    """Run the exact t test, with n - p degrees of freedom."""
    r = compute_partial_correlations(sample.concentration)
    return EdgeTestResult(r, compute_t_log_p(r, sample.n - sample.p, sample.is_simulated))


@with_complete_rows
def run_fisher_z_test(sample: Sample) -> EdgeTestResult:
    """Run the asymptotic test of Fisher's z, whose variance is 1 / (n - p - 1)."""
    r = compute_partial_correlations(sample.concentration)
    return EdgeTestResult(r, compute_fisher_z_log_p(r, sample.n - sample.p))
