"""`on_error`, timeouts, failures.csv and `replay`."""

from pathlib import Path

import pytest

from call_counter import take_calls, write_counting_plugin
from ggmstudy.audit.replay import replay_failure
from ggmstudy.errors import StudyError
from helpers import iter_samples, make_config, needs_r, plan_shards, simulate_study, write_plugin

pytestmark = pytest.mark.usefixtures("study_directory")
MODEL = {"kind": "shifted", "p": 4, "q": 0.5, "matrices": 3}
FAILURES_PATH = Path("results/tables/failures.csv")
FAILING_BODIES = {
    "python": "if (keys > 1).any(): raise ValueError('too large')",
    "r": 'check <- function(x) if (x > 1) stop("too large")\n  check(data[1, 1])',
}


def make_settings(language="python", body=None, replicates=60, **definition):
    plugin = write_counting_plugin(language, body or FAILING_BODIES[language], **definition)
    return make_config(replicates, model=MODEL, procedures="mine") | plugin


def list_large_replicates(settings):
    """Return the matrix and the index of each replicate whose first value exceeds 1."""
    (shard,) = plan_shards(settings).values()
    values = {}
    for matrix_index, _, data in iter_samples(shard):
        values.setdefault(matrix_index, []).append(data[0, 0])
    return [
        [matrix_index, index]
        for matrix_index, first_values in values.items()
        for index, value in enumerate(first_values)
        if value > 1
    ]


@pytest.mark.parametrize("language", ["python", pytest.param("r", marks=needs_r)])
def test_recorded_exceptions_are_failed_fits(language):
    settings = make_settings(language, on_error="record")
    tables = simulate_study(settings)
    expected = list_large_replicates(settings)
    assert tables["failures"][["matrix", "replicate"]].to_numpy().tolist() == expected
    assert tables["failures"].message.str.contains("too large").all()
    assert set(tables["summary"].failed) == {len(expected)} != {0}
    assert tables["summary"].replicates_used.max() == 60 - len(expected)

    with pytest.raises(StudyError, match=r"Procedure mine failed on replicate .*too large"):
        simulate_study(make_settings(language))


def test_replay_raises_the_recorded_exception():
    failures = simulate_study(make_settings(on_error="record"))["failures"]
    take_calls()
    with pytest.raises(ValueError, match=r"^too large$"):
        replay_failure(FAILURES_PATH, len(failures))
    (value,) = take_calls()
    assert float(value) > 1


@needs_r
def test_replay_shows_r_traceback():
    simulate_study(make_settings("r", on_error="record"))
    with pytest.raises(StudyError) as error:
        replay_failure(FAILURES_PATH, 2)
    assert str(error.value).splitlines() == [
        "Procedure mine failed: It raised an error in R: too large.",
        "R traceback (most recent call last):",
        "  f(data = data)",
        "  mine.R, line 5: check(data[1, 1])",
        '  mine.R, line 4: stop("too large")',
    ]


def test_failures_without_an_exception_are_listed_and_replayed():
    source = (
        "def f(sample):\n    return np.where(sample.data[:, :1, 0] > 1, np.nan, sample.p_values)"
    )
    settings = make_config(60, model=MODEL, procedures="mine") | write_plugin(source)
    failures = simulate_study(settings)["failures"]
    assert failures[["matrix", "replicate"]].to_numpy().tolist() == list_large_replicates(settings)
    assert "raised no exception, but failed: It returned NaN" in replay_failure(FAILURES_PATH, 1)


@pytest.mark.parametrize(("row_number", "message"), [(None, "--row 1"), (999, "fewer than 999")])
def test_replay_needs_an_existing_row(row_number, message):
    simulate_study(make_settings(on_error="record"))
    with pytest.raises(StudyError, match=message):
        replay_failure(FAILURES_PATH, row_number)


def test_invalid_output_stops_even_if_errors_are_recorded():
    with pytest.raises(StudyError, match="shape"):
        simulate_study(make_settings(body="return np.zeros((1, 1))", on_error="record"))


def test_timeouts_are_kept_until_retried_or_extended():
    body = "time.sleep(30 * (keys[0] > 1) * ('--busy' in sys.argv))"
    settings = make_settings(body=body, replicates=12, timeout=0.5)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sys.argv", ["--busy"])  # no dependency records this, as with a busy machine
        failures = simulate_study(settings)["failures"]
    slow_count = len(list_large_replicates(settings))
    assert list(failures.message) == ["It exceeded its timeout."] * slow_count != []

    take_calls()
    assert len(simulate_study(settings)["failures"]) == slow_count
    assert not take_calls()
    for changed_settings in [
        settings | {"retry_timeouts": True},
        make_settings(body=body, replicates=12, timeout=60),
    ]:
        retained_files = set(Path("results/fits").glob("*/*"))
        assert simulate_study(changed_settings)["failures"].empty
        assert len(take_calls()) == slow_count
        for path in set(Path("results/fits").glob("*/*")) - retained_files:
            path.unlink()
