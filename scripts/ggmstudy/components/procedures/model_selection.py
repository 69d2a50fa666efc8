"""Procedures that select a graph by the extended BIC (EBIC).

They have no significance level, and estimate their own weights. `gamma` ≥ 0 is the EBIC's
parameter, where 0 gives the BIC.
"""

import numpy as np

from ggmstudy.components.procedures.correlations import (
    CorrelationEstimator,
    estimate_correlations,
    fit_replicates,
)
from ggmstudy.components.sample import Sample
from ggmstudy.fit import Fit
from ggmstudy.stats import penalised
from ggmstudy.stats.pairs import Array, compute_partial_correlations, to_pairs


def select_ebic_glasso(sample: Sample, gamma: float) -> Fit:
    """Select along the graphical lasso's path. A pair's score is the penalty at which it enters."""

    def estimate_weights(correlation: Array, n: int) -> Array:
        return compute_partial_correlations(penalised.fit_ebic_glasso(correlation, n, gamma))

    def compute_scores(correlation: Array, n: int) -> Array:
        return penalised.compute_glasso_entry_penalties(correlation)

    return _select_nonzero_weights(sample, estimate_weights, compute_scores)


def select_neighbourhood(sample: Sample, gamma: float, rule: str) -> Fit:
    """Select by nodewise lasso regressions.

    With `rule` = "and", a pair must be in both of its regressions, and with "or" in at least one.
    """
    combine = np.minimum if rule == "and" else np.maximum

    def estimate_weights(correlation: Array, n: int) -> Array:
        weights = penalised.fit_neighbourhoods(correlation, n, gamma)
        is_edge = combine(weights != 0, weights.T != 0)
        return to_pairs(is_edge * (weights + weights.T) / 2)

    def compute_scores(correlation: Array, n: int) -> Array:
        entry_penalties = penalised.compute_nodewise_entry_penalties(correlation, n)
        return to_pairs(combine(entry_penalties, entry_penalties.T))

    return _select_nonzero_weights(sample, estimate_weights, compute_scores)


def select_bic_search(sample: Sample, gamma: float) -> Fit:
    """Select by a stepwise search over unpenalised maximum-likelihood fits."""

    def estimate_weights(correlation: Array, n: int) -> Array:
        fit = penalised.search_graphs(correlation, n, gamma)
        return fit.edges * compute_partial_correlations(np.linalg.inv(fit.covariance))

    return _select_nonzero_weights(sample, estimate_weights)


def _select_nonzero_weights(
    sample: Sample,
    estimate_weights: CorrelationEstimator,
    compute_scores: CorrelationEstimator | None = None,
) -> Fit:
    correlations, sample_sizes = estimate_correlations(sample)
    (weights,) = fit_replicates(correlations, sample_sizes, estimate_weights)
    scores = None
    # Scores need the whole path, whereas the selection needs only its start.
    if compute_scores is not None and sample.wants_scores:
        (scores,) = fit_replicates(correlations, sample_sizes, compute_scores)
    return Fit(selected=weights != 0, scores=scores, weights=weights)
