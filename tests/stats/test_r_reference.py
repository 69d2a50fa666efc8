"""Comparisons with stored results from R, which need neither R nor any data file.

The values are from R 4.2.2 with qgraph 1.9.3, glasso 1.11, corpcor 1.6.10 and lavaan 0.6.14. In the
R calls, `x` is `generate_data()` written with 17 significant digits, and `pairs(m)` is
`m[lower.tri(m)]`.
"""

import numpy as np
import pytest

from ggmstudy.stats import multiple_testing, penalised
from ggmstudy.stats.multiple_testing import adjust_bh, adjust_by, adjust_hochberg
from ggmstudy.stats.normal_scores import compute_normal_scores
from ggmstudy.stats.p_values import compute_t_log_p
from ggmstudy.stats.pairs import compute_correlation, compute_partial_correlations, to_pairs
from ggmstudy.stats.polychoric import estimate_latent_correlation
from ggmstudy.stats.shrinkage import (
    compute_shrunk_partial_correlations,
    estimate_shrinkage_intensity,
)

N = 200
P = 5
ROUNDING_TOLERANCE = 1e-12  # for closed-form results

UNADJUSTED_P_VALUES = [0.012, 0.3, 0.0004, 0.041, 0.012, 0.9, 0.035, 0.008]
# p.adjust(UNADJUSTED_P_VALUES, method)
R_ADJUSTED_P_VALUES = {
    "holm": [0.072, 0.6, 0.0032, 0.14, 0.072, 0.9, 0.14, 0.056],
    "hochberg": [0.06, 0.6, 0.0032, 0.123, 0.06, 0.9, 0.123, 0.056],
    "BH": [
        0.024,
        0.342857142857143,
        0.0032,
        0.0546666666666667,
        0.024,
        0.9,
        0.0546666666666667,
        0.024,
    ],
    "BY": [
        0.0652285714285714,
        0.931836734693878,
        0.00869714285714286,
        0.14857619047619,
        0.0652285714285714,
        1,
        0.14857619047619,
        0.0652285714285714,
    ],
}
# pairs(-cov2cor(solve(cor(x))))
R_PARTIAL_CORRELATIONS = [
    0.4021069464554,
    -0.0288920449417774,
    0.0641435455035886,
    -0.0179048219304784,
    0.464174869753462,
    -0.059255982277502,
    -0.0367572447175455,
    0.38583332882789,
    0.014987135280555,
    0.298846838338473,
]
# combn(5, 2, function(k) coef(summary(lm(x[, k[1]] ~ x[, k[2]] + x[, -k])))[2, 4])
R_P_VALUES = [
    4.71205640293883e-09,
    0.686931527884604,
    0.370524750973849,
    0.802798542043708,
    6.41293775370779e-12,
    0.408162407170765,
    0.608089336209026,
    2.15224120617694e-08,
    0.834426725289255,
    1.9926467329602e-05,
]
# pairs(qgraph::EBICglasso(cor(x), 200, gamma = 0.5))
R_EBIC_GLASSO = [
    0.347540296742391,
    0,
    0,
    0,
    0.396001339173673,
    0,
    0,
    0.325310449692868,
    0,
    0.240024454358044,
]
# corpcor::estimate.lambda(x)
R_SHRINKAGE_INTENSITY = 0.0601387791760191
# pairs(corpcor::pcor.shrink(x))
R_SHRUNK_PARTIAL_CORRELATIONS = [
    0.376115328983989,
    -0.00872241992052286,
    0.0574597254044069,
    -0.0167788004281366,
    0.432155762311038,
    -0.0385784024756,
    -0.0353322440636437,
    0.359701189606454,
    0.0212444567691273,
    0.281452275799811,
]
# d <- as.data.frame((x > 0.5) + 0); pairs(lavaan::lavCor(d, ordered = names(d)))
R_TETRACHORIC = [
    0.394366205128591,
    0.233525830096714,
    0.225513685714915,
    0.00961125290866804,
    0.474196313608856,
    0.257675209549887,
    0.0488231068192589,
    0.481150563755909,
    0.0730674762028486,
    0.319123948152781,
]
# d <- as.data.frame(matrix(findInterval(x, c(-1, 0, 1)), 200))
# pairs(lavaan::lavCor(d, ordered = names(d)))
R_POLYCHORIC = [
    0.472862825892704,
    0.19372214286142,
    0.132221451562526,
    0.0024605290076823,
    0.561284748629342,
    0.256155305096936,
    0.0687514739972684,
    0.452695996722857,
    0.0873435337185512,
    0.318049706815958,
]


def generate_data():
    """Return Gaussian data on a chain graph. NumPy guarantees the stream of `RandomState`."""
    data = np.random.RandomState(2017).standard_normal((N, P))
    for column in range(1, P):
        data[:, column] += 0.5 * data[:, column - 1]
    return data


def estimate_latent_pairs(categories):
    scores = compute_normal_scores(categories.astype(float))
    latent, _ = estimate_latent_correlation(
        compute_correlation(scores.values), scores.hermite_coefficients
    )
    return to_pairs(latent)


def test_generated_data_match_the_input_of_r():
    data = generate_data()
    assert data[0, 0] == pytest.approx(-1.0229452878080538, abs=ROUNDING_TOLERANCE)
    assert data.sum() == pytest.approx(-36.64115420982665, abs=1e-10)


@pytest.mark.parametrize(
    ("method", "adjust"),
    [
        ("holm", multiple_testing.adjust_holm),
        ("hochberg", adjust_hochberg),
        ("BH", adjust_bh),
        ("BY", adjust_by),
    ],
)
def test_adjustment_matches_p_adjust(method, adjust):
    (adjusted,) = adjust(np.array([UNADJUSTED_P_VALUES]))
    np.testing.assert_allclose(adjusted, R_ADJUSTED_P_VALUES[method], rtol=ROUNDING_TOLERANCE)


def test_partial_correlations_and_p_values_match_lm():
    r = compute_partial_correlations(np.linalg.inv(compute_correlation(generate_data())))
    np.testing.assert_allclose(r, R_PARTIAL_CORRELATIONS, rtol=0, atol=ROUNDING_TOLERANCE)
    # This is the documented accuracy of `compute_t_log_p`.
    np.testing.assert_allclose(np.exp(compute_t_log_p(r, N - P)), R_P_VALUES, rtol=1e-9)


def test_ebic_glasso_matches_qgraph():
    concentration = penalised.fit_ebic_glasso(compute_correlation(generate_data()), N, gamma=0.5)
    r = compute_partial_correlations(concentration)
    np.testing.assert_array_equal(r != 0, np.array(R_EBIC_GLASSO) != 0)
    # Each of the two solvers stops at a change of 1e-4.
    np.testing.assert_allclose(r, R_EBIC_GLASSO, rtol=0, atol=2e-4)


def test_shrinkage_matches_corpcor():
    data = generate_data()
    correlation = compute_correlation(data)
    intensity = estimate_shrinkage_intensity(data, correlation)
    r = compute_shrunk_partial_correlations(correlation, intensity)
    assert intensity == pytest.approx(R_SHRINKAGE_INTENSITY, abs=ROUNDING_TOLERANCE)
    np.testing.assert_allclose(r, R_SHRUNK_PARTIAL_CORRELATIONS, rtol=0, atol=ROUNDING_TOLERANCE)


def test_tetrachoric_correlations_match_lavaan():
    # For binary variables, the moment estimator equals the maximum-likelihood estimator. lavaan
    # stops at a relative change of 1e-10 in the likelihood, which is of order 1e-5 in ρ.
    estimates = estimate_latent_pairs(generate_data() > 0.5)
    np.testing.assert_allclose(estimates, R_TETRACHORIC, rtol=0, atol=1e-4)


def test_polychoric_correlations_match_lavaan():
    # With four categories the estimators differ, so allow 0.4 of their standard error of 0.075.
    estimates = estimate_latent_pairs(np.digitize(generate_data(), [-1, 0, 1]))
    np.testing.assert_allclose(estimates, R_POLYCHORIC, rtol=0, atol=0.03)
