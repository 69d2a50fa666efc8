"""Adjust data sets for covariates, autocorrelation and missing values, in that order."""

from dataclasses import dataclass, replace

import numpy as np

from ggmstudy.stats import time_series
from ggmstudy.stats.covariates import Covariates, compute_residuals
from ggmstudy.stats.missing_data import fit_gaussian_em
from ggmstudy.stats.pairs import Array, scale_to_unit_diagonal, to_pairs

MIN_RESIDUAL_SD = 1e-7  # of a standardised variable, regressed on the variables before it
MIN_FILTERED_DF = 4  # n - p
# A missing value makes `order` further innovations missing. The order is limited so that they are
# at most this fraction of all values.
MAX_LOST_FRACTION = 0.2
MIN_WHITENED_FRACTION = 0.8  # the effective sample size, relative to n, after a successful filter


@dataclass(frozen=True, kw_only=True)
class PreprocessedData:
    """Data sets of one shape, ready for an estimator. Arrays have a first axis for the replicates.

    Attributes:
        values: Standardised observations, with conditional means for missing values. A replicate
            has the shape (n, p), or (n - autoregression_order, p) after filtering.
        is_missing: Marks the values that are imputed, or is None if there are none.
        correlation: The estimated correlation matrices.
        concentration: Their inverses.
        effective_sample_size: The equivalent number of independent, complete observations. The
            second axis is over the pairs, or has length 1.
        autoregression_order: The order of the fitted autoregression, or 0 for independent data.
        is_filtered: True if `values` are the autoregression's innovations.
    """

    values: Array
    is_missing: Array | None
    correlation: Array
    concentration: Array
    effective_sample_size: Array
    autoregression_order: int = 0
    is_filtered: bool = False

    @property
    def incomplete_fractions(self) -> Array:
        """The fraction of each replicate's observations that have a missing value."""
        if self.is_missing is None:
            return np.zeros(len(self.values))
        return self.is_missing.any(axis=2).mean(axis=1)


def preprocess_data(
    data: Array,
    covariates: Covariates | None,
    is_series: bool = False,
    allow_filtering: bool = True,
) -> PreprocessedData:
    """Run the three adjustments.

    Args:
        data: Observations or normal scores of shape (replicate_count, n, p), with NaN for missing
            values.
        covariates: The variables to condition on, if any.
        is_series: Whether to model autocorrelation. It requires a single replicate.
        allow_filtering: If True, an autocorrelated series is replaced by its innovations. In either
            case, the dependence that remains reduces the effective sample size.

    Raises:
        LinAlgError: If a correlation matrix is numerically singular.
    """
    values, covariate_df = remove_covariates(data, covariates)
    if not is_series:
        return impute_missing_values(values, covariate_df)
    (series,) = values
    innovations, order = filter_series(series, covariates, covariate_df, allow_filtering)
    if not order:
        return impute_missing_values(values, covariate_df)
    is_filtered = len(innovations) < len(series)
    # If the gaps allow a higher order, the BIC has found no dependence in AR(1) innovations.
    is_nearly_white = is_filtered and order == 1 and 2 * np.isnan(series).mean() < MAX_LOST_FRACTION
    result, fraction = _allow_for_dependence(innovations, covariate_df, is_nearly_white)
    if is_filtered and fraction < MIN_WHITENED_FRACTION:
        # No filter whitens a band-limited series, and trying to can concentrate its spectrum.
        unfiltered, unfiltered_fraction = _allow_for_dependence(series, covariate_df)
        if unfiltered_fraction > fraction:
            result, is_filtered = unfiltered, False
    return replace(result, autoregression_order=order, is_filtered=is_filtered)


def remove_covariates(data: Array, covariates: Covariates | None) -> tuple[Array, int]:
    """Return the residuals of (replicate_count, n, p) data, and the degrees of freedom used."""
    if covariates is None:
        return data, 0
    replicate_count, n, p = data.shape
    residuals, df = compute_residuals(data.transpose(1, 0, 2).reshape(n, -1), covariates)
    return np.ascontiguousarray(residuals.T).reshape(replicate_count, p, n).mT, df


def filter_series(
    series: Array, covariates: Covariates | None, covariate_df: int, allow_filtering: bool
) -> tuple[Array, int]:
    """Fit an autoregression to an (n, p) series of residuals, which may have gaps.

    Returns:
        Its innovations, or the series itself if it cannot be filtered, and the order.
    """
    n, p = series.shape
    missing_fraction = np.isnan(series).mean()
    max_order = min(time_series.MAX_ORDER, n - covariate_df - p - MIN_FILTERED_DF)
    if missing_fraction:
        max_order = min(max_order, int(MAX_LOST_FRACTION / missing_fraction))
    filled = time_series.interpolate_gaps(series)
    regressors = None if covariates is None else covariates.columns
    if not allow_filtering or max_order < 1:
        return series, len(time_series.fit_autoregression(filled, regressors))
    coefficients = time_series.fit_autoregression(filled, regressors, max_order)
    innovations = time_series.compute_innovations(series, coefficients)
    if np.count_nonzero(~np.isnan(innovations), axis=0).min() < p + MIN_FILTERED_DF:
        return series, len(coefficients)
    return innovations, len(coefficients)


def _allow_for_dependence(
    series: Array, covariate_df: int, is_nearly_white: bool = False
) -> tuple[PreprocessedData, float]:
    """Preprocess an (n, p) series, and return it with the median factor on its sample size."""
    result = impute_missing_values(series[None], covariate_df)
    (values,), (concentration,) = result.values, result.concentration
    fractions = 1 / time_series.estimate_bartlett_inflation(values, concentration)
    if not is_nearly_white:
        size = time_series.estimate_spectral_sample_size(values)
        fractions = np.minimum(fractions, size / (len(series) - covariate_df))
    result = replace(result, effective_sample_size=result.effective_sample_size * fractions)
    return result, float(np.median(fractions))


def impute_missing_values(data: Array, covariate_df: int) -> PreprocessedData:
    """Estimate the correlations of (replicate_count, n, p) data, by EM if values are missing."""
    replicate_count, n, _ = data.shape
    sample_size = np.full((replicate_count, 1), float(n - covariate_df))
    columns = np.ascontiguousarray(data.mT)
    means = columns.mean(axis=2, keepdims=True)
    is_missing = None
    if np.isnan(means).any():
        is_missing = np.isnan(data)
        fit = fit_gaussian_em(data)
        columns, covariance, information = fit.imputed.mT, fit.covariance, to_pairs(fit.information)
        # The information is exact to first order in the missing fraction. The exponent allows for
        # the second order.
        sample_size = sample_size * information ** (1 + is_missing.mean(axis=(1, 2))[:, None])
    else:
        columns = columns - means
        covariance = columns @ columns.mT / n
    columns /= np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))[..., None]
    correlation = scale_to_unit_diagonal(covariance)
    if not np.diagonal(np.linalg.cholesky(correlation), axis1=1, axis2=2).min() > MIN_RESIDUAL_SD:
        raise np.linalg.LinAlgError("A correlation matrix is numerically singular.")
    return PreprocessedData(
        values=columns.mT,
        is_missing=is_missing,
        correlation=correlation,
        concentration=np.linalg.inv(correlation),
        effective_sample_size=sample_size,
    )
