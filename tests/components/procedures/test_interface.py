import re
import subprocess
import sys
from textwrap import dedent, indent

import pandas as pd
import pytest

from ggmstudy.errors import StudyError
from helpers import (
    assert_no_traceback,
    make_config,
    read_table,
    run_command,
    run_study,
    simulate_study,
    write_config,
    write_plugin,
)

pytestmark = pytest.mark.usefixtures("study_directory")


def write_procedure(body, **definition):
    """Define the procedure "mine". Its body can keep state in the list CALLS."""
    text = f"CALLS = []\ndef f(sample, **params):\n{indent(dedent(body), '    ')}"
    return write_plugin(text, **definition)


def test_data_and_p_values_belong_to_same_replicate():
    body = """
    from scipy import stats
    k = np.linalg.inv([np.cov(data, rowvar=False) for data in sample.data])
    i, j = np.triu_indices(sample.p, 1)
    r = -k[:, i, j] / np.sqrt(k[:, i, i] * k[:, j, j])
    df = sample.n - sample.p
    return 2 * stats.t.sf(abs(r) * np.sqrt(df / (1 - r**2)), df)
    """
    settings = make_config(2500, procedures=["simultaneous", "mine"]) | write_procedure(body)
    assert (simulate_study(settings)["differences"][["estimate", "mcse"]] == 0).all(axis=None)


def test_fewer_replicates_are_a_prefix():
    settings = make_config(4000, procedures=["simultaneous", "mine"], replicates_for={"mine": "5%"})
    tables = simulate_study(settings | write_procedure("return sample.p_values"))
    assert (tables["differences"].estimate == 0).all()
    assert set(tables["differences"].replicates) == {200}


def test_edge_test_combines_with_adjustment():
    settings = make_config(procedures=["sin", "fisher_z+holm_sidak", "mine"])
    settings["procedures"] = {"name": "mine", "test": "fisher_z", "adjust": "holm_sidak"}
    assert (simulate_study(settings)["differences"].estimate == 0).all()


@pytest.mark.parametrize(
    "body",
    [
        "return np.where(sample.p_values[:, :1] < 0.5, np.nan, sample.p_values)",
        """
        if (sample.p_values[:, 0] < 0.5).any():
            from sklearn.exceptions import ConvergenceWarning
            warnings.warn('no', ConvergenceWarning)
        return sample.p_values <= 0.1
        """,
    ],
    ids=["NaN", "warning"],
)
def test_failed_fits_are_counted_and_excluded(body):
    """The plug-in fails exactly if the unadjusted test selects the first pair."""
    unadjusted = simulate_study(make_config(procedures="simultaneous", edges=True, alpha=0.5))
    settings = make_config(procedures="mine", edges=True, alpha=0.5) | write_procedure(body)
    tables = simulate_study(settings)
    assert set(tables["summary"].failed) == {round(200 * unadjusted["edges"].estimate[0])}
    assert tables["edges"].estimate[0] == 0
    assert tables["edges"].estimate.mean() > 0.05


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return sample.p_values[:, 1:]", r"shape \(1, 20\), but numbers of shape \(1, 21\)"),
        ("sample.p_values", "returned None"),
        ("return sample.p_values * 21", "outside the range"),
        ("return (sample.p_values < 0.1) * 1", "int64"),
        ("return np.where(sample.p_values < 0.01, np.nan, 1)", "NaN for only some pairs"),
        ("sample.p_values[:] = 0", "raised ValueError: .*read-only"),
        ("raise SystemExit(0)", "raised SystemExit: 0"),
        ("return Fit()", "every field is None"),
        ("return Fit(selected=sample.p_values)", "other than 0 and 1"),
        ("return Fit(p_values=sample.p_values < 1)", "are booleans"),
        ("return Fit(sample.p_values, weights=sample.correlation)", r"\(1, 7, 7\) as `weights`"),
    ],
)
def test_invalid_output_is_reported(body, message):
    with pytest.raises(StudyError, match=f"mine failed on replicate .* table1_p7.*n20.*{message}"):
        simulate_study(make_config(procedures="mine") | write_procedure(body))


@pytest.mark.slow
def test_exception_names_replicate_and_can_be_replayed(study_directory):
    body = "assert sample.p_values[:, 2].max() < 0.98, 'too high'\nreturn sample.p_values"
    write_config(study_directory, make_config(procedures=["holm", "mine"]) | write_procedure(body))
    output = run_study(study_directory, expect_success=False).stdout
    assert "raised AssertionError: too high" in output
    assert re.search(r"failed on replicate [1-9]", output)  # not merely the first of its batch
    assert_no_traceback(output)

    command = "ggmstudy", "replay", "results/failure.json"
    output = run_command(study_directory, *command, expect_success=False).stdout
    assert "Traceback" in output
    assert "too high" in output


@pytest.mark.slow
def test_slow_plugin_runs_on_all_workers(study_directory):
    body = "open(f'{os.getpid()}.pid', 'w').close()\ntime.sleep(0.3)\nreturn sample.p_values"
    write_config(study_directory, make_config(24, procedures="mine") | write_procedure(body))
    run_study(study_directory, "tables", "--cores", "2")
    assert len(list(study_directory.glob("*.pid"))) == 2


@pytest.mark.parametrize(
    "expression",
    [
        "[np.full(21, np.nan) if fails else row for fails, row in zip(failed, edges)]",
        "np.array([np.full(21, np.nan) if fails else row for fails, row in zip(failed, edges)])",
        "np.where(failed[:, None], np.nan, edges)",  # floats even in a batch without a failure
        "Fit(selected=np.where(failed[:, None], np.nan, edges))",
    ],
)
def test_selection_with_nan_rows_is_read_as_selection(expression):
    settings = make_config(600, n=12, procedures="mine")
    setup = "failed = sample.p_values[:, 0] < 0.002\nedges = sample.p_values <= 0.1\n"
    masked = "np.ma.array(edges, mask=failed[:, None].repeat(21, axis=1))"
    expected = simulate_study(settings | write_procedure(f"{setup}return {masked}"))["summary"]
    assert 0 < expected.failed[0] < 12  # so that some of the 12 batches have no failure
    tables = simulate_study(settings | write_procedure(f"{setup}return {expression}", file="b.py"))
    pd.testing.assert_frame_equal(tables["summary"], expected)
    assert not tables["procedures"].has_level.any()


@pytest.mark.parametrize(
    ("q", "n", "threshold"),
    [(0, 30, 0.9), (0.5, 30, 0.1), (1, 100_000, 0.1)],
    ids=["zeros", "mixed", "ones"],
)
def test_selection_as_floats_is_rejected(q, n, threshold):
    settings = make_config(20, model={"kind": "random", "p": 3, "q": q}, n=n, procedures="mine")
    body = f"return (abs(sample.partial_correlations) > {threshold}).astype(float)"
    with pytest.raises(StudyError, match=r"mine failed.*only 0.0 and 1.0.*Fit\(selected="):
        simulate_study(settings | write_procedure(body))


@pytest.mark.parametrize(
    ("body", "missed_edges"),
    [
        ("return np.ones_like(sample.p_values)", 3),
        ("return np.minimum(3 * sample.p_values, 1)", 0),  # they underflow to 0 at this n
        ("return Fit(p_values=1.0 * (sample.p_values > 0.1))", 0),
    ],
)
def test_p_values_of_zero_or_one_are_read_as_p_values(body, missed_edges):
    model = {"kind": "random", "p": 3, "q": 1}
    settings = make_config(20, model=model, n=100_000, procedures="mine")
    summary = simulate_study(settings | write_procedure(body))["summary"].set_index("metric")
    assert summary.estimate["missed_edges"] == missed_edges


@pytest.mark.parametrize(
    "body",
    [
        "CALLS.append(1)\nreturn sample.p_values ** len(CALLS)",
        "CALLS.append(sample.p_values[0, 0])\nreturn sample.p_values * CALLS[0]",
        "CALLS.append(np.random.default_rng(0))\nreturn CALLS[0].random((len(sample), 21))",
        "return np.random.default_rng().random((len(sample), 21))",
    ],
    ids=["counter", "first input", "stored generator", "unseeded generator"],
)
def test_nondeterministic_plugin_is_rejected(body):
    with pytest.raises(StudyError, match=r"Procedure mine failed.*is not deterministic"):
        simulate_study(make_config(procedures="mine") | write_procedure(body))


@pytest.mark.parametrize(
    "body",
    [
        "CALLS.append(1)\nreturn sample.p_values",
        "params['items'].append(1)\nreturn sample.p_values ** len(params['items'])",
    ],
    ids=["unused state", "mutated params"],
)
def test_state_that_does_not_affect_output_is_accepted(body):
    definition = write_procedure(body, params={"items": []})
    tables = simulate_study(make_config(procedures=["simultaneous", "mine"]) | definition)
    assert (tables["differences"].estimate == 0).all()


@pytest.mark.slow
def test_plugin_can_send_its_functions_to_subprocesses(study_directory):
    text = """
    from joblib import Parallel, delayed
    def copy_row(row):
        return row
    def f(sample):
        return Parallel(2)(delayed(copy_row)(row) for row in sample.p_values)
    """
    settings = make_config(20, procedures=["simultaneous", "mine"]) | write_plugin(text)
    write_config(study_directory, settings)
    run_study(study_directory, "tables", "--cores", 1)
    assert (read_table(study_directory, "differences").estimate == 0).all()
    assert "Nothing to be done" in run_study(study_directory, "tables").stdout


def test_timing_includes_subprocesses():
    body = """
    import subprocess
    subprocess.run(['sleep', str(0.05 * len(sample))])
    return sample.p_values
    """
    settings = make_config(4, procedures="mine", measures="seconds", timing=True)
    tables = simulate_study(settings | write_procedure(body))
    (seconds,) = tables["timings"].seconds
    assert seconds >= 0.05
    assert seconds == tables["summary"].set_index("metric").estimate["seconds"]


@pytest.mark.slow
def test_only_lasso_imports_numba():
    code = """
import sys
import numpy as np
from ggmstudy import select
for name in "holm", "bh", "shrinkage", "ebic_glasso":
    select(np.random.default_rng(0).normal(size=(50, 7)), procedure=name)
    print("numba" in sys.modules)
"""
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert output.split() == ["False", "False", "False", "True"]
