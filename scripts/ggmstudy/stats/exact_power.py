"""The exact power of one edge's t test on Gaussian data, with df = n - p degrees of freedom."""

import numpy as np
from scipy import special

from ggmstudy.stats.pairs import Array

TRUNCATION_TOLERANCE = 1e-13
MIN_TERMS = 32
MAX_TERMS = 2**18
SERIES_CHUNK_SIZE = 2**20  # array elements
GRID_STEP = 0.02  # standard errors of Fisher's z


def compute_edge_alpha(adjustment: str, alpha: Array, pair_count: int) -> Array:
    """Return the significance level at which a single-step adjustment tests each edge.

    Args:
        adjustment: "bonferroni" or "sidak". Any other value means no adjustment.
        alpha: The procedure's significance levels, in [0, 1].
        pair_count: The number of tests.
    """
    if adjustment == "bonferroni":
        return np.where(alpha < 1, alpha / pair_count, 1)
    if adjustment == "sidak":
        with np.errstate(divide="ignore"):
            return -np.expm1(np.log1p(-alpha) / pair_count)
    return alpha


def compute_critical_correlation(alpha: Array, df: int) -> Array:
    """Return the smallest |r| that the test selects: eq. 9 of Kalyagin et al. (2017)."""
    return 1 - 2 * special.betaincinv(df / 2, df / 2, alpha / 2)


def compute_power(rho: float, df: int, alpha: float) -> float:
    """Return the probability of selecting an edge whose true partial correlation is `rho`."""
    return float(1 - compute_miss_probability(np.array([rho]), df, np.array([alpha]))[0, 0])


def compute_miss_probability(rho: Array, df: int, alphas: Array) -> Array:
    """Compute the probability of a type II error.

    It sums the series P(r² ≤ x) = Σ_k NB(k; (df + 1)/2, 1 - ρ²) I_x(1/2 + k, df/2) until either
    factor is negligible.

    Args:
        rho: True partial correlations in (-1, 1), of shape (edge_count,).
        df: The degrees of freedom, at least 1.
        alphas: Significance levels in [0, 1], of shape (alpha_count,).

    Returns:
        Probabilities of shape (edge_count, alpha_count). They are NaN where the series does not
        converge in MAX_TERMS terms, which needs ρ² above 0.9998 and n close to p.
    """
    probabilities = np.full((len(rho), len(alphas)), np.nan)
    probabilities[:, alphas == 0] = 1
    positive_alpha_indices = np.flatnonzero(alphas > 0)
    x = compute_critical_correlation(alphas[positive_alpha_indices], df) ** 2
    rho_squared = rho**2
    pending = np.arange(len(rho))
    term_count = MIN_TERMS
    while pending.size and term_count <= MAX_TERMS:
        tail_weight = special.betainc(term_count, (df + 1) / 2, rho_squared[pending])
        remainder_bound = tail_weight * special.betainc(0.5 + term_count, df / 2, x.max(initial=0))
        has_converged = remainder_bound < TRUNCATION_TOLERANCE
        if has_converged.any():
            converged = pending[has_converged]
            sums = _sum_series(rho_squared[converged], df, x, term_count)
            probabilities[np.ix_(converged, positive_alpha_indices)] = sums
        pending = pending[~has_converged]
        term_count *= 2
    return probabilities


def condense_correlations(rho: Array, weights: Array, df: int) -> tuple[Array, Array]:
    """Replace many correlations with a few grid points that give the same weighted sums of power.

    Power is smooth in atanh |ρ|, so each ρ's weight is divided among the four nearest grid points
    by cubic interpolation. The error is below 1e-8 for each edge.

    Args:
        rho: True partial correlations in (-1, 1), of shape (edge_count,).
        weights: One row for each weighted sum, of shape (sum_count, edge_count).
        df: The degrees of freedom.

    Returns:
        The grid, of shape (point_count,), and its weights, of shape (sum_count, point_count). If
        the grid would be no smaller than `rho`, the arguments are returned unchanged.
    """
    step = GRID_STEP / np.sqrt(df + 3)
    position = np.arctanh(np.abs(rho)) / step
    intervals, interval_indices = np.unique(np.floor(position).astype(int), return_inverse=True)
    stencils = np.abs(intervals + np.arange(-1, 3)[:, None])
    grid, stencil_indices = np.unique(stencils, return_inverse=True)
    if len(grid) >= len(rho):
        return rho, weights
    t = position % 1
    lagrange_basis = np.array(
        [
            -t * (t - 1) * (t - 2) / 6,
            (t + 1) * (t - 1) * (t - 2) / 2,
            -(t + 1) * t * (t - 2) / 2,
            (t + 1) * t * (t - 1) / 6,
        ]
    )
    grid_indices = stencil_indices[:, interval_indices].ravel()
    grid_weights = [
        np.bincount(grid_indices, (lagrange_basis * row).ravel(), len(grid)) for row in weights
    ]
    return np.tanh(grid * step), np.array(grid_weights)


def _sum_series(rho_squared: Array, df: int, x: Array, term_count: int) -> Array:
    """Sum the first `term_count` terms of P(r² ≤ x), as shape (len(rho_squared), len(x))."""
    k = np.arange(term_count)
    shape = (df + 1) / 2
    beta_cdf = special.betainc(0.5 + k[:, None], df / 2, x)
    log_binomial = np.append(0, np.cumsum(np.log((shape + k[:-1]) / k[1:])))
    chunk_count = 1 + len(rho_squared) * term_count // SERIES_CHUNK_SIZE
    sums = []
    for chunk in np.array_split(rho_squared[:, None], chunk_count):
        log_rho_squared = np.log(np.maximum(chunk, np.finfo(float).tiny))
        mixture_weights = np.exp(log_binomial + shape * np.log1p(-chunk) + k * log_rho_squared)
        sums.append(mixture_weights @ beta_cdf)
    return np.concatenate(sums)
