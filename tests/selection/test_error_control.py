from pathlib import Path

import numpy as np
import pytest

from ggmstudy import StudyError
from ggmstudy.components.edge_tests.specs import BUILTIN_EDGE_TESTS
from ggmstudy.selection.diagnostics import (
    AUTOCORRELATION,
    HEAVY_TAILS,
    MEAN_STRUCTURE,
    ORDINAL_DATA,
    SKEWNESS,
)
from ggmstudy.selection.error_control import find_invalidity_reason, find_unverifiable_assumption
from helpers import ROOT, draw_gaussian_data, make_config, read_table, write_config, write_plugin
from selection.helpers import (
    CHAIN_CONCENTRATION,
    DATA,
    HEAVY_TAILED_DATA,
    HIGH_DIMENSIONAL_DATA,
    LIKERT_DATA,
    summarize_data,
)

FWER_STATEMENT = "The probability of any false edge (FWER) is at most 0.05"
VIOLATIONS_BY_DISTRIBUTION = {
    "t": HEAVY_TAILS,
    "contaminated": HEAVY_TAILS,
    "skewed": SKEWNESS,
    "skewed_t": SKEWNESS,
    "skewed_errors": SKEWNESS,
    "zero_inflated": ORDINAL_DATA,
    "ordinal": ORDINAL_DATA,
    "binary_cause": ORDINAL_DATA,
    "serial": AUTOCORRELATION,
    "grouped": AUTOCORRELATION,
    "band_pass": AUTOCORRELATION,
    **dict.fromkeys(["trend", "cycle", "batches", "drift"], MEAN_STRUCTURE),
    **dict.fromkeys(["floor", "binary", "nested", "straight_lining"], ORDINAL_DATA),
}


def get_error_control(data, **options):
    return summarize_data(data, **options).error_control


def is_control_claimed(data, test_name):
    try:
        return get_error_control(data, test=test_name).is_controlled
    except StudyError:
        return False


@pytest.mark.parametrize(
    ("data", "options", "continuation"),
    [
        (DATA, {}, ". The diagnostics detected no violation"),
        (DATA.corr(), {"n": 200}, ", assuming that the observations are Gaussian and independent"),
        (HIGH_DIMENSIONAL_DATA, {"test": "desparsified"}, ", assuming that the graph is sparse"),
    ],
)
def test_error_rate_is_stated_with_its_assumption(data, options, continuation):
    summary = summarize_data(data, **options)
    assert summary.error_control.is_controlled
    assert FWER_STATEMENT + continuation in summary.format_text()


@pytest.mark.parametrize(
    ("data", "options", "reason"),
    [
        (HIGH_DIMENSIONAL_DATA, {"procedure": "shrinkage"}, "even on Gaussian data"),
        (HIGH_DIMENSIONAL_DATA, {"test": "ant"}, "even on Gaussian data"),
        (HIGH_DIMENSIONAL_DATA, {"test": "psi"}, "even on Gaussian data"),
        (DATA, {"test": "fisher_z"}, "with so few observations"),
        (DATA, {"procedure": "ebic_glasso"}, "no significance level"),
    ],
)
def test_error_rate_is_not_stated_outside_the_validity_range(data, options, reason):
    error_control = get_error_control(data, **options)
    assert not error_control.is_controlled
    assert reason in error_control.statement


@pytest.mark.parametrize(
    "data",
    [np.exp(DATA), DATA.cumsum(), DATA.round()],
    ids=["skewed", "autocorrelated", "ordinal"],
)
def test_error_rate_is_stated_only_if_the_test_tolerates_the_violation(data):
    assert get_error_control(data).is_controlled
    error_control = get_error_control(data, test="t")
    assert not error_control.is_controlled
    assert "The default test does not have this limitation" in error_control.statement


@pytest.mark.parametrize(
    ("data", "test_name"),
    [
        (DATA, "t"),
        (HEAVY_TAILED_DATA, "tyler"),
        (np.exp(DATA), "normal_scores"),
        (LIKERT_DATA.mask(HEAVY_TAILED_DATA.abs() > 3, 5), "latent"),
    ],
)
def test_error_rate_is_stated_for_the_test_that_auto_chooses(data, test_name):
    assert summarize_data(data).test_description.startswith(
        f"The edge test is {test_name.replace('_', ' ')},"
    )
    assert get_error_control(data, test=test_name) == get_error_control(data)


def test_no_error_rate_is_stated_for_a_users_edge_test():
    plugin = write_plugin("def f(sample):\n    return sample.p_values", key="tests")
    write_config(Path(), make_config() | plugin)
    error_control = get_error_control(DATA, test="mine")
    assert not error_control.is_controlled
    assert "no error rate is stated" in error_control.statement


def test_small_sample_assumes_gaussian_tails_unless_the_test_is_robust():
    t_test, auto_test = BUILTIN_EDGE_TESTS["t"], BUILTIN_EDGE_TESTS["auto"]
    assert "tails are Gaussian" in find_unverifiable_assumption(t_test, n=56, p=7)
    assert find_unverifiable_assumption(t_test, n=57, p=7) is None
    assert find_unverifiable_assumption(auto_test, n=56, p=7) is None


def test_desparsified_test_is_valid_only_up_to_two_observations_per_variable():
    edge_test = BUILTIN_EDGE_TESTS["desparsified"]
    assert find_invalidity_reason(edge_test, n=120, p=60, violations=[]) is None
    assert "so many observations" in find_invalidity_reason(edge_test, n=121, p=60, violations=[])


@pytest.mark.parametrize(("n", "test_name"), [(50, "desparsified"), (200, "t")])
def test_error_rate_is_usually_stated_for_gaussian_data(n, test_name):
    datasets = draw_gaussian_data(CHAIN_CONCENTRATION, 60, n)
    assert np.mean([is_control_claimed(data, test_name) for data in datasets]) > 0.85


@pytest.mark.slow
@pytest.mark.skipif(not (ROOT / "results/tables/promises.csv").exists(), reason="run `make` first")
def test_error_rate_is_not_stated_where_the_study_exceeded_it():
    assert is_control_claimed(DATA, "t")
    test_names = read_table(ROOT, "procedures").set_index("procedure").test
    verdicts = read_table(ROOT, "promises").merge(read_table(ROOT, "shards"))
    # The error rate per edge equals α, so among hundreds of settings some exceed it by chance.
    exceedances = verdicts.query("verdict == 'broken' and promise != 'error rate per edge'")
    assert len(exceedances) > 0
    for row in exceedances.itertuples():
        test_name = test_names[row.procedure]
        distribution_name, _, _ = row.distribution.partition("(")
        if violation := VIOLATIONS_BY_DISTRIBUTION.get(distribution_name):
            edge_test = BUILTIN_EDGE_TESTS[test_name]
            reason = find_invalidity_reason(edge_test, row.n, row.p, [violation])
            assert reason or find_unverifiable_assumption(edge_test, row.n, row.p), row
        else:
            concentration = np.load(ROOT / row.matrix_file)[0]
            datasets = [draw_gaussian_data(concentration, row.n, seed=seed) for seed in range(5)]
            assert sum(is_control_claimed(data, test_name) for data in datasets) <= 1, row
