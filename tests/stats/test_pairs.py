import numpy as np
import pytest

from ggmstudy.components.models.generators import generate_table1
from ggmstudy.stats.pairs import compute_partial_correlations


def test_partial_correlation_equals_conditional_correlation():
    concentration = generate_table1()
    covariance = np.linalg.inv(concentration)
    explained = covariance[:2, 2:] @ np.linalg.solve(covariance[2:, 2:], covariance[2:, :2])
    conditional = covariance[:2, :2] - explained
    expected = conditional[0, 1] / np.sqrt(conditional[0, 0] * conditional[1, 1])
    assert compute_partial_correlations(concentration)[0] == pytest.approx(expected)
