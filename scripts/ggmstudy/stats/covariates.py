"""Linear adjustment of one data set for covariates."""

from dataclasses import dataclass

import numpy as np

from ggmstudy.stats.pairs import Array

IMPUTATION_ITERATIONS = 30
RANK_TOLERANCE = 1e-8  # for the singular values of covariates that are scaled to unit norm


@dataclass(frozen=True)
class Covariates:
    """The variables to condition on.

    Attributes:
        groups: The factor with the most categories, as consecutive integer codes from 0, of shape
            (n,). It is removed by subtracting group means, so it needs no indicator columns.
        columns: All other covariates, of shape (n, covariate_count).
    """

    groups: Array
    columns: Array

    def select_rows(self, rows: Array) -> Covariates:
        """Return the covariates of the observations that the mask or indices `rows` select."""
        _, groups = np.unique(self.groups[rows], return_inverse=True)
        return Covariates(groups=groups, columns=self.columns[rows])


def compute_residuals(data: Array, covariates: Covariates) -> tuple[Array, int]:
    """Regress each variable on the covariates by least squares.

    Args:
        data: Observations of shape (n, p), with NaN for missing values.
        covariates: The covariates of those observations.

    Returns:
        The residuals, of shape (n, p) and NaN where `data` is, and the degrees of freedom that the
        covariates use beyond the intercept.
    """
    order = np.argsort(covariates.groups, kind="stable")
    group_sizes = np.bincount(covariates.groups)

    def subtract_group_means(values: Array) -> Array:
        sums = np.add.reduceat(values[order], np.cumsum(group_sizes) - group_sizes)
        return values - (sums / group_sizes[:, None])[covariates.groups]

    basis = np.empty((len(data), 0))
    if covariates.columns.shape[1]:
        norms = np.linalg.norm(covariates.columns - covariates.columns.mean(axis=0), axis=0)
        design = subtract_group_means(covariates.columns) / np.fmax(norms, 1e-300)
        basis, singular_values, _ = np.linalg.svd(design, full_matrices=False)
        basis = basis[:, singular_values > RANK_TOLERANCE]

    is_missing = np.isnan(data)
    imputed = np.where(is_missing, np.nanmean(data, axis=0), data)
    for _ in range(IMPUTATION_ITERATIONS if is_missing.any() else 1):
        residuals = subtract_group_means(imputed)
        residuals -= basis @ (basis.T @ residuals)
        imputed = imputed - residuals * is_missing  # A missing value takes its fitted value.
    covariate_df = len(group_sizes) - 1 + basis.shape[1]
    return np.where(is_missing, np.nan, residuals), covariate_df
