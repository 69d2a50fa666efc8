import numpy as np
import pandas as pd
import pytest

from ggmstudy.components.edge_tests.specs import ROBUSTNESS_CAPABILITIES
from ggmstudy.components.models.families import generate_common_factor
from ggmstudy.selection.diagnostics import COMMON_FACTOR, DUPLICATES, HEAVY_TAILS, OUTLIERS
from helpers import draw_gaussian_data
from selection.helpers import (
    DATA,
    HIGH_DIMENSIONAL_DATA,
    LIKERT_DATA,
    ROUNDED_DATA,
    list_violations,
    summarize_data,
)

OUTLIER_SCALES = np.where(np.arange(50) == 7, 4, 1)[:, None]
T_DIVISORS = np.sqrt(np.random.default_rng(0).chisquare(4, (50, 1)))


def test_gaussian_data_pass_a_diagnostic_for_every_robustness_capability():
    summary = summarize_data(DATA)
    capabilities = {diagnostic.violation.capability for diagnostic in summary.diagnostics}
    assert capabilities == ROBUSTNESS_CAPABILITIES | {None}
    assert list_violations(summary) == []


@pytest.mark.parametrize(
    ("data", "violation", "text"),
    [
        (HIGH_DIMENSIONAL_DATA * OUTLIER_SCALES, OUTLIERS, "Gaussian data: row 7"),
        (draw_gaussian_data(generate_common_factor(60, None, 0.7), 50), COMMON_FACTOR, "Common"),
        (HIGH_DIMENSIONAL_DATA / T_DIVISORS, HEAVY_TAILS, "Heavy tails"),
    ],
)
def test_violation_is_detected_in_high_dimensional_data(data, violation, text):
    summary = summarize_data(data, test="desparsified")
    assert violation in list_violations(summary)
    assert text in summary.format_text()
    assert not summary.error_control.is_controlled


def test_duplicates_are_detected_unless_the_data_are_ordinal():
    summary = summarize_data(pd.concat([ROUNDED_DATA] * 2))
    assert DUPLICATES in list_violations(summary)
    assert "200 of 400 observations are distinct" in summary.format_text()
    assert not summary.error_control.is_controlled

    ordinal_data = LIKERT_DATA.iloc[:, :3]
    assert ordinal_data.duplicated().mean() > 0.5
    assert DUPLICATES not in list_violations(summarize_data(ordinal_data))
