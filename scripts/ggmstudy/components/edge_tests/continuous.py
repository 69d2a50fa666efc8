"""The rules by which `auto` chooses an estimator for continuous variables."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ggmstudy.components.edge_tests import estimators
from ggmstudy.components.edge_tests.group import EstimatorChoice, ReplicateGroup
from ggmstudy.components.edge_tests.preprocessing import PreprocessedData
from ggmstudy.components.spec import Capability
from ggmstudy.stats import normality
from ggmstudy.stats.pairs import Array
from ggmstudy.stats.robust_covariance import compute_squared_distances

MIN_DIAGNOSTIC_DF = 4  # n - p
KURTOSIS_ALPHA = 0.05
COSKEWNESS_Z_THRESHOLD = 3.0
RMS_SKEWNESS_Z_THRESHOLD = 1.5
MAX_TYLER_INCOMPLETE_FRACTION = 0.1  # of the observations, which Tyler's estimator omits

T_TEST = EstimatorChoice(
    test_name="t",
    estimator=lambda group: estimators.estimate_gaussian(group.raw),
    uses_scores=False,
    reason="the data are consistent with a Gaussian distribution",
)
SANDWICH = EstimatorChoice(
    test_name="sandwich",
    estimator=lambda group: estimators.estimate_sandwich(group.raw),
    uses_scores=False,
    reason="the data are heavy-tailed",
    violations=(Capability.HEAVY_TAILS,),
)
TYLER = replace(
    SANDWICH, test_name="tyler", estimator=lambda group: estimators.estimate_tyler(group.raw)
)
NORMAL_SCORES = EstimatorChoice(
    test_name="normal scores",
    estimator=lambda group: estimators.estimate_sandwich(group.ranked),
    uses_scores=True,
    reason="some variables are not normally distributed",
    violations=(Capability.SKEWNESS,),
)
_BOTH_SCALES = replace(
    NORMAL_SCORES,
    test_name="the more conservative of sandwich and normal scores",
    estimator=lambda group: estimators.combine_conservatively(
        SANDWICH.estimator(group), NORMAL_SCORES.estimator(group), group.data.shape[2]
    ),
    reason="no marginal transformation makes the data Gaussian",
)
_LINEAR_MODEL = replace(
    SANDWICH,
    reason=f"{_BOTH_SCALES.reason}, and a linear model fits best on the original scale",
    violations=(Capability.SKEWNESS,),
)


def choose_for_continuous_data(group: ReplicateGroup) -> Iterator[ReplicateGroup]:
    """Yield the subgroups, each with its choice."""
    try:
        raw = group.raw
    except np.linalg.LinAlgError:  # An extreme outlier makes the covariance numerically singular.
        if len(group) > 1:
            raise
        yield from _choose_for_copula(group, is_raw_usable=False)
        return
    p = group.data.shape[2]
    if raw.is_missing is None and raw.effective_sample_size.min() < p + MIN_DIAGNOSTIC_DF:
        reason = "there are too few observations to assess normality"
        yield replace(group, choice=replace(T_TEST, reason=reason))
        return
    has_normal_marginals = ~normality.has_significant_z(compute_marginal_z(raw))
    for is_normal, subgroup in group.split_by(has_normal_marginals):
        if not is_normal:
            yield from _choose_for_non_gaussian_data(subgroup)
            continue
        for is_heavy, tail_group in subgroup.split_by(_has_heavy_tails(subgroup.raw)):
            if not is_heavy:
                yield replace(tail_group, choice=T_TEST)
                continue
            for is_usable, gap_group in tail_group.split_by(_allows_tyler(tail_group.raw)):
                if is_usable:
                    yield from _choose_for_non_gaussian_data(gap_group)
                else:
                    yield replace(gap_group, choice=SANDWICH)


def compute_marginal_z(data: PreprocessedData) -> Array:
    """Return the Shapiro-Francia z of each variable's observed values."""
    if data.is_missing is None:
        return normality.compute_shapiro_francia_z(data.values)
    return normality.compute_shapiro_francia_z(np.where(data.is_missing, np.nan, data.values))


def compute_kurtosis(data: PreprocessedData) -> tuple[Array, Array]:
    """Return Mardia's kurtosis relative to its Gaussian mean, and its p-value, by replicate."""
    _, n, p = data.values.shape
    distances = compute_squared_distances(data.values, data.concentration)
    if data.is_missing is not None:
        # Rescale each distance to the mean and variance of a complete observation's distance.
        counts = p - data.is_missing.sum(axis=2)
        distances = p + (distances - counts) * np.sqrt(p / np.maximum(counts, 1))
        distances *= p / distances.mean(axis=1, keepdims=True)
    relative_kurtosis = normality.compute_relative_kurtosis(distances, p)
    return relative_kurtosis, normality.compute_kurtosis_p_value(relative_kurtosis, n, p)


def fits_better_untransformed(group: ReplicateGroup) -> Array:
    """Mark the replicates whose total correlation, -log det R / 2, exceeds that of their scores."""
    raw_log_determinant = np.linalg.slogdet(group.raw.correlation).logabsdet
    return raw_log_determinant < np.linalg.slogdet(group.ranked.correlation).logabsdet


def _choose_for_non_gaussian_data(group: ReplicateGroup) -> Iterator[ReplicateGroup]:
    z = normality.compute_coskewness_z(group.ranked.values, group.ranked.concentration)
    for is_coskewed, subgroup in group.split_by(z > COSKEWNESS_Z_THRESHOLD):
        if not is_coskewed:
            yield from _choose_for_copula(subgroup, is_raw_usable=True)
            continue
        for is_linear, scale_group in subgroup.split_by(fits_better_untransformed(subgroup)):
            yield replace(scale_group, choice=_LINEAR_MODEL if is_linear else _BOTH_SCALES)


def _choose_for_copula(group: ReplicateGroup, is_raw_usable: bool) -> Iterator[ReplicateGroup]:
    """Choose for data whose normal scores are elliptical."""
    needs_tyler = _has_heavy_tails(group.ranked) & _allows_tyler(group.ranked)
    for is_heavy, subgroup in group.split_by(needs_tyler):
        if not is_heavy:
            yield replace(subgroup, choice=NORMAL_SCORES)
            continue
        symmetry = _is_symmetric(subgroup.raw) if is_raw_usable else np.zeros(len(subgroup), bool)
        for is_symmetric, skew_group in subgroup.split_by(symmetry):
            if is_symmetric:
                yield replace(skew_group, choice=TYLER)
                continue
            for df, df_group in skew_group.split_by(estimators.fit_t_copula(skew_group.ranked)):
                yield replace(df_group, choice=_create_t_copula_choice(df))


def _create_t_copula_choice(df: int) -> EstimatorChoice:
    return EstimatorChoice(
        test_name=f"tyler on the scores of t({df})",
        estimator=lambda group: estimators.estimate_t_copula(group.ranked, df),
        uses_scores=True,
        reason="the variables are skewed and tail-dependent",
        violations=(Capability.HEAVY_TAILS, Capability.SKEWNESS),
    )


def _allows_tyler(data: PreprocessedData) -> Array:
    return data.incomplete_fractions <= MAX_TYLER_INCOMPLETE_FRACTION


def _has_heavy_tails(data: PreprocessedData) -> Array:
    _, p_values = compute_kurtosis(data)
    return p_values < KURTOSIS_ALPHA


def _is_symmetric(data: PreprocessedData) -> Array:
    z = normality.compute_skewness_z(data.values)
    has_small_maximum = z.max(axis=1) < normality.SKEWNESS_Z_THRESHOLD
    return has_small_maximum & (np.sqrt(np.mean(z**2, axis=1)) < RMS_SKEWNESS_Z_THRESHOLD)
