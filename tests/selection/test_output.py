from hashlib import sha256
from pathlib import Path

import pandas as pd
import pytest

from ggmstudy import StudyError, select
from ggmstudy.components.procedures.specs import BUILTIN_PROCEDURES
from selection.helpers import DATA, write_text


@pytest.mark.parametrize("name", BUILTIN_PROCEDURES)
def test_every_procedure_runs_and_saves(name):
    select(DATA, procedure=name).save(folder="out")
    edges = pd.read_csv("out/edges.csv")
    assert edges.selected[edges.p_value.idxmin()] or name == "coin"


@pytest.mark.parametrize("name", ["shrinkage", "ebic_glasso", "neighbourhood"])
def test_high_dimensional_edges_have_estimates_but_no_intervals(name):
    select(DATA.head(6), procedure=name).save("out")
    edges = pd.read_csv("out/edges.csv")
    assert edges.partial_correlation.notna().all()
    assert edges.lower.isna().all()


def test_edited_file_is_not_replaced():
    select(DATA).save("out")
    select(DATA, adjust="bh").save("out")
    path = Path("out/edges.csv")
    edited_text = path.read_text().replace("False", "True", 1)
    path.write_text(edited_text)
    with pytest.raises(StudyError, match=r"edges\.csv was not written.*edited.*`folder`"):
        select(DATA).save("out")
    assert path.read_text() == edited_text


def test_unrelated_page_is_not_replaced():
    write_text("<p>My notes</p>", "report.html")
    with pytest.raises(StudyError, match=r"report\.html was not written"):
        select(DATA).save(".")
    assert [path.name for path in Path().iterdir()] == ["report.html"]


def read_files(directory):
    return {path.name: path.read_bytes() for path in Path(directory).iterdir()}


@pytest.mark.parametrize(
    ("old", "new"),
    [(b"</html>", b"</html><p>Notes</p>"), (b"<title>", b"<title>My "), (b"\n", b"\r\n")],
)
def test_edited_page_is_not_replaced(old, new):
    select(DATA).save("out")
    path = Path("out/report.html")
    path.write_bytes(path.read_bytes().replace(old, new))
    expected = read_files("out")
    with pytest.raises(StudyError, match=r"report\.html .* edited since.*edges\.csv"):
        select(DATA, adjust="bh").save("out")
    assert read_files("out") == expected


def write_previous_output(has_page_checksum):
    contents = {"edges.csv": "old edges", "graph.graphml": "old graph"}
    for name, text in contents.items():
        write_text(text, name)
    checksums = " ".join(sha256(text.encode()).hexdigest() for text in contents.values())
    tag = f'<meta name="generator" content="ggmstudy select" data-files="{checksums}">'
    if has_page_checksum:
        tag = f'{tag[:-1]} data-page="{sha256(tag.encode()).hexdigest()}">'
    write_text(tag, "report.html")


def test_stored_checksum_format_is_recognised():
    write_previous_output(has_page_checksum=True)
    select(DATA).save(".")
    assert len(pd.read_csv("edges.csv")) == 21


def test_page_without_its_own_checksum_is_not_replaced():
    write_previous_output(has_page_checksum=False)
    expected = read_files(".")
    with pytest.raises(StudyError, match=r"report\.html is from an earlier release.*delete it"):
        select(DATA).save(".")
    assert read_files(".") == expected
