"""Seeds and random streams. The literals come from running an earlier release.

If one of these tests fails, users' results have changed. Do not update the literal.
"""

from pathlib import Path

import numpy as np
import pytest

from ggmstudy.components.distributions.specs import BUILTIN_DISTRIBUTIONS
from ggmstudy.components.models.generators import generate_table1
from ggmstudy.components.models.interface import draw_matrix_set
from ggmstudy.components.models.specs import BUILTIN_MODELS
from ggmstudy.config.loader import validate_section
from ggmstudy.config.schema import Config
from ggmstudy.hashing import create_rng
from ggmstudy.simulation.plan import plan_experiment
from ggmstudy.simulation.planner import Planner
from ggmstudy.simulation.replicates import Batch, combine_ids
from ggmstudy.simulation.sampling import Sampler, make_rng_factory
from ggmstudy.simulation.seeds import Stream
from helpers import make_config, write_plugin

pytestmark = pytest.mark.usefixtures("study_directory")
MODEL_PLUGIN = "def f(p, rng, **params):\n    return np.eye(p)"
DISTRIBUTION_PLUGIN = "def f(concentration, n, rng, weight):\n    return rng.normal(size=(n, 7))"
# The kind, its keys in the experiment, the model seed and the cell seed.
MODEL_SEEDS = [
    ("table1", {}, 4207452631465559, 3945436125695264),
    ("file", {"path": "k.csv"}, 996227706930062, 2779770111846400),
    ("graded", {"p": 6}, 352761133233866, 40470673495030),
    ("graded", {"p": 6, "strength": 0.3}, 2937129730173840, 2851222082139607),
    ("common_factor", {"p": 6}, 2719175810165265, 2873348394473630),
    ("common_factor", {"p": 6, "loading": 0.5}, 1646304516247448, 1552909289908798),
    ("sparse_factor", {"p": 6, "q": 0.4}, 2779977882043088, 1508475313026420),
    ("cholesky", {"p": 6, "q": 0.4}, 3701800603553750, 100072551445556),
    ("shifted", {"p": 6, "q": 0.4}, 3793710723484412, 4382649198797419),
    ("dominant", {"p": 6, "q": 0.4}, 3490871716485165, 581466352593814),
    ("chain", {"p": 6}, 157641718089657, 1892687962676371),
    ("chain", {"p": 6, "q": 0.4, "strength": 0.3}, 3943832340775364, 929716414949423),
    ("band", {"p": 6}, 3293991678486180, 3801884282308567),
    ("band", {"p": 6, "q": 0.4, "strength": 0.3}, 3854035886796861, 3854654612509414),
    ("hub", {"p": 6}, 1544482032115103, 3944520383590694),
    ("hub", {"p": 6, "q": 0.4, "strength": 0.3}, 3314213371625768, 1025731769734826),
    ("cluster", {"p": 6}, 656639120857448, 3112132749904996),
    ("cluster", {"p": 6, "q": 0.4, "strength": 0.3}, 1118310554272930, 309244875351599),
    ("scale_free", {"p": 6}, 1617350525769447, 4274692771528181),
    ("scale_free", {"p": 6, "q": 0.4, "strength": 0.3}, 555658377799260, 1819588540312977),
    ("lattice", {"p": 6}, 2721192404633934, 4123360606625408),
    ("lattice", {"p": 6, "q": 0.4, "strength": 0.3}, 3690532815458175, 2924103270932643),
    ("random", {"p": 6}, 3790274298865992, 1858434253144659),
    ("random", {"p": 6, "q": 0.4, "strength": 0.3}, 3909859685331191, 2087700077653779),
    ("g_wishart", {"p": 6, "q": 0.4, "df": 5}, 2992822564254447, 4012103405945417),
    ("mine", {"p": 6}, 2321951908807249, 397653848848823),
    ("mine", {"p": 6, "q": 0.4, "weight": 2}, 2935677778951061, 3036639010689534),
]
# The kind, its params, its label and the cell seed.
DISTRIBUTION_SEEDS = [
    ("gaussian", {}, "gaussian", 3945436125695264),
    ("t", {"df": 5}, "t(5)", 884455366359033),
    ("contaminated", {"scale": 3, "fraction": 0.1}, "contaminated(0.1, 3)", 2714391765365345),
    ("skewed", {}, "skewed(1)", 3081984959036414),
    ("skewed", {"skew": 2}, "skewed(2)", 2259071795690098),
    ("skewed_t", {}, "skewed_t(5, 0.5)", 1950634986299525),
    ("skewed_t", {"skew": 1, "df": 4}, "skewed_t(4, 1)", 2946298733224338),
    ("ordinal", {}, "ordinal(5, 0)", 4257112841647605),
    ("ordinal", {"levels": 4, "shift": 1}, "ordinal(4, 1)", 4281031727267393),
    ("zero_inflated", {}, "zero_inflated(0.5)", 2476408019780513),
    ("zero_inflated", {"fraction": 0.2}, "zero_inflated(0.2)", 1666155652898767),
    ("skewed_errors", {}, "skewed_errors(2)", 1642952923355496),
    ("skewed_errors", {"skew": 1}, "skewed_errors(1)", 1887562319537409),
    ("binary_cause", {}, "binary_cause(0.5)", 2650229400024331),
    ("binary_cause", {"fraction": 0.2}, "binary_cause(0.2)", 3345579424984965),
    ("serial", {}, "serial(0.5)", 745405481699741),
    ("serial", {"persistence": 0}, "serial(0)", 1490960690329242),
    ("grouped", {}, "grouped(5, 0.5)", 3509017188363805),
    ("grouped", {"rows": 4, "fraction": 0.2}, "grouped(4, 0.2)", 848907583089075),
    ("missing", {}, "missing(0.05, 0)", 456910316728536),
    ("missing", {"fraction": 0.1, "dependence": 1}, "missing(0.1, 1)", 4172598611259651),
    ("trend", {}, "trend(0.5)", 3314581687419138),
    ("cycle", {}, "cycle(7, 0.5)", 1131409641126395),
    ("batches", {}, "batches(4, 0.5)", 2698606103065406),
    ("drift", {}, "drift(0.5)", 939317416670528),
    ("band_pass", {}, "band_pass(0.02, 0.2, 2)", 682172086122740),
    ("floor", {}, "floor(0.65, 4)", 4467656488104062),
    ("binary", {}, "binary(0.5)", 4189526869049618),
    ("nested", {}, "nested(0.6)", 3648999359153439),
    ("straight_lining", {}, "straight_lining(0.05, 5)", 1163658833749326),
    ("ordinal", {"plus": "serial"}, "ordinal(5, 0) + serial(0.5)", 949522960523801),
    ("mine", {}, "mine", 3724697313154943),
    ("mine", {"weight": 2}, "mine(weight=2)", 646308696621017),
]


def plan_scenario(**changes):
    Path("k.csv").write_text("2,0.5,0\n0.5,2,0\n0,0,1\n")
    settings = make_config(**changes)
    settings |= write_plugin(MODEL_PLUGIN, "models", file="model.py", params={"weight": 1})
    settings |= write_plugin(DISTRIBUTION_PLUGIN, "distributions", params={"weight": 1})
    config = validate_section(Config, settings)
    (scenario,) = plan_experiment(Planner.from_config(config), config.experiments[0]).scenarios
    return scenario


def test_every_builtin_has_pinned_seed():
    assert {kind for kind, *_ in MODEL_SEEDS} == {*BUILTIN_MODELS, "mine"}
    assert {kind for kind, *_ in DISTRIBUTION_SEEDS} == {*BUILTIN_DISTRIBUTIONS, "mine"}


@pytest.mark.parametrize(("kind", "keys", "model_seed", "cell_seed"), MODEL_SEEDS)
def test_model_seed_is_stable(kind, keys, model_seed, cell_seed):
    scenario = plan_scenario(model={"kind": kind, **keys})
    assert (scenario.model.seed, scenario.cell.seed) == (model_seed, cell_seed)


@pytest.mark.parametrize(("kind", "params", "label", "cell_seed"), DISTRIBUTION_SEEDS)
def test_distribution_label_and_seed_are_stable(kind, params, label, cell_seed):
    cell = plan_scenario(distribution={"kind": kind, **params}).cell
    assert (cell.distribution_label, cell.seed) == (label, cell_seed)


def test_densities_with_same_edge_count_have_same_seed():
    first, second = (plan_scenario(model={"kind": "hub", "p": 6, "q": q}) for q in (1 / 3, 0.333))
    assert first.model.seed == second.model.seed


def test_first_value_of_each_stream_is_stable():
    values = {stream: create_rng(2017, stream, 1, 2).integers(2**32) for stream in Stream}
    assert values == {
        Stream.NORMALS: 1183271079,
        Stream.SCALES: 2751510768,
        Stream.OBSERVATIONS: 3903200661,
        Stream.PROCEDURE: 3743166416,
        Stream.MEASURE: 3398120076,
    }


@pytest.mark.parametrize(
    ("stream", "expected"), [(Stream.PROCEDURE, 3974008129), (Stream.MEASURE, 2479757420)]
)
def test_generator_of_replicate_is_stable(stream, expected):
    create_replicate_rng = make_rng_factory(plan_scenario().cell, stream, combine_ids(1, 2))
    assert create_replicate_rng().integers(2**32) == expected


def test_drawn_matrix_is_stable():
    matrix_set = plan_scenario(model={"kind": "shifted", "p": 3, "q": 1}).model.matrix_set
    (matrix,), _ = draw_matrix_set(matrix_set, range(1, 2))
    expected = [-0.5106608047, -0.3384140749, -0.4368750739]
    assert matrix[np.triu_indices(3, 1)] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("distribution", "replicate_index", "expected"),
    [
        ("gaussian", 0, [-1.9452501935, 0.226875541]),
        ("gaussian", 2500, [-0.2587994297, -1.7305188287]),
        ({"kind": "t", "df": 5}, 0, [-4.0760709532, 2.3373207552]),
        ({"kind": "t", "df": 5}, 2500, [-0.8001485577, 0.937489105]),
        ("mine", 0, [-0.423419662, -0.822495753]),
        ("mine", 2500, [0.691165936, 1.8157698937]),
    ],
)
def test_first_observation_is_stable(distribution, replicate_index, expected):
    sampler = Sampler(plan_scenario(distribution=distribution).cell, generate_table1()[None])
    batch = Batch(first_matrix=0, matrix_count=1, start=replicate_index, stop=replicate_index + 1)
    assert sampler.draw_batch(batch).get_data()[0, 0, :2] == pytest.approx(expected, abs=1e-9)
