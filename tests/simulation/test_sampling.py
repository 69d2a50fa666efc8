"""The samples have the right distribution, and depend only on their cell and the master seed."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ggmstudy.components.models.generators import generate_table1
from helpers import (
    PAPER_PROCEDURES,
    iter_samples,
    make_config,
    make_experiment,
    plan_shards,
    simulate_study,
    write_plugin,
)

pytestmark = pytest.mark.usefixtures("study_directory")
MODEL = {"kind": "shifted", "p": 6, "q": 0.4, "matrices": 3}
DISTRIBUTIONS = [
    "gaussian",
    {"kind": "t", "df": 5},
    {"kind": "contaminated", "fraction": 0.1, "scale": 3},
]


def test_results_do_not_depend_on_other_settings():
    expected = simulate_study(make_config(model=MODEL, n=30))["summary"]
    settings = make_config(
        model=MODEL | {"q": [0.2, 0.4]}, n=[50, 30], procedures=PAPER_PROCEDURES, name="renamed"
    )
    settings["experiments"].insert(0, make_experiment(name="first"))
    actual = simulate_study(settings)["summary"].query("q == 0.4 & n == 30 & procedure == 'holm'")
    pd.testing.assert_frame_equal(
        actual.drop(columns="experiment").reset_index(drop=True),
        expected.drop(columns="experiment"),
    )


def test_master_seed_changes_results():
    first, second = (simulate_study(make_config() | {"seed": seed})["summary"] for seed in (1, 2))
    assert not first.estimate.equals(second.estimate)


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_results_do_not_depend_on_replicates_per_job(distribution):
    settings = make_config(
        1703,
        model=MODEL | {"p": 25},
        n=40,
        distribution=distribution,
        procedures=["sidak", "holm", "coin"],
        replicates_for={"holm": 800, "coin": 400},
        curves=True,
        edges=True,
    )
    expected = simulate_study(settings)
    actual = simulate_study(settings | {"replicates_per_job": 310})
    assert list(expected.pop("shards").procedure) == ["sidak", "holm", "coin"]
    assert actual["shards"].procedure.value_counts().to_dict() == {"sidak": 6, "holm": 3, "coin": 2}
    for name, table in expected.items():
        pd.testing.assert_frame_equal(actual[name], table, check_exact=True)


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_fewer_replicates_in_smaller_batches_are_a_prefix(distribution):
    settings = make_config(
        900,
        model=MODEL,
        distribution=distribution,
        procedures=["simultaneous", "mine"],
        replicates_for={"mine": "40%"},
    )
    tables = simulate_study(settings | write_plugin("def f(sample):\n    return sample.p_values"))
    assert set(tables["summary"].replicates) == {900, 360}
    assert set(tables["differences"].replicates) == {360}
    assert (tables["differences"][["estimate", "mcse"]] == 0).all(axis=None)


def test_observations_drawn_from_scatter_matrix_are_gaussian():
    concentration = generate_table1()
    (shard,) = plan_shards(make_config(2000, n=9)).values()
    datasets = np.array([data for *_, data in iter_samples(shard, concentration[None])])
    whitened = datasets @ np.linalg.cholesky(concentration)
    for values in whitened[:, 0], whitened[:, -1], np.sqrt(9) * whitened.mean(axis=1):
        assert stats.kstest(values.ravel(), "norm").pvalue > 0.001
