"""Baselines for one data set, each from the best-known library. The imports are lazy, so that as a
script it loads only what its task needs."""

import sys
from bisect import bisect_left
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg, stats
lazy import pandas as pd
lazy import pingouin
lazy from sklearn.linear_model import Lasso, lasso_path
lazy from statsmodels.stats.multitest import multipletests

MAX_T_DRAWS = 1000
# The defaults of `spike_slab`, whose slab has variance 1.
INCLUSION_PROBABILITY = 0.2
SPIKE_VARIANCE = 4e-4
# The defaults of `ggmstudy plan`.
ALPHA = 0.05
POWER = 0.8
QUADRATURE_POINTS = 200

type Estimator = Callable[[np.ndarray], np.ndarray]


def compute_p_values(r: np.ndarray, df: int) -> np.ndarray:
    return 2 * stats.t.sf(np.abs(r) * np.sqrt(df / (1 - r * r)), df)


def run_adjusted_t_test(
    data: np.ndarray, method: str, estimate_scatter: Estimator = lambda data: np.cov(data.T)
) -> Any:
    """Test every partial correlation, and adjust by one of statsmodels' methods."""
    n, p = data.shape
    k = np.linalg.inv(estimate_scatter(data))
    i, j = np.triu_indices(p, 1)
    return multipletests(
        compute_p_values(-k[i, j] / np.sqrt(k[i, i] * k[j, j]), n - p), method=method
    )


def run_max_t(data: np.ndarray) -> np.ndarray:
    n, p = data.shape
    i, j = np.triu_indices(p, 1)
    k = np.linalg.inv(np.cov(data.T))
    k /= np.sqrt(np.outer(k.diagonal(), k.diagonal()))
    root = np.linalg.cholesky(k)
    normals = np.random.default_rng(0).standard_normal((MAX_T_DRAWS, p, p))
    w = root @ ((normals + normals.mT) / np.sqrt(2)) @ root.T
    null_z = (w[:, i, j] - k[i, j] * (w[:, i, i] + w[:, j, j]) / 2) / (1 - k[i, j] ** 2)
    z = np.sqrt(n - p - 1) * np.abs(np.arctanh(k[i, j]))
    return (np.abs(null_z).max(axis=1)[:, None] >= z).mean(axis=0)


def fit_lasso_paths(data: np.ndarray) -> list[Any]:
    z = stats.zscore(data)
    return [lasso_path(np.delete(z, j, axis=1), z[:, j], eps=0.01) for j in range(z.shape[1])]


def fit_nodewise_lasso(data: np.ndarray) -> list[np.ndarray]:
    """Fit each node once, at a fixed penalty, without scaling or debiasing."""
    n, p = data.shape
    z = np.asfortranarray(stats.zscore(data))
    lasso = Lasso(np.sqrt(np.log(p) / n), fit_intercept=False)
    return [lasso.fit(np.delete(z, j, axis=1), z[:, j]).coef_ for j in range(p)]


def sample_spike_slab(data: np.ndarray, sweep_count: int) -> np.ndarray:
    """Run Wang's (2015) Gibbs sampler as it is usually written, in NumPy."""
    n, p = data.shape
    rng = np.random.default_rng(0)
    scatter = n * np.corrcoef(data.T)
    k = np.eye(p)
    covariance = np.eye(p)
    spike_odds_at_zero = (1 / INCLUSION_PROBABILITY - 1) / np.sqrt(SPIKE_VARIANCE)
    for _ in range(sweep_count):
        spike_odds = spike_odds_at_zero * np.exp(-(k**2) / 2 * (1 / SPIKE_VARIANCE - 1))
        variances = np.where(rng.random((p, p)) * (1 + spike_odds) < 1, 1, SPIKE_VARIANCE)
        for j in range(p):
            others = np.arange(p) != j
            weight = scatter[j, j] + 1
            cross_covariance = covariance[others, j]
            explained = np.outer(cross_covariance, cross_covariance) / covariance[j, j]
            inverse = covariance[np.ix_(others, others)] - explained
            root = linalg.cholesky(weight * inverse + np.diag(1 / variances[j, others]))
            whitened_mean = linalg.solve_triangular(root, -scatter[others, j], trans="T")
            column = linalg.solve_triangular(root, whitened_mean + rng.standard_normal(p - 1))
            residual = rng.gamma(n / 2 + 1, 2 / weight)
            solved = inverse @ column
            k[others, j] = k[j, others] = column
            k[j, j] = residual + column @ solved
            covariance[j, j] = 1 / residual
            covariance[np.ix_(others, others)] = inverse + np.outer(solved, solved) / residual
            covariance[others, j] = covariance[j, others] = -solved / residual
    return k


def select_with_pingouin(frame: pd.DataFrame) -> dict[str, np.ndarray]:
    n, p = frame.shape
    r = pingouin.pcorr(frame).to_numpy()[np.triu_indices(p, 1)]
    p_values = compute_p_values(r, n - p)
    selected, adjusted, *_ = multipletests(p_values, method="holm")
    return {
        "partial_correlation": r,
        "p_value": p_values,
        "adjusted_p": adjusted,
        "selected": selected,
    }


def find_sample_size(p: int, rho: float) -> int:
    """Bisect on Bonferroni's power, as a chi-square mixture of noncentral F distributions."""

    def has_power(df: int) -> bool:
        critical_value = stats.f.isf(ALPHA / (p * (p - 1) / 2), 1, df)
        chi_squares = stats.chi2.ppf(
            (np.arange(QUADRATURE_POINTS) + 0.5) / QUADRATURE_POINTS, df + 1
        )
        noncentralities = chi_squares * rho**2 / (1 - rho**2)
        return bool(stats.ncf.sf(critical_value, 1, df, noncentralities).mean() >= POWER)

    return p + bisect_left(range(2**20), True, lo=1, key=has_power)


def main(arguments: list[str]) -> None:
    match arguments:
        case ["plan", p, rho]:
            print(find_sample_size(int(p), float(rho)))
        case ["lassos", path]:
            fit_nodewise_lasso(np.loadtxt(path, delimiter=",", skiprows=1))
        case ["select", path]:
            frame = pd.read_csv(path)
            a, b = (frame.columns[indices] for indices in np.triu_indices(frame.shape[1], 1))
            edges = pd.DataFrame({"a": a, "b": b, **select_with_pingouin(frame)})
            edges.to_csv("baseline_edges.csv", index=False)
        case _:
            sys.exit(f"Unknown arguments: {arguments}")


if __name__ == "__main__":
    main(sys.argv[1:])
