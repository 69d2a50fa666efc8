"""Show how the family and the size of the true graph change the comparison of procedures."""

lazy import pandas as pd

from ggmstudy.formatting import format_number
from ggmstudy.reporting.specs import Prose, SectionSpec
from ggmstudy.simulation.experiment import Experiment
lazy from ggmstudy.reporting import views
lazy from ggmstudy.reporting.items import Figure, GraphPlot, Plot, Section, Table, TemplateContext
lazy from ggmstudy.reporting.ranking import count_wins, find_best_rows
lazy from ggmstudy.reporting.results import MODEL_COLUMNS, Results, filter_rows
lazy from ggmstudy.reporting.text import (
    describe_constant_settings,
    find_varying_settings,
    format_estimates,
    format_settings,
)

TEMPLATE = "chapters/structure.html.j2"
PLOTTED_METRICS = ["fdr", "sensitivity", "total_errors"]
GRAPHS_ITEM = "graphs"
ERRORS_FIGURE = "errors"


def choose_section(experiment: Experiment) -> SectionSpec:
    """Return the section of this chapter that suits `experiment`."""
    sizes = {scenario.model.p for scenario in experiment.scenarios}
    return SCALING_SECTION if len(sizes) > 1 else FAMILIES_SECTION


def build_families_section(results: Results) -> Section:
    """Compare the procedures on several families of graph with the same p."""
    plot = views.build_dot_plot(results, results.summary, "model", PLOTTED_METRICS)
    errors_figure = _build_errors_figure(results, plot)
    items: list[Table | Figure] = [_build_graphs_table(results), errors_figure]
    if len(results.graphs):
        graphs_figure = Figure(
            name=GRAPHS_ITEM,
            caption="The first graph of each family. A dashed edge has a negative ρ.",
            data=results.graphs,
            sources=("graphs",),
            plot=GraphPlot(views.assign_panels(results.graphs, ["model", "q"])),
        )
        items.insert(0, graphs_figure)
    return Section(results.title, items, _build_context(results, "model"), key_item=errors_figure)


FAMILIES_SECTION = SectionSpec(
    name="families",
    builder=build_families_section,
    prose=Prose(TEMPLATE, "render_families", "render_families_finding", finding_rank=10),
    tables=[GRAPHS_ITEM],
    figures=[GRAPHS_ITEM, ERRORS_FIGURE],
)


def build_scaling_section(results: Results) -> Section:
    """Compare the procedures as p grows."""
    plot = views.build_line_plot(results.summary, "p", PLOTTED_METRICS)
    errors_figure = _build_errors_figure(results, plot)
    items: list[Table | Figure] = [_build_graphs_table(results), errors_figure]
    return Section(results.title, items, _build_context(results, "p"), key_item=errors_figure)


SCALING_SECTION = SectionSpec(
    name="scaling",
    builder=build_scaling_section,
    prose=Prose(TEMPLATE, "render_scaling", "render_scaling_finding", finding_rank=11),
    tables=[GRAPHS_ITEM],
    figures=[ERRORS_FIGURE],
)


def _build_context(results: Results, group_column: str) -> TemplateContext:
    """Return the win counts, and each procedure's mean sensitivity by `group_column`."""
    sensitivity = filter_rows(results.summary, metric="sensitivity").dropna(subset="estimate")
    return {
        "wins": count_wins(results, results.summary),
        "sensitivity": {
            name: rows.groupby(group_column)["estimate"].mean()
            for name, rows in sensitivity.groupby("procedure", sort=False)
        },
    }


def _build_errors_figure(results: Results, plot: Plot) -> Figure:
    return Figure(
        name=ERRORS_FIGURE,
        caption=f"FDR, sensitivity and total errors. {describe_constant_settings(results.summary)}",
        data=results.summary,
        sources=("summary", "secondary"),
        plot=plot,
    )


def _build_graphs_table(results: Results) -> Table:
    by_model = results.models.groupby(MODEL_COLUMNS, sort=False)
    properties = by_model[["density", "strength", "max_degree"]].mean().reset_index()
    data = find_best_rows(results, results.summary, "total_errors").merge(properties)
    best_labels = [
        " ≈ ".join(results.procedure_labels[name] for name in [row.procedure, *row.tied])
        for row in data.itertuples()
    ]
    cells = {
        "Graph": format_settings(data, find_varying_settings(data, exclude=["q"]) or ["model"]),
        "Best procedure": best_labels,
        "Total errors": format_estimates(data),
        "Density": data["density"].map(format_number),
        "Strength |ρ|": data["strength"].map(format_number),
        "Largest degree": data["max_degree"].map("{:.1f}".format),
    }
    return Table(
        name=GRAPHS_ITEM,
        caption="The properties of each graph, averaged over its matrices, and the procedure "
        "with the fewest total errors on it. ≈ joins procedures that do not differ significantly.",
        data=data.assign(tied=data["tied"].map("; ".join)),
        input_rows=results.summary,
        sources=("models", "secondary", "differences"),
        cells=pd.DataFrame(cells),
        label_column_count=2,
    )
