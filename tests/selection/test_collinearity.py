import numpy as np
import pandas as pd
import pytest

from ggmstudy import StudyError, select
from selection.helpers import DATA, ROUNDED_DATA, write_text


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (DATA.assign(k=0.1), "'k' is constant"),
        (DATA.assign(k=0), "'k' is constant"),
        (DATA.assign(x1=DATA.x1 * 1e200), "'x1' are too large"),
        (DATA.assign(copy=DATA.x3 * 2.54), "Columns 'x3' and 'copy' are collinear"),
        (DATA.assign(total=DATA.x1 + DATA.x4), "Columns 'x1', 'x4' and 'total' are collinear"),
        (DATA.assign(mean=((DATA.x1 + DATA.x4) / 3).round(2)), "'mean'.* rounding"),
        (pd.concat([ROUNDED_DATA.head(6)] * 2), "Only 6 of 12 observations are distinct"),
    ],
)
def test_degenerate_data_are_rejected(data, message):
    with pytest.raises(StudyError, match=message):
        select(data)


@pytest.mark.parametrize("term_count", [2, 4, 12, 30])
@pytest.mark.parametrize("float_format", ["%.1f", "%.0f", "%.3g"])
def test_rounded_sums_and_compositions_are_rejected(term_count, float_format):
    def select_rounded(frame, **options):
        return select(write_text(frame.to_csv(index=False, float_format=float_format)), **options)

    values = np.random.default_rng(term_count).gamma(9, 20, (300, term_count))
    terms = pd.DataFrame(values).add_prefix("x")
    total = terms.sum(axis=1)
    for frame in terms.assign(total=total), 1000 * terms.div(total, axis=0):
        with pytest.raises(StudyError, match=f"'x0'.*'x{term_count - 1}'.*weighted sum"):
            select_rounded(frame)
    assert "300 observations" in str(select_rounded(terms, test="t"))


def test_strong_effect_of_a_binary_variable_is_not_a_rounded_sum():
    cause = (ROUNDED_DATA.x1 > 0).astype(float)
    data = ROUNDED_DATA.assign(x1=cause, x2=ROUNDED_DATA.x2 + 20 * cause)
    assert select(data, test="t").edges.selected[0]
