import tracemalloc
import zipfile

import openpyxl
import pandas as pd
import pyreadstat
import pytest

from ggmstudy import StudyError, select
from selection.helpers import (
    DATA,
    IS_MISSING,
    LIKERT_DATA,
    ROUNDED_DATA,
    assert_reads_as,
    assert_same_edges,
    write_text,
)

CSV_DIALECTS = {
    "pandas": DATA.to_csv(),
    "write.csv": DATA.set_axis(range(1, 201)).to_csv(quoting=2),
    "write.table": DATA.to_csv(sep=" ", index_label=False),
    "semicolons": DATA.to_csv(index=False, sep=";", decimal=","),
    "quoted commas": DATA.to_csv(index=False, decimal=","),
    "title": "\ufeffOur data, 2026\r\n\r\n"
    + DATA.to_csv(index=False, sep="\t", lineterminator="\r\n\r\n"),
    "text": DATA.assign(label=[f"s{i}" for i in range(200)], empty=None).to_csv(index=False),
}


def write_workbook(**sheets):
    with pd.ExcelWriter("d.xlsx") as writer:
        for name, frame in sheets.items():
            frame.to_excel(writer, sheet_name=name, index=False)
    return openpyxl.load_workbook("d.xlsx")


@pytest.mark.parametrize("dialect", CSV_DIALECTS)
def test_csv_dialects_give_the_same_edges(dialect):
    assert_same_edges(select(write_text(CSV_DIALECTS[dialect])), select(DATA))


def test_workbooks_frames_and_matrices_give_the_same_edges():
    expected = select(DATA)
    DATA.to_excel("d.xlsx", startrow=2, startcol=1)
    assert_same_edges(select("d.xlsx"), expected)
    assert_same_edges(select(DATA.astype(str).assign(group="a", day=pd.Timestamp(0))), expected)
    assert_same_edges(select(DATA.convert_dtypes()), expected)
    assert_same_edges(select(DATA.cov(), n=200), expected)
    assert_same_edges(select(write_text(DATA.corr().to_csv()), n=200), expected)


def test_word_in_numeric_column_is_rejected():
    data = DATA.astype(object)
    data.iloc[2, 1] = "absent"
    with pytest.raises(StudyError, match="row 3, column 'x2': 'absent' is not a number"):
        select(data)


def test_quantities_with_a_unit_are_labels_only_if_they_are_few():
    weights = [f"{50 + row % 40} kg" for row in range(len(DATA))]
    with pytest.raises(StudyError, match="column 'weight': '50 kg' is not a number"):
        select(write_text(ROUNDED_DATA.assign(weight=weights).to_csv(index=False)))
    doses = [f"{10 * (row % 3)} mg" for row in range(len(DATA))]
    assert "dose (not numeric)" in str(select(ROUNDED_DATA.assign(dose=doses)))


@pytest.mark.parametrize("template", ["({:.2f})", "(${:.2f})", "{:.2f}-", "-${:.2f}", "−{:.2f}"])
def test_accounting_negatives_are_parsed(template):
    expected = ROUNDED_DATA.assign(x3=ROUNDED_DATA.x3 - 1)
    formatted = expected.assign(x3=[template.format(-x) if x < 0 else x for x in expected.x3])
    assert_reads_as(write_text(formatted.to_csv(index=False)), expected)
    assert_reads_as(formatted, expected)


@pytest.mark.parametrize("template", ["<{:.2f}", "{:.2f} mg", "{:.2f}*"])
def test_column_of_annotated_numbers_is_rejected(template):
    annotated = [template.format(abs(x)) if x < 1 else x for x in ROUNDED_DATA.x3]
    with pytest.raises(StudyError, match=r"line \d.*column 'x3': .* is not a number"):
        select(write_text(ROUNDED_DATA.assign(x3=annotated).to_csv(index=False)))


def test_label_rows_are_skipped_and_reported():
    header, body = ROUNDED_DATA.to_csv(index=False).split("\n", 1)
    labels = ",".join(f'"How well, {name}?"' for name in DATA) + "\nkg,cm,,s,m,m,m"
    summary = assert_reads_as(write_text(f"{header}\n{labels}\n{body}"), ROUNDED_DATA)
    assert "Line 2 holds labels" in summary
    assert "Line 3 holds labels" in summary
    summary = assert_reads_as(write_text(f"{header}\n-,-,-,-,-,-,-\n{body}"), ROUNDED_DATA)
    assert "Line 2 holds labels" in summary


def test_transpose_reads_rows_as_variables():
    data = ROUNDED_DATA.head(30)
    path = write_text(data.rename(index="s{}".format).T.to_csv(index_label="gene"))
    assert "variables are s0, s1" in str(select(path, procedure="ebic_glasso"))
    assert "30 observations of 7 variables" in assert_reads_as(path, data, transpose=True)
    assert_reads_as(ROUNDED_DATA.T, ROUNDED_DATA, transpose=True)


def test_sheet_is_chosen_by_visibility_name_or_position():
    notes = pd.DataFrame({"About": ["Our survey"]})
    workbook = write_workbook(old=LIKERT_DATA, notes=notes, data=ROUNDED_DATA)
    with pytest.raises(StudyError, match="Choose from 'old', 'data' with `sheet`"):
        select("d.xlsx")
    workbook["old"].sheet_state = "hidden"
    workbook.active = 1
    workbook.save("d.xlsx")
    assert "The sheet is 'data'" in assert_reads_as("d.xlsx", ROUNDED_DATA)
    assert_reads_as("d.xlsx", LIKERT_DATA, sheet="Old")
    assert_reads_as("d.xlsx", ROUNDED_DATA, sheet=3)
    with pytest.raises(StudyError, match="Did you mean 'data'"):
        select("d.xlsx", sheet="date")


def test_distant_styled_cell_uses_no_memory():
    workbook = write_workbook(data=ROUNDED_DATA)
    workbook.active["XFD1048576"].font = openpyxl.styles.Font(bold=True)
    workbook.save("d.xlsx")
    tracemalloc.start()
    try:
        assert_reads_as("d.xlsx", ROUNDED_DATA)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 50e6


def test_formula_without_saved_value_is_rejected():
    formulas = [f"=A{line}*2" for line in range(2, 202)]
    workbook = write_workbook(first=pd.DataFrame(), data=ROUNDED_DATA.assign(twice=formulas))
    with pytest.raises(StudyError, match=r"line 2 .*'twice' is a formula with no saved value"):
        select("d.xlsx")
    assert_reads_as("d.xlsx", ROUNDED_DATA, exclude="twice")
    workbook["data"]["B9"] = "=1+1"
    workbook.save("d.xlsx")
    with pytest.raises(StudyError, match=r"line 9 .*'x2' is a formula"):
        select("d.xlsx", exclude="twice")


@pytest.mark.parametrize("truncated_member", ["xl/worksheets/sheet1.xml", "xl/workbook.xml"])
def test_corrupt_workbook_is_rejected(truncated_member):
    write_workbook(data=ROUNDED_DATA)
    with zipfile.ZipFile("d.xlsx") as original, zipfile.ZipFile("corrupt.xlsx", "w") as corrupt:
        for name in original.namelist():
            content = original.read(name)
            if name == truncated_member:
                content = content[: len(content) // 2]
            corrupt.writestr(name, content)
    with pytest.raises(StudyError, match="not a readable workbook"):
        select("corrupt.xlsx")


@pytest.mark.parametrize("name", ["text.xlsx", "text.sav"])
def test_text_with_a_binary_suffix_is_rejected(name):
    with pytest.raises(StudyError, match=r"not a readable workbook|Cannot read"):
        select(write_text("a,b\n1,2", name))


def test_spss_and_stata_declare_their_missing_values():
    expected = LIKERT_DATA.mask(IS_MISSING)
    missing_ranges = {name: [7] for name in LIKERT_DATA}
    pyreadstat.write_sav(LIKERT_DATA.mask(IS_MISSING, 7), "d.sav", missing_ranges=missing_ranges)
    assert_reads_as("d.sav", expected)
    value_labels = {"x1": {1: "never", 5: "always"}}
    expected.assign(label="a").to_stata("d.dta", write_index=False, value_labels=value_labels)
    assert_reads_as("d.dta", expected)


def test_ordered_categories_are_coded_without_modifying_the_frame():
    categories = ["never", "rarely", "at times", "often", "always"]
    frame = LIKERT_DATA.assign(
        x1=pd.Categorical.from_codes(LIKERT_DATA.x1 - 1, categories, ordered=True),
        x2=LIKERT_DATA.x2.astype("category"),
        town=pd.Categorical(["a", "b"] * 100),
    )
    original = frame.copy()
    summary = assert_reads_as(frame, LIKERT_DATA)
    assert "The ordered categories of x1 were coded" in summary
    assert "town (not numeric)" in summary
    assert frame.equals(original)
