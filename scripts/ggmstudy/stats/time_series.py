"""The dependence between consecutive observations of one data set: filters and sample sizes."""

from math import log
from operator import mul

import numpy as np
from scipy import fft

from ggmstudy.stats.pairs import Array, to_pairs

MAX_ORDER = 8
MIN_OBSERVATIONS_PER_LAG = 10
REFIT_COUNT = 3
LEAKAGE_ALLOWANCE = 6  # the frequencies by which leakage widens a narrow band
MIN_BARTLETT_Z = 2
RANK_TOLERANCE = 1e-12  # for an eigenvalue of a scatter matrix, relative to the largest


def fit_autoregression(
    data: Array, regressors: Array | None = None, max_order: int = MAX_ORDER
) -> Array:
    """Fit one autoregressive model to all the variables, and select its order by the BIC.

    Args:
        data: Centred, complete observations in time order, of shape (n, p).
        regressors: The columns, besides the intercept, of which `data` are residuals.
        max_order: The largest order to consider.

    Returns:
        The coefficients of lags 1 to `order`, of shape (order,). The order is 0 if the observations
        are not autocorrelated.
    """
    n, p = data.shape
    whitened = orthonormalise_columns(data)
    biases = _compute_residual_biases(regressors, n, min(max_order, n // MIN_OBSERVATIONS_PER_LAG))
    coefficients = _solve_yule_walker(whitened, biases)
    if len(coefficients) and whitened.shape[1] > 1:
        # Autocorrelation along a single direction does not affect the edge tests, whereas
        # filtering would. So refit without the most autocorrelated direction.
        lag_one_products = whitened[1:].T @ whitened[:-1] * np.sign(coefficients[0])
        _, directions = np.linalg.eigh(lag_one_products + lag_one_products.T)
        if not len(_solve_yule_walker(whitened @ directions[:, :-1], biases)):
            return np.empty(0)
    # Whitening by the series' covariance masks some autocorrelation, so use the innovations'.
    for _ in range(REFIT_COUNT):
        if not 0 < len(coefficients) < n - p - 3:
            break
        innovations = compute_innovations(whitened, coefficients)
        root = np.linalg.cholesky(innovations.T @ innovations)
        coefficients = _solve_yule_walker(whitened @ np.linalg.inv(root).T, biases)
    return coefficients


def compute_innovations(data: Array, coefficients: Array) -> Array:
    """Return the one-step prediction errors of (n, p) observations, of shape (n - order, p).

    An error is NaN if any value that it depends on is.
    """
    order = len(coefficients)
    predictions = sum(
        coefficient * data[order - lag : -lag] for lag, coefficient in enumerate(coefficients, 1)
    )
    return data[order:] - predictions


def interpolate_gaps(data: Array) -> Array:
    """Centre an (n, p) series, and predict each missing value from its neighbours in time.

    The prediction is exact for an isolated gap in an AR(1) series. In white noise it is the mean.
    """
    is_missing = np.isnan(data)
    if not is_missing.any():
        return data - data.mean(axis=0)
    filled = data - np.nanmean(data, axis=0)
    for column in np.flatnonzero(is_missing.any(axis=0)):
        values, is_gap = filled[:, column], is_missing[:, column]
        half_squared_steps = np.diff(values) ** 2 / 2
        half_squared_steps = half_squared_steps[~np.isnan(half_squared_steps)]
        phi = 1 - half_squared_steps.mean() / np.nanvar(values) if half_squared_steps.size else 0
        line = np.interp(np.flatnonzero(is_gap), np.flatnonzero(~is_gap), values[~is_gap])
        values[is_gap] = 2 * phi / (1 + phi * phi) * line
    return filled


def estimate_spectral_sample_size(data: Array) -> float:
    """Return the number of independent observations that a centred (n, p) series is worth.

    If all variables have the spectrum f, it is n mean(f)² / mean(f²). The products of different
    whitened variables' periodograms estimate f² without smoothing.
    """
    n, p = data.shape
    whitened = orthonormalise_columns(data).T.astype(np.float32, order="C")
    fourier = fft.fft(whitened, norm="ortho")
    # Leakage smooths the periodograms, and so overstates the size. The cosine transform leaks less
    # from a persistent series, and Hartley's from a series that was filtered by the FFT.
    transforms = fft.dct(whitened, norm="ortho"), fourier.real - fourier.imag
    size = p * (p - 1) / max(_sum_cross_products(values**2) for values in transforms)
    return max(size - LEAKAGE_ALLOWANCE * (1 - size / n), 1)


def estimate_bartlett_inflation(data: Array, concentration: Array) -> Array:
    """Return 1 + 2 Σ ρ_ik ρ_jk for each pair, from the autocorrelations of its own residuals.

    The factor is 1 where the sum is not significantly positive.

    Args:
        data: Centred, complete observations in time order, of shape (n, p).
        concentration: The inverse of their covariance matrix, of shape (p, p).
    """
    residuals = concentration @ data.T
    lags = range(1, max(1, min(MAX_ORDER, len(data) // MIN_OBSERVATIONS_PER_LAG)) + 1)
    rho = np.array([np.vecdot(residuals[:, lag:], residuals[:, :-lag]) for lag in lags])
    rho /= np.vecdot(residuals, residuals)
    sums = to_pairs(rho.T @ rho)
    standard_error = np.sqrt(len(lags)) / len(data)  # in white noise
    return np.where(sums > MIN_BARTLETT_Z * standard_error, 1 + 2 * sums, 1)


def orthonormalise_columns(data: Array) -> Array:
    """Return an orthonormal basis, of shape (n, rank), of the columns of an (n, p) array."""
    scatter = data.T @ data
    scale = 1 / np.sqrt(np.maximum(scatter.diagonal(), np.finfo(float).tiny))
    eigenvalues, eigenvectors = np.linalg.eigh(scale[:, None] * scatter * scale)
    is_used = eigenvalues > RANK_TOLERANCE * eigenvalues[-1]
    return data @ (scale[:, None] * eigenvectors[:, is_used] / np.sqrt(eigenvalues[is_used]))


def subtract_projection(values: Array, basis: Array) -> Array:
    """Return the residuals of `values` after regression on the orthonormal columns of `basis`."""
    return values - basis @ (basis.T @ values)


def _sum_cross_products(power: Array) -> float:
    return float((power.sum(axis=0) ** 2).sum() - (power * power).sum())


def _compute_residual_biases(regressors: Array | None, n: int, lag_count: int) -> list[float]:
    """Return the expected autocorrelations of white noise after regression, from lag 1 onward."""
    if regressors is None or not regressors.shape[1]:
        return [-1 / n] * lag_count
    basis = orthonormalise_columns(np.hstack([np.ones((n, 1)), regressors]))
    residual_df = n - basis.shape[1]
    return [
        -float(np.vdot(basis[lag:], basis[:-lag])) / residual_df for lag in range(1, lag_count + 1)
    ]


def _solve_yule_walker(whitened: Array, biases: list[float]) -> Array:
    """Run Levinson's recursion on the pooled autocorrelations, and return the fit of least BIC.

    It uses Python floats, because at MAX_ORDER lags NumPy's call overhead would dominate.
    """
    n, p = whitened.shape
    values = whitened.ravel()
    lags = range(1, len(biases) + 1)
    sum_of_squares = float(values @ values)
    autocorrelations = [
        float(values[lag * p :] @ values[: -lag * p]) / sum_of_squares - biases[lag - 1]
        for lag in lags
    ]
    coefficients: list[float] = []
    innovation_variance = 1.0
    best_coefficients: list[float] = []
    best_bic = 0.0
    for lag in lags:
        predicted = sum(map(mul, coefficients[::-1], autocorrelations, strict=False))
        reflection = (autocorrelations[lag - 1] - predicted) / innovation_variance
        if not abs(reflection) < 1:
            break
        coefficients = [
            forward - reflection * backward
            for forward, backward in zip(coefficients, coefficients[::-1], strict=True)
        ]
        coefficients.append(reflection)
        innovation_variance *= 1 - reflection**2
        bic = n * p * log(innovation_variance) + lag * log(n * p)
        if bic < best_bic:
            best_coefficients = coefficients
            best_bic = bic
    return np.array(best_coefficients)
