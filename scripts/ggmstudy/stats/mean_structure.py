"""Find trends, cycles, shifts and slow drift in the means of consecutive observations.

A candidate regressor is tested by its multiple correlation with all the variables. That depends
only on the space that the variables span, and so not on their partial correlations. A regressor
that is selected by chance therefore costs degrees of freedom, but does not bias the edge tests.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from math import log

import numpy as np
from scipy import fft, special

from ggmstudy.stats.pairs import Array
from ggmstudy.stats.time_series import (
    MAX_ORDER,
    MIN_OBSERVATIONS_PER_LAG,
    REFIT_COUNT,
    orthonormalise_columns,
    subtract_projection,
)

SCREENING_ALPHA = 0.02  # for each kind of term
FIRST_TERM_ALPHA = 0.01
FURTHER_TERM_ALPHA = 0.05
MAX_TERM_COUNT = 24
# The first terms are chosen by their evidence per degree of freedom, which suits a few batches.
# Later ones are chosen by their total evidence, so that one drift replaces many shifts.
SPARSE_TERM_COUNT = 3
# In a more persistent series, cosines would fit the series itself, and the filter removes drift.
MAX_DRIFT_PERSISTENCE = 0.5
MAX_DF_FRACTION = 1 / 3  # of n - p
MIN_SEGMENT_LENGTH = 3
OUTLIER_ALPHA = 0.05
DRIFT_COSINE_COUNTS = (2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
DRIFT_MARGIN = 1.5  # drift continues, undetectably, beyond the last significant cosine
MIN_CYCLE_COUNT = 2  # a slower cycle counts as drift
PEAK_WINDOW = 8  # Fourier frequencies on each side, above whose median a cycle must rise
MIN_NEW_VARIANCE = 1e-4  # the fraction of a regressor that the present ones must not explain


class TermKind(StrEnum):
    TREND = "trend"
    CYCLE = "cycle"
    SHIFT = "shift"
    DRIFT = "drift"


@dataclass(frozen=True)
class Term:
    """A function of the row index.

    Attributes:
        kind: Its family.
        parameter: A cycle's frequency in cycles per observation, the index of the first observation
            after a shift, or a drift's number of cosines.
    """

    kind: TermKind
    parameter: float = 0

    def includes(self, other: Term) -> bool:
        """Return True if both are drifts, and the cosines of `other` are among its own."""
        return self.kind is other.kind is TermKind.DRIFT and other.parameter <= self.parameter

    def build_columns(self, n: int) -> Array:
        """Return its regressors, of shape (n, df)."""
        index = np.arange(n)[:, None]
        match self.kind:
            case TermKind.TREND:
                return index / n - 0.5
            case TermKind.SHIFT:
                return (index >= self.parameter).astype(float)
            case TermKind.DRIFT:
                cosines = np.cos(np.pi * (np.arange(n) + 0.5) / n)
                # cos kθ is a Chebyshev polynomial in cos θ, whose recurrence is much faster.
                return np.polynomial.chebyshev.chebvander(cosines, int(self.parameter))[:, 1:]
            case TermKind.CYCLE:
                angles = 2 * np.pi * self.parameter * index
                return np.hstack([np.cos(angles), np.sin(angles)])


def build_design(terms: list[Term], fixed_columns: Array) -> Array:
    """Return `fixed_columns`, of shape (n, count), followed by the regressors of `terms`."""
    return np.hstack([fixed_columns, *(term.build_columns(len(fixed_columns)) for term in terms)])


def screen_row_order(data: Array) -> Array:
    """Return False for each data set whose order shows neither structure nor autocorrelation.

    This lenient test spares most independent data the cost of `find_mean_structure`.

    Args:
        data: Centred, complete data sets of shape (replicate_count, n, p).
    """
    _, n, p = data.shape
    scatter = data.mT @ data
    scatter[:, range(p), range(p)] *= 1 + 1e-10  # collinear variables are diagnosed elsewhere
    whitened = (np.linalg.inv(np.linalg.cholesky(scatter)) @ data.mT).astype(np.float32)
    spectrum = fft.rfft(whitened)
    power = _sum_squares(spectrum) * (2 / n)
    # The difference of two neighbours approximates the ordinate half way between them.
    midpoint_power = _sum_squares(np.diff(spectrum)) / n
    peak = np.maximum(power.max(axis=1), midpoint_power.max(axis=1))
    log_p = _compute_log_p(peak, 2, p, n - 1) + log(n)

    lengths = np.arange(1, n)
    shifts = _sum_squares(whitened.cumsum(axis=2)[..., :-1]) * n / (lengths * (n - lengths))
    shift = shifts[:, MIN_SEGMENT_LENGTH - 1 : n - MIN_SEGMENT_LENGTH].max(axis=1, initial=0)
    log_p = np.minimum(log_p, _compute_log_p(shift, 1, p, n - 1) + _compute_log_shift_count(n))
    frequency_counts = 2 ** np.arange(max(1, int(np.log2(n / 8))))
    low_power = power.cumsum(axis=1)[:, frequency_counts]
    drift_log_p = _compute_log_p(low_power, 2 * frequency_counts, p, n - 1).min(axis=1)
    log_p = np.minimum(log_p, drift_log_p + log(len(frequency_counts)))

    lags = np.arange(1, min(MAX_ORDER, n // MIN_OBSERVATIONS_PER_LAG) + 1)
    autocorrelations = fft.irfft(power, n)[:, lags] * n / (2 * p) + 1 / n
    box_pierce = n * p * (autocorrelations**2).cumsum(axis=1)
    is_autocorrelated = (box_pierce > lags * (log(n * p) - 1)).any(axis=1)
    return is_autocorrelated | (log_p < log(SCREENING_ALPHA))


def find_mean_structure(data: Array, fixed_columns: Array) -> list[Term]:
    """Select terms by forward selection and then backward elimination.

    Args:
        data: Complete observations in time order, of shape (n, p).
        fixed_columns: Regressors that are always included, of shape (n, count).
    """
    n, p = data.shape
    fixed_columns = np.hstack([np.ones((n, 1)), fixed_columns])
    max_df = int(MAX_DF_FRACTION * (n - p - fixed_columns.shape[1]))
    terms: list[Term] = []
    for _ in range(MAX_TERM_COUNT):
        design = build_design(terms, fixed_columns)
        available_df = max_df - (design.shape[1] - fixed_columns.shape[1])
        fit = _fit_regression(data, design)
        if not fit.residuals.shape[1]:
            break
        log_alpha = log(FURTHER_TERM_ALPHA if terms else FIRST_TERM_ALPHA)
        candidates = [
            candidate
            for candidate in _iter_candidates(fit, available_df)
            if candidate.log_p < log_alpha and candidate.term not in terms
        ]
        if not candidates:
            break
        if len(terms) < SPARSE_TERM_COUNT:
            best = min(candidates, key=lambda candidate: candidate.log_p / candidate.df).term
        else:
            best = min(candidates, key=lambda candidate: candidate.log_p).term
        if best.kind is TermKind.CYCLE:
            best = replace(best, parameter=_refine_frequency(fit, best.parameter))
        elif best.kind is TermKind.DRIFT:
            cosine_count = min(round(DRIFT_MARGIN * best.parameter), available_df)
            best = replace(best, parameter=cosine_count)
            terms = [term for term in terms if not best.includes(term)]
        terms.append(best)
    # Beside the cosines of a drift, the few degrees of freedom are not worth the refits.
    if len(terms) > 1 and all(term.kind is not TermKind.DRIFT for term in terms):
        terms = _eliminate_terms(data, terms, fixed_columns, fit.persistence)
    return terms


@dataclass(frozen=True)
class _Fit:
    """A regression with AR(1) errors, so that mere autocorrelation is not taken for structure.

    Attributes:
        persistence: The errors' autocorrelation.
        basis: An orthonormal basis of the filtered regressors, of shape (n, rank).
        residuals: An orthonormal basis of the filtered residuals, of shape (n, at most p).
    """

    persistence: float
    basis: Array
    residuals: Array

    def compute_log_p(self, explained: Array | float, df: Array | int) -> Array:
        n, p = self.residuals.shape
        return _compute_log_p(explained, df, p, n - self.basis.shape[1])

    def test_term(self, term: Term) -> float:
        """Return the log p-value of adding `term`, without adjustment for its selection."""
        columns = _filter_rows(term.build_columns(len(self.basis)), self.persistence)
        new_columns = subtract_projection(columns, self.basis)
        eigenvalues, eigenvectors = np.linalg.eigh(new_columns.T @ new_columns)
        is_new = eigenvalues > MIN_NEW_VARIANCE * (columns**2).sum(axis=0).mean()
        if not is_new.any():
            return 0
        products = self.residuals.T @ new_columns @ eigenvectors[:, is_new]
        explained = (products**2 / eigenvalues[is_new]).sum()
        return float(self.compute_log_p(explained, int(is_new.sum())))


@dataclass(frozen=True)
class _Candidate:
    """The best term of one kind, with its p-value after a Bonferroni adjustment."""

    term: Term
    log_p: float
    df: int = 1


def _fit_regression(data: Array, design: Array, persistence: float | None = None) -> _Fit:
    if persistence is None:
        residuals = subtract_projection(data, orthonormalise_columns(design))
        persistence = _estimate_persistence(orthonormalise_columns(residuals), design.shape[1])
    basis = orthonormalise_columns(_filter_rows(design, persistence))
    residuals = subtract_projection(_filter_rows(data, persistence), basis)
    return _Fit(persistence, basis, _limit_leverage(orthonormalise_columns(residuals), basis))


def _limit_leverage(residuals: Array, basis: Array) -> Array:
    """Shrink outlying rows, which a short segment between two shifts would otherwise fit."""
    n, p = residuals.shape
    max_leverage = special.chdtri(max(p, 1), OUTLIER_ALPHA / n) / (n - basis.shape[1])
    for _ in range(REFIT_COUNT):
        leverages = np.einsum("ij,ij->i", residuals, residuals)
        if leverages.max() <= max_leverage:
            break
        # Halving the limit anticipates that the next whitening enlarges the rows again.
        factors = np.where(
            leverages > max_leverage, np.sqrt(max_leverage / 2 / leverages.clip(1e-300)), 1
        )
        residuals = orthonormalise_columns(subtract_projection(residuals * factors[:, None], basis))
    return residuals


def _estimate_persistence(whitened: Array, regressor_count: int) -> float:
    """Return the maximum-likelihood AR(1) coefficient that all variables share, within [0, 1)."""
    n, p = whitened.shape
    products = whitened[1:].T @ whitened[:-1]
    autocorrelations = np.linalg.eigvalsh(products + products.T) / 2
    phi = 0.0
    for _ in range(REFIT_COUNT + 1 if p else 0):
        weights = 1 / (1 + phi * phi - 2 * phi * autocorrelations)
        phi = float(weights @ autocorrelations / weights.sum())
    # Each slowly varying regressor biases the estimate downward.
    return min(max(phi + (1 + phi) * regressor_count / n, 0), 1 - 1 / n)


def _iter_candidates(fit: _Fit, available_df: int) -> Iterator[_Candidate]:
    if available_df >= 1:
        yield _Candidate(Term(TermKind.TREND), fit.test_term(Term(TermKind.TREND)))
        yield _find_shift(fit)
    if available_df >= 2:
        yield from _find_cycle(fit)
    if available_df >= 2 and fit.persistence < MAX_DRIFT_PERSISTENCE:
        yield from _find_drift(fit, available_df)


def _find_shift(fit: _Fit) -> _Candidate:
    n, phi = len(fit.basis), fit.persistence

    def compute_explained(columns: Array) -> Array:
        """A filtered step is 1 at its first observation, and 1 - phi from then on."""
        products = phi * columns + (1 - phi) * columns[::-1].cumsum(axis=0)[::-1]
        return np.einsum("ij,ij->i", products, products)

    squared_norms = 1 + (1 - phi) ** 2 * np.arange(n)[::-1]
    new_variances = squared_norms - compute_explained(fit.basis)
    is_allowed = new_variances > MIN_NEW_VARIANCE * squared_norms
    is_allowed[:MIN_SEGMENT_LENGTH] = is_allowed[n - MIN_SEGMENT_LENGTH + 1 :] = False
    explained = compute_explained(fit.residuals) / np.where(is_allowed, new_variances, np.inf)
    start = int(explained.argmax())
    # In a persistent series, the filtered steps are nearly independent of each other.
    log_test_count = (1 - phi) * _compute_log_shift_count(n) + phi * log(n)
    log_p = float(fit.compute_log_p(explained[start], 1)) + log_test_count
    return _Candidate(Term(TermKind.SHIFT, start), log_p)


def _find_cycle(fit: _Fit) -> Iterator[_Candidate]:
    n, p = fit.residuals.shape
    length = 2 * fft.next_fast_len(n, real=True)
    power = _sum_squares(fft.rfft(fit.residuals.T.astype(np.float32), length)) * (2 / n)
    power[-1] /= 2  # there is no sine at the Nyquist frequency
    first = 2 * MIN_CYCLE_COUNT
    if len(power) <= first:
        return
    peak = first + int(power[first:].argmax())
    # A broad peak, as a band-pass filter leaves, is autocorrelation and not a cycle.
    window = np.sort(power[max(1, peak - 2 * PEAK_WINDOW) : peak + 2 * PEAK_WINDOW + 1])
    background = max(1, window[len(window) // 2] * n / (2 * p))
    log_p = float(fit.compute_log_p(power[peak] / background, 2)) + log(n)
    yield _Candidate(Term(TermKind.CYCLE, peak / length), log_p, df=2)


def _refine_frequency(fit: _Fit, frequency: float) -> float:
    """Maximise the periodogram near `frequency`, by successive parabolic interpolation."""
    n = len(fit.residuals)
    for spacing in (0.25 / n, 0.05 / n):
        angles = 2 * np.pi * np.outer(frequency + spacing * np.arange(-1, 2), np.arange(n))
        products = np.hstack([np.cos(angles) @ fit.residuals, np.sin(angles) @ fit.residuals])
        below, centre, above = (products**2).sum(axis=1)
        if (curvature := 2 * centre - below - above) > 0:
            frequency += spacing * np.clip((above - below) / (2 * curvature), -2, 2)
    return float(min(frequency, 1 - frequency))


def _find_drift(fit: _Fit, available_df: int) -> Iterator[_Candidate]:
    counts = np.array([count for count in DRIFT_COSINE_COUNTS if count <= available_df])
    columns = np.hstack([fit.basis, fit.residuals]).T
    coefficients = fft.dct(columns, norm="ortho")[:, 1 : counts[-1] + 1].T
    basis, residuals = np.hsplit(coefficients, [fit.basis.shape[1]])
    # The Cholesky factor orthogonalises each cosine to the regressors and to the slower cosines.
    root = np.linalg.cholesky((1 + MIN_NEW_VARIANCE) * np.eye(len(basis)) - basis @ basis.T)
    explained = (np.linalg.solve(root, residuals) ** 2).sum(axis=1).cumsum()[counts - 1]
    dfs = np.maximum((root.diagonal() ** 2 > 10 * MIN_NEW_VARIANCE).cumsum()[counts - 1], 1)
    log_p = fit.compute_log_p(explained, dfs) + log(len(counts))
    best = int(log_p.argmin())
    yield _Candidate(Term(TermKind.DRIFT, int(counts[best])), float(log_p[best]), int(dfs[best]))


def _eliminate_terms(
    data: Array, terms: list[Term], fixed_columns: Array, persistence: float
) -> list[Term]:
    """Drop each term that the later ones have made redundant."""
    n = len(data)
    for term in terms[:-1]:
        others = [other for other in terms if other != term]
        fit = _fit_regression(data, build_design(others, fixed_columns), persistence)
        if fit.test_term(term) + _compute_log_shift_count(n) > log(FURTHER_TERM_ALPHA):
            terms = others
    return terms


def _compute_log_p(explained: Array | float, df: Array | int, p: int, residual_df: int) -> Array:
    """Approximate the log p-value of Pillai's trace `explained`, for `df` regressors.

    It uses Bartlett's χ² statistic and the signed root of its deviance, which cannot underflow.
    """
    rank = np.minimum(df, p)
    log_wilks = rank * np.log(np.maximum(1 - explained / rank, 1e-15))
    ratio = np.maximum(-(residual_df - (p + df + 1) / 2) * log_wilks / (p * df), 1)
    return special.log_ndtr(-np.sqrt(p * df * (ratio - 1 - np.log(ratio))))


def _compute_log_shift_count(n: int) -> float:
    """Return the log of the number of independent tests that all shifts in white noise equal."""
    return log(5 * log(n))


def _filter_rows(values: Array, persistence: float) -> Array:
    """Apply the Prais-Winsten transformation, which whitens AR(1) errors and keeps every row."""
    first_row = np.sqrt(1 - persistence**2) * values[:1]
    return np.vstack([first_row, values[1:] - persistence * values[:-1]])


def _sum_squares(values: Array) -> Array:
    """Sum the squared moduli of an array of shape (..., p, length) over the p variables."""
    if np.iscomplexobj(values):
        squares = _sum_squares(np.ascontiguousarray(values).view(values.real.dtype))
        return squares[..., ::2] + squares[..., 1::2]
    return np.einsum("...ij,...ij->...j", values, values).astype(float)
