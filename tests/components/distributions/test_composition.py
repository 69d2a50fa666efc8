import numpy as np
import pytest

from components.edge_tests.simulations import draw_replicates
from ggmstudy import StudyError
from ggmstudy.components.distributions.composition import FUNCTIONS
from ggmstudy.components.distributions.specs import BUILTIN_DISTRIBUTIONS
from ggmstudy.components.models.generators import generate_table1
from ggmstudy.plugins.loader import import_entry_point
from helpers import make_config, plan_shards, simulate_study, write_plugin

pytestmark = pytest.mark.usefixtures("study_directory")
MIXTURE = {"kind": "binary", "plus": [{"kind": "missing", "fraction": 0.1}, "serial"]}


def test_every_built_in_distribution_can_be_composed():
    expected = {
        name: import_entry_point(spec.entry_point) for name, spec in BUILTIN_DISTRIBUTIONS.items()
    }
    assert expected == FUNCTIONS


def test_composition_thresholds_the_series_and_then_deletes_values():
    (data,) = draw_replicates(MIXTURE, generate_table1(), 100_000, 1)
    assert np.isnan(data).mean() == pytest.approx(0.1, abs=0.003)
    # By Sheppard's formula, signs with the latent correlation 0.5 agree with probability 2/3.
    assert np.nanmean(np.abs(np.diff(data, axis=0))) == pytest.approx(1 / 3, abs=0.005)


def test_larger_batch_extends_smaller_batch():
    larger = draw_replicates(MIXTURE, generate_table1(), 23, 5)
    np.testing.assert_array_equal(larger[:2], draw_replicates(MIXTURE, generate_table1(), 23, 2))


def test_sweeps_and_groups_apply_inside_a_composition():
    distribution = {"kind": "skewed", "plus": {"kind": "grouped", "fraction": [0.5, 0.8]}}
    config = make_config(n=200, distribution=distribution, procedures=["holm", "auto+holm"])
    fwer = simulate_study(config)["summary"].query("metric == 'fwer'")
    assert set(fwer.distribution) == {"skewed(1) + grouped(5, 0.5)", "skewed(1) + grouped(5, 0.8)"}
    assert fwer.query("procedure == 'holm'").estimate.min() > 0.5
    assert fwer.query("procedure == 'auto+holm'").estimate.max() < 0.2


@pytest.mark.parametrize(
    ("distribution", "message"),
    [
        ({"kind": "ordinal", "plus": "skewed"}, "ordinal and skewed both define the marginals"),
        ({"kind": "ordinal", "plus": "mine"}, "only built-in distributions, but mine"),
        ({"kind": "ordinal", "plus": {"kind": "serial", "plus": "trend"}}, "in one list"),
        ({"kind": "ordinal", "plus": "t"}, "df"),
    ],
)
def test_invalid_composition_is_rejected(distribution, message):
    plugin = write_plugin("def f(concentration, n, rng): ...", key="distributions")
    with pytest.raises(StudyError, match=message):
        plan_shards(make_config(distribution=distribution) | plugin)
