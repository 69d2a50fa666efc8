"""The manual's examples run, its generated parts are current, and its links resolve."""

import inspect
import os
import re
import shutil

import pytest

from ggmstudy import Fit, select
from ggmstudy.components.listing import format_builtin_tables
from ggmstudy.components.measures.interface import FitCounts, TruthCounts
from ggmstudy.components.spec import Capability
from ggmstudy.config import schema
from ggmstudy.selection.api import Result
from helpers import BIN, ROOT, needs_r, run_command

PAGES = {path.stem: path for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]}
PAGES_WITH_OUTPUT_TESTS = {"add-a-procedure", "simulation-section", "own-data"}


def build_script(page_name):
    """Return a shell script that runs the page's examples in order.

    A block that starts with a file name in a comment is written to that file. A `console` block is
    not run.
    """
    commands = []
    text = PAGES[page_name].read_text()
    for language, body in re.findall(r"^```(\w+)\n(.*?)^```", text, re.M | re.S):
        if match := re.match(r"# (\w+\.(?:py|yaml|R))\n", body):
            commands.append(f"cat > {match[1]} <<'END'\n{body}END\n")
        elif language == "python":
            commands.append(f"python <<'END'\n{body}END\n")
        elif language == "sh":
            commands.append(body.replace(" && ", "\n"))  # `set -e` ignores the left side of &&
    return "".join(commands)


def run_examples(page_name, directory):
    environment = {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    script = build_script(page_name)
    return run_command(directory, shutil.which("bash"), "-exc", script, env=environment).stdout


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.slow
@pytest.mark.parametrize(
    "page_name",
    sorted(name for name in PAGES.keys() - PAGES_WITH_OUTPUT_TESTS if build_script(name)),
)
def test_examples_exit_successfully(page_name, study_directory):
    run_examples(page_name, study_directory)
    assert list(study_directory.glob("**/results/tables/summary.csv"))


@pytest.mark.slow
def test_adding_a_procedure_runs_only_its_shards(study_directory):
    output = run_examples("add-a-procedure", study_directory)
    assert re.findall(r"^shard +(\d+)", output, re.M) == ["9", "3"]
    assert "halfway" in (study_directory / "study/results/report.html").read_text()


@needs_r
@pytest.mark.slow
def test_simulation_section_gives_a_figure_and_a_table_in_under_40_lines(study_directory):
    run_examples("simulation-section", study_directory)
    sources = [
        (study_directory / name).read_text() for name in ("mine.py", "competitor.R", "config.yaml")
    ]
    assert len(re.findall(r"^ *[^#\s]", "".join(sources), re.M)) < 40
    figure = study_directory / "results/figures/experiment-ring-sweep-cut.pdf"
    assert figure.stat().st_size > 10_000
    latex = (study_directory / "results/tables/experiment-ring-estimates.tex").read_text()
    for expected in ("Hamming distance", "& qgraph &", r"\textbf{ours(cut=0.15)}"):
        assert expected in latex


@pytest.mark.slow
def test_data_analysis_page_prints_the_documented_sample_size(study_directory):
    assert "\nn = 543\n" in run_examples("own-data", study_directory)


def test_methods_page_lists_the_registered_builtins():
    assert "\n".join(format_builtin_tables()) in PAGES["methods"].read_text()


def test_reference_page_matches_the_docstrings_and_names_every_parameter():
    reference = PAGES["reference"].read_text()
    assert run_command(ROOT, "python", "scripts/generate_reference.py").stdout == reference
    for public_object in (select, Result.save, Fit, FitCounts, TruthCounts):
        for name in inspect.signature(public_object).parameters.keys() - {"self"}:
            assert f"| `{name}` |" in reference


def test_configure_page_names_every_key_and_capability():
    sections = [value for value in vars(schema).values() if inspect.isclass(value)]
    keys = {
        key
        for section in sections
        if issubclass(section, schema.Section)
        for key in section.model_fields
    }
    assert {"seed", "min_n", "kind"} <= keys
    text = PAGES["configure"].read_text()
    assert not [name for name in [*keys, *Capability] if f"`{name}`" not in text]


def test_links_resolve_to_files_and_headings():
    for page in [*PAGES.values(), ROOT / "results/README.md"]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            assert not anchor or anchor in list_anchors(target), (page, path, anchor)
