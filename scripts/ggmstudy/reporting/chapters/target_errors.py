"""State the number of replicates that `target_se` gave each setting, and the reason."""

lazy import pandas as pd

from ggmstudy.reporting.specs import Prose, SectionSpec
from ggmstudy.simulation.table_schemas import CountReason
lazy from ggmstudy.reporting.items import Section, Table
lazy from ggmstudy.reporting.results import SCENARIO_COLUMNS, Results
lazy from ggmstudy.reporting.text import (
    describe_constant_settings,
    find_varying_settings,
    format_settings,
)

TABLE = "replicates"
MAX_OPEN_ROWS = 12
_REASON_TEXTS: dict[str, str] = {
    CountReason.FIRST_STAGE: "the first stage was enough",
    CountReason.MORE_REPLICATES: "the target needs more replicates",
    CountReason.MORE_MATRICES: "the target needs more matrices",
    CountReason.REPLICATE_LIMIT: "reached the maximum",
    CountReason.MATRIX_LIMIT: "no more matrices can be drawn",
}


def build_section(results: Results) -> Section:
    """Tabulate each setting's counts, and the largest standard error of each targeted measure."""
    rows = results.replicate_counts
    if rows.empty:  # every fit failed
        return Section(f"Numbers of replicates: {results.title}", [], {"setting_count": 0})
    settings = rows.drop(columns="alpha")
    columns = [column for column in find_varying_settings(settings) if column in SCENARIO_COLUMNS]
    estimates = rows["procedure"].map(results.procedure_labels)
    if rows["alpha"].nunique() > 1:
        estimates += (
            rows["alpha"].map(lambda alpha: f", α = {alpha:g}", na_action="ignore").fillna("")
        )
    cells = {
        "Setting": format_settings(settings, columns or ["n"]),
        "Measure": rows["metric"].map(results.measure_labels),
        "Replicates": rows["replicates"].map("{:,}".format),
        "Matrices": rows["matrices"].map("{:,}".format),
        "Reason": rows["reason"].map(_REASON_TEXTS),
        "Least precise estimate": estimates,
        "Target": rows["target_se"].map("{:.3g}".format),
        "Standard error": rows["se"].map("{:.3g}".format),
        "Target met": rows["is_met"].map({True: "yes", False: "no"}),
    }
    table = Table(
        name=TABLE,
        caption="The number of replicates of each setting, and the standard errors that it gave. "
        f"{describe_constant_settings(settings)}",
        data=rows,
        input_rows=rows[SCENARIO_COLUMNS],
        sources=("replicates",),
        cells=pd.DataFrame(cells),
        label_column_count=2,
        is_collapsed=len(rows) > MAX_OPEN_ROWS,
    )

    def count_settings(selected_rows: pd.DataFrame) -> int:
        return len(selected_rows.drop_duplicates(SCENARIO_COLUMNS))

    context = {
        "first_stage_count": rows["first_stage"].iloc[0],
        "setting_count": count_settings(rows),
        "limited_count": count_settings(rows[rows["reason"] == CountReason.REPLICATE_LIMIT]),
        "missed_count": count_settings(rows[~rows["is_met"]]),
    }
    return Section(f"Numbers of replicates: {results.title}", [table], context)


SECTION = SectionSpec(
    name="target_errors",
    builder=build_section,
    prose=Prose("chapters/design.html.j2", "render_target_errors"),
    tables=[TABLE],
)
