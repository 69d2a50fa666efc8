"""Edge tests for data that may be skewed, ordinal, ordered in time, clustered or incomplete.

They need n > p, and use incomplete observations too. `pipeline.py` has their steps.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ggmstudy.components.edge_tests import continuous, discrete, pipeline
from ggmstudy.components.edge_tests.descriptions import describe_treatment
from ggmstudy.components.edge_tests.group import EstimatorChoice, ReplicateGroup, Step
from ggmstudy.components.sample import EdgeTestResult, OrderFindings, Sample
from ggmstudy.stats.p_values import compute_t_log_p
from ggmstudy.stats.pairs import count_pairs

CHUNK_SIZE = 100_000  # array elements, so that a group's arrays stay in the processor's cache


def run_auto_test(sample: Sample) -> EdgeTestResult:
    """Choose an estimator for each replicate from diagnostics, and describe the choice."""
    return _run_wald_tests(sample, pipeline.DIAGNOSTIC_STEPS)


def run_normal_scores_test(sample: Sample) -> EdgeTestResult:
    """Test the partial correlations of the normal scores, with a sandwich variance."""
    return _run_wald_tests(sample, _list_fixed_steps(continuous.NORMAL_SCORES))


def run_latent_test(sample: Sample) -> EdgeTestResult:
    """Test the partial correlations of latent normal variables, of which some are thresholded."""
    return _run_wald_tests(sample, _list_fixed_steps(discrete.LATENT))


def _list_fixed_steps(choice: EstimatorChoice) -> list[Step]:
    def set_choice(group: ReplicateGroup) -> Iterator[ReplicateGroup]:
        yield replace(group, choice=replace(choice, reason=""))

    return [*pipeline.PREPARATION_STEPS, set_choice]


def _run_wald_tests(sample: Sample, steps: Sequence[Step]) -> EdgeTestResult:
    """Refer Fisher's z over its standard error to the t test's null distribution.

    A replicate stays NaN, and so is a failed fit, if it has n ≤ p, a constant variable or a
    singular matrix.
    """
    p = sample.p
    r, log_p, inflations = np.full((3, len(sample), count_pairs(p)), np.nan)
    dfs = np.full((len(sample), 1), np.nan)
    descriptions = [""] * len(sample)
    orders = [OrderFindings()] * len(sample)
    with np.errstate(all="ignore"):
        for group in _iter_estimated_groups(sample, steps):
            estimate = group.estimate
            assert estimate is not None
            sample_sizes = np.median(estimate.effective_sample_size, axis=1, keepdims=True)
            df = np.maximum(1, sample_sizes.round() - p)
            inflation = estimate.compute_variance(p) * (df - 1)
            r[group.indices] = estimate.partial_correlations
            inflations[group.indices] = np.where(df == 1, estimate.inflation, inflation)
            dfs[group.indices] = df
            description = describe_treatment(group)
            for index in group.indices:
                descriptions[index] = description
                orders[index] = group.order
        deflated_r = np.tanh(np.arctanh(r) / np.sqrt(inflations))
    has_failed = np.isnan(deflated_r).any(axis=1)
    r[has_failed] = inflations[has_failed] = dfs[has_failed] = np.nan
    # One call for all replicates with the same df is much faster than one call for each.
    for distinct_df in set(dfs[~has_failed, 0].astype(int).tolist()):
        has_df = dfs[:, 0] == distinct_df
        log_p[has_df] = compute_t_log_p(deflated_r[has_df], distinct_df)
    return EdgeTestResult(r, log_p, inflations, dfs, descriptions, orders)


def _iter_estimated_groups(sample: Sample, steps: Sequence[Step]) -> Iterator[ReplicateGroup]:
    data, covariates = sample.unprocessed_input
    replicate_count, n, p = data.shape
    if n <= p:
        return
    chunk_length = max(1, CHUNK_SIZE // (n * p))
    for start in range(0, replicate_count, chunk_length):
        group = pipeline.create_group(
            data[start : start + chunk_length], covariates, sample.row_order
        )
        group = replace(group, indices=start + group.indices)
        yield from pipeline.run_steps(group, [*steps, pipeline.estimate_variances])
