import numpy as np
import pytest
from scipy import signal

from ggmstudy.stats import time_series

COEFFICIENTS = np.array([0.5, -0.3])
NOISE = np.random.default_rng(0).normal(size=(3000, 10))
SERIES = signal.lfilter([1], [1, *-COEFFICIENTS], NOISE, axis=0)


def test_autoregression_recovers_order_and_coefficients():
    coefficients = time_series.fit_autoregression(SERIES)
    np.testing.assert_allclose(coefficients, COEFFICIENTS, atol=0.02)


def test_white_noise_has_order_zero():
    assert len(time_series.fit_autoregression(NOISE)) == 0


def test_innovations_equal_the_driving_noise():
    innovations = time_series.compute_innovations(SERIES, COEFFICIENTS)
    np.testing.assert_allclose(innovations, NOISE[2:], atol=1e-12)


def test_sample_sizes_match_ar1_formula():
    series = signal.lfilter([1], [1, -0.5], NOISE, axis=0)
    expected = (1 + 0.5**2) / (1 - 0.5**2)
    inflation = time_series.estimate_bartlett_inflation(series, np.eye(10))
    assert inflation.mean() == pytest.approx(expected, rel=0.03)
    size = time_series.estimate_spectral_sample_size(series)
    assert size == pytest.approx(len(series) / expected, rel=0.03)


def test_spectral_sample_size_counts_the_frequencies_of_a_band():
    spectrum = np.fft.rfft(NOISE, axis=0)
    spectrum[:100] = spectrum[400:] = 0
    size = time_series.estimate_spectral_sample_size(np.fft.irfft(spectrum, axis=0))
    assert size == pytest.approx(2 * 300, rel=0.03)


def test_regression_on_slow_cosines_is_not_taken_for_autocorrelation():
    cosines = np.cos(np.pi * np.outer(np.arange(3000) + 0.5, np.arange(200)) / 3000)
    residuals = NOISE - cosines @ np.linalg.lstsq(cosines, NOISE)[0]
    assert len(time_series.fit_autoregression(residuals)) > 0
    assert len(time_series.fit_autoregression(residuals, cosines[:, 1:])) == 0
