"""Print docs/reference.md from the docstrings of the public names: `make reference`."""

import inspect
import re

from ggmstudy import Fit, StudyError
from ggmstudy.components.measures.interface import FitCounts, FitDetails, TruthCounts, TruthDetails
from ggmstudy.components.sample import Sample
from ggmstudy.selection.api import Result, select

INTRODUCTION = """# Reference

The public Python names. `ggmstudy.__version__` is the installed version, and [Extend](extend.md)
has the signature of each kind of component."""
OBJECTS_BY_HEADING = {
    "`ggmstudy.select`": select,
    "`Result`": Result,
    "`Result.save`": Result.save,
    "`ggmstudy.StudyError`": StudyError,
    "`ggmstudy.Fit`": Fit,
    "`sample`": Sample,
    "`fit`": FitCounts,
    "`fit`, in full": FitDetails,
    "`truth`": TruthCounts,
    "`truth`, in full": TruthDetails,
}
TABLE_HEADINGS = {"Args": "Parameter", "Attributes": "Attribute"}


def format_paragraph(paragraph: str) -> str:
    """Convert one paragraph or section of a Google-style docstring to Markdown."""
    section, _, body = paragraph.partition(":\n")
    if not body:
        return paragraph
    entries = [" ".join(entry.split()) for entry in re.split(r"\n    (?! )", body)]
    if section not in TABLE_HEADINGS:
        return f"**{section}:** {entries[0]}"
    lines = [f"| {TABLE_HEADINGS[section]} | Meaning |", "|---|---|"]
    for entry in entries:
        name, _, meaning = entry.partition(": ")
        lines.append(f"| `{name}` | {meaning} |")
    return "\n".join(lines)


def main() -> None:
    print(INTRODUCTION)
    for heading, public_object in OBJECTS_BY_HEADING.items():
        print(f"\n## {heading}\n")
        paragraphs = (inspect.getdoc(public_object) or "").split("\n\n")
        print("\n\n".join(map(format_paragraph, paragraphs)))


if __name__ == "__main__":
    main()
