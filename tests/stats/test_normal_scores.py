import io
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from ggmstudy.components.models.generators import generate_table1
from ggmstudy.stats.normal_scores import compute_normal_scores
from ggmstudy.stats.pairs import scale_to_unit_variances
from ggmstudy.stats.polychoric import estimate_latent_correlation
from helpers import draw_gaussian_data, needs_r

CONCENTRATION = scale_to_unit_variances(generate_table1())
THRESHOLDS = [0.1, 0.8, 1.5]


def estimate_latent_matrix(data):
    scores = compute_normal_scores(data)
    latent, _ = estimate_latent_correlation(
        np.corrcoef(scores.values.T), scores.hermite_coefficients
    )
    return latent


@given(st.lists(st.integers(0, 5), min_size=3, max_size=30).filter(lambda x: len(set(x)) > 1))
def test_score_is_truncated_normal_mean(values):
    column = np.array(values, dtype=float)
    scores = compute_normal_scores(np.append(column, np.nan)[:, None]).values[:, 0]
    lower = stats.norm.ppf([np.mean(column < x) for x in column])
    upper = stats.norm.ppf([np.mean(column <= x) for x in column])
    np.testing.assert_allclose(scores, [*stats.truncnorm.mean(lower, upper), np.nan], atol=1e-9)


def test_latent_correlations_are_consistent_for_mixed_variable_types():
    data = draw_gaussian_data(CONCENTRATION, 300_000)
    data[:, :2] = np.searchsorted(THRESHOLDS, data[:, :2])
    data[:, 4] = data[:, 4] > 1
    data[:, 5] = data[:, 5].clip(0) ** 2
    expected = np.linalg.inv(CONCENTRATION)
    np.testing.assert_allclose(estimate_latent_matrix(data), expected, atol=0.008)


@needs_r
@pytest.mark.slow
def test_latent_correlations_match_qgraph_polychoric():
    data = np.searchsorted(THRESHOLDS, draw_gaussian_data(CONCENTRATION, 2000)).astype(float)
    script = "write(qgraph::cor_auto(read.table('stdin'), verbose=FALSE), '', ncolumns=7)"
    table = "\n".join(" ".join(f"{x:g}" for x in row) for row in data)
    output = subprocess.check_output(["Rscript", "-e", script], input=table, text=True)
    expected = np.loadtxt(io.StringIO(output))
    # The standard error of either estimator is about 0.025.
    np.testing.assert_allclose(estimate_latent_matrix(data), expected, atol=0.01)
