"""Wang's column-wise Gibbs sampler for a concentration matrix K, under two priors.

Conditional on their variances, the off-diagonal entries have normal priors, and the diagonal
entries have exponential priors. The Bayesian graphical lasso (Wang, 2012) mixes the variances to a
Laplace distribution. The spike-and-slab prior (Wang, 2015) gives each one of two values.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ggmstudy.stats.jit import compile_kernel
from ggmstudy.stats.pairs import Array

BURN_IN_FRACTION = 0.2
MAX_R_HAT = 1.1  # Gelman and Rubin's potential scale reduction factor
# The gamma hyperprior of the Laplace distribution's rate λ.
PENALTY_SHAPE = 1.0
PENALTY_RATE = 0.01
MIN_ABSOLUTE_ENTRY = 1e-6  # keeps the mean of an inverse Gaussian draw finite


class Prior(NamedTuple):
    """A spike-and-slab prior, or with the default values the Laplace prior.

    Attributes:
        spike: The variance of an absent pair's entry.
        slab: The variance of an edge's entry.
        inclusion: The prior probability of an edge, in (0, 1).
    """

    spike: float = 0.0
    slab: float = 0.0
    inclusion: float = 0.0


class Posterior(NamedTuple):
    """Posterior summaries, each of shape (..., pair_count).

    Attributes:
        mean: The mean of the partial correlation.
        standard_deviation: Its standard deviation.
        positive_probability: The probability that it is positive.
        inclusion_probability: The probability of the slab, which is 1 under the Laplace prior.
    """

    mean: Array
    standard_deviation: Array
    positive_probability: Array
    inclusion_probability: Array


def sample_posterior(
    correlation: Array, n: int, prior: Prior, sweeps: int, rng: Generator
) -> Posterior:
    """Run two chains, one from the empty graph and one from the complete graph.

    Args:
        correlation: A sample correlation matrix, of shape (p, p).
        n: Its sample size.
        prior: The prior of the off-diagonal entries.
        sweeps: The total number of Gibbs sweeps of both chains, including their burn-in.
        rng: The random number generator.

    Raises:
        LinAlgError: If the R-hat of any partial correlation reaches MAX_R_HAT.
    """
    p = len(correlation)
    prior = Prior(*map(float, prior))  # An integer field would make Numba compile again.
    starts = [np.eye(p), np.linalg.inv(0.9 * correlation + 0.1 * np.eye(p))]
    chains = [_run_chain(n * correlation, n, start, prior, sweeps // 2, rng) for start in starts]
    means, mean_squares, positive_probabilities, inclusion_probabilities = np.swapaxes(chains, 0, 1)
    within_variance = (mean_squares - means**2).mean(axis=0)
    between_variance = means.var(axis=0, ddof=1)
    if not (within_variance + between_variance < MAX_R_HAT**2 * within_variance).all():
        raise np.linalg.LinAlgError(f"The chains did not mix in {sweeps} sweeps.")
    return Posterior(
        mean=means.mean(axis=0),
        standard_deviation=np.sqrt(within_variance + between_variance / 2),
        positive_probability=positive_probabilities.mean(axis=0),
        inclusion_probability=inclusion_probabilities.mean(axis=0),
    )


@compile_kernel
def _run_chain(
    scatter: Array, n: int, concentration: Array, prior: Prior, sweeps: int, rng: Generator
) -> Array:
    """Return the means of ρ, ρ², [ρ > 0] and the slab probability, as shape (4, pair_count)."""
    p = len(concentration)
    burn_in = int(BURN_IN_FRACTION * sweeps)
    penalty = 1.0
    sums = np.zeros((4, p * (p - 1) // 2))
    slab_probabilities = np.ones((p, p))
    precision = np.empty((p, p))
    covariance = np.ascontiguousarray(np.linalg.inv(concentration))
    for sweep in range(sweeps):
        if not prior.slab:
            rate = PENALTY_RATE + np.abs(concentration).sum() / 2
            penalty = rng.standard_gamma(PENALTY_SHAPE + p * (p + 1) / 2) / rate
        for node in range(p):
            weight = scatter[node, node] + penalty
            shift = -scatter[node]
            _remove_node(node, weight, covariance, precision)
            if prior.slab:
                column = concentration[node].copy()
                _add_spike_slab_prior(
                    precision, shift, column, prior, slab_probabilities[node], rng
                )
            else:
                for j in range(p):
                    magnitude = max(abs(concentration[node, j]), MIN_ABSOLUTE_ENTRY)
                    precision[j, j] += rng.wald(penalty / magnitude, penalty**2)
            schur_complement = rng.standard_gamma(n / 2 + 1) * 2 / weight
            column = _draw_normal(precision, shift, rng)
            _insert_node(node, column, schur_complement, concentration, covariance)
        if sweep >= burn_in:
            _accumulate_draw(concentration, slab_probabilities, sums)
    return sums / (sweeps - burn_in)


@compile_kernel
def _accumulate_draw(concentration: Array, slab_probabilities: Array, sums: Array) -> None:
    """Add one draw's ρ, ρ², [ρ > 0] and slab probability to the rows of `sums`."""
    p = len(concentration)
    pair = 0
    for i in range(p):
        for j in range(i + 1, p):
            rho = -concentration[i, j] / np.sqrt(concentration[i, i] * concentration[j, j])
            slab_probability = (slab_probabilities[i, j] + slab_probabilities[j, i]) / 2
            for row, value in enumerate((rho, rho * rho, 1.0 * (rho > 0), slab_probability)):
                sums[row, pair] += value
            pair += 1


@compile_kernel
def _remove_node(node: int, weight: float, covariance: Array, precision: Array) -> None:
    """Downdate `covariance` to the inverse of K without `node`, whose row and column become zero.

    `precision` is set to the precision of the node's column of K, before the prior is added. Its
    entry for `node` itself only keeps the matrix invertible.
    """
    p = len(covariance)
    downdate = covariance[node] / np.sqrt(covariance[node, node])
    for i in range(p):
        for j in range(p):
            covariance[i, j] -= downdate[i] * downdate[j]
            precision[i, j] = weight * covariance[i, j]
    precision[node, node] = weight


@compile_kernel
def _add_spike_slab_prior(
    precision: Array,
    shift: Array,
    column: Array,
    prior: Prior,
    slab_probabilities: Array,
    rng: Generator,
) -> None:
    """Draw each entry's mixture component, and add that component's precision to `precision`.

    A component is drawn jointly with its entry. Conditional on the entry, it would rarely leave the
    spike.
    """
    for j in range(len(column)):
        linear_term = shift[j]
        column[j] = 0
        for i in range(len(column)):
            linear_term -= precision[j, i] * column[i]
        spike_precision = precision[j, j] + 1 / prior.spike
        slab_precision = precision[j, j] + 1 / prior.slab
        spike_odds = (
            (1 / prior.inclusion - 1)
            * np.sqrt(slab_precision * prior.slab / (spike_precision * prior.spike))
            * np.exp(linear_term**2 / 2 * (1 / spike_precision - 1 / slab_precision))
        )
        slab_probabilities[j] = 1 / (1 + spike_odds)
        entry_precision = (
            slab_precision if rng.random() < slab_probabilities[j] else spike_precision
        )
        precision[j, j] = entry_precision
        column[j] = linear_term / entry_precision + rng.standard_normal() / np.sqrt(entry_precision)


@compile_kernel
def _insert_node(
    node: int, column: Array, schur_complement: float, concentration: Array, covariance: Array
) -> None:
    """Set the node's row and column of `concentration`, and update `covariance` to its inverse."""
    p = len(concentration)
    column[node] = 0
    update = np.zeros(p)
    for i in range(p):
        for j in range(p):
            update[j] += column[i] * covariance[i, j]
    column[node] = schur_complement + (column * update).sum()
    update[node] = -1
    for i in range(p):
        concentration[i, node] = concentration[node, i] = column[i]
        factor = update[i] / schur_complement
        for j in range(p):
            covariance[i, j] += factor * update[j]


@compile_kernel
def _draw_normal(precision: Array, shift: Array, rng: Generator) -> Array:
    """Draw from N(P⁻¹ shift, P⁻¹) into `shift`, and overwrite P with its LDLᵀ factors."""
    p = len(shift)
    for a in range(p):
        pivot_row = precision[a]
        for b in range(a + 1, p):
            factor = pivot_row[b] / pivot_row[a]
            row = precision[b]
            shift[b] -= factor * shift[a]
            for c in range(np.uint64(b), np.uint64(p)):  # unsigned, so that the loop is vectorised
                row[c] -= factor * pivot_row[c]
    for a in range(p - 1, -1, -1):
        total = shift[a] + rng.standard_normal() * np.sqrt(precision[a, a])
        for b in range(a + 1, p):
            total -= precision[a, b] * shift[b]
        shift[a] = total / precision[a, a]
    return shift
