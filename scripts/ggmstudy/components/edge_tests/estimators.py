"""Estimators of the partial correlations of preprocessed data sets, and of their variances."""

from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np
from scipy import special

from ggmstudy.components.edge_tests.preprocessing import PreprocessedData
from ggmstudy.stats import influence, polychoric, robust_covariance
from ggmstudy.stats.pairs import Array, apply_or_nan, compute_partial_correlations

COPULA_DF_GRID = (2, 3, 4, 5, 7, 10, 15, 30)
TYLER_TOLERANCE = 1e-5  # leaves an error of about 1e-6 in a partial correlation


@dataclass(frozen=True)
class Estimate:
    """Estimated partial correlations. Each field broadcasts to (replicate_count, pair_count).

    Attributes:
        partial_correlations: The estimates.
        inflation: The variance of their Fisher z, relative to that for Gaussian data.
        effective_sample_size: The sample size of those Gaussian data.
    """

    partial_correlations: Array
    inflation: Array | float
    effective_sample_size: Array

    def compute_variance(self, p: int) -> Array:
        """Return the variance of Fisher's z. It is infinite at a sample size of p + 1 or less."""
        with np.errstate(divide="ignore"):
            return self.inflation / np.maximum(self.effective_sample_size - (p + 1), 0)


@dataclass(frozen=True)
class LatentFit:
    """A thresholded latent normal model. Each field has shape (replicate_count, p, p).

    Attributes:
        pairwise_correlation: The latent correlations, each estimated from its own pair.
        concentration: The inverses of the latent correlation matrices.
        slopes: The derivative of each correlation of the scores by the latent one.
    """

    pairwise_correlation: Array
    concentration: Array
    slopes: Array


def estimate_gaussian(data: PreprocessedData) -> Estimate:
    """Return the sample partial correlations, with their variance for Gaussian data."""
    return Estimate(
        partial_correlations=compute_partial_correlations(data.concentration),
        inflation=1.0,
        effective_sample_size=data.effective_sample_size,
    )


def estimate_sandwich(data: PreprocessedData) -> Estimate:
    """Return the sample partial correlations, with a sandwich estimate of their variance."""
    inflation = influence.compute_linear_inflation(data.values, data.concentration)
    return replace(estimate_gaussian(data), inflation=inflation)


def estimate_tyler(data: PreprocessedData, values: Array | None = None) -> Estimate:
    """Return Tyler's estimate, or the sandwich estimate where Tyler's does not exist.

    Tyler's estimator uses only the complete observations.

    Args:
        data: The data sets.
        values: A transformation of `data.values` to which Tyler's estimator is applied instead.
    """
    if values is None:
        values = data.values
    stacks = [values]
    sample_size = data.effective_sample_size
    if data.is_missing is not None:
        is_complete = ~data.is_missing.any(axis=2)
        stacks = [dataset[rows][None] for dataset, rows in zip(values, is_complete, strict=True)]
        sample_size = sample_size * (1 - data.incomplete_fractions[:, None])
    estimator = partial(robust_covariance.estimate_tyler_concentration, tolerance=TYLER_TOLERANCE)
    concentration = np.concatenate([apply_or_nan(estimator, stack) for stack in stacks])
    estimate = Estimate(
        partial_correlations=compute_partial_correlations(concentration),
        inflation=robust_covariance.compute_tyler_inflation(values.shape[2]),
        effective_sample_size=sample_size,
    )
    has_failed = np.isnan(estimate.partial_correlations).any(axis=1, keepdims=True)
    if not has_failed.any():
        return estimate
    return _merge_estimates(has_failed, estimate_sandwich(data), estimate)


def fit_t_copula(scores: PreprocessedData) -> Array:
    """Return the df in COPULA_DF_GRID that maximises each replicate's t copula likelihood."""
    _, n, p = scores.values.shape
    ranks = _compute_ranks(scores.values)
    concentration = scores.concentration.astype(np.float32)
    log_likelihoods = []
    for df in COPULA_DF_GRID:
        quantiles = _compute_t_quantiles(n, df)
        values = quantiles.astype(np.float32).take(ranks.mT)
        distances = np.einsum("rij,rij->rj", concentration @ values, values)
        constant = special.gammaln((df + p) / 2) + (p - 1) * special.gammaln(df / 2)
        constant -= p * special.gammaln((df + 1) / 2)
        marginal_term = p * (df + 1) / 2 * np.log1p(quantiles**2 / df).mean()
        joint_term = (df + p) / 2 * np.log1p(distances / df).mean(axis=1)
        log_likelihoods.append(constant + marginal_term - joint_term)
    return np.take(COPULA_DF_GRID, np.argmax(log_likelihoods, axis=0))


def estimate_t_copula(scores: PreprocessedData, df: int) -> Estimate:
    """Transform the ranks to quantiles of Student's t on `df`, and apply Tyler's estimator."""
    quantiles = _compute_t_quantiles(scores.values.shape[1], df)
    return estimate_tyler(scores, quantiles.take(_compute_ranks(scores.values)))


def fit_latent_model(scores: PreprocessedData, hermite: Array) -> LatentFit:
    """Estimate the concentration matrices of the latent normal variables.

    Args:
        scores: The preprocessed normal scores.
        hermite: Their Hermite coefficients, as in `NormalScores`.
    """
    pairwise, slopes = polychoric.estimate_latent_correlation(scores.correlation, hermite)
    correlation, slopes = polychoric.separate_nested_pairs(pairwise, slopes, hermite)
    # Pairwise estimates need not form a positive definite matrix. The floor is about the smallest
    # eigenvalue that the latent variables would have if they were observed.
    min_eigenvalues = np.linalg.eigvalsh(scores.correlation)[:, :1] / 10
    concentration = polychoric.invert_with_floor(correlation, min_eigenvalues)
    return LatentFit(pairwise_correlation=pairwise, concentration=concentration, slopes=slopes)


def estimate_latent(scores: PreprocessedData, fit: LatentFit) -> Estimate:
    """Return the partial correlations of the latent variables, with a sandwich variance."""
    replicates = zip(scores.values, scores.correlation, fit.slopes, fit.concentration, strict=True)
    inflation = [influence.compute_latent_inflation(*arguments) for arguments in replicates]
    return Estimate(
        partial_correlations=compute_partial_correlations(fit.concentration),
        inflation=np.array(inflation),
        effective_sample_size=scores.effective_sample_size,
    )


def estimate_corrected_scores(scores: PreprocessedData, fit: LatentFit, hermite: Array) -> Estimate:
    """Move the scores' partial correlations toward zero by a bound on their discretisation bias."""
    estimate = estimate_sandwich(scores)
    variances = estimate.compute_variance(scores.values.shape[2])
    bias = polychoric.bound_attenuation_bias(scores.concentration, hermite, variances)
    n = np.median(scores.effective_sample_size, axis=1, keepdims=True)
    bias += polychoric.bound_curvature_bias(
        scores.correlation, fit.pairwise_correlation, hermite, n
    )
    r = estimate.partial_correlations
    corrected = np.sign(r) * np.tanh(np.maximum(np.arctanh(np.abs(r)) - bias, 0))
    return replace(estimate, partial_correlations=corrected + 0.0)  # adding 0 turns -0.0 into 0.0


def combine_conservatively(first: Estimate, second: Estimate, p: int) -> Estimate:
    """For each pair, take the estimate with the smaller Wald statistic."""

    def compute_wald_statistic(estimate: Estimate) -> Array:
        return np.arctanh(estimate.partial_correlations) ** 2 / estimate.compute_variance(p)

    uses_first = compute_wald_statistic(first) <= compute_wald_statistic(second)
    return _merge_estimates(uses_first, first, second)


def _merge_estimates(uses_first: Array, first: Estimate, second: Estimate) -> Estimate:
    return Estimate(
        partial_correlations=np.where(
            uses_first, first.partial_correlations, second.partial_correlations
        ),
        inflation=np.where(uses_first, first.inflation, second.inflation),
        effective_sample_size=np.where(
            uses_first, first.effective_sample_size, second.effective_sample_size
        ),
    )


def _compute_ranks(values: Array) -> Array:
    """Return ranks from 0 within each variable of data sets of shape (replicate_count, n, p)."""
    order = values.mT.argsort(axis=2)
    ranks = np.empty_like(order)
    np.put_along_axis(ranks, order, np.arange(order.shape[2]), axis=2)
    return ranks.mT


@lru_cache(maxsize=32)
def _compute_t_quantiles(n: int, df: int) -> Array:
    return special.stdtrit(df, np.arange(1, n + 1) / (n + 1))
