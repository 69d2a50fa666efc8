import numpy as np
import pytest

from ggmstudy.components.models.generators import generate_table1
from ggmstudy.components.procedures.interface import run_procedure
from ggmstudy.components.procedures.specs import BUILTIN_PROCEDURES
from ggmstudy.components.sample import SampleBatch
from helpers import draw_gaussian_data, needs_shared, read_shared_data, run_builtin


def test_max_t_p_value_can_be_below_simulation_resolution():
    data = draw_gaussian_data(generate_table1(), 2000)
    assert run_builtin("max_t", data).p_values.min() < 1e-9


@needs_shared
def test_sin_matches_r_on_marks():
    expected = [0.0155, 0.1567, 1, 0.9945, 0.0613, 0.9257, 0.9945, 0.0003, 0.0065, 0.11]
    # R's SIN steps down from Šidák's values, of which the third has already been rounded to 1.
    expected[2] = max(expected[3:])
    # R's values are computed from correlations that are rounded to four decimals.
    correlation = read_shared_data("marks").corr().round(4).to_numpy()
    batch = SampleBatch(
        n=88, p=5, size=1, get_data=None, concentration=np.linalg.inv(correlation)[None]
    )
    result = run_procedure(BUILTIN_PROCEDURES["sin"].method, batch, np.random.default_rng)
    assert result.p_values[0] == pytest.approx(expected, abs=5e-5)


@pytest.mark.parametrize(("name", "bound"), [("max_t", "sidak"), ("max_t_stepdown", "holm_sidak")])
def test_max_t_uses_sidaks_bound_if_the_estimates_are_indefinite(name, bound):
    data = draw_gaussian_data(np.eye(60), 30)
    expected = run_builtin(f"desparsified+{bound}", data).p_values
    np.testing.assert_array_equal(run_builtin(f"desparsified+{name}", data).p_values, expected)
