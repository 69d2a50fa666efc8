"""Each replicate is fitted once, and the results do not depend on which fits were stored."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from call_counter import take_calls, write_counting_plugin
from ggmstudy.errors import StudyError
from ggmstudy.simulation import fitting
from helpers import make_config, make_experiment, needs_r, plan_shards, simulate_study, write_plugin

pytestmark = pytest.mark.usefixtures("study_directory")
LANGUAGES = ["python", pytest.param("r", marks=needs_r)]
RANDOM_MODEL = {"kind": "shifted", "p": 5, "q": 0.5}
MODELS = {
    "fixed": "table1",
    "few matrices": RANDOM_MODEL | {"matrices": 7},
    "more matrices than replicates": RANDOM_MODEL | {"matrices": 50},
    "each": RANDOM_MODEL | {"matrices": "each"},
}
RANDOM_BODIES = {
    "python": "cutoff = sample.rng.random((len(sample), 1)) * np.random.rand()",
    "r": "cutoff <- runif(1)",
}


def make_settings(plugin, replicates=40, **changes):
    return make_config(replicates, **{"procedures": "mine"} | changes) | plugin


def simulate_from_scratch(settings):
    shutil.rmtree("results")
    return simulate_study(settings)


def assert_same_tables(actual, expected):
    for name, table in expected.items():
        pd.testing.assert_frame_equal(actual[name], table, check_exact=True)


def list_fit_files():
    return sorted(Path("results/fits").glob("*/*.npz"))


@pytest.mark.parametrize("language", LANGUAGES)
def test_new_evaluation_fits_nothing(language):
    plugin = write_counting_plugin(language)
    simulate_study(make_settings(plugin))
    assert len(take_calls()) == 40
    measure = write_plugin(
        "def f(fit, truth):\n    return fit.weights[:, 0]", "measures", "m", "m.py"
    )
    renamed = {"procedures": [plugin["procedures"][0] | {"name": "other", "label": "Other"}]}
    for settings in [
        make_settings(plugin, alpha=[0.01, 0.2]),
        make_settings(plugin, edges=True, curves=True, timing=True),
        make_settings(plugin, name="renamed", procedures=["holm", "mine"]),
        make_settings(renamed, procedures="other"),
        make_settings(plugin) | {"replicates_per_job": 7},
        make_settings(plugin, measures=["weight_mse", "coverage", "m"]) | measure,
    ]:
        tables = simulate_study(settings)
        assert not take_calls()
    assert_same_tables(tables, simulate_from_scratch(settings))


@pytest.mark.parametrize(
    ("language", "helper_path", "load_helper", "helper_source"),
    [
        ("python", "helper.py", "from helper import cutoff", "cutoff = 0.2\n"),
        pytest.param("r", "helper.R", 'source("helper.R", TRUE)', "cutoff <- 0.2\n", marks=needs_r),
    ],
)
def test_edited_comment_fits_nothing(language, helper_path, load_helper, helper_source):
    Path(helper_path).write_text(helper_source)
    plugin = write_counting_plugin(language, load_helper)
    simulate_study(make_settings(plugin))
    take_calls()
    for path in map(Path, [helper_path, plugin["procedures"][0]["use"].removesuffix(":f")]):
        path.write_text(f"# It's new.\n\n{path.read_text().rstrip()}  # and this\n")
    simulate_study(make_settings(plugin))
    assert not take_calls()
    Path(helper_path).write_text(helper_source.replace("0.2", "0.25"))
    write_counting_plugin(language, load_helper)
    simulate_study(make_settings(plugin))
    assert len(take_calls()) == 40


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("is_random", [False, True], ids=["deterministic", "random"])
@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_only_new_replicates_are_fitted(language, is_random, model):
    plugin = write_counting_plugin(language, RANDOM_BODIES[language] if is_random else "")
    options = {"model": model, "measures": "weight_mse", "edges": True}
    few = simulate_study(make_settings(plugin, 25, **options))
    simulate_study(make_settings(plugin, 40, **options))
    first_calls = take_calls()
    many = simulate_study(make_settings(plugin, 60, **options))
    new_calls = take_calls()
    assert (len(first_calls), len(new_calls)) == (40, 20)
    assert first_calls.keys().isdisjoint(new_calls)
    assert new_calls.total() <= 22  # each of two tasks compares one fit with its fit in a batch

    assert_same_tables(simulate_study(make_settings(plugin, 25, **options)), few)
    assert not take_calls()
    assert_same_tables(simulate_from_scratch(make_settings(plugin, 60, **options)), many)


@pytest.mark.parametrize("distribution", ["gaussian", {"kind": "t", "df": 5}, "missing"])
def test_slow_builtins_give_same_results_in_stages(distribution):
    procedures = ["ebic_glasso", "max_t", "auto+neighbourhood"]
    options = {"model": MODELS["few matrices"], "n": 60, "distribution": distribution}
    options |= {"procedures": procedures, "measures": ["weight_mse", "coverage"]}
    simulate_study(make_config(9, **options))
    first_files = list_fit_files()
    staged = simulate_study(make_config(30, **options))
    assert len({path.parent for path in first_files}) == len(procedures)
    assert set(first_files) < set(list_fit_files())
    assert_same_tables(staged, simulate_from_scratch(make_config(30, **options)))


def test_stored_and_unstored_fits_give_same_results():
    options = {"measures": ["coverage", "average_precision"], "edges": True, "curves": True}
    settings = make_config(300, model=MODELS["few matrices"], procedures="mine", **options)
    definition = {"name": "mine", "adjust": "holm"}
    unstored = simulate_study(settings | {"procedures": definition})
    assert not list_fit_files()
    stored = simulate_study(settings | {"procedures": definition | {"store_fits": True}})
    assert list_fit_files()
    del unstored["shards"]
    assert_same_tables(stored, unstored)


def test_procedure_that_depends_on_its_batch_gets_one_replicate_at_a_time():
    """It stands for one that iterates until all its replicates have converged."""
    source = (
        "def f(sample):\n    return Fit(weights=sample.partial_correlations + len(sample) / 1e9)"
    )
    plugin = write_plugin(source)
    simulate_study(make_settings(plugin, 13, measures="weight_mse"))
    settings = make_settings(plugin, 40, measures="weight_mse")
    assert_same_tables(simulate_study(settings), simulate_from_scratch(settings))


def test_random_measure_does_not_depend_on_jobs():
    source = "def f(fit, truth):\n    return np.random.rand(len(fit.selected))"
    settings = make_config(40, measures="m") | write_plugin(source, "measures", "m")
    whole, split = (simulate_study(settings | {"replicates_per_job": size}) for size in (40, 7))
    pd.testing.assert_frame_equal(whole["summary"], split["summary"], check_exact=True)
    assert whole["summary"].query("metric == 'm'").se.item() > 0.02


@pytest.mark.parametrize(
    "changes", [{"n": 21}, {"model": RANDOM_MODEL}, {"distribution": {"kind": "t", "df": 5}}]
)
def test_other_samples_are_fitted(changes):
    plugin = write_counting_plugin()
    simulate_study(make_settings(plugin))
    take_calls()
    simulate_study(make_settings(plugin, **changes))
    assert len(take_calls()) == 40


def test_changed_param_is_fitted_and_earlier_fits_are_kept():
    for cutoff, expected_count in [(0.1, 40), (0.2, 40), (0.1, 0)]:
        simulate_study(make_settings(write_counting_plugin(params={"cutoff": cutoff})))
        assert len(take_calls()) == expected_count


def test_fits_are_stale_when_a_model_reads_other_values():
    source = "def f(p, rng):\n    return np.eye(p) + np.loadtxt('value.txt')"
    settings = make_settings(write_counting_plugin(), model={"kind": "m", "p": 4})
    settings |= write_plugin(source, "models", "m", "model.py")
    for value in "0.1", "0.6":
        Path("value.txt").write_text(value)
        Path("model.py").touch()  # so that this process loads it again
        simulate_study(settings)
        assert len(take_calls()) == 40


def test_fits_without_scores_are_redone_only_if_scores_were_skipped():
    plugin = write_counting_plugin(body="sample.wants_scores")
    for options, expected_count in [({}, 40), ({"curves": True}, 40), ({}, 0)]:
        simulate_study(make_settings(plugin, **options))
        assert len(take_calls()) == expected_count


def test_experiments_share_fits():
    settings = make_settings(write_counting_plugin(body="time.sleep(0.01)"))
    settings["experiments"].append(make_experiment(name="b", procedures="mine", edges=True))
    simulate_study(settings)
    calls = take_calls()
    assert sorted(calls.values())[-2] == 1  # only the determinism check repeats a replicate


@pytest.mark.parametrize("offset", [10, -200, None], ids=["start", "end", "truncated"])
def test_corrupt_file_is_fitted_again(offset):
    settings = make_settings(write_counting_plugin(), measures="weight_mse")
    expected = simulate_study(settings)
    take_calls()
    path, _ = list_fit_files()
    content = bytearray(path.read_bytes())
    if offset:
        content[offset] ^= 1
    path.write_bytes(content if offset else content[:500])
    assert_same_tables(simulate_study(settings), expected)
    assert len(take_calls()) == 20


def test_long_task_saves_its_fits_as_it_goes(monkeypatch):
    monkeypatch.setattr(fitting, "CHECKPOINT_SECONDS", 0)
    body = (
        "time.sleep(0.01); assert len(open('calls.log').readlines()) < 60 or os.path.exists('ok')"
    )
    with pytest.raises(StudyError, match="AssertionError"):
        simulate_study(make_settings(write_counting_plugin(body=body), 100))
    assert len(list_fit_files()) > 10


def test_sparse_fits_are_compact():
    source = """
    def f(sample):
        weights = np.zeros((len(sample), 4950))
        weights[:, :50] = sample.correlation[:, 0, 1:51]
        return Fit(selected=weights != 0, weights=weights)
    """
    model = {"kind": "chain", "p": 100, "matrices": 1}
    simulate_study(make_settings(write_plugin(source), 100, model=model))
    byte_count = sum(path.stat().st_size for path in list_fit_files())
    assert byte_count / 100 < 2 * 4950 / 8 + 50 * 8 + 200


def test_fits_beyond_the_size_limit_are_refused():
    settings = make_settings(write_counting_plugin(), 4000) | {"max_fit_gigabytes": 1e-4}
    with pytest.raises(
        StudyError, match=r"would take 0\.\d+ MB, but `max_fit_gigabytes` is 0.0001"
    ):
        simulate_study(settings)
    assert not list_fit_files()
    settings["procedures"][0]["store_fits"] = False
    assert set(simulate_study(settings)["summary"].replicates) == {4000}


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_replicates_per_job_is_honoured(model):
    settings = make_config(50_000, model=model) | {"replicates_per_job": 1000}
    shards = plan_shards(settings).values()
    assert [shard.replicates.size for shard in shards] == [1000] * 50
    ids = np.concatenate([shard.replicates.get_ids() for shard in shards])
    assert len(np.unique(ids)) == 50_000
