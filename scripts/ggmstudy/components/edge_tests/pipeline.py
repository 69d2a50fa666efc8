"""The steps of the adaptive edge tests, which also supply the diagnostics of `select`.

| Step | Decision |
|---|---|
| `omit_straight_liners` | Which observations to use |
| `model_row_order` | Sorted or a series, and which functions of the row index become covariates |
| `split_by_completeness` | Whether values must be imputed |
| `choose_marginal_model` | The scale of the variables, and the estimator |
| `estimate_variances` | The estimates and their variances |

`preprocessing.py` applies the first three decisions to whichever scale a later step asks for.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ggmstudy.components.edge_tests import continuous, discrete
from ggmstudy.components.edge_tests.group import ReplicateGroup, Step
from ggmstudy.components.edge_tests.order import model_row_order
from ggmstudy.components.sample import RowOrder
from ggmstudy.components.spec import Capability
from ggmstudy.stats import normality, straight_lining
from ggmstudy.stats.covariates import Covariates
from ggmstudy.stats.pairs import Array

# The kurtosis test has little power in small samples, so the variance allows for an undetected
# kurtosis. In standard errors, the allowance falls linearly between these two sample sizes.
ALLOWANCE_SAMPLE_SIZES = (60, 100)
ALLOWANCE_STANDARD_ERRORS = (2, 0)

_COLLINEAR_SCORES = replace(
    continuous.SANDWICH,
    reason="the normal scores of some variables are collinear",
    violations=(Capability.SKEWNESS,),
)


def create_group(
    data: Array, covariates: Covariates | None, row_order: RowOrder | None
) -> ReplicateGroup:
    """Return the input of the first step, for data sets of shape (replicate_count, n, p)."""
    return ReplicateGroup(
        indices=np.arange(len(data)),
        data=np.ascontiguousarray(data.mT).mT,  # so that NumPy's inner loops run over n
        covariates=covariates,
        row_order=row_order,
    )


def run_steps(group: ReplicateGroup, steps: Sequence[Step]) -> Iterator[ReplicateGroup]:
    """Yield the groups that remain after `steps`. A singular replicate is left out."""
    if not steps:
        yield group
        return
    try:
        subgroups = list(steps[0](group))
    except np.linalg.LinAlgError:
        if len(group) > 1:
            for replicate in group.iter_replicates():
                yield from run_steps(replicate, steps)
        return
    for subgroup in subgroups:
        yield from run_steps(subgroup, steps[1:])


def omit_constant_replicates(group: ReplicateGroup) -> Iterator[ReplicateGroup]:
    """Leave out each replicate in which a variable has fewer than two distinct observed values."""
    is_usable = (np.fmax.reduce(group.data, axis=1) > np.fmin.reduce(group.data, axis=1)).all(
        axis=1
    )
    if is_usable.any():
        yield group.select_replicates(is_usable)


def omit_straight_liners(group: ReplicateGroup) -> Iterator[ReplicateGroup]:
    """Omit the respondents who gave one answer to all ordinal items, if there are too many."""
    _, n, p = group.data.shape
    if not group.is_discrete.any():
        yield group
        return
    counts = group.scores.distinct_counts
    is_item = group.is_discrete & (counts >= straight_lining.MIN_CATEGORY_COUNT)
    is_item &= counts <= straight_lining.MAX_CATEGORY_COUNT
    is_unchanged = np.ones(len(group), dtype=bool)
    for index in np.flatnonzero(is_item.sum(axis=1) >= straight_lining.MIN_ITEM_COUNT):
        rows = straight_lining.find_straight_liners(group.data[index][:, is_item[index]])
        if not 0 < len(rows) < (n - p) / 2:
            continue
        is_unchanged[index] = False
        used_rows = np.delete(np.arange(n), rows)
        yield replace(
            group,
            indices=group.indices[[index]],
            data=group.data[index, used_rows][None],
            covariates=group.covariates and group.covariates.select_rows(used_rows),
            straight_liner_count=len(rows),
            cache={},
        )
    if is_unchanged.any():
        yield group.select_replicates(is_unchanged)


def split_by_completeness(group: ReplicateGroup) -> Iterator[ReplicateGroup]:
    """Separate the replicates that have missing values, because some estimators need none."""
    for _, subgroup in group.split_by(np.isnan(group.data).any(axis=(1, 2))):
        yield subgroup


def split_by_discreteness(group: ReplicateGroup) -> Iterator[ReplicateGroup]:
    """Separate the replicates that have an ordinal or heavily tied variable."""
    for _, subgroup in group.split_by(group.is_discrete.any(axis=1)):
        yield subgroup


def choose_marginal_model(group: ReplicateGroup) -> Iterator[ReplicateGroup]:
    """Choose each replicate's estimator from diagnostics of its distribution."""
    try:
        if group.is_discrete.any():
            yield from list(discrete.choose_for_discrete_data(group))
        else:
            yield from list(continuous.choose_for_continuous_data(group))
    except np.linalg.LinAlgError:  # For example, one variable is the logarithm of another.
        if len(group) > 1:
            raise
        yield replace(group, choice=_COLLINEAR_SCORES)


def estimate_variances(group: ReplicateGroup) -> Iterator[ReplicateGroup]:
    """Apply the chosen estimator."""
    estimate = group.get_choice().estimator(group)
    inflation = estimate.inflation * (1 + compute_kurtosis_allowance(group))
    yield replace(group, estimate=replace(estimate, inflation=inflation))


def compute_kurtosis_allowance(group: ReplicateGroup) -> float:
    """Return the fraction by which `auto` increases the variance of a small continuous sample."""
    _, n, p = group.data.shape
    if not group.get_choice().reason or group.is_discrete.any():
        return 0
    standard_errors = float(np.interp(n, ALLOWANCE_SAMPLE_SIZES, ALLOWANCE_STANDARD_ERRORS))
    return standard_errors * normality.compute_kurtosis_sd(n, p)


PREPARATION_STEPS: tuple[Step, ...] = (
    omit_constant_replicates,
    omit_straight_liners,
    model_row_order,
    split_by_completeness,
    split_by_discreteness,
)
DIAGNOSTIC_STEPS: tuple[Step, ...] = (*PREPARATION_STEPS, choose_marginal_model)
