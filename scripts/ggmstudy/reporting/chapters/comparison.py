"""Reproduce the tables and figures of the comparison paper, under the paper's own numbers."""

from collections.abc import Callable, Iterator
from dataclasses import replace

lazy import numpy as np
lazy import pandas as pd

from ggmstudy.formatting import UNDEFINED, format_list, format_number
from ggmstudy.reporting import paper
from ggmstudy.reporting.specs import Prose, SectionSpec
lazy from ggmstudy.reporting import views
lazy from ggmstudy.reporting.evidence import HOLDS, Z_THRESHOLD, Estimate, has_enough_replicates
lazy from ggmstudy.reporting.items import PAPER_SOURCE, Figure, GraphPlot, LinePlot, Section, Table
lazy from ggmstudy.reporting.results import Results, filter_rows, get_single_row, load_paper_values
lazy from ggmstudy.reporting.text import format_estimates, format_settings

TEMPLATE = "chapters/comparison.html.j2"
TABLE1_DESIGNS = ("error_rate", "roc", "risk")  # the designs that use Table 1's matrix
TABLE1_SIZE = 7
PUBLISHED_METRICS = ["fwer", "any_missed", "false_edges", "missed_edges"]
# The adjustments differ little if the best recovers less than this fraction of the missed edges.
MAX_NEGLIGIBLE_GAIN = 0.1

MATRIX_TABLE = "table1"
MATRIX_FIGURE = "figure1"
ERROR_RATE_ITEM = "fwer-against-n"
GRID_TABLES = {number: f"table{number}" for number in range(2, 8)}
GRID_DIFFERENCES_TABLE = "grid-paired"
GRID_FWER_FIGURE = "grid-fwer"
GRID_MISSED_FIGURE = "grid-missed_edges"
ROC_FIGURES = {2: "figure2", 3: "figure3"}
AUC_TABLE = "auc"
RISK_FIGURES = {4: "figure4", 5: "figure5"}
RISK_TABLE = "risk"
GENERATORS_ITEM = "generators"


def build_matrix_section(results: Results) -> Section:
    """Show the published concentration matrix for p = 7, and its graph."""
    rows = paper.filter_design_rows(results.summary, "error_rate")
    edges = _filter_matching_scenarios(results.graphs, rows)
    off_diagonal = np.zeros((TABLE1_SIZE, TABLE1_SIZE))
    off_diagonal[edges["a"] - 1, edges["b"] - 1] = edges["concentration"]
    off_diagonal += off_diagonal.T
    identity = np.eye(TABLE1_SIZE)
    variables = range(1, TABLE1_SIZE + 1)
    cells = pd.DataFrame(identity + off_diagonal, columns=variables).map("{:g}".format)
    cells.insert(0, "K", [str(variable) for variable in variables])
    table = Table(
        name=MATRIX_TABLE,
        number="Table 1",
        caption="The concentration matrix K for p = 7, as published.",
        data=edges,
        sources=("graphs",),
        cells=cells,
    )
    figure = Figure(
        name=MATRIX_FIGURE,
        number="Figure 1",
        caption="The graph of Table 1. Each edge is labelled with its partial correlation.",
        data=edges,
        sources=("graphs",),
        plot=GraphPlot(edges.assign(panel=""), is_annotated=True),
    )
    context = {
        "edge_count": len(edges),
        "min_eigenvalue_if_negated": np.linalg.eigvalsh(identity - off_diagonal)[0],
    }
    return Section("The matrix", [table, figure], context)


MATRIX_SECTION = SectionSpec(
    name="matrix",
    builder=build_matrix_section,
    prose=Prose(TEMPLATE, "render_matrix"),
    tables=[MATRIX_TABLE],
    figures=[MATRIX_FIGURE],
    is_per_experiment=False,
)


def build_error_rate_section(results: Results) -> Section:
    """Show FWER against n at p = 7."""
    rows = paper.filter_design_rows(results.summary, "error_rate")
    # The unadjusted FWER is so high that it would flatten the other curves.
    adjusted = rows[rows["procedure"] != paper.UNADJUSTED]
    figure = Figure(
        name=ERROR_RATE_ITEM,
        caption="FWER and missed edges of the adjustments on Table 1's matrix.",
        data=adjusted,
        plot=views.build_line_plot(adjusted, "n", ["fwer", "missed_edges"]),
    )
    fwer = filter_rows(rows, metric="fwer")
    cells, label_column_count = views.pivot_estimates(results, fwer, "procedure")
    table = Table(
        name=ERROR_RATE_ITEM,
        caption="FWER on Table 1's matrix, with the unadjusted test for comparison.",
        data=fwer,
        cells=cells,
        label_column_count=label_column_count,
    )
    differences = results.get_differences(
        procedure="holm", versus="bonferroni", metric="fwer", n=500, alpha=paper.ALPHA
    )
    difference = Estimate.from_row(_filter_matching_scenarios(differences, rows).iloc[0])
    is_significant = has_enough_replicates(adjusted) and difference.check_positive() == HOLDS
    context = {
        "is_step_down_less_conservative": is_significant,
        "absent_fraction": 1 - _filter_matching_scenarios(results.models, rows)["density"].mean(),
        "fwer": {name: get_single_row(fwer, procedure=name, n=500) for name in paper.ADJUSTMENTS},
    }
    return Section("FWER against sample size", [figure, table], context)


ERROR_RATE_SECTION = SectionSpec(
    name="error_rate",
    builder=build_error_rate_section,
    prose=Prose(TEMPLATE, "render_error_rate", "render_error_rate_finding", finding_rank=9),
    tables=[ERROR_RATE_ITEM],
    figures=[ERROR_RATE_ITEM],
    is_per_experiment=False,
)


def build_grid_section(results: Results) -> Section:
    """Show the errors at p = 25 over the grid of densities and sample sizes (Tables 2 to 7)."""
    rows = paper.filter_design_rows(results.summary, "grid")
    published = load_paper_values().drop(columns="table").rename(columns={"value": "published"})
    adjusted = rows[rows["procedure"] != paper.UNADJUSTED].merge(published, how="left")
    figures = [
        _build_grid_figure(results, GRID_FWER_FIGURE, adjusted, "fwer"),
        _build_grid_figure(
            results, GRID_MISSED_FIGURE, rows.merge(published, how="left"), "missed_edges"
        ),
    ]
    differences_table = _build_grid_differences_table(results, rows)
    differences = differences_table.data

    def get_difference_by_n(procedure: str) -> pd.Series:
        return filter_rows(differences, procedure=procedure, q=0.2).set_index("n")["estimate"]

    bonferroni_missed = filter_rows(rows, metric="missed_edges", procedure="bonferroni")
    step_down = filter_rows(differences, procedure="holm_sidak")
    paired = step_down.merge(bonferroni_missed, on=["q", "n"], suffixes=("", "_bonferroni"))
    gain_upper_bounds = Z_THRESHOLD * paired["se"] - paired["estimate"]
    is_negligible = (gain_upper_bounds / paired["estimate_bonferroni"] < MAX_NEGLIGIBLE_GAIN).all()
    table6 = filter_rows(
        adjusted, metric="missed_edges", procedure="holm_sidak", q=0.6, n=paper.GRID_SAMPLE_SIZES
    )
    context = {
        "is_gain_negligible": has_enough_replicates(adjusted) and bool(is_negligible),
        "worst_table6_row": table6.iloc[(table6["estimate"] - table6["published"]).abs().argmax()],
        "sensitivity": filter_rows(rows, metric="sensitivity", procedure="holm_sidak", n=500),
        "gain_ratio": get_difference_by_n("holm") / get_difference_by_n("sidak"),
        "gain": -step_down["estimate"],
        "missed_edges": bonferroni_missed["estimate"],
    }
    items: list[Table | Figure] = [
        *_build_published_tables(results, rows),
        *figures,
        differences_table,
    ]
    return Section("Errors at p = 25", items, context, key_item=differences_table)


GRID_SECTION = SectionSpec(
    name="grid",
    builder=build_grid_section,
    prose=Prose(TEMPLATE, "render_grid", "render_grid_finding", finding_rank=1),
    tables=[*GRID_TABLES.values(), GRID_DIFFERENCES_TABLE],
    figures=[GRID_FWER_FIGURE, GRID_MISSED_FIGURE],
    is_per_experiment=False,
)


def _build_grid_figure(results: Results, name: str, rows: pd.DataFrame, metric: str) -> Figure:
    return Figure(
        name=name,
        caption=f"{results.measure_labels[metric]} over the whole grid at p = 25.",
        data=rows,
        sources=("summary", PAPER_SOURCE),
        plot=views.build_line_plot(rows, "n", [metric]),
    )


def _build_grid_differences_table(results: Results, rows: pd.DataFrame) -> Table:
    differences = pd.concat(
        results.get_differences(
            procedure=name, versus="bonferroni", metric="missed_edges", alpha=paper.ALPHA
        )
        for name in rows["procedure"].unique()
        if name != "bonferroni"
    )
    differences = _filter_matching_scenarios(differences, rows)
    cells, label_column_count = views.pivot_estimates(
        results, differences.sort_values("q", kind="stable"), "n"
    )
    return Table(
        name=GRID_DIFFERENCES_TABLE,
        caption="Missed edges minus Bonferroni's, on the same samples, ± paired standard errors.",
        data=differences,
        sources=("differences",),
        cells=cells,
        label_column_count=label_column_count,
    )


def _build_published_tables(results: Results, rows: pd.DataFrame) -> Iterator[Table]:
    for (number, procedure, q), published in load_paper_values().groupby(
        ["table", "procedure", "q"]
    ):
        simulated = filter_rows(
            rows, procedure=procedure, q=q, n=paper.GRID_SAMPLE_SIZES, metric=PUBLISHED_METRICS
        )
        data = simulated.merge(published.drop(columns="table"), how="left")
        data = data.rename(columns={"value": "published"})
        data["suspected_misprint"] = [
            (number, row.metric, row.n) in paper.MISPRINTS for row in data.itertuples()
        ]
        cells = []
        for metric in PUBLISHED_METRICS:
            metric_rows = filter_rows(data, metric=metric).sort_values("n")
            cells.append([results.measure_labels[metric], "Ours", *format_estimates(metric_rows)])
            if metric_rows["exact"].notna().any():
                cells.append(["", "Exact", *map(format_number, metric_rows["exact"])])
            published_cells = [
                _format_published_value(row.published, row.suspected_misprint)
                for row in metric_rows.itertuples()
            ]
            cells.append(["", "Published", *published_cells])
        caption = f"{results.procedure_labels[procedure]} at p = 25 and q = {q:g}."
        if data["suspected_misprint"].any():
            caption += " † marks a suspected misprint."
        if number in paper.TABLES_WITH_SWAPPED_TITLES:
            caption += " Tables 3 and 4 may have each other's titles."
        headings = ["Measure", "Source", *(f"n = {n}" for n in paper.GRID_SAMPLE_SIZES)]
        yield Table(
            name=GRID_TABLES[number],
            number=f"Table {number}",
            caption=caption,
            data=data,
            sources=("summary", PAPER_SOURCE),
            cells=pd.DataFrame(cells, columns=headings),
            label_column_count=2,
        )


def _format_published_value(value: float, is_misprint: bool) -> str:
    if pd.isna(value):
        return UNDEFINED
    return f"{value:g}†" if is_misprint else f"{value:g}"


def build_roc_section(results: Results) -> Section:
    """Show the level-by-level ROC curves at p = 7 (Figures 2 and 3), and the areas under them."""
    rows = paper.filter_design_rows(results.summary, "roc")
    figures = _build_curve_figures(
        results,
        rows,
        names_by_number=ROC_FIGURES,
        first_figure_sizes=paper.ROC_SAMPLE_SIZES[:2],
        subject="Level-by-level ROC curves",
        build_plot=lambda curves, summary: views.build_roc_plot(results, curves, summary),
    )
    auc = filter_rows(rows, metric="level_auc")
    table = _build_table_by_n(results, AUC_TABLE, auc, "Area under the level-by-level ROC curve")
    table = replace(table, sources=("secondary",))
    return Section("ROC curves and AUC", [*figures, table])


ROC_SECTION = SectionSpec(
    name="roc",
    builder=build_roc_section,
    prose=Prose(TEMPLATE, "render_roc"),
    tables=[AUC_TABLE],
    figures=list(ROC_FIGURES.values()),
    is_per_experiment=False,
)


def build_risk_section(results: Results) -> Section:
    """Show risk against alpha at p = 7 (Figures 4 and 5)."""
    rows = paper.filter_design_rows(results.summary, "risk")
    figures = _build_curve_figures(
        results,
        rows,
        names_by_number=RISK_FIGURES,
        first_figure_sizes=paper.RISK_SAMPLE_SIZES[:2],
        subject="Risk against α",
        build_plot=lambda curves, _: views.build_risk_plot(curves),
    )
    risk = filter_rows(rows, metric="risk")
    table = _build_table_by_n(results, RISK_TABLE, risk, f"Risk at α = {paper.ALPHA:g}")
    return Section("Risk", [*figures, table])


RISK_SECTION = SectionSpec(
    name="risk",
    builder=build_risk_section,
    prose=Prose(TEMPLATE, "render_risk"),
    tables=[RISK_TABLE],
    figures=list(RISK_FIGURES.values()),
    is_per_experiment=False,
)


def _build_curve_figures(
    results: Results,
    rows: pd.DataFrame,
    *,
    names_by_number: dict[int, str],
    first_figure_sizes: list[int],
    subject: str,
    build_plot: Callable[[pd.DataFrame, pd.DataFrame], LinePlot],
) -> Iterator[Figure]:
    """Yield two figures: one for `first_figure_sizes`, and one for all other sample sizes.

    `build_plot` receives the curves and the summary rows of one figure.
    """
    curves = _filter_matching_scenarios(results.curves, rows)
    size_groups = [first_figure_sizes, sorted(set(rows["n"]) - set(first_figure_sizes))]
    for (number, name), sizes in zip(names_by_number.items(), size_groups, strict=True):
        figure_rows = filter_rows(rows, n=sizes)
        yield Figure(
            name=name,
            number=f"Figure {number}",
            caption=f"{subject} on Table 1's matrix at n = {format_list(sizes)}.",
            data=figure_rows,
            sources=("curves",),
            plot=build_plot(filter_rows(curves, n=sizes), figure_rows),
        )


def _build_table_by_n(results: Results, name: str, rows: pd.DataFrame, subject: str) -> Table:
    cells, label_column_count = views.pivot_estimates(results, rows, "n", include_exact=True)
    return Table(
        name=name,
        caption=f"{subject}, with the exact value in brackets.",
        data=rows,
        cells=cells,
        label_column_count=label_column_count,
    )


def build_generators_section(results: Results) -> Section:
    """Compare the published missed edges with those under four generators of matrices."""
    rows = paper.filter_design_rows(results.summary, "generators")
    conditions = {
        "procedure": "holm_sidak",
        "metric": "missed_edges",
        "n": paper.GENERATOR_SAMPLE_SIZES,
        "q": paper.GRID_DENSITIES,
    }
    published = filter_rows(load_paper_values(), **conditions)
    published = published.rename(columns={"value": "published"})
    data = filter_rows(rows, **conditions).merge(published).sort_values(["q", "n"], kind="stable")
    data["distance"] = (data["estimate"] - data["published"]).abs() / data["matrix_sd"]

    points = filter_rows(rows, metric="missed_edges").merge(published, how="left")
    plot = views.build_dot_plot(results, points, "model", ["missed_edges"])
    figure = Figure(
        name=GENERATORS_ITEM,
        caption="Missed edges under each generator.",
        data=rows,
        sources=("summary", PAPER_SOURCE),
        plot=replace(plot, column_count=2),
    )
    by_setting = data.groupby(["q", "n"])["estimate"]
    ranges = [
        Estimate.from_row(data.loc[max_index]) - Estimate.from_row(data.loc[min_index])
        for max_index, min_index in zip(by_setting.idxmax(), by_setting.idxmin(), strict=True)
    ]
    max_range = max(ranges, key=lambda estimate: estimate.value)
    context = {
        "max_distance": data.groupby("kind")["distance"].max().to_dict(),
        "max_range": max_range,
        "is_significant": has_enough_replicates(data) and max_range.check_positive() == HOLDS,
    }
    table = _build_generators_table(data, published)
    return Section("The effect of the matrix generator", [table, figure], context)


GENERATORS_SECTION = SectionSpec(
    name="generators",
    builder=build_generators_section,
    prose=Prose(TEMPLATE, "render_generators", "render_generators_finding", finding_rank=8),
    tables=[GENERATORS_ITEM],
    figures=[GENERATORS_ITEM],
    is_per_experiment=False,
)


def _build_generators_table(data: pd.DataFrame, published: pd.DataFrame) -> Table:
    published_values = published.sort_values(["q", "n"])["published"]
    cells = [["Published", *map("{:.1f}".format, published_values), ""]]
    for model, model_rows in data.groupby("model", sort=False):
        estimates = [
            f"{estimate} ({format_number(matrix_sd, 1)})"
            for estimate, matrix_sd in zip(
                format_estimates(model_rows), model_rows["matrix_sd"], strict=True
            )
        ]
        cells.append([model, *estimates, format_number(model_rows["distance"].max(), 1)])
    settings = dict.fromkeys(format_settings(data, ["q", "n"]))
    return Table(
        name=GENERATORS_ITEM,
        caption="Šidák step-down's missed edges under each generator, with the standard deviation "
        "between matrices in parentheses. Distance is the largest difference from a published "
        "value, in those standard deviations.",
        data=data,
        sources=("summary", PAPER_SOURCE),
        cells=pd.DataFrame(cells, columns=["Generator", *settings, "Distance"]),
    )


def _filter_matching_scenarios(table: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `table` whose experiment, model, p and distribution occur in `rows`."""
    columns = table.columns.intersection(["experiment", "model", "p", "distribution"])
    return filter_rows(table, **{column: list(rows[column].unique()) for column in columns})


# By the name of the design in `paper.DESIGNS` that the section shows.
SECTION_BY_DESIGN = {
    "error_rate": ERROR_RATE_SECTION,
    "grid": GRID_SECTION,
    "roc": ROC_SECTION,
    "risk": RISK_SECTION,
    "generators": GENERATORS_SECTION,
}
