"""Procedures that sample the posterior of the concentration matrix.

Their weights are the posterior means of the partial correlations. `sweeps` is the total number of
Gibbs sweeps of two chains. A replicate whose chains do not mix is a failed fit.
"""

import numpy as np

from ggmstudy.components.procedures.correlations import estimate_correlations, fit_replicates
from ggmstudy.components.sample import CONFIDENCE_LEVEL, Sample
from ggmstudy.fit import Fit
from ggmstudy.stats.gibbs import Posterior, Prior, sample_posterior
from ggmstudy.stats.pairs import Array


def select_bayes_lasso(sample: Sample, sweeps: int) -> Fit:
    """Select the pairs whose central credible interval excludes zero, under a Laplace prior."""
    posterior = _sample_posteriors(sample, Prior(), sweeps)
    return Fit(
        selected=np.abs(posterior.positive_probability - 0.5) > CONFIDENCE_LEVEL / 2,
        scores=np.abs(posterior.mean) / posterior.standard_deviation,
        weights=posterior.mean,
    )


def select_spike_slab(
    sample: Sample, inclusion: float, spike: float, slab: float, sweeps: int
) -> Fit:
    """Select the pairs whose posterior inclusion probability exceeds 0.5.

    Args:
        sample: The replicates.
        inclusion: The prior probability of an edge, in (0, 1).
        spike: The positive prior variance of an absent pair's entry.
        slab: The positive prior variance of an edge's entry.
        sweeps: The total number of Gibbs sweeps.
    """
    prior = Prior(spike=spike, slab=slab, inclusion=inclusion)
    posterior = _sample_posteriors(sample, prior, sweeps)
    return Fit(
        selected=posterior.inclusion_probability > 0.5,
        scores=posterior.inclusion_probability,
        weights=posterior.mean,
    )


def _sample_posteriors(sample: Sample, prior: Prior, sweeps: int) -> Posterior:
    """Return posterior summaries of shape (replicate_count, pair_count)."""

    def summarise_posterior(correlation: Array, n: int) -> Array:
        return np.array(sample_posterior(correlation, n, prior, sweeps, sample.rng))

    correlations, sample_sizes = estimate_correlations(sample)
    summaries = fit_replicates(
        correlations, sample_sizes, summarise_posterior, output_count=len(Posterior._fields)
    )
    return Posterior(*summaries)
