import numpy as np
import pytest

from ggmstudy.reporting.evidence import Estimate
from ggmstudy.reporting.results import Results, filter_rows


@pytest.mark.parametrize(
    ("estimate", "margin", "expected"),
    [
        (Estimate(0.02, 0.01), 0, "inconclusive"),
        (Estimate(0.001, 0.002), 0.01, "fails"),
        (Estimate(0.04, 0.01), 0, "holds"),
    ],
)
def test_check_positive_needs_three_standard_errors(estimate, margin, expected):
    assert estimate.check_positive(margin) == expected


@pytest.mark.slow
@pytest.mark.xdist_group("report")
def test_mean_over_sample_sizes_allows_for_shared_matrices(default_study, monkeypatch):
    monkeypatch.chdir(default_study)
    summary = Results(("density",)).summary
    rows = filter_rows(summary, metric="missed_edges", procedure="holm", q=0.6)
    assert len(rows) == 5
    error_if_independent = np.linalg.norm(rows.se) / len(rows)
    assert Estimate.from_mean(rows).standard_error > 1.5 * error_if_independent
