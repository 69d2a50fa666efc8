import numpy as np
import pandas as pd
import pytest

from ggmstudy.components.models.generators import generate_table1
from ggmstudy.errors import StudyError
from helpers import (
    draw_gaussian_data,
    iter_samples,
    make_config,
    plan_shards,
    run_builtin,
    simulate_study,
    write_plugin,
)

pytestmark = pytest.mark.usefixtures("study_directory")
GAUSSIAN = """
def f(concentration, n, rng, missing=0):
    data = rng.multivariate_normal(np.zeros(len(concentration)), np.linalg.inv(concentration), n)
    return np.where(rng.random(data.shape) < missing, np.nan, data)
"""


def make_distribution_config(text, replicates=200, distribution="mine", **changes):
    settings = make_config(replicates, distribution=distribution, **changes)
    return settings | write_plugin(text, "distributions")


def test_gaussian_plugin_agrees_with_exact_values():
    settings = make_distribution_config(
        GAUSSIAN, 2000, ["gaussian", "mine"], n=40, procedures="sidak"
    )
    summary = simulate_study(settings)["summary"].set_index(["distribution", "metric"])
    exact = summary.loc["gaussian"].exact.dropna()
    plugin = summary.loc["mine"]
    assert not exact.empty
    assert plugin.exact.isna().all()
    assert ((plugin.estimate[exact.index] - exact).abs() < 4 * plugin.se[exact.index]).all()


def test_procedures_share_samples_drawn_from_global_generator():
    text = "def f(concentration, n, rng):\n    return np.random.normal(size=(n, 7))"
    settings = make_distribution_config(
        text, procedures=["simultaneous", "same"], replicates_for={"same": 70}
    )
    settings |= write_plugin("def f(sample):\n    return sample.p_values", name="same", file="s.py")
    tables = simulate_study(settings)
    assert (tables["differences"].estimate == 0).all()
    assert tables["summary"].se[0] > 0


def test_labels_show_sweep_point_or_name():
    distributions = [
        {"kind": "mine", "missing": [0, 0.01]},
        {"kind": "t", "df": [3, 30]},
        {"kind": "t", "df": 4, "name": "heavy"},
    ]
    summary = simulate_study(make_distribution_config(GAUSSIAN, 10, distributions))["summary"]
    expected = ["mine(missing=0)", "mine(missing=0.01)", "t(3)", "t(30)", "heavy"]
    assert list(summary.distribution.unique()) == expected


@pytest.mark.parametrize("name", ["holm", "tyler+holm", "shrinkage", "ebic_glasso", "bic_search"])
def test_builtin_procedure_uses_complete_observations(name):
    data = draw_gaussian_data(generate_table1(), 3, 120)
    data[0, :20, 1] = np.nan
    data[1, 2:, 4] = np.nan
    result = run_builtin(name, data)
    assert list(result.failed) == [False, True, False]
    for index, complete_data in (0, data[0, 20:]), (2, data[2]):
        (expected,) = run_builtin(name, complete_data).select_edges(0.3)
        np.testing.assert_array_equal(result.select_edges(0.3)[index], expected)


@pytest.mark.parametrize(
    "name", ["holm", "k_fwer", "auto+bh", "mcd+holm", "max_t", "neighbourhood"]
)
def test_constant_column_fails_only_its_replicate(name):
    data = draw_gaussian_data(generate_table1(), 2, 60)
    data[0, :, 3] = 2
    assert list(run_builtin(name, data).failed) == [True, False]


def test_concentration_matrix_is_not_rescaled():
    settings = make_config(model={"kind": "mine", "p": 3, "matrices": 1})
    settings |= write_plugin("def f(p, rng):\n    return 100 * np.eye(p)", "models")
    simulate_study(settings)
    (shard,) = plan_shards(settings).values()
    assert np.std([data for *_, data in iter_samples(shard)]) == pytest.approx(0.1, rel=0.03)


def test_batch_attribute_replaces_function():
    text = """
    def f(concentration, n, rng):
        raise NotImplementedError
    f.batch = lambda concentration, n, size, rngs: rngs[0].normal(size=(size, n, 7))
    """
    settings = make_distribution_config(text, 3000, procedures="simultaneous")
    summary = simulate_study(settings)["summary"]
    split_summary = simulate_study(settings | {"replicates_per_job": 700})["summary"]
    pd.testing.assert_frame_equal(split_summary, summary)
    assert summary.set_index("metric").estimate["specificity"] == pytest.approx(0.9, abs=0.01)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return np.zeros((7, n))", r"shape \(7, 20\), but numbers of shape \(20, 7\)"),
        ("return np.full((n, 7), np.inf)", "infinity"),
        ("return RNG.normal(size=(n, 7))", "is not deterministic"),
    ],
)
def test_invalid_distribution_is_reported(body, message):
    text = f"RNG = np.random.default_rng(0)\ndef f(concentration, n, rng):\n    {body}"
    with pytest.raises(StudyError, match=f"Distribution mine failed on replicate .*{message}"):
        simulate_study(make_distribution_config(text))
