"""The exported LaTeX tables."""

import shutil

import pytest

from helpers import run_command

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("report")]
PDFLATEX = shutil.which("pdflatex")


@pytest.mark.skipif(not PDFLATEX, reason="needs pdflatex")
@pytest.mark.parametrize("study_fixture", ["default_study", "custom_study"])
def test_every_table_compiles_within_the_margins(study_fixture, request, tmp_path):
    paths = sorted(request.getfixturevalue(study_fixture).glob("results/tables/*.tex"))
    sources = {path.stem: path.read_text() for path in paths}
    tables = [
        f"{source}\\ref{{tab:{name}}}\n"
        for name, source in sources.items()
        if not source.startswith("%")
    ]
    assert len(tables) > 5
    preamble = r"\documentclass{article}\usepackage{booktabs,longtable}\begin{document}"
    (tmp_path / "tables.tex").write_text(preamble + "".join(tables) + r"\end{document}")

    command = [PDFLATEX, "-interaction=nonstopmode", "tables.tex"]
    # The first pass cannot resolve references, and longtable needs a second to settle its widths.
    assert "undefined" in run_command(tmp_path, *command).stdout
    run_command(tmp_path, *command)
    log = run_command(tmp_path, *command).stdout
    assert "Overfull \\hbox" not in log, log
    assert "undefined" not in log, log


def test_special_characters_are_escaped(custom_study):
    source = (custom_study / "results/tables/experiment-density-estimates.tex").read_text()
    assert r"\textless{}b\textgreater{}50\% \$x\textasciicircum{}\$ \& co\_1" in source


def test_highlight_and_model_notes_are_exported(custom_study):
    source = (custom_study / "results/tables/experiment-swept-estimates.tex").read_text()
    assert r"\textbf{BH}" in source
    assert "strength was lowered" in source
