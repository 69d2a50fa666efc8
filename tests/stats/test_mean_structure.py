import numpy as np
import pytest
from scipy import signal

from ggmstudy.stats.mean_structure import TermKind, find_mean_structure, screen_row_order

N, P = 400, 8
RNG = np.random.default_rng(0)
NOISE = RNG.normal(size=(300, N, P))
NOISE -= NOISE.mean(axis=1, keepdims=True)
LOADINGS = RNG.normal(size=(2, P))


def find_terms(data):
    return find_mean_structure(data, np.empty((N, 0)))


def test_cycle_is_found_between_fourier_frequencies():
    angles = 2 * np.pi * np.arange(N) / 11.3
    term = find_terms(NOISE[0] + np.column_stack([np.sin(angles), np.cos(angles)]) @ LOADINGS)[0]
    assert term.kind is TermKind.CYCLE
    assert 1 / term.parameter == pytest.approx(11.3, abs=0.02)


def test_shifts_are_found_at_the_batch_boundaries():
    steps = np.arange(N)[:, None] >= [70, 250]
    terms = find_terms(NOISE[0] + 2 * steps @ LOADINGS)
    assert {term.kind for term in terms} == {TermKind.SHIFT}
    assert sorted(term.parameter for term in terms) == pytest.approx([70, 250], abs=1)


def test_independent_observations_are_rarely_flagged():
    assert screen_row_order(NOISE).mean() < 0.12


@pytest.mark.parametrize("persistence", [0, 0.8])
def test_autocorrelation_is_rarely_taken_for_structure(persistence):
    series = signal.lfilter([1], [1, -persistence], NOISE[:100], axis=1)
    assert np.mean([bool(find_terms(data)) for data in series]) < 0.12
