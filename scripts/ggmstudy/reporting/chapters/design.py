"""Describe what each experiment ran: its numbers of replicates, and its true matrices."""

import json

lazy import pandas as pd

from ggmstudy.formatting import UNDEFINED, format_number, format_value
from ggmstudy.reporting.specs import Prose, SectionSpec
from ggmstudy.simulation.table_schemas import CountReason
lazy from ggmstudy.reporting.items import Section, Table
lazy from ggmstudy.reporting.ranking import format_verdict_counts
lazy from ggmstudy.reporting.replicate_counts import format_count_range
lazy from ggmstudy.reporting.results import MODEL_COLUMNS, SCENARIO_COLUMNS, Results, filter_rows

TEMPLATE = "chapters/design.html.j2"
DESIGN_TABLE = "design"
MATRICES_TABLE = "true-matrices"


def build_design_section(results: Results) -> Section:
    """Tabulate each experiment's verdicts, and its numbers of settings, matrices and replicates."""
    runs = results.summary.drop_duplicates([*SCENARIO_COLUMNS, "procedure"])
    cells = []
    for name, experiment_runs in runs.groupby("experiment", sort=False):
        verdicts = filter_rows(results.error_control, experiment=name)["verdict"]
        replicates = format_count_range(experiment_runs["replicates"])
        limited = filter_rows(
            results.replicate_counts, experiment=name, reason=CountReason.REPLICATE_LIMIT
        )
        if limited_count := len(limited.drop_duplicates(SCENARIO_COLUMNS)):
            replicates += f" ({limited_count} at the maximum)"
        cells.append(
            {
                "Experiment": name,
                "Error rate verdicts": format_verdict_counts(verdicts) or UNDEFINED,
                "Settings": str(len(experiment_runs.drop_duplicates(SCENARIO_COLUMNS))),
                "Matrices": format_count_range(experiment_runs["matrices"]),
                "Replicates": replicates,
            }
        )
    table = Table(
        name=DESIGN_TABLE,
        number="Design",
        caption="The design of each experiment. Matrices are counted per model, and replicates "
        "per setting and procedure.",
        data=runs[[*SCENARIO_COLUMNS, "procedure", "matrices", "replicates", "failed"]],
        sources=("summary", "promises", "replicates"),
        cells=pd.DataFrame(cells),
        label_column_count=2,
    )
    return Section("Design", [table], {"runs": table.data})


DESIGN_SECTION = SectionSpec(
    name="design",
    builder=build_design_section,
    prose=Prose(TEMPLATE, "render_design"),
    tables=[DESIGN_TABLE],
    is_per_experiment=False,
)


def build_matrices_section(results: Results) -> Section:
    """Tabulate the properties of each model's true matrices."""
    data = (
        results.models.groupby(MODEL_COLUMNS, sort=False)
        .agg(
            params=("params", "first"),
            matrices=("matrix", "size"),
            edges=("edges", "mean"),
            density=("density", "mean"),
            strength=("strength", "mean"),
            condition=("condition", "max"),
        )
        .reset_index()
    )
    cells = {
        "Experiment": data["experiment"],
        "Model": data["model"],
        "Parameters": data["params"].fillna("{}").map(_format_params),
        "p": data["p"].map(str),
        "q": data["q"].map("{:.3g}".format),
        "Realised density": data["density"].map(format_number),
        "Mean edges": data["edges"].map("{:.4g}".format),
        "Matrices": data["matrices"].map(str),
        "Mean |ρ|": data["strength"].map(format_number),
        "Max. condition number": data["condition"].map("{:.2g}".format),
    }
    table = Table(
        name=MATRICES_TABLE,
        caption="The true matrices of every experiment.",
        data=data,
        sources=("models",),
        cells=pd.DataFrame(cells),
        label_column_count=3,
        is_collapsed=True,
    )
    return Section("The true matrices", [table])


MATRICES_SECTION = SectionSpec(
    name="matrices",
    builder=build_matrices_section,
    prose=Prose(TEMPLATE, "render_matrices"),
    tables=[MATRICES_TABLE],
    is_per_experiment=False,
)


def _format_params(params_json: str) -> str:
    return ", ".join(
        f"{name} = {format_value(value)}"
        for name, value in json.loads(params_json).items()
        if name not in ("q", "family")  # other columns show these
    )
