import numpy as np

from ggmstudy.io.csv_output import format_csv, format_csv_columns


def test_formulas_are_escaped_and_missing_values_are_empty():
    assert format_csv([["=A1", "-2.5", None, np.nan, 1 / 3]]) == f"'=A1,-2.5,,,{1 / 3}\n"


def test_formatting_by_column_matches_formatting_by_row():
    names = ["a,b", "@c", "a,b"]
    values = [0.1, np.nan, -1e-300]
    columns = {"name": np.array(names, dtype=object), "value": np.array(values)}
    rows = [["name", "value"], *zip(names, values, strict=True)]
    assert format_csv_columns(columns) == format_csv(rows)
