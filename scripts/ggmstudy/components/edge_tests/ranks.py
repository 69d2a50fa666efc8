"""The test of partial Spearman correlations, as R's ppcor computes it."""

from dataclasses import replace

from scipy import stats

from ggmstudy.components.edge_tests.gaussian import run_t_test
from ggmstudy.components.edge_tests.interface import with_complete_rows
from ggmstudy.components.sample import EdgeTestResult, Sample, SampleBatch


@with_complete_rows
def run_spearman_test(sample: Sample) -> EdgeTestResult:
    """Run the t test on each variable's ranks. Tied values share their mean rank."""
    ranks = stats.rankdata(sample.data, axis=1)
    # `n` already excludes the degrees of freedom of any covariates.
    batch = replace(SampleBatch.from_data(ranks), n=sample.n)
    return run_t_test(replace(sample, _batch=batch))
