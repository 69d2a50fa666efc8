import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ggmstudy.errors import StudyError
from ggmstudy.selection.sample_size import (
    find_detectable_correlation,
    find_min_sample_size,
    plan_sample_size,
)
from ggmstudy.stats.exact_power import compute_power
from helpers import draw_gaussian_data, run_builtin


@pytest.mark.parametrize(("rho", "n"), [(0.1, 2135), (0.2, 543), (-0.3, 248)])
def test_sample_size_matches_reference_value(rho, n):
    assert plan_sample_size(25, rho, 0.8, 0.05, "bonferroni")[0] == f"n = {n}"


@given(st.floats(0.002, 0.999), st.floats(0.3, 0.999), st.floats(1e-9, 0.2))
def test_sample_size_is_minimal(rho, power, pair_alpha):
    df = find_min_sample_size(10, rho, power, pair_alpha) - 10
    assert compute_power(rho, df, pair_alpha) >= power
    assert df == 1 or compute_power(rho, df - 1, pair_alpha) < power


def test_detectable_correlation_has_the_target_power_in_simulation():
    concentration = np.eye(5)
    concentration[0, 1] = concentration[1, 0] = find_detectable_correlation(40 - 5, 0.005, 0.8)
    fit = run_builtin("bonferroni", draw_gaussian_data(concentration, 10_000, 40))
    assert fit.select_edges(0.05)[:, 0].mean() == pytest.approx(0.8, abs=0.015)


@pytest.mark.parametrize(
    ("rho", "power", "adjust", "message"),
    [
        (0, 0.8, "none", "`rho` must be"),
        (1e-6, 0.8, "none", "more than"),
        (0.2, 80, "none", "`power` must be"),
        (0.2, 0.8, "bonferoni", "Did you mean"),
    ],
)
def test_invalid_plan_is_rejected(rho, power, adjust, message):
    with pytest.raises(StudyError, match=message):
        plan_sample_size(25, rho, power, 0.05, adjust)
