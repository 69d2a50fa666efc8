"""Export the report's tables as CSV and LaTeX, and the index of its figures as CSV."""

from ggmstudy.io.csv_output import format_csv
from ggmstudy.provenance.records import JobResult
from ggmstudy.reporting.assembly import assemble_chapters, assemble_section, find_item_inputs
from ggmstudy.reporting.items import Figure, Table
from ggmstudy.reporting.latex import format_latex_table
from ggmstudy.reporting.specs import SectionPlan

# Snakemake expects every planned file, even if the results leave its table without rows.
EMPTY_CSV = "experiment\n"
EMPTY_LATEX = "% These results leave this table empty.\n"


def export_table(plan: SectionPlan, name: str) -> JobResult:
    """Return the files of the table `name`: its data as CSV, and its printed form as LaTeX."""
    tables = {item.name: item for item in assemble_section(plan).items if isinstance(item, Table)}
    table = tables.get(name)
    if table is None:
        csv_text = EMPTY_CSV
        latex_text = EMPTY_LATEX
    else:
        csv_text = format_csv([table.data.columns, *table.data.itertuples(index=False)])
        latex_text = format_latex_table(table)
    contents = {
        f"results/tables/{name}.csv": csv_text.encode(),
        f"results/tables/{name}.tex": latex_text.encode(),
    }
    return JobResult(contents, details={"basis": find_item_inputs(table, plan)})


def export_figure_index(plans: list[SectionPlan]) -> dict[str, bytes]:
    """Return results/figures/index.csv, which gives each figure's number, path and caption."""
    rows = [
        [item.number, item.path, item.caption]
        for chapter in assemble_chapters(plans)
        for section in chapter.sections
        for item in section.items
        if isinstance(item, Figure)
    ]
    csv_text = format_csv([["number", "path", "caption"], *rows])
    return {"results/figures/index.csv": csv_text.encode()}
