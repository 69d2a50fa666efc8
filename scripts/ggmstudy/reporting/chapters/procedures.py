"""Compare many procedures on the same samples: their error control, and what it costs."""

from dataclasses import replace

lazy import pandas as pd

from ggmstudy.formatting import UNDEFINED, format_duration
from ggmstudy.reporting.specs import Prose, SectionSpec
from ggmstudy.simulation.experiment import Experiment
from ggmstudy.simulation.table_schemas import CONTROLLED, EXCEEDED, INCONCLUSIVE
lazy from ggmstudy.reporting import views
lazy from ggmstudy.reporting.evidence import Estimate
lazy from ggmstudy.reporting.items import Figure, Section, Table
lazy from ggmstudy.reporting.ranking import count_wins, find_worst_rates
lazy from ggmstudy.reporting.results import SCENARIO_COLUMNS, Results, filter_rows
lazy from ggmstudy.reporting.text import VERDICT_LABELS, describe_constant_settings, format_estimate

TEMPLATE = "chapters/procedures.html.j2"
COST_METRICS = ["missed_edges", "total_errors"]
PLOTTED_METRICS = ["promised_error", *COST_METRICS]  # each names its figure
MIN_PLOTTED_SCENARIOS = 3  # with fewer, the table is enough
MAX_PANELS_PER_ROW = 4

ROC_FIGURE = "roc"
COSTS_TABLE = "costs"


def choose_section(experiment: Experiment) -> SectionSpec:
    """Return the section of this chapter that suits `experiment`."""
    if experiment.scenarios[0].has_curves:
        return ROC_SECTION
    if len(experiment.scenarios) < MIN_PLOTTED_SCENARIOS:
        return replace(ERROR_CONTROL_SECTION, figures=[])
    return ERROR_CONTROL_SECTION


def build_roc_section(results: Results) -> Section:
    """Show all procedures in ROC space."""
    figure = Figure(
        name=ROC_FIGURE,
        caption="The mean ROC curve of each procedure that ranks the pairs, and a point for each "
        "that selects one graph.",
        data=results.summary,
        sources=("roc", "summary"),
        plot=views.build_roc_plot(results, results.roc, results.summary),
    )
    return Section(results.title, [figure])


ROC_SECTION = SectionSpec(
    name="procedures_roc",
    builder=build_roc_section,
    prose=Prose(TEMPLATE, "render_roc"),
    figures=[ROC_FIGURE],
)


def build_error_control_section(results: Results) -> Section:
    """Show each procedure's highest error rate, its errors and its run time."""
    rows = results.summary
    worst_rates = find_worst_rates(results.error_control)
    items: list[Table | Figure] = [_build_costs_table(results, worst_rates)]
    scenario_count = len(rows.drop_duplicates(SCENARIO_COLUMNS))
    if scenario_count >= MIN_PLOTTED_SCENARIOS:
        for metric in PLOTTED_METRICS:
            plot = views.build_dot_plot(
                results, rows.dropna(subset="estimate"), "procedure", [metric]
            )
            if plot.points.empty:
                continue
            figure = Figure(
                name=metric,
                caption=f"{results.measure_labels[metric]} in each setting.",
                data=rows,
                sources=("summary", "secondary"),
                plot=replace(plot, column_count=min(MAX_PANELS_PER_ROW, scenario_count)),
            )
            items.append(figure)
    context = {
        "controlled_count": len(filter_rows(worst_rates, verdict=CONTROLLED)),
        "inconclusive_count": len(filter_rows(worst_rates, verdict=INCONCLUSIVE)),
        "exceeded_rates": dict(filter_rows(worst_rates, verdict=EXCEEDED).iterrows()),
        "wins": count_wins(results, rows),
    }
    return Section(results.title, items, context)


ERROR_CONTROL_SECTION = SectionSpec(
    name="error_control",
    builder=build_error_control_section,
    prose=Prose(TEMPLATE, "render_error_control", "render_error_control_finding", finding_rank=5),
    tables=[COSTS_TABLE],
    figures=PLOTTED_METRICS,
)


def _build_costs_table(results: Results, worst_rates: pd.DataFrame) -> Table:
    rows = results.summary
    mean_seconds = results.timings.groupby("procedure")["seconds"].mean()
    cells = []
    for name, procedure_rows in rows.groupby("procedure", sort=False):
        row_cells = {
            "Procedure": results.procedure_labels[name],
            "Nominal error rate": results.procedures.loc[name, "promise"],
            "Verdict": UNDEFINED,
            "Highest rate": UNDEFINED,
        }
        if name in worst_rates.index:
            row_cells["Verdict"] = VERDICT_LABELS[worst_rates.loc[name, "verdict"]]
            row_cells["Highest rate"] = format_estimate(worst_rates.loc[name])
        for metric in COST_METRICS:
            mean_cost = Estimate.from_mean(filter_rows(procedure_rows, metric=metric))
            row_cells[results.measure_labels[metric]] = str(mean_cost)
        if len(mean_seconds):
            row_cells["Time"] = format_duration(mean_seconds[name])
        row_cells["Replicates"] = f"{procedure_rows['replicates'].min():,}"
        if rows["failed"].any():
            failed_count = procedure_rows.drop_duplicates(SCENARIO_COLUMNS)["failed"].sum()
            row_cells["Failed"] = f"{failed_count:,}"
        cells.append(row_cells)
    caption = (
        "Each procedure's highest value of the error rate that it claims to control, and its "
        "errors averaged over the settings."
    )
    if len(mean_seconds):
        caption += " Time is for one replicate."
    return Table(
        name=COSTS_TABLE,
        caption=f"{caption} {describe_constant_settings(rows)}",
        data=filter_rows(rows, metric=PLOTTED_METRICS),
        sources=("summary", "secondary", "promises", "timings"),
        cells=pd.DataFrame(cells),
        label_column_count=3,
    )
