"""Render the report as one HTML file that needs no other file and no network."""

import base64
import gzip
import json
import re
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from pathlib import Path

import jinja2
import pandas as pd

from ggmstudy.formatting import format_list, format_number
from ggmstudy.provenance.index import Provenance
from ggmstudy.provenance.lineage import (
    PAPER_VALUES_PATH,
    count_files_by_rule,
    find_upstream_files,
    get_seed,
)
from ggmstudy.reporting import evidence
from ggmstudy.reporting.assembly import assemble_chapters
from ggmstudy.reporting.explorer import build_explorer_data
from ggmstudy.reporting.glossary import list_edge_tests, list_procedure_families
from ggmstudy.reporting.items import AssembledSection, Table
from ggmstudy.reporting.paper import analyze_paper_values
from ggmstudy.reporting.results import Results, load_results
from ggmstudy.reporting.specs import PAPER, SectionPlan
from ggmstudy.reporting.text import format_distribution, format_estimate
from ggmstudy.resources import create_template_environment
from ggmstudy.simulation.table_schemas import MAX_RATE_RATIO

MAX_TABLE_ROWS = 1000  # on the page; the table's CSV file has all rows
MAX_EMBEDDED_FILE_BYTES = 3_000_000
MAX_FINDINGS = 6
CELL_PADDING_CHARACTERS = 2
GZIP_LEVEL = 6


@dataclass(frozen=True)
class Statement:
    """An entry of a list at the top of the report, with the anchor of the item that supports it."""

    html: str
    anchor: str | None


def render_report(
    plans: list[SectionPlan], experiment_names: list[str], provenance: Provenance
) -> dict[str, bytes]:
    """Return results/report.html. The tables and figures of `plans` must have been exported."""
    front_matter, *chapters = assemble_chapters(plans)
    results = load_results(experiment_names)
    sections = [section for chapter in chapters for section in chapter.sections]
    all_sections = [*front_matter.sections, *sections]
    items = [item for section in all_sections for item in section.items]
    environment = create_environment(results, provenance)
    environment.globals["item_numbers"] = {item.anchor: item.number for item in items}
    explorer_json = json.dumps(build_explorer_data(results), separators=(",", ":"))
    page = environment.get_template("report.html.j2").render(
        front_matter={
            section.plan.name: section for section in front_matter.sections if section.items
        },
        chapters=chapters,
        paper_chapter=next((chapter for chapter in chapters if chapter.name == PAPER), None),
        findings=_render_findings(environment, sections),
        replications=_render_replications(environment, all_sections),
        procedure_families=list_procedure_families(results),
        edge_tests=list_edge_tests(results),
        published=analyze_paper_values(),
        explorer_data=_compress_to_base64(explorer_json.encode()),
        file_counts=count_files_by_rule(provenance, [item.path for item in items]),
    )
    return {"results/report.html": page.encode()}


def render_macro(
    environment: jinja2.Environment, template_name: str, macro_name: str, *arguments: object
) -> str:
    """Return the output of a template's macro.

    Raises:
        jinja2.TemplateError: If the template or the macro does not exist.
    """
    macro = getattr(environment.get_template(template_name).module, macro_name, None)
    if macro is None:
        raise jinja2.TemplateError(f"report/{template_name} does not define macro {macro_name!r}.")
    return macro(*arguments)


def render_section_macro(
    environment: jinja2.Environment, section: AssembledSection, macro_name: str
) -> str:
    """Return the output of a macro in the section's template, given the section's context."""
    context = {**section.template_context, "title": section.title, "report_items": section.items}
    return render_macro(environment, section.plan.prose.template, macro_name, context)


def _render_findings(
    environment: jinja2.Environment, sections: list[AssembledSection]
) -> list[Statement]:
    ranked_findings = []
    for section in sections:
        prose = section.plan.prose
        if prose.finding_macro is None or prose.finding_rank is None or not section.items:
            continue
        finding = render_section_macro(environment, section, prose.finding_macro)
        if finding.strip():
            ranked_findings.append((prose.finding_rank, Statement(finding, section.key_anchor)))
    ranked_findings.sort(key=itemgetter(0))
    return [statement for _, statement in ranked_findings[:MAX_FINDINGS]]


def _render_replications(
    environment: jinja2.Environment, sections: list[AssembledSection]
) -> list[Statement]:
    statements = [
        Statement(render_section_macro(environment, section, macro_name), section.key_anchor)
        for section in sections
        if (macro_name := section.plan.prose.replication_macro)
    ]
    return [statement for statement in statements if statement.html.strip()]


def create_environment(results: Results, provenance: Provenance) -> jinja2.Environment:
    """Return a Jinja environment with the filters and globals that the report's templates use."""
    environment = create_template_environment()
    environment.filters |= {
        "format_number": format_number,
        "format_estimate": _format_unbreakable_estimate,
        "format_distribution": format_distribution,
        "format_list": format_list,
        "get_label": results.procedure_labels.get,
        "lowercase_first_word": _lowercase_first_word,
        "prevent_breaks": _prevent_breaks,
        "encode_svg": _encode_svg,
        "compress_file": _compress_file,
        "estimate_min_width": _estimate_min_width,
    }
    environment.globals |= {
        "results": results,
        "provenance": provenance,
        "find_upstream_files": partial(find_upstream_files, provenance),
        "get_seed": partial(get_seed, provenance),
        "render_macro": partial(render_macro, environment),
        "render_section_macro": partial(render_section_macro, environment),
        "PAPER_VALUES_PATH": PAPER_VALUES_PATH,
        "MIN_REPLICATES": evidence.MIN_REPLICATES,
        "MIN_MATRICES": evidence.MIN_MATRICES,
        "Z_THRESHOLD": evidence.Z_THRESHOLD,
        "Z_95": evidence.Z_95,
        "MAX_RATE_RATIO": MAX_RATE_RATIO,
        "MAX_TABLE_ROWS": MAX_TABLE_ROWS,
    }
    return environment


def _format_unbreakable_estimate(row: pd.Series) -> str:
    return _prevent_breaks(format_estimate(row))


def _lowercase_first_word(sentence: str) -> str:
    """Prepare a claim for use inside a sentence, leaving names and acronyms as they are."""
    return re.sub(r"^(The|Those|At)\b", lambda match: match[0].lower(), sentence)


def _prevent_breaks(text: str) -> str:
    """Use no-break spaces around ± and =, and before a unit of time."""
    return re.sub(r"(?<=[±=]) | (?=[±=]|[µm]?s$)", "\N{NO-BREAK SPACE}", text, flags=re.MULTILINE)


def _estimate_min_width(table: Table) -> int:
    """Return the width in characters of the table fully wrapped, which sets its size in print."""
    width = 0
    for heading, cells in table.cells.items():
        words = re.split("[ \n]", _prevent_breaks("\n".join([str(heading), *cells])))
        width += CELL_PADDING_CHARACTERS + max(map(len, words))
    return width


def _encode_svg(path: str) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(Path(path).read_bytes()).decode()}"


def _compress_file(path: str) -> str:
    """Return the file as base64 of gzip, or "" if it is too large to embed."""
    if Path(path).stat().st_size > MAX_EMBEDDED_FILE_BYTES:
        return ""
    return _compress_to_base64(Path(path).read_bytes())


def _compress_to_base64(content: bytes) -> str:
    return base64.b64encode(gzip.compress(content, GZIP_LEVEL, mtime=0)).decode()
