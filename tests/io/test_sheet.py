from pathlib import Path

import pytest

from ggmstudy import StudyError
from ggmstudy.io.numbers import read_numbers
from ggmstudy.io.sheet import read_sheet

pytestmark = pytest.mark.usefixtures("study_directory")


def parse_text(text):
    path = Path("data.csv")
    path.write_text(text)
    return read_sheet(path)


def test_title_units_footnote_and_empty_column_are_skipped():
    sheet = parse_text("Table 1\na;;b\nkg;;cm\n1,5;;2\n3;;4\nNote. Invented data")
    assert sheet.header == ["a", "b"]
    assert sheet.line_numbers == [4, 5]
    assert sheet.notes == ("Line 3 holds labels, and was skipped.",)
    assert read_numbers(sheet, [0, 1]).tolist() == [[1.5, 2], [3, 4]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,c\n1,2,3\n4,5\n6,7,8", "line 3 has 2 cells, but most rows have 3"),
        ("a,b\n1,2\n4,5,6\n6,7\n8,9", "line 3 has 3 cells, but most rows have 2"),
        ("a,b,c\n1,2\n4,5", "line 1 has 3 cells, but most rows have 2"),
        ("a,b\nx,1\ny,2", "two or more columns of numbers"),
        ("a;b\n1,234;5\n2,345;6", "'1,234' the comma could mark decimals or thousands"),
    ],
)
def test_invalid_table_is_rejected(text, message):
    with pytest.raises(StudyError, match=message):
        read_numbers(parse_text(text), [0, 1])
