"""The rules by which `auto` chooses an estimator if any variable is ordinal or heavily tied."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ggmstudy.components.edge_tests import continuous, estimators
from ggmstudy.components.edge_tests.estimators import Estimate
from ggmstudy.components.edge_tests.group import EstimatorChoice, ReplicateGroup
from ggmstudy.components.spec import Capability
from ggmstudy.stats import normality
from ggmstudy.stats.covariates import Covariates, compute_residuals
from ggmstudy.stats.pairs import Array

LOG_LIKELIHOOD_RATIO_THRESHOLD = 3.0
# The relative sampling error of the latent concentration matrix in its least stable direction.
# Below it, the latent test has about the power of the corrected scores.
MAX_LATENT_INSTABILITY = 0.4

LATENT = EstimatorChoice(
    test_name="latent",
    estimator=lambda group: estimators.estimate_latent(group.ranked, group.latent),
    uses_scores=True,
    reason="some variables are ordinal or heavily tied",
    violations=(Capability.ORDINAL,),
)
CORRECTED_SCORES = replace(
    LATENT,
    test_name="normal scores with a correction for discretisation",
    estimator=lambda group: estimators.estimate_corrected_scores(
        group.ranked, group.latent, group.scores.hermite_coefficients
    ),
    reason=f"{LATENT.reason}, and the latent partial correlations would be unstable",
)
_CAUSE_REASON = "the binary variables fit better as causes than as thresholded latent normals"


def choose_for_discrete_data(group: ReplicateGroup) -> Iterator[ReplicateGroup]:
    """Yield the subgroups, each with its choice.

    A binary variable may be a thresholded latent normal or a cause of the other variables. The
    test for either model is invalid under the other.
    """
    ratios = np.array([_compare_binary_models(group, index) for index in range(len(group))])
    verdicts = np.sign(ratios) * (np.abs(ratios) > LOG_LIKELIHOOD_RATIO_THRESHOLD)
    for verdict, subgroup in group.split_by(verdicts):
        if verdict < 0:
            yield from _choose_for_thresholds(subgroup)
        elif verdict > 0:
            yield from _choose_for_binary_causes(subgroup)
        else:
            for threshold_group in _choose_for_thresholds(subgroup):
                yield from _allow_for_binary_causes(threshold_group)


def _choose_for_thresholds(group: ReplicateGroup) -> Iterator[ReplicateGroup]:
    """Use the latent correlations where their inverse is stable, because they are consistent."""
    p = group.data.shape[2]
    noise = np.sqrt(group.scores.hermite_coefficients[..., 0] ** -2 - 1)
    amplification = noise[:, :, None] * group.latent.concentration * noise[:, None, :]
    sample_sizes = np.median(group.ranked.effective_sample_size, axis=1)
    instability = np.linalg.eigvalsh(amplification)[:, -1] * np.sqrt(p / sample_sizes)
    for is_stable, subgroup in group.split_by(instability < MAX_LATENT_INSTABILITY):
        yield replace(subgroup, choice=LATENT if is_stable else CORRECTED_SCORES)


def _allow_for_binary_causes(group: ReplicateGroup) -> Iterator[ReplicateGroup]:
    """Give each pair the more conservative of the chosen test and the test for binary causes."""
    threshold_choice = group.get_choice()
    if threshold_choice is CORRECTED_SCORES and group.scores.is_discrete.all():
        yield group  # It is already more conservative than the test of the uncorrected scores.
        return
    for replicate in group.iter_replicates():
        (cause_group,) = _choose_for_binary_causes(replicate)

        def estimate_both(group: ReplicateGroup, cause: ReplicateGroup = cause_group) -> Estimate:
            return estimators.combine_conservatively(
                cause.get_choice().estimator(cause),
                threshold_choice.estimator(group),
                group.data.shape[2],
            )

        choice = replace(
            threshold_choice,
            test_name=f"the more conservative of linear and {threshold_choice.test_name}",
            estimator=estimate_both,
            reason="a binary variable could be either a cause or a thresholded latent normal",
        )
        yield replace(replicate, choice=choice)


def _choose_for_binary_causes(group: ReplicateGroup) -> Iterator[ReplicateGroup]:
    """Choose on the assumption that the binary variables enter the model as they are observed."""
    is_binary = _mark_binary_variables(group)
    has_ordinal = (group.scores.is_discrete & ~is_binary).any(axis=1)
    for is_ordinal, subgroup in group.split_by(has_ordinal):
        if is_ordinal:
            choices = _choose_for_thresholds(_remove_binary_thresholds(subgroup))
        else:
            choices = _choose_linear_scale(subgroup)
        for chosen in choices:
            choice = replace(
                chosen.get_choice(), reason=_CAUSE_REASON, violations=LATENT.violations
            )
            yield replace(chosen, choice=choice)


def _choose_linear_scale(group: ReplicateGroup) -> Iterator[ReplicateGroup]:
    is_binary = _mark_binary_variables(group)
    uses_raw = continuous.fits_better_untransformed(group)
    for index in np.flatnonzero(~uses_raw & ~is_binary.all(axis=1)):
        uses_raw[index] = _has_normal_residuals(
            group.data[index], is_binary[index], group.covariates
        )
    for is_raw, subgroup in group.split_by(uses_raw):
        yield replace(subgroup, choice=continuous.SANDWICH if is_raw else continuous.NORMAL_SCORES)


def _remove_binary_thresholds(group: ReplicateGroup) -> ReplicateGroup:
    """Return the group with each binary variable's scores in place of its latent variable."""
    hermite = group.scores.hermite_coefficients.copy()
    hermite[_mark_binary_variables(group)] = np.eye(hermite.shape[2])[0]
    scores = replace(group.scores, hermite_coefficients=hermite)
    return replace(group, cache={"scores": scores, "ranked": group.ranked})


def _mark_binary_variables(group: ReplicateGroup) -> Array:
    return group.scores.is_discrete & (group.scores.distinct_counts == 2)


def _compare_binary_models(group: ReplicateGroup, index: int) -> float:
    """Return one replicate's weakest log likelihood ratio of cause to thresholded normal.

    It is -inf if there is no binary variable. It is 0 if their ratios differ in sign, or if there
    is no continuous variable with which to distinguish the models.
    """
    binary_columns = np.flatnonzero(_mark_binary_variables(group)[index])
    if not binary_columns.size:
        return -np.inf
    is_continuous = ~group.scores.is_discrete[index]
    if not is_continuous.any():
        return 0
    data = group.data[index]
    ratios = []
    for column in binary_columns:
        is_observed = ~np.isnan(data[:, column])
        indicator = (group.scores.values[index, is_observed, column] > 0).astype(float)
        values = data[is_observed][:, is_continuous]
        standardised = (values - np.nanmean(values, axis=0)) / np.nanstd(values, axis=0)
        ratios.append(
            normality.compute_binary_log_likelihood_ratio(indicator, np.nan_to_num(standardised))
        )
    has_one_sign = np.ptp(np.sign(ratios)) == 0
    return min(ratios, key=abs) if has_one_sign else 0


def _has_normal_residuals(data: Array, is_binary: Array, covariates: Covariates | None) -> bool:
    """Return True if the other variables are normal after regression on the binary variables."""
    binary = data[:, is_binary]
    causes = np.nan_to_num(binary - np.nanmean(binary, axis=0))
    if covariates is None:
        predictors = Covariates(groups=np.zeros(len(data), dtype=int), columns=causes)
    else:
        predictors = replace(covariates, columns=np.hstack([causes, covariates.columns]))
    residuals, _ = compute_residuals(data[:, ~is_binary], predictors)
    return not normality.has_significant_z(normality.compute_shapiro_francia_z(residuals))
