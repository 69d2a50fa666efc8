"""Arrange result rows as tables and plots. Sections choose the rows and write the captions."""

from math import ceil

import pandas as pd

from ggmstudy.formatting import UNDEFINED
from ggmstudy.reporting.evidence import Z_95, compute_margins
from ggmstudy.reporting.items import DotPlot, LinePlot
from ggmstudy.reporting.replicate_counts import COUNT_COLUMNS
from ggmstudy.reporting.results import Results, filter_rows, stack_metrics
from ggmstudy.reporting.text import (
    find_varying_settings,
    format_distribution,
    format_estimates,
    format_settings,
)

ERROR_RATE_METRICS = ["fwer", "fdr", "promised_error"]  # plotted with a line at alpha
MAX_PANELS_PER_ROW = 3
MAX_PLOTTED_SETTINGS = 12  # in one figure; the matching table has all settings
# At alpha = 1 every p-value that was capped at 1 is selected at once, and the risk drops to zero.
MAX_RISK_CURVE_ALPHA = 0.99

_AXIS_LABELS = {
    "n": "Sample size n",
    "p": "Number of variables p",
    "alpha": "Significance level α",
    "q": "Density q",
}
_COLUMN_HEADINGS = {"alpha": "α", "metric": "Measure", "n": "n", "p": "p", "q": "q"}


def pivot_estimates(
    results: Results,
    rows: pd.DataFrame,
    column: str,
    include_exact: bool = False,
    include_replicates: bool = False,
) -> tuple[pd.DataFrame, int]:
    """Format the estimates in `rows`, with a table column for each value of `column`.

    Args:
        results: The source of the labels.
        rows: Summary rows or paired differences.
        column: "metric", "procedure" or a setting.
        include_exact: Whether to print exact values in brackets.
        include_replicates: Whether to add the numbers of attempted and of any failed fits.

    Returns:
        The cells, and the number of leading columns that hold row labels.
    """
    other_names = [name for name in ("metric", "procedure") if name != column]
    key_columns = find_varying_settings(rows, exclude=[column])
    key_columns += [name for name in other_names if rows[name].nunique() > 1]
    if not key_columns:
        key_columns = [other_names[-1]]
    # Labels need not be unique, so the saved names identify the table's rows and columns.
    labelled = rows.assign(
        procedure=rows["procedure"].map(results.procedure_labels),
        distribution=rows["distribution"].map(format_distribution),
        metric=rows["measure"],
        cell=format_estimates(rows, include_exact),
        row_id=rows.groupby(key_columns, sort=False, dropna=False).ngroup(),
        column_id=rows[column],
    )
    cells = labelled.pivot(index="row_id", columns="column_id", values="cell")
    cells = cells[rows[column].unique()]
    first_in_column = labelled[~rows[column].duplicated()]
    if column in ("metric", "procedure"):
        cells.columns = first_in_column[column].tolist()
    else:
        cells.columns = format_settings(first_in_column, [column])
    first_in_row = labelled.drop_duplicates("row_id").set_index("row_id")
    if include_replicates:
        cells["Replicates"] = first_in_row["replicates"].map("{:,}".format)
        if first_in_row["failed"].any():
            cells["Failed"] = first_in_row["failed"].map("{:,}".format)
    row_labels = pd.DataFrame(
        {
            _COLUMN_HEADINGS.get(name, name.capitalize()): first_in_row[name].map(_format_row_label)
            for name in key_columns
        }
    )
    return row_labels.join(cells.fillna(UNDEFINED)).reset_index(drop=True), len(key_columns)


def build_line_plot(rows: pd.DataFrame, x_column: str, metrics: list[str]) -> LinePlot:
    """Plot `metrics` against `x_column`, with a panel for each other setting and metric."""
    points, column_count = _arrange_panels(rows, x_column, metrics)
    points = points.assign(x=points[x_column], y=points["estimate"], ylabel=points["measure"])
    return LinePlot(points, _AXIS_LABELS.get(x_column, x_column), column_count)


def build_dot_plot(
    results: Results, rows: pd.DataFrame, category_column: str, metrics: list[str]
) -> DotPlot:
    """Plot `metrics` as `build_line_plot` does, for a column whose values have no order."""
    points, column_count = _arrange_panels(rows, category_column, metrics)
    categories = points[category_column]
    if category_column == "procedure":
        categories = categories.map(results.procedure_labels)
    elif category_column == "distribution":
        categories = categories.map(format_distribution)
    points = points.assign(category=categories, x=points["estimate"], xlabel=points["measure"])
    return DotPlot(points, column_count)


def build_roc_plot(results: Results, curves: pd.DataFrame, summary: pd.DataFrame) -> LinePlot:
    """Plot each ROC curve, and the operating point of each procedure that has no alpha.

    `curves` holds rows of `Results.roc`, or of `Results.curves` for the comparison paper's figures.
    """
    without_alpha = summary[~summary["procedure"].map(results.procedures["has_level"])]
    key_columns = ["model", "p", "q", "n", "distribution", "procedure"]
    sensitivity = filter_rows(without_alpha, metric="sensitivity").drop_duplicates(key_columns)
    specificity = filter_rows(without_alpha, metric="specificity").drop_duplicates(key_columns)
    operating_points = sensitivity[[*key_columns, *COUNT_COLUMNS]].assign(
        sensitivity=sensitivity["estimate"],
        sensitivity_se=sensitivity["se"],
        matrices=sensitivity["matrices"],
        line="point",
        false_positive_rate=1 - specificity["estimate"].to_numpy(),
    )
    points = curves
    if len(operating_points):
        points = pd.concat([curves.assign(line="curve"), operating_points])
    points = points.dropna(subset=["sensitivity", "false_positive_rate"])
    points = _prepare_curve_points(points, "sensitivity")
    points = points.assign(x=points["false_positive_rate"], ylabel="Sensitivity")
    return LinePlot(points, "1 − specificity", choose_column_count(points), has_diagonal=True)


def build_risk_plot(curves: pd.DataFrame) -> LinePlot:
    """Plot risk against alpha."""
    points = curves[curves["alpha"] <= MAX_RISK_CURVE_ALPHA].dropna(subset="risk")
    points = _prepare_curve_points(points, "risk")
    points = points.assign(x=points["alpha"], ylabel="Risk")
    return LinePlot(points, _AXIS_LABELS["alpha"], choose_column_count(points))


def build_inclusion_plot(edges: pd.DataFrame) -> LinePlot:
    """Plot the inclusion rate of each pair of the first matrix against its partial correlation."""
    rows = assign_panels(filter_rows(edges, matrix=0), find_varying_settings(edges))
    # All absent edges lie at zero, so one represents them.
    rows = rows.drop_duplicates(["panel", "procedure", "partial_correlation"])
    points = rows.assign(
        x=rows["partial_correlation"],
        y=rows["estimate"],
        margin=Z_95 * rows["se"],
        ylabel="Inclusion rate",
        nominal=rows["alpha"],
    )
    return LinePlot(points, "True partial correlation", choose_column_count(points))


def assign_panels(rows: pd.DataFrame, setting_columns: list[str]) -> pd.DataFrame:
    """Add a `panel` title from `setting_columns`. Of too many panels, keep evenly spaced ones."""
    rows = rows.assign(panel=format_settings(rows, setting_columns))
    panels = list(rows["panel"].unique())
    step = max(1, ceil(len(panels) / MAX_PLOTTED_SETTINGS))
    return filter_rows(rows, panel=panels[::step])


def choose_column_count(points: pd.DataFrame) -> int:
    """Return the number of panels in a row of the figure."""
    return _count_grid_columns(points["panel"].nunique())


def _count_grid_columns(panel_count: int) -> int:
    if panel_count == 1:
        return 1
    return 2 if panel_count in (2, 4) else MAX_PANELS_PER_ROW


def _prepare_curve_points(curves: pd.DataFrame, y_column: str) -> pd.DataFrame:
    rows = assign_panels(curves, find_varying_settings(curves, exclude=["alpha"]))
    return rows.assign(y=rows[y_column], margin=compute_margins(rows, Z_95, f"{y_column}_se"))


def _arrange_panels(
    rows: pd.DataFrame, axis_column: str, metrics: list[str]
) -> tuple[pd.DataFrame, int]:
    """Return the points in panel order, and the number of panels in a row.

    A row of panels shows one setting. If the metrics do not fit in a row, it shows one metric.
    """
    rows = stack_metrics(rows, metrics)
    excluded = [axis_column]
    if axis_column in ("p", "model") and rows.groupby(["model", "p"])["q"].nunique().max() == 1:
        excluded.append("q")  # the density is a function of the axis, not a separate setting
    rows = assign_panels(rows, find_varying_settings(rows, excluded))
    positions = {panel: position for position, panel in enumerate(rows["panel"].unique())}
    rows = rows.sort_values("panel", key=lambda panels: panels.map(positions), kind="stable")
    points = rows.assign(
        margin=compute_margins(rows, Z_95),
        nominal=rows["alpha"].where(rows["metric"].isin(ERROR_RATE_METRICS)),
    )
    if 1 < len(metrics) <= MAX_PANELS_PER_ROW:
        return points, len(metrics)
    if len(positions) == 1:
        return stack_metrics(points, metrics), _count_grid_columns(len(metrics))
    return stack_metrics(points, metrics), choose_column_count(points)


def _format_row_label(value: object) -> str:
    if isinstance(value, float):
        return UNDEFINED if pd.isna(value) else f"{value:.4g}"
    return str(value)
