import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ggmstudy.components.models.generators import (
    generate_cholesky,
    generate_dominant,
    generate_shifted,
    generate_sparse_factor,
)
from ggmstudy.stats.pairs import count_pairs, to_pairs


@pytest.mark.parametrize(
    "generate", [generate_sparse_factor, generate_cholesky, generate_shifted, generate_dominant]
)
@given(p=st.integers(2, 25), q=st.floats(0, 1), seed=st.integers(0, 10**6))
def test_matrix_is_positive_definite_with_requested_edge_count(generate, p, q, seed):
    matrix = generate(p, np.random.default_rng(seed), q)
    assert np.count_nonzero(to_pairs(matrix)) == round(q * count_pairs(p))
    np.testing.assert_array_equal(matrix, matrix.T)
    assert np.linalg.eigvalsh(matrix)[0] > 0
