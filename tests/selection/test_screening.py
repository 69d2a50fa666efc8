import numpy as np
import pandas as pd
import pytest

from ggmstudy import StudyError, select
from selection.helpers import DATA, assert_same_edges, write_text


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (DATA.assign(no=range(200)), r"'no' looks like.*`exclude=\['no'\]`.*`keep=\['no'\]`"),
        (DATA.assign(no=np.random.default_rng(0).permutation(200)), "'no' looks like"),
        (DATA.assign(subject_id=np.arange(200) ** 2 % 17), "'subject_id' looks like"),
        (pd.concat([DATA, DATA.sum().to_frame("sum").T]), "row sum are the total"),
        (DATA.replace(DATA.x2[4], np.inf), "'x2' is infinite in row 4"),
    ],
)
def test_non_measurement_is_rejected(data, message):
    with pytest.raises(StudyError, match=message):
        select(data)


def test_identifier_can_be_excluded_or_kept():
    data = DATA.assign(id=range(200))
    assert_same_edges(select(data, exclude="id"), select(DATA))
    assert len(select(data, keep="id").edges) == 28


def test_numeric_header_must_be_declared():
    path = write_text(DATA.set_axis(range(2001, 2008), axis=1).to_csv(index=False))
    with pytest.raises(StudyError, match="`header=True` or `header=False`"):
        select(path)
    np.testing.assert_allclose(select(path, header=True).edges.p_value, select(DATA).edges.p_value)
    assert "200 observations" in str(select(write_text(DATA.to_csv(index=False, header=False))))
