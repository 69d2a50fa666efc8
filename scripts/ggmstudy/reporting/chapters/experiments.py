"""The generic section, for any experiment that no chapter has a specific section for."""

from collections.abc import Iterator

lazy import numpy as np
lazy import pandas as pd

from ggmstudy.formatting import format_list
from ggmstudy.reporting.chapters import sweeps
from ggmstudy.reporting.specs import Prose, SectionSpec
from ggmstudy.simulation.experiment import Experiment
lazy from ggmstudy.reporting import views
lazy from ggmstudy.reporting.evidence import Z_THRESHOLD
lazy from ggmstudy.reporting.items import Figure, Plot, Section, Table
lazy from ggmstudy.reporting.ranking import count_wins
lazy from ggmstudy.reporting.results import SETTING_COLUMNS, Results, filter_rows, stack_metrics
lazy from ggmstudy.reporting.text import describe_constant_settings

DEFAULT_TABLE_METRICS = [
    "fwer",
    "false_edges",
    "missed_edges",
    "total_errors",
    "fdr",
    "risk",
    "loss",
]
MAX_LINES_PER_PANEL = 8  # more lines cannot be told apart
MAX_EXPANDED_ROWS = 40

ESTIMATES_TABLE = "estimates"
DIFFERENCES_TABLE = "paired"
AUC_TABLE = "auc"
PUBLISHED_TABLE = "published"
ERRORS_FIGURE = "errors"
ROC_FIGURE = "roc"
RISK_FIGURE = "risk"
INCLUSION_FIGURE = "edges"


def declare_section(experiment: Experiment) -> SectionSpec:
    """Return the declaration for `experiment`, whose config determines the items."""
    scenario = experiment.scenarios[0]
    tables = [ESTIMATES_TABLE]
    figures = [ERRORS_FIGURE]
    if len(experiment.procedures) > 1:
        tables.append(DIFFERENCES_TABLE)
    if scenario.has_curves:
        tables.append(AUC_TABLE)
        figures += [ROC_FIGURE, RISK_FIGURE]
    if scenario.has_edge_rates:
        figures.append(INCLUSION_FIGURE)
    if experiment.config.published:
        tables.append(PUBLISHED_TABLE)
    return SectionSpec(
        name="experiment",
        builder=build_section,
        prose=Prose(
            template="chapters/experiments.html.j2",
            body_macro="render_experiment",
            finding_macro="render_experiment_finding",
            finding_rank=0,
            opens_with_finding=False,
            replication_macro="render_replication",
        ),
        tables=tables,
        figures=[*figures, *sweeps.list_figure_names(experiment)],
    )


def build_section(results: Results) -> Section:
    """Show the estimates, paired differences, sweeps and curves of one experiment."""
    rows = results.summary
    comparisons = _compare_with_published(results)
    estimates_table = _build_estimates_table(results)
    tables = [estimates_table]
    if len(comparisons):
        tables.insert(0, _build_published_table(results, comparisons))
    items = [
        _build_errors_figure(results, comparisons),
        *tables,
        *_build_differences_table(results),
        *sweeps.build_figures(results, _choose_figure_metrics(results)),
        *_build_curve_items(results),
    ]
    ranked_measures = results.measures.dropna(subset=["better", "chosen"]).sort_values("chosen")
    context = {
        "name": results.experiment_name,
        "about": results.experiments["about"].fillna("").iloc[0],
        "wins": count_wins(results, rows),
        "wins_by_measure": {
            measure.label: count_wins(results, rows, measure.metric)
            for measure in ranked_measures.itertuples()
        },
        "total_errors": filter_rows(rows, metric="total_errors")["estimate"].dropna(),
        "models": list(rows["model"].unique()),
        "sample_sizes": list(rows["n"].unique()),
        "procedure_labels": list(results.procedure_labels.values()),
        "agreement": _summarize_agreement(comparisons) if len(comparisons) else None,
    }
    return Section(results.title, items, context, key_item=tables[0])


def _get_requested_metrics(results: Results) -> list[str]:
    """Return the metrics in the experiment's `measures`, in that order."""
    return list(results.measures.dropna(subset="chosen").sort_values("chosen")["metric"])


def _get_controlled_metrics(results: Results) -> list[str]:
    """Return the metrics of the error rates that the procedures claim to control."""
    metrics = {
        controls if controls in ("fwer", "fdr") else "promised_error"
        for controls in results.procedures["controls"]
        if controls != "none"
    }
    return sorted(metrics, key=views.ERROR_RATE_METRICS.index)


def _choose_figure_metrics(results: Results) -> list[str]:
    if requested := _get_requested_metrics(results):
        return requested
    error_rates = _get_controlled_metrics(results) or ["fwer"]
    return [*error_rates, "missed_edges", results.cost_metric]


def _choose_table_metrics(results: Results) -> list[str]:
    requested = _get_requested_metrics(results)
    if not requested:
        return list(dict.fromkeys([*DEFAULT_TABLE_METRICS, *_get_controlled_metrics(results)]))
    if filter_rows(results.measures, metric=requested)["better"].notna().any():
        return requested
    # No requested measure ranks the procedures, so the finding uses total errors.
    return list(dict.fromkeys([*requested, "total_errors"]))


def _broadcast_over_alphas(results: Results, rows: pd.DataFrame) -> pd.DataFrame:
    """Repeat each row that has no alpha, such as AUC, at every alpha of the experiment."""
    alphas = results.summary[["alpha"]].dropna().drop_duplicates()
    has_no_alpha = rows["alpha"].isna()
    if alphas.empty or not has_no_alpha.any():
        return rows
    repeated = rows[has_no_alpha].drop(columns="alpha").merge(alphas, "cross")
    return stack_metrics(pd.concat([rows[~has_no_alpha], repeated]), list(rows["metric"].unique()))


def _build_errors_figure(results: Results, comparisons: pd.DataFrame) -> Figure:
    metrics = _choose_figure_metrics(results)
    rows = results.summary
    points = rows
    if len(comparisons):
        published = comparisons[[*SETTING_COLUMNS, "procedure", "metric", "published"]]
        points = rows.merge(published, how="left")
    points = _broadcast_over_alphas(results, points)

    can_draw_lines = rows["procedure"].nunique() <= MAX_LINES_PER_PANEL
    plot: Plot
    if can_draw_lines and rows["n"].nunique() > 1:
        plot = views.build_line_plot(points, "n", metrics)
    elif can_draw_lines and rows.groupby(["model", "p"])["q"].nunique().min() > 2:
        plot = views.build_line_plot(points, "q", metrics)
    else:
        plot = views.build_dot_plot(results, points, "procedure", metrics)

    measures = format_list(map(results.measure_labels.get, metrics))
    caption = f"{measures}. {describe_constant_settings(rows)}"
    if len(plot.points) < len(filter_rows(points, metric=metrics)):
        caption += " The figure shows some of the settings; the table has them all."
    return Figure(name=ERRORS_FIGURE, caption=caption, data=rows, plot=plot)


def _build_estimates_table(results: Results) -> Table:
    rows = stack_metrics(results.summary, _choose_table_metrics(results))
    cells, label_column_count = views.pivot_estimates(
        results,
        _broadcast_over_alphas(results, rows),
        "metric",
        include_exact=True,
        include_replicates=True,
    )
    contents = "estimates ± one standard error"
    if rows["exact"].notna().any():
        contents += ", with exact values in brackets"
    return Table(
        name=ESTIMATES_TABLE,
        caption=f"{results.title}: {contents}. {describe_constant_settings(rows)}",
        data=rows,
        sources=("summary", "secondary"),
        cells=cells,
        label_column_count=label_column_count,
        is_collapsed=len(cells) > MAX_EXPANDED_ROWS,
    )


def _build_differences_table(results: Results) -> Iterator[Table]:
    """Yield the differences from the highlighted or else the first procedure, if there are any."""
    reference, *_ = results.highlighted_procedures or results.procedure_labels
    differences = stack_metrics(
        results.get_differences(versus=reference), _choose_table_metrics(results)
    )
    if differences.empty:
        return
    cells, label_column_count = views.pivot_estimates(
        results, _broadcast_over_alphas(results, differences), "metric"
    )
    yield Table(
        name=DIFFERENCES_TABLE,
        caption=f"Each procedure minus {results.procedure_labels[reference]}, on the same samples.",
        data=differences,
        sources=("differences",),
        cells=cells,
        label_column_count=label_column_count,
        is_collapsed=True,
    )


def _build_curve_items(results: Results) -> Iterator[Table | Figure]:
    rows = results.summary
    if "auc" in results.measure_labels:
        yield Figure(
            name=ROC_FIGURE,
            caption="The mean ROC curve of each procedure's ranking of the pairs.",
            data=rows,
            sources=("roc", "summary"),
            plot=views.build_roc_plot(results, results.roc, rows),
        )
        yield Figure(
            name=RISK_FIGURE,
            caption="Risk curves as α varies.",
            data=rows,
            sources=("curves", "summary"),
            plot=views.build_risk_plot(results.curves),
        )
    auc = filter_rows(rows, metric="auc")
    if len(auc):
        cells, label_column_count = views.pivot_estimates(results, auc, "n")
        yield Table(
            name=AUC_TABLE,
            caption="The area under the ROC curve of each procedure's ranking of the pairs.",
            data=auc,
            cells=cells,
            label_column_count=label_column_count,
        )
    if len(results.edges):
        yield Figure(
            name=INCLUSION_FIGURE,
            caption="How often each pair of the first matrix is selected.",
            data=results.edges,
            sources=("edges",),
            plot=views.build_inclusion_plot(results.edges),
        )


def _compare_with_published(results: Results) -> pd.DataFrame:
    """Return the summary rows for which the config quotes a published value.

    The column `gap` is the estimate minus the published value, in standard errors.
    """
    if results.published.empty:
        return results.published
    published = results.published.rename(columns={"q": "published_q"})
    key_columns = [name for name in [*SETTING_COLUMNS, "procedure", "metric"] if name != "q"]
    rows = results.summary.merge(published, on=key_columns)
    # A published value has no q if the density is known only after the matrices are drawn.
    rows = rows[rows["published_q"].isna() | (rows["published_q"] == rows["q"])]
    rows = rows.drop(columns="published_q")
    errors = np.hypot(rows["se"], rows["published_se"].fillna(0))
    return rows.assign(gap=(rows["estimate"] - rows["published"]) / errors.where(errors > 0))


def _summarize_agreement(comparisons: pd.DataFrame) -> dict[str, object]:
    z_scores = comparisons["gap"].dropna().abs()
    return {
        "citation": comparisons["citation"].iloc[0],
        "value_count": len(z_scores),
        "agreeing_count": int((z_scores <= Z_THRESHOLD).sum()),
        "max_z_score": z_scores.max(),
    }


def _build_published_table(results: Results, comparisons: pd.DataFrame) -> Table:
    rows = stack_metrics(comparisons, list(results.published["metric"].unique()))
    simulated_cells, label_column_count = views.pivot_estimates(results, rows, "metric")
    published_rows = rows.assign(
        estimate=rows["published"], se=rows["published_se"], replicates_used=0
    )
    published_cells, _ = views.pivot_estimates(results, published_rows, "metric")
    simulated_cells.insert(label_column_count, "Source", "Ours")
    published_cells.insert(label_column_count, "Source", "Published")
    published_cells.iloc[:, :label_column_count] = ""
    return Table(
        name=PUBLISHED_TABLE,
        caption=f"Our estimates above those of {rows['citation'].iloc[0]}, each ± one standard "
        f"error. {describe_constant_settings(rows)}",
        data=rows,
        sources=("summary", "published"),
        cells=pd.concat([simulated_cells, published_cells]).sort_index(kind="stable"),
        label_column_count=label_column_count + 1,
    )
