import numpy as np
import pytest

from ggmstudy.stats import sampling


@pytest.mark.parametrize("p", [2, 9, sampling.MIN_P_FOR_BLAS - 1, sampling.MIN_P_FOR_BLAS, 130])
@pytest.mark.parametrize("matrix_count", [1, 3])
def test_inverse_scatter_roots_match_general_solver(p, matrix_count):
    rng = np.random.default_rng(p)
    data = rng.standard_normal((matrix_count, 2 * p, p))
    roots = sampling.compute_lower_root(data.mT @ data)
    below_diagonal, diagonal = sampling.draw_bartlett_factors(p, p + 5, 3, rng, rng)
    factors = diagonal[:, None] * np.eye(p)
    factors[:, *np.tril_indices(p, -1)] = below_diagonal

    solutions = sampling.compute_inverse_scatter_roots(roots, below_diagonal, diagonal)

    np.testing.assert_allclose(solutions, np.linalg.solve(factors, roots), atol=1e-10)
