import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ggmstudy import StudyError, select
from selection.helpers import DATA, assert_same_edges

N = 300
NOISE = np.random.default_rng(0).normal(size=(N, 4))
LINE = stats.zscore(np.arange(N))
QUANTILES = stats.norm.ppf((np.arange(N) + 0.5) / N)
DATES = pd.date_range("2024-01-01", periods=N)


def add_means(quantile_weight):
    """Return independent variables with a mixture of both shapes, and no noise along either."""
    shapes = np.column_stack([LINE, QUANTILES])
    noise = NOISE - shapes @ np.linalg.lstsq(shapes, NOISE)[0]
    means = shapes @ [1 - quantile_weight, quantile_weight]
    return pd.DataFrame(noise + means[:, None]).add_prefix("x")


AMBIGUOUS_DATA = add_means(0.54)


def test_ambiguous_order_requires_the_option():
    with pytest.raises(StudyError, match=r"`order='time'`.*`order='arbitrary'`"):
        select(AMBIGUOUS_DATA)
    assert not select(AMBIGUOUS_DATA, order="time").edges.selected.any()
    assert select(AMBIGUOUS_DATA, order="arbitrary").edges.selected.all()


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (AMBIGUOUS_DATA.set_index(DATES), {}),
        (AMBIGUOUS_DATA.assign(visit=DATES.strftime("%d/%m/%Y")), {}),
        (AMBIGUOUS_DATA.assign(day=range(N)), {"exclude": "day"}),
    ],
)
def test_time_column_settles_the_order(data, options):
    assert_same_edges(select(data, **options), select(AMBIGUOUS_DATA, order="time"))


def test_clear_shapes_need_no_option():
    assert "a linear trend" in str(select(add_means(0)))
    assert "are sorted" in str(select(add_means(1)))


def test_unknown_order_is_rejected():
    with pytest.raises(StudyError, match="must be time or arbitrary, but it is 'sorted'"):
        select(DATA, order="sorted")
