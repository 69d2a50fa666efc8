"""Observations that are autocorrelated, filtered, clustered or incomplete."""

from functools import lru_cache
from math import ceil

import numpy as np
from numpy.random import Generator
from scipy import fft, signal, special, stats

from ggmstudy.components.distributions.elliptical import draw_gaussian
from ggmstudy.components.distributions.interface import DrawBatch, make_distribution
from ggmstudy.errors import StudyError
from ggmstudy.stats.pairs import Array


@make_distribution
def draw_serial(
    concentration: Array,
    n: int,
    size: int,
    rngs: list[Generator],
    persistence: float,
    draw_input: DrawBatch = draw_gaussian.batch,
) -> Array:
    """Draw a stationary AR(1) series whose lag-1 autocorrelation is `persistence`, in (-1, 1).

    The true graph is that of any single observation, and also that of the innovations.
    """
    innovations = draw_input(concentration, n, size, rngs)
    innovations[:, 1:] *= np.sqrt(1 - persistence**2)
    return signal.lfilter([1], [1, -persistence], innovations, axis=1)


@make_distribution
def draw_band_pass(
    concentration: Array,
    n: int,
    size: int,
    rngs: list[Generator],
    low: float,
    high: float,
    order: int,
    draw_input: DrawBatch = draw_gaussian.batch,
) -> Array:
    """Keep the frequencies from `low` to `high`, in cycles per observation, at the same variance.

    A Butterworth filter of `order` runs forward and backward over the finite series, as is usual
    for fMRI data. `order` 0 is the ideal filter, which sets the other Fourier coefficients to zero.

    Raises:
        StudyError: If `low` is not below `high`.
    """
    if low >= high:
        raise StudyError(f"`low` is {low:g}, but it must be less than `high`, which is {high:g}")
    data = draw_input(concentration, n, size, rngs)
    if order == 0:
        frequencies = fft.rfftfreq(n)[:, None]
        is_passed = (low <= frequencies) & (frequencies <= high)
        filtered = fft.irfft(fft.rfft(data, axis=1) * is_passed, n, axis=1)
        return filtered / np.sqrt(2 * (high - low))
    sections, gain = _design_band_pass(low, high, order)
    padding = min(n - 1, 3 * (2 * order + 1))  # SciPy's default, where the series is long enough
    return signal.sosfiltfilt(sections, data, axis=1, padlen=padding) / gain


@lru_cache(maxsize=8)
def _design_band_pass(low: float, high: float, order: int) -> tuple[Array, float]:
    """Return a Butterworth filter, and the standard deviation of unit noise after two passes."""
    sections = signal.butter(order, [low, high], "bandpass", output="sos", fs=1)
    _, response = signal.freqz_sos(sections, 4096)
    return sections, float(np.sqrt(np.mean(np.abs(response) ** 4)))


@make_distribution
def draw_grouped(
    concentration: Array,
    n: int,
    size: int,
    rngs: list[Generator],
    rows: int,
    fraction: float,
    draw_input: DrawBatch = draw_gaussian.batch,
) -> Array:
    """Draw `rows` consecutive observations per subject, with the intraclass correlation `fraction`.

    The subjects' means follow the same model, so the true graph holds within and between subjects.
    """
    subject_means = draw_gaussian.batch(concentration, ceil(n / rows), size, rngs[1:])
    between_subjects = subject_means.repeat(rows, axis=1)[:, :n]
    within_subjects = draw_input(concentration, n, size, rngs)
    return np.sqrt(1 - fraction) * within_subjects + np.sqrt(fraction) * between_subjects


def _get_subject_labels(n: int, rows: int, fraction: float) -> Array:
    """Return each observation's subject. It takes all the parameters of `draw_grouped`."""
    return np.arange(n) // rows


draw_grouped.groups = _get_subject_labels


@make_distribution
def draw_missing(
    concentration: Array,
    n: int,
    size: int,
    rngs: list[Generator],
    fraction: float,
    dependence: float,
    draw_input: DrawBatch = draw_gaussian.batch,
) -> Array:
    """Draw Gaussian observations, and replace each value by NaN with probability `fraction`.

    With `dependence` = 0, values are missing completely at random. Otherwise they are missing at
    random: the first variable is always observed, and `dependence` is its correlation with each
    other value's latent propensity to be missing. The true graph is that of the complete data.
    """
    data = draw_input(concentration, n, size, rngs)
    first_variable = data[..., :1]
    if draw_input is draw_gaussian.batch:
        first_variable = first_variable / np.sqrt(np.linalg.inv(concentration)[0, 0])
    else:  # the moments of a transformed variable are not known
        first_variable = np.nan_to_num(stats.zscore(first_variable, axis=1))
    noise = rngs[1].standard_normal(data.shape)
    propensity = dependence * first_variable + np.sqrt(1 - dependence**2) * noise
    is_missing = propensity > special.ndtri(1 - fraction)
    if dependence != 0:
        is_missing[..., 0] = False
    return np.where(is_missing, np.nan, data)
