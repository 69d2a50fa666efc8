"""`target_se`: the first stage sets each setting's numbers of replicates and matrices."""

import shutil

import pandas as pd
import pytest

from call_counter import take_calls, write_counting_plugin
from ggmstudy.errors import StudyError
from helpers import build_test_dag, make_config, needs_r, simulate_study

pytestmark = pytest.mark.usefixtures("study_directory")
RANDOM_MODEL = {"kind": "shifted", "p": 6, "q": 0.4}


def get_allocation(tables):
    (row,) = tables["replicates"].itertuples()
    return row


def test_result_equals_a_study_of_the_allocated_size():
    tables = simulate_study(make_config(procedures=["holm", "bh"], target_se={"fwer": 0.005}))
    row = get_allocation(tables)
    assert (row.first_stage, row.matrices, row.reason) == (200, 1, "more replicates")
    errors = tables["summary"].query("metric == 'fwer'").se
    assert 0.003 < errors.max() == row.se <= 0.005
    plain = simulate_study(make_config(row.replicates, procedures=["holm", "bh"]))
    pd.testing.assert_frame_equal(tables["summary"], plain["summary"], check_exact=True)


def test_each_setting_gets_its_own_count():
    settings = make_config(n=[20, 5000], target_se={"missed_edges": 0.02})
    noisy, precise = simulate_study(settings)["replicates"].itertuples()
    assert noisy.replicates > 2 * precise.replicates
    assert noisy.is_met and precise.is_met


def test_sufficient_first_stage_is_kept():
    row = get_allocation(simulate_study(make_config(target_se={"fwer": 0.1})))
    assert (row.replicates, row.reason, row.is_met) == (200, "first stage", True)


@pytest.mark.parametrize("matrices", [20, "each"])
def test_matrices_are_added_where_they_dominate(matrices):
    model = RANDOM_MODEL | {"matrices": matrices}
    many_replicates = simulate_study(make_config(20_000, model=RANDOM_MODEL, n=100))["summary"]
    assert many_replicates.query("metric == 'sensitivity'").se.item() > 0.015
    tables = simulate_study(make_config(model=model, n=100, target_se={"sensitivity": 0.008}))
    row = get_allocation(tables)
    assert (row.reason, row.is_met) == ("more matrices", True)
    assert row.matrices == len(tables["models"]) <= row.replicates < 2000


def test_maximum_is_flagged():
    settings = make_config(model=RANDOM_MODEL, target_se={"fwer": 0.001}, max_replicates=500)
    tables = simulate_study(settings)
    row = get_allocation(tables)
    assert (row.replicates, row.reason, row.is_met) == (500, "max_replicates", False)
    assert set(tables["summary"].replicates) == {500}


def test_target_can_be_relative_to_alpha():
    settings = make_config(alpha=[0.1, 0.5], target_se={"promised_error": "5%"})
    row = get_allocation(simulate_study(settings))
    assert (row.alpha, row.is_met) == (0.1, True)
    assert row.target_se == pytest.approx(0.005)


def test_procedure_with_fixed_count_stays_paired():
    settings = make_config(
        model=RANDOM_MODEL,
        procedures=["holm", "copy"],
        replicates_for={"copy": 150},
        target_se={"sensitivity": 0.005},
    )
    tables = simulate_study(settings | {"procedures": {"name": "copy", "adjust": "holm"}})
    row = get_allocation(tables)
    assert row.matrices > 20
    assert set(tables["summary"].replicates) == {150, row.replicates}
    assert (tables["differences"].estimate == 0).all()


@pytest.mark.parametrize("language", ["python", pytest.param("r", marks=needs_r)])
def test_result_does_not_depend_on_stored_fits_or_jobs(language):
    plugin = write_counting_plugin(language)
    options = {"model": RANDOM_MODEL, "procedures": "mine"}
    settings = make_config(60, target_se={"sensitivity": 0.02}, **options) | plugin
    expected = simulate_study(settings)
    calls = take_calls()
    assert 60 < get_allocation(expected).replicates <= len(calls)
    simulate_study(settings)
    assert not take_calls()

    shutil.rmtree("results")
    simulate_study(make_config(150, **options) | plugin)
    actual = simulate_study(settings | {"replicates_per_job": 25})
    for name in "summary", "replicates", "models":
        pd.testing.assert_frame_equal(actual[name], expected[name], check_exact=True)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"target_se": {"sensitivty": 0.01}}, "Did you mean 'sensitivity'"),
        ({"target_se": {"fwer": 0}}, "positive number"),
        ({"target_se": {"seconds": 1}, "timing": True}, "times differ"),
        ({"target_se": {"auc": "5%"}, "curves": True}, "must be a number"),
        ({"max_replicates": 500}, "limits `target_se`"),
        ({"target_se": {"fwer": 0.01}, "max_replicates": 100}, "less than the 200 replicates"),
        ({"target_se": {"fwer": 0.01}, "replicates_for": {"holm": 50}}, "no target applies"),
    ],
)
def test_invalid_target_is_refused(changes, message):
    with pytest.raises(StudyError, match=message):
        build_test_dag(make_config(**changes))
