from math import sqrt

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from ggmstudy.simulation.error_control import classify_error_control
from ggmstudy.simulation.table_schemas import CONTROLLED, EXCEEDED, INCONCLUSIVE
from helpers import make_config, simulate_study


def classify_counts(error_count, replicate_count):
    """Return the upper confidence limit and the verdict for a binomial count, at α = 0.1."""
    rate = error_count / replicate_count
    se = sqrt(rate * (1 - rate) / replicate_count)
    return classify_error_control(rate, se, replicate_count, alpha=0.1)


def test_stored_verdicts_are_stable():
    assert (CONTROLLED, EXCEEDED, INCONCLUSIVE) == ("kept", "broken", "undecided")


@pytest.mark.parametrize(
    ("error_count", "replicate_count", "expected"),
    [
        (10_500, 100_000, EXCEEDED),
        (1000, 10_000, CONTROLLED),
        (1060, 10_000, INCONCLUSIVE),
        (100, 1000, INCONCLUSIVE),
        (0, 20, INCONCLUSIVE),
        (0, 100, CONTROLLED),
        (1, 1, INCONCLUSIVE),
    ],
)
def test_classify_error_control(error_count, replicate_count, expected):
    _, verdict = classify_counts(error_count, replicate_count)
    assert verdict == expected


@given(replicate_count=st.integers(2, 3000), rate=st.floats(0, 0.3), factor=st.integers(2, 50))
def test_fewer_replicates_never_give_a_more_decisive_verdict(replicate_count, rate, factor):
    error_count = int(rate * replicate_count)
    upper, verdict = classify_counts(error_count, replicate_count)
    assert upper >= stats.binomtest(error_count, replicate_count).proportion_ci().high - 1e-9
    if verdict == CONTROLLED:
        _, larger_sample_verdict = classify_counts(factor * error_count, factor * replicate_count)
        assert larger_sample_verdict != INCONCLUSIVE


@pytest.mark.usefixtures("study_directory")
def test_control_variate_reduces_standard_error():
    model = {"kind": "shifted", "p": 6, "q": 0.2}
    settings = make_config(20_000, model=model, n=40, procedures=["holm", "hochberg", "bh"])
    full_estimates = simulate_study(settings)["promises"].set_index("procedure").estimate

    settings["experiments"][0]["replicates_for"] = {"hochberg": 1000, "bh": 1000}
    tables = simulate_study(settings)
    rates = tables["promises"].set_index("procedure")
    direct_se = tables["summary"].set_index(["procedure", "metric"]).se["hochberg", "fwer"]
    assert rates.through["hochberg"] == "holm"
    assert pd.isna(rates.through["bh"])  # no other procedure controls the FDR
    assert rates.se["hochberg"] < direct_se / 2
    assert rates.estimate["hochberg"] == pytest.approx(full_estimates["hochberg"], abs=0.004)
