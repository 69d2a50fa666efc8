import numpy as np
import pytest

from ggmstudy import StudyError, select
from ggmstudy.components.models.generators import generate_table1
from helpers import (
    draw_gaussian_data,
    make_config,
    run_builtin,
    simulate_study,
    write_config,
    write_plugin,
)

pytestmark = pytest.mark.usefixtures("study_directory")
FISHER_Z = """
from scipy import stats
def f(sample, offset):
    z = np.arctanh(sample.partial_correlations) * np.sqrt(sample.n - sample.p - offset)
    return 2 * stats.norm.sf(abs(z))
"""
BH = """
from ggmstudy.stats.multiple_testing import adjust_bh
def f(sample):
    return adjust_bh(sample.p_values)
"""


def write_fisher_z_plugin():
    return write_plugin(FISHER_Z, "tests", "z", "z.py", params={"offset": 1})


def test_plugin_supplies_p_values_to_builtin_and_plugin_procedures():
    settings = make_config(procedures=["fisher_z+bh", "z+bh", "mine"])
    tables = simulate_study(settings | write_fisher_z_plugin() | write_plugin(BH, test="z"))
    assert (tables["differences"].estimate == 0).all()
    assert list(tables["procedures"].test) == ["fisher_z", "z", "z"]


def test_select_accepts_plugin(study_directory):
    write_config(study_directory, make_config() | write_fisher_z_plugin())
    data = draw_gaussian_data(generate_table1(), 100)
    expected = select(data, test="fisher_z").edges.adjusted_p
    np.testing.assert_allclose(select(data, test="z").edges.adjusted_p, expected)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return sample.p_values < 0.1", "edge test mine.py:f is invalid. It returned bool"),
        ("return 2 * sample.p_values", "edge test mine.py:f is invalid. .*outside the range"),
        ("return RNG.random(sample.p_values.shape)", "Edge test mine.py:f .*is not deterministic"),
    ],
)
def test_invalid_edge_test_is_reported(body, message):
    text = f"RNG = np.random.default_rng(0)\ndef f(sample):\n    {body}"
    with pytest.raises(StudyError, match=message):
        simulate_study(make_config(procedures="mine+holm") | write_plugin(text, "tests"))


def test_convergence_warning_fails_the_same_replicates_of_every_procedure():
    plugin = write_plugin(
        """
        class ConvergenceWarning(UserWarning):
            pass
        def f(sample):
            if (sample.p_values[:, 0] < 0.05).any():
                warnings.warn("no convergence", ConvergenceWarning)
            return sample.p_values
        """,
        "tests",
    )
    settings = make_config(
        procedures=["mine+holm", "mine+bh", "simultaneous"], alpha=0.05, edges=True
    )
    tables = simulate_study(settings | plugin)
    first_pair = tables["edges"].query("procedure == 'simultaneous' and a == 1 and b == 2")
    expected = round(200 * first_pair.estimate.item())
    assert 0 < expected < 200
    failed = tables["summary"].groupby("procedure").failed.first()
    assert dict(failed) == {"mine+holm": expected, "mine+bh": expected, "simultaneous": 0}


@pytest.mark.parametrize(
    ("name", "min_n"),
    [
        ("mcd+holm", 18),
        ("tyler+holm", 10),
        ("sin", 9),
        ("holm", 8),
        ("bic_search", 8),
        ("psi+holm", 5),
    ],
)
def test_minimum_n_applies_to_the_complete_observations(name, min_n):
    data = draw_gaussian_data(np.eye(7), 3, 60)
    data[1, min_n - 1 :, 0] = np.nan
    data[2, 40:, 0] = np.nan
    assert list(run_builtin(name, data).failed) == [False, True, False]


def test_mcd_selects_no_graph_from_too_few_complete_observations():
    data = draw_gaussian_data(np.eye(7), 60)
    data[9:, 0] = np.nan
    assert run_builtin("mcd+holm", data).failed.all()


def test_declared_minimum_n_counts_incomplete_observations_only_with_the_capability():
    def count_failures(**keys):
        text = "def f(sample):\n    return np.zeros((len(sample), 21), dtype=bool)"
        settings = make_config(
            10, procedures="mine", distribution={"kind": "missing", "fraction": 0.6}
        )
        return simulate_study(settings | write_plugin(text, **keys))["summary"].failed[0]

    assert count_failures() == 0
    assert count_failures(min_n=15) == 10
    assert count_failures(min_n=15, capabilities="missing_values") == 0


@pytest.mark.parametrize("estimates", ["None", "np.full(p_values.shape, 0.9)"])
def test_lasso_fails_on_estimates_that_form_no_concentration_matrix(estimates):
    plugin = write_plugin(
        f"""
        def f(sample):
            p_values = np.full((len(sample), 21), 0.5)
            return Fit(p_values=p_values, weights={estimates})
        """,
        "tests",
    )
    summary = simulate_study(make_config(4, n=6, procedures="mine+neighbourhood") | plugin)[
        "summary"
    ]
    assert summary.failed[0] == 4
