"""Edge tests that also apply when n ≤ p. All assume that the graph is sparse."""

from collections.abc import Iterator

import numpy as np

from ggmstudy.components.edge_tests.interface import with_complete_rows
from ggmstudy.components.sample import EdgeTestResult, Sample
from ggmstudy.stats.p_values import compute_normal_log_p, compute_t_log_p, compute_t_p_value
from ggmstudy.stats.pairs import Array, count_pairs
from ggmstudy.stats.shrinkage import (
    compute_shrunk_partial_correlations,
    estimate_null_df,
    estimate_shrinkage_intensity,
)
lazy from ggmstudy.stats import high_dimensional  # imports Numba, which `shrunk` does not need

MAX_DEBIASED_CORRELATION = 0.999  # A debiased estimate can exceed 1.


@with_complete_rows
def run_shrunk_test(sample: Sample) -> EdgeTestResult:
    """Test shrunk partial correlations against an empirical null. There are no intervals."""
    intensity = estimate_shrinkage_intensity(sample.data, sample.correlation)
    r = compute_shrunk_partial_correlations(sample.correlation, intensity)
    # Shrinkage only narrows the null distribution, so the t test's df is a lower bound.
    df = estimate_null_df(r, min_df=max(sample.n - sample.p, 1))
    with np.errstate(divide="ignore"):
        log_p = np.log(compute_t_p_value(r, df[:, None]))
    return EdgeTestResult(r, log_p, inflation=np.nan)


@with_complete_rows
def run_desparsified_test(sample: Sample) -> EdgeTestResult:
    """Run the z test of the desparsified nodewise lasso (Janková and van de Geer, 2017)."""
    r = _allocate_pair_array(sample)
    z = _allocate_pair_array(sample)
    for index, correlation in _iter_finite_correlations(sample):
        r[index], z[index] = high_dimensional.estimate_desparsified(correlation, sample.n)
    r.clip(-MAX_DEBIASED_CORRELATION, MAX_DEBIASED_CORRELATION, out=r)
    # With these standard errors, Fisher's interval excludes zero exactly when the test rejects.
    standard_errors = np.arctanh(r) / np.where(z == 0, 1, z)
    standard_errors[z == 0] = sample.n**-0.5
    inflation = standard_errors * standard_errors * (sample.n - 3)
    return _build_result(sample, r, compute_normal_log_p(z), inflation)


@with_complete_rows
def run_ant_test(sample: Sample) -> EdgeTestResult:
    """Test the correlation of each pair's scaled lasso residuals (Ren et al., 2015)."""
    r = _allocate_pair_array(sample)
    for index, correlation in _iter_finite_correlations(sample):
        r[index] = high_dimensional.estimate_residual_correlations(correlation, sample.n)
    return _build_result(sample, r, compute_t_log_p(r, sample.n - 2), inflation=1.0)


@with_complete_rows
def run_psi_test(sample: Sample) -> EdgeTestResult:
    """Test ψ-partial correlations (Liang, Song and Qiu, 2015).

    ψ is zero exactly where the partial correlation is, but differs from it elsewhere. There are
    therefore no intervals.
    """
    psi = _allocate_pair_array(sample)
    set_sizes = _allocate_pair_array(sample)
    for index, correlation in _iter_finite_correlations(sample):
        psi[index], set_sizes[index] = high_dimensional.estimate_psi_correlations(
            correlation, sample.n
        )
    with np.errstate(divide="ignore", invalid="ignore"):
        z = np.sqrt(sample.n - set_sizes - 3) * np.arctanh(psi)
    return _build_result(sample, psi, compute_normal_log_p(z), inflation=np.nan)


def _allocate_pair_array(sample: Sample) -> Array:
    return np.full((len(sample), count_pairs(sample.p)), np.nan)


def _iter_finite_correlations(sample: Sample) -> Iterator[tuple[int, Array]]:
    """Yield the index and the correlation matrix of each replicate whose matrix is defined."""
    for index, correlation in enumerate(sample.correlation):
        if np.isfinite(correlation.sum()):
            yield index, correlation


def _build_result(
    sample: Sample, r: Array, log_p: Array, inflation: Array | float
) -> EdgeTestResult:
    """Return a result with df = n - 2, in which any undefined p-value fails its whole replicate."""
    log_p[np.isnan(log_p).any(axis=1)] = np.nan
    return EdgeTestResult(r, log_p, inflation, df=np.full((len(sample), 1), sample.n - 2))
