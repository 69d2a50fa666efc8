import numpy as np
from scipy import optimize, stats

from ggmstudy.components.models.generators import generate_table1
from ggmstudy.stats.missing_data import fit_gaussian_em
from ggmstudy.stats.pairs import scale_to_unit_variances
from helpers import draw_gaussian_data


def unpack_parameters(parameters):
    """Return the mean and covariance from three means and six entries of a Cholesky factor."""
    cholesky = np.zeros((3, 3))
    cholesky[np.tril_indices(3)] = parameters[3:]
    return parameters[:3], cholesky @ cholesky.T


def test_em_matches_direct_likelihood_maximisation():
    data = draw_gaussian_data(scale_to_unit_variances(generate_table1())[:3, :3], 400)
    data[data[:, 0] > 0.5, 1] = np.nan
    data[::4, 2] = np.nan
    is_observed = ~np.isnan(data)

    def compute_negative_log_likelihood(parameters):
        mean, covariance = unpack_parameters(parameters)
        log_likelihood = 0
        for pattern in np.unique(is_observed, axis=0):
            values = data[(is_observed == pattern).all(axis=1)][:, pattern]
            marginal = stats.multivariate_normal(mean[pattern], covariance[pattern][:, pattern])
            log_likelihood += marginal.logpdf(values).sum()
        return -log_likelihood

    optimum = optimize.minimize(compute_negative_log_likelihood, [0, 0, 0, 1, 0, 1, 0, 0, 1])
    _, expected = unpack_parameters(optimum.x)
    np.testing.assert_allclose(fit_gaussian_em(data).covariance, expected, atol=0.005)


def test_fit_does_not_depend_on_the_other_data_sets():
    rng = np.random.default_rng(0)
    datasets = rng.normal(size=(3, 80, 6)).cumsum(axis=2)
    datasets[rng.random(datasets.shape) < np.array([0.02, 0.2, 0.4])[:, None, None]] = np.nan
    expected = [fit_gaussian_em(data).covariance for data in datasets]
    np.testing.assert_allclose(fit_gaussian_em(datasets).covariance, expected)
