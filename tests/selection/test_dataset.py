import numpy as np
import pytest

from ggmstudy import StudyError, select
from selection.helpers import DATA, HIGH_DIMENSIONAL_DATA


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (DATA.corr(), {}, "symmetric matrix, not observations.*`n`"),
        (DATA, {"n": 200}, "For observations, omit it"),
        (DATA.corr(), {"n": 7}, "n = 7 and p = 7"),
        (DATA.corr(), {"n": 200, "given": "x1"}, "`given` requires the observations"),
    ],
)
def test_input_that_conflicts_with_the_options_is_rejected(data, options, message):
    with pytest.raises(StudyError, match=message):
        select(data, **options)


def test_skewed_high_dimensional_data_become_normal_scores():
    skewed = select(np.exp(HIGH_DIMENSIONAL_DATA), test="desparsified")
    more_skewed = select(np.exp(2 * HIGH_DIMENSIONAL_DATA), test="desparsified")
    assert skewed.edges.equals(more_skewed.edges)
    assert skewed.selection.dataset.skewed_names
    assert "normal scores" in str(skewed)
    assert "`scores=False`" in str(skewed)
    gaussian = select(HIGH_DIMENSIONAL_DATA, test="desparsified")
    assert gaussian.selection.dataset.skewed_names == []


@pytest.mark.slow
def test_normal_scores_restore_fwer_control():
    datasets = np.exp(np.random.default_rng(1).standard_normal((150, 30, 40)))

    def estimate_fwer(**options):
        results = (select(data, test="desparsified", **options) for data in datasets)
        return np.mean([result.edges.selected.any() for result in results])

    assert estimate_fwer() < 0.08
    assert estimate_fwer(scores=False) > 0.5
