import pytest

from ggmstudy import StudyError, select
from selection.helpers import DATA, assert_same_edges


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (DATA.set_axis(list("abcdefa"), axis=1), {}, "2 columns are named 'a'"),
        (DATA, {"exclude": "x11"}, "no column 'x11'. Did you mean 'x1'"),
        (DATA, {"columns": "x1"}, "at least two numeric columns"),
    ],
)
def test_invalid_column_choice_is_rejected(data, options, message):
    with pytest.raises(StudyError, match=message):
        select(data, **options)


def test_names_ignore_case_and_order():
    expected = select(DATA[["x1", "x2", "x5"]], test="t")
    assert_same_edges(select(DATA.cov(), n=200, columns="X5, x1,x2"), expected)
