from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ggmstudy import StudyError, select
from ggmstudy.components.models.generators import generate_table1
from ggmstudy.stats.pairs import to_pairs
from helpers import SHARED, draw_gaussian_data, needs_shared, run_builtin

BIVARIATE_DATA = draw_gaussian_data(np.array([[1, -0.4], [-0.4, 1]]), 25, seed=3)


class GridPosterior(NamedTuple):
    off_diagonal: np.ndarray
    rho: np.ndarray
    mass: np.ndarray


def compute_grid_posterior(data, compute_log_prior):
    """Evaluate the posterior of the concentration matrix [[a, k], [k, b]] on a grid."""
    r = np.corrcoef(data.T)[0, 1]
    diagonal = np.linspace(0.02, 5, 110)
    a, b, k = np.meshgrid(diagonal, diagonal, np.linspace(-3, 3, 601), sparse=True)
    determinant = np.maximum(a * b - k * k, 1e-300)
    log_likelihood = len(data) / 2 * (np.log(determinant) - a - b - 2 * r * k)
    mass = np.exp(log_likelihood + compute_log_prior(a, b, k))
    return GridPosterior(off_diagonal=k, rho=-k / np.sqrt(a * b), mass=mass / mass.sum())


@pytest.mark.slow
def test_spike_slab_matches_quadrature():
    def compute_slab_density(k):
        return 0.3 * stats.norm.pdf(k, 0, 1)

    def compute_mixture_density(k):
        return compute_slab_density(k) + 0.7 * stats.norm.pdf(k, 0, 0.05)

    k, rho, mass = compute_grid_posterior(
        BIVARIATE_DATA, lambda a, b, k: np.log(compute_mixture_density(k)) - (a + b) / 2
    )
    inclusion_probability = (mass * compute_slab_density(k) / compute_mixture_density(k)).sum()
    result = run_builtin("spike_slab", BIVARIATE_DATA, inclusion=0.3, spike=0.05**2, sweeps=100_000)
    assert 0.1 < inclusion_probability < 0.9
    assert result.scores[0, 0] == pytest.approx(inclusion_probability, abs=0.01)
    assert result.weights[0, 0] == pytest.approx((mass * rho).sum(), abs=0.005)


@pytest.mark.slow
def test_bayes_lasso_matches_quadrature():
    # The prior is λ³ exp(-λ |K|₁ / 2), integrated over λ ~ Gamma(1, 0.01).
    _, rho, mass = compute_grid_posterior(
        BIVARIATE_DATA, lambda a, b, k: -4 * np.log(0.01 + (a + b) / 2 + np.abs(k))
    )
    mean = (mass * rho).sum()
    standard_deviation = np.sqrt((mass * (rho - mean) ** 2).sum())
    result = run_builtin("bayes_lasso", BIVARIATE_DATA, sweeps=100_000)
    assert result.weights[0, 0] == pytest.approx(mean, abs=0.005)
    assert result.scores[0, 0] == pytest.approx(abs(mean) / standard_deviation, rel=0.02)


@needs_shared
@pytest.mark.parametrize("seed", range(3))
def test_spike_slab_matches_ssgraph(seed):
    data = pd.read_csv(SHARED / "reference/wide/random_n100_p25_data.csv")
    expected = pd.read_csv(SHARED / "reference/wide/random_n100_p25_ssgraph.csv").inclusion
    errors = np.abs(run_builtin("spike_slab", data, seed).scores[0] - expected)
    assert errors.max() < 0.1
    assert errors.mean() < 0.01


@pytest.mark.parametrize("name", ["spike_slab", "bayes_lasso"])
def test_strong_edges_are_selected_at_any_scale(name):
    is_edge = to_pairs(generate_table1()) != 0
    data = draw_gaussian_data(generate_table1(), 1000)
    result = run_builtin(name, data)
    rescaled_result = run_builtin(name, data * 10.0 ** np.arange(-3, 4))
    assert result.scores[0, is_edge].min() > result.scores[0, ~is_edge].max()
    assert result.selection[0, is_edge].all()
    np.testing.assert_allclose(result.weights, rescaled_result.weights, atol=1e-6)


@pytest.mark.parametrize("name", ["spike_slab", "bayes_lasso"])
def test_unmixed_chains_give_failed_fit(name):
    data = draw_gaussian_data(generate_table1(), 30)
    assert run_builtin(name, data, sweeps=20).failed.all()
    assert not run_builtin(name, data).failed.any()
    with pytest.raises(StudyError, match=r"did not mix\. Try `params=\{'sweeps': 100\}`"):
        select(data, procedure=name, params={"sweeps": 20})
