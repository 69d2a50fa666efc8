"""Diagnose violations of the edge tests' assumptions: normality, independence and sparsity.

With n > p, the findings are those by which the `auto` test chooses its estimator, whichever test is
used. That test does not exist for n ≤ p, where simpler diagnostics take its place.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from math import ceil

import numpy as np
from scipy import special

from ggmstudy.components.edge_tests import continuous, pipeline
from ggmstudy.components.edge_tests.descriptions import describe_terms
from ggmstudy.components.edge_tests.group import ReplicateGroup
from ggmstudy.components.edge_tests.specs import EdgeTestSpec
from ggmstudy.components.sample import RowOrder
from ggmstudy.components.spec import Capability
from ggmstudy.formatting import format_percent
from ggmstudy.option_syntax import format_option
from ggmstudy.selection.columns import format_names
from ggmstudy.selection.dataset import Dataset
from ggmstudy.stats.normal_scores import compute_normal_scores
from ggmstudy.stats.normality import (
    SKEWNESS_Z_THRESHOLD,
    compute_skewness_z,
)
from ggmstudy.stats.pairs import Array
from ggmstudy.stats.robust_covariance import compute_mahalanobis, standardise_columns

DIAGNOSTIC_ALPHA = 0.01  # the significance level of each diagnostic
_MIN_PRINTED_P_VALUE = 1e-10
_MIN_MAHALANOBIS_DF = 3  # n - p
_MIN_NAMED_Z = 3  # the Shapiro-Francia z above which a variable is named
_SKEWNESS_SAMPLE_SIZE = 20_000
_TIES_SAMPLE_SIZE = 500
_CONTINUITY_SAMPLE_SIZE = 50
_MIN_CONTINUOUS_FRACTION = 0.8  # the distinct values of a continuous variable, per observation
_MAX_SPARSE_EIGENVALUE_EXCESS = 5  # the most that the study's sparse graphs add to that of noise


@dataclass(frozen=True)
class Violation:
    """A way in which data can violate an edge test's assumptions.

    Attributes:
        label: Its name in the summary.
        capability: The capability of a test that tolerates it, or None if no test does.
    """

    label: str
    capability: Capability | None

    def is_tolerated_by(self, edge_test: EdgeTestSpec | None) -> bool:
        return bool(edge_test and self.capability and edge_test.has_capability(self.capability))


HEAVY_TAILS = Violation("Heavy tails", Capability.HEAVY_TAILS)
OUTLIERS = Violation("Outliers", Capability.OUTLIERS)
SKEWNESS = Violation("Non-normal variables", Capability.SKEWNESS)
ORDINAL_DATA = Violation("Ordinal data", Capability.ORDINAL)
AUTOCORRELATION = Violation("Autocorrelation", Capability.AUTOCORRELATION)
MEAN_STRUCTURE = Violation("Trend, cycle or batches", Capability.AUTOCORRELATION)
STRAIGHT_LINING = Violation("Straight-lining", Capability.ORDINAL)
DUPLICATES = Violation("Duplicate observations", None)
COMMON_FACTOR = Violation("Common factor", None)


@dataclass(frozen=True)
class Diagnostic:
    """Whether `violation` was detected, with the evidence in complete sentences.

    An advisory finding is reported, but other diagnostics decide whether it invalidates a test.
    """

    violation: Violation
    is_detected: bool
    description: str
    is_advisory: bool = False


def run_diagnostics(dataset: Dataset, assumes_sparsity: bool) -> list[Diagnostic]:
    """Run every diagnostic that applies to `dataset`.

    The common factor is checked if the edge test `assumes_sparsity`, or if n ≤ p. It is the only
    diagnostic that is available for a matrix.
    """
    diagnostics = []
    observations = None if dataset.complete_case_error else dataset.observations
    if group := _run_auto_diagnostics(dataset):
        diagnostics += _report_distribution(dataset, group)
        diagnostics += _report_order(group)
        if observations is not None and dataset.n - dataset.p >= _MIN_MAHALANOBIS_DF:
            diagnostics.append(_diagnose_mahalanobis_distances(dataset, observations))
    elif observations is not None:
        diagnostics += _diagnose_squared_norms(dataset, observations)
        diagnostics.append(_diagnose_skewness(dataset, observations))
        diagnostics.append(_diagnose_ordinal_data(dataset, observations))
        # Subtracting group means induces autocorrelation in any data.
        if not dataset.covariates and dataset.row_order is not RowOrder.ARBITRARY:
            diagnostics.append(_diagnose_autocorrelation(dataset, observations))
    if observations is not None:
        diagnostics.append(_diagnose_duplicates(observations))
    if assumes_sparsity or dataset.n <= dataset.p:
        diagnostics.append(_diagnose_common_factor(dataset))
    return diagnostics


def _run_auto_diagnostics(dataset: Dataset) -> ReplicateGroup | None:
    """Run the `auto` test as far as its choice of estimator, if it applies to `dataset`."""
    if dataset.raw_observations is None or dataset.n <= dataset.p:
        return None
    group = pipeline.create_group(
        dataset.raw_observations[None], dataset.covariates, dataset.row_order
    )
    with np.errstate(all="ignore"):
        return next(pipeline.run_steps(group, pipeline.DIAGNOSTIC_STEPS), None)


def _report_distribution(dataset: Dataset, group: ReplicateGroup) -> list[Diagnostic]:
    ordinal = _list_discrete_variables(dataset, group.scores.is_discrete[0])
    if ordinal.is_detected:  # Tails and normality are properties of continuous variables.
        description = "There is no excess of observations with one answer to every item."
        if count := group.straight_liner_count:
            description = f"The excess of observations with one answer to every item is {count:,}."
        return [ordinal, Diagnostic(STRAIGHT_LINING, bool(count), description)]

    choice = group.get_choice()
    (kurtosis_ratio,), (p_value,) = continuous.compute_kurtosis(group.analysed)
    statistic_name = "The normal scores' kurtosis" if choice.uses_scores else "Mardia's kurtosis"
    tails = _describe_tails(statistic_name, kurtosis_ratio, p_value)
    is_non_normal = Capability.SKEWNESS in choice.violations
    marginals = "No variable needs a transformation."
    if is_non_normal:
        marginals = f"{choice.reason[0].upper()}{choice.reason[1:]}."
        with suppress(np.linalg.LinAlgError):  # an extreme outlier makes the raw data singular
            (z,) = continuous.compute_marginal_z(group.raw)
            columns = np.argsort(-z)[: np.count_nonzero(z > _MIN_NAMED_Z)]
            if names := [dataset.names[column] for column in columns]:
                marginals += f" The evidence is strongest for {format_names(names)}."
    return [
        Diagnostic(HEAVY_TAILS, Capability.HEAVY_TAILS in choice.violations, tails),
        Diagnostic(SKEWNESS, is_non_normal, marginals),
        ordinal,
    ]


def _report_order(group: ReplicateGroup) -> list[Diagnostic]:
    if group.order.is_sorted:
        return [
            Diagnostic(
                AUTOCORRELATION, False, "The observations are sorted, and otherwise independent."
            )
        ]
    if not group.order.is_examined:
        return []
    means = "The means do not change with the order of the observations."
    if group.terms:
        means = (
            f"In the order of the observations, the means show {describe_terms(group.terms)}. If "
            f"they were only sorted, pass {format_option('order', 'arbitrary')}."
        )
    dependence = "No autoregression fits better than independent observations."
    if order := group.analysed.autoregression_order:
        dependence = (
            f"An autoregression of order {order} fits better than independent observations. A test "
            "that ignores it gives p-values that are too small."
        )
    return [
        Diagnostic(MEAN_STRUCTURE, bool(group.terms), means),
        Diagnostic(AUTOCORRELATION, bool(order), dependence),
    ]


def _diagnose_mahalanobis_distances(dataset: Dataset, observations: Array) -> Diagnostic:
    """List the outliers. If they affect a test, they also make the tails heavy or non-normal."""
    n, p = observations.shape
    # For Gaussian data, a squared distance divided by n - 1 is Beta(p/2, (n - p - 1)/2).
    threshold = special.betainccinv(p / 2, (dataset.n - p - 1) / 2, DIAGNOSTIC_ALPHA / n) * (n - 1)
    outliers = _diagnose_outliers(dataset, compute_mahalanobis(observations), threshold)
    return replace(outliers, is_advisory=True)


def _diagnose_squared_norms(dataset: Dataset, observations: Array) -> list[Diagnostic]:
    """Without an inverse covariance, use squared norms, which are about a scaled χ² if Gaussian."""
    n, p = observations.shape
    squared_norms = n * (standardise_columns(observations) ** 2).sum(axis=1)
    norm_df = p**2 / max(p, (dataset.correlation**2).sum() - p * (p - 1) / (n - 1))
    variance_ratio = squared_norms.var() * norm_df / (2 * p**2)
    variance_df = (n - 1) / (1 + 6 / norm_df)
    p_value = special.chdtrc(variance_df, variance_df * variance_ratio)
    threshold = special.chdtri(norm_df, DIAGNOSTIC_ALPHA / n) * p / norm_df
    description = _describe_tails(
        "The variance of the observations' squared norms", variance_ratio, p_value
    )
    return [
        Diagnostic(HEAVY_TAILS, bool(p_value < DIAGNOSTIC_ALPHA), description),
        _diagnose_outliers(dataset, squared_norms, threshold),
    ]


def _describe_tails(statistic_name: str, ratio: float, p_value: float) -> str:
    evidence = f"p < {_MIN_PRINTED_P_VALUE:g}"
    if p_value > _MIN_PRINTED_P_VALUE:
        evidence = f"p = {p_value:.2g}"
    return f"{statistic_name} is {ratio:.2f} times its Gaussian value ({evidence})."


def _diagnose_outliers(dataset: Dataset, distances: Array, threshold: float) -> Diagnostic:
    outliers = np.argsort(-distances)[: np.count_nonzero(distances > threshold)]
    return _diagnose_items(
        OUTLIERS,
        [dataset.format_row(outlier) for outlier in outliers],
        noun="observation",
        predicate="too extreme for Gaussian data",
    )


def _diagnose_skewness(dataset: Dataset, observations: Array) -> Diagnostic:
    if dataset.skewed_names:
        description = (
            "Every variable was transformed to normal scores, because these are skewed or "
            f"otherwise non-normal: {format_names(dataset.skewed_names)}."
        )
        return Diagnostic(SKEWNESS, False, description)
    with np.errstate(divide="ignore", invalid="ignore"):  # a variable may be almost constant
        z = compute_skewness_z(_sample_observations(observations, _SKEWNESS_SAMPLE_SIZE))
    names = [dataset.names[column] for column in np.flatnonzero(z > SKEWNESS_Z_THRESHOLD)]
    return _diagnose_items(SKEWNESS, names, noun="variable", predicate="clearly skewed")


def _diagnose_ordinal_data(dataset: Dataset, observations: Array) -> Diagnostic:
    scores = compute_normal_scores(_sample_observations(observations, _TIES_SAMPLE_SIZE))
    return _list_discrete_variables(dataset, scores.is_discrete)


def _list_discrete_variables(dataset: Dataset, is_discrete: Array) -> Diagnostic:
    names = [dataset.names[column] for column in np.flatnonzero(is_discrete)]
    return _diagnose_items(
        ORDINAL_DATA, names, noun="variable", predicate="ordinal or heavily tied"
    )


def _diagnose_items(
    violation: Violation, names: list[str], *, noun: str, predicate: str
) -> Diagnostic:
    """Return a diagnostic that is positive if there are any `names`, and lists them."""
    if not names:
        return Diagnostic(violation, False, f"No {noun} is {predicate}.")
    subject = f"One {noun} is" if len(names) == 1 else f"{len(names):,} {noun}s are"
    return Diagnostic(violation, True, f"{subject} {predicate}: {format_names(names)}.")


def _diagnose_duplicates(observations: Array) -> Diagnostic:
    n, p = observations.shape
    # A generic projection identifies each observation, and is faster to sort than the rows.
    projections = standardise_columns(observations) @ np.sin(np.arange(1, p + 1))
    _, first_rows, counts = np.unique(projections.round(13), return_index=True, return_counts=True)
    is_detected = False
    if np.count_nonzero(counts > 1) > max(2, len(counts) / 20):
        # Ordinal observations coincide by chance, but those with a continuous variable do not.
        sample = observations[first_rows[:_CONTINUITY_SAMPLE_SIZE]]
        max_level_count = compute_normal_scores(sample).distinct_counts.max()
        is_detected = bool(max_level_count > _MIN_CONTINUOUS_FRACTION * len(sample))
    return Diagnostic(
        DUPLICATES, is_detected, f"{len(counts):,} of {n:,} observations are distinct."
    )


def _diagnose_autocorrelation(dataset: Dataset, observations: Array) -> Diagnostic:
    standardised = standardise_columns(observations)
    autocorrelations = np.einsum("ij,ij->j", standardised[1:], standardised[:-1])
    deviations = np.abs(autocorrelations + 1 / dataset.n)  # the mean under independence is -1/n
    column = int(deviations.argmax())
    critical_z = -special.ndtri(DIAGNOSTIC_ALPHA / 2 / dataset.p)
    is_detected = bool(deviations[column] * np.sqrt(dataset.n) > critical_z)
    description = (
        f"The strongest lag-1 autocorrelation is {autocorrelations[column]:.2f}, in "
        f"{dataset.names[column]}."
    )
    if is_detected:
        description += (
            " That is harmless if the observations were merely sorted. In a time series or in "
            "clustered data, a test that ignores it gives p-values that are too small."
        )
    return Diagnostic(AUTOCORRELATION, is_detected, description)


def _diagnose_common_factor(dataset: Dataset) -> Diagnostic:
    """Compare the largest eigenvalue with the Marchenko-Pastur limit for independent variables."""
    p = dataset.p
    max_eigenvalue = np.linalg.eigvalsh(dataset.correlation)[-1]
    noise_eigenvalue = (1 + np.sqrt(p / dataset.n)) ** 2
    threshold = min(
        noise_eigenvalue + _MAX_SPARSE_EIGENVALUE_EXCESS, max(1.5 * noise_eigenvalue, p / 4)
    )
    description = (
        f"The first principal component explains {format_percent(max_eigenvalue / p)} of the "
        f"variance. With a sparse graph it explains up to {format_percent(min(1, threshold / p))}."
    )
    return Diagnostic(COMMON_FACTOR, bool(max_eigenvalue > threshold), description)


def _sample_observations(observations: Array, max_count: int) -> Array:
    """Return at most `max_count` evenly spaced observations."""
    return observations[:: ceil(len(observations) / max_count)]
