"""Draw the plots that `items` describes, with Matplotlib."""

import re
from math import ceil
from textwrap import fill
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
import seaborn
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from ggmstudy.formatting import format_number
from ggmstudy.reporting.items import DotPlot, GraphPlot, LinePlot, PathPlot, Plot, TilePlot
from ggmstudy.reporting.style import NEGATIVE_COLOR, POSITIVE_COLOR, REFERENCE_COLOR, Style

# Lengths in inches:
FIGURE_WIDTH = 8.0
SINGLE_PANEL_WIDTH = 0.7 * FIGURE_WIDTH
PANEL_HEIGHT = 2.9
SMALL_PANEL_HEIGHT = 2.1
AXIS_DECORATION_HEIGHT = 0.8
LEGEND_LINE_HEIGHT = 0.21
LEGEND_HANDLE_WIDTH = 0.65
LEGEND_CHARACTER_WIDTH = 0.072

TITLE_CHARACTERS_PER_INCH = 12
MAX_LABEL_LENGTH = 36
MAX_YLABEL_LENGTH = 28
MAX_LEGEND_COLUMNS = 5
MAX_MARKERS_PER_LINE = 25
MAX_EXPLICIT_LOG_TICKS = 8

type Styles = dict[str, Style]
type LineProperties = dict[str, Any]  # keyword arguments of Line2D

# The reference marks, by the column of `points` that holds their values.
_REFERENCE_PROPERTIES: dict[str, LineProperties] = {
    "nominal": {"label": "Nominal level α", "color": REFERENCE_COLOR, "ls": (0, (6, 4)), "lw": 0.9},
    "exact": {"label": "Exact", "color": "black", "ls": "", "marker": "+", "ms": 4, "mew": 0.8},
    "published": {"label": "Published", "color": REFERENCE_COLOR, "ls": "", "marker": "*", "ms": 7},
}


def draw_plot(plot: Plot | None, styles: Styles) -> Figure:
    """Draw `plot` with `styles`, keyed by procedure. If `plot` is None, draw a placeholder."""
    match plot:
        case LinePlot():
            return _draw_line_plot(plot, styles)
        case PathPlot():
            return _draw_path_plot(plot, styles)
        case DotPlot():
            return _draw_dot_plot(plot, styles)
        case TilePlot():
            return _draw_tile_plot(plot, styles)
        case GraphPlot():
            return _draw_graph_plot(plot)
    figure = Figure((4, 1))
    figure.text(0.5, 0.5, "These results leave nothing to draw.", ha="center")
    return figure


def _draw_line_plot(plot: LinePlot, styles: Styles) -> Figure:
    height = SMALL_PANEL_HEIGHT if plot.column_count > 2 else PANEL_HEIGHT
    figure, panels = _create_panels(plot.points, ["panel", "ylabel"], plot.column_count, height)
    for axes, points in panels:
        line_columns = list(points.columns.intersection(["procedure", "line"]))
        for index, (_, line) in enumerate(points.groupby(line_columns, sort=False)):
            style = styles[line["procedure"].iloc[0]]
            _draw_line(axes, line.sort_values("x", kind="stable"), style, index)
        if "nominal" in points and points["nominal"].notna().any():
            axes.axhline(points["nominal"].max(), **_REFERENCE_PROPERTIES["nominal"])
        if plot.has_diagonal:
            axes.plot([0, 1], [0, 1], color=REFERENCE_COLOR, lw=0.6)
        axes.set(xlabel=plot.xlabel, ylabel=fill(points["ylabel"].iloc[0], MAX_YLABEL_LENGTH))
        axes.set_ylim(_extend_limits_to_zero(axes.get_ylim(), points["y"]))
        if plot.log_x:
            _set_log_x_axis(axes, sorted(points["x"].unique()))
        if plot.tick_labels:
            axes.set_xticks(range(len(plot.tick_labels)), plot.tick_labels)
    _add_legend(figure, plot.points, styles)
    return figure


def _draw_line(axes: Axes, line: pd.DataFrame, style: Style, line_index: int) -> None:
    x = line["x"].to_numpy(float)
    y = line["y"].to_numpy(float)
    margin = line["margin"].to_numpy(float)
    axes.fill_between(x, y - margin, y + margin, color=style.color, alpha=0.16, lw=0)

    properties = _get_line_properties(style)
    if "is_constant" in line and line["is_constant"].all():
        properties["marker"] = ""
    if line["y"].count() > MAX_MARKERS_PER_LINE:
        # Stagger the markers of smooth curves, so that no procedure hides another's.
        properties["markevery"] = (0.03 + 0.04 * line_index, 0.25)
    zorder = 5 - style.line_width / 2  # thin lines lie on top of wide ones
    if style.is_highlighted:
        zorder += 2
    axes.plot(x, y, **properties, zorder=zorder)

    if len(line) == 1:  # a single point must be distinct from the markers of the curves
        axes.plot(x, y, **_get_line_properties(style, mfc=style.color, mec="black", ms=9), zorder=7)
    if "exact" in line:
        axes.plot(x, line["exact"], **_REFERENCE_PROPERTIES["exact"], zorder=6)
    if "published" in line:
        properties = _REFERENCE_PROPERTIES["published"] | {"color": style.color}
        axes.plot(x, line["published"], **properties, zorder=6)


def _set_log_x_axis(axes: Axes, x_values: list[float]) -> None:
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}")
    if len(x_values) <= MAX_EXPLICIT_LOG_TICKS:
        step = 2 if len(x_values) > MAX_EXPLICIT_LOG_TICKS / 2 else 1
        axes.set_xticks(x_values[::step])
        axes.minorticks_off()


def _draw_path_plot(plot: PathPlot, styles: Styles) -> Figure:
    figure, panels = _create_panels(plot.points, ["panel"], plot.column_count, PANEL_HEIGHT)
    for axes, points in panels:
        for procedure, path in points.groupby("procedure", sort=False):
            axes.errorbar(
                path["x"],
                path["y"],
                xerr=path["x_margin"].fillna(0),
                yerr=path["margin"].fillna(0),
                elinewidth=0.7,
                **_get_line_properties(styles[procedure]),
            )
            if len(path) == 1:
                continue
            for end in path.iloc[[0, -1]].itertuples():
                axes.annotate(
                    end.annotation, (end.x, end.y), (5, -10), textcoords="offset points", size=7
                )
        axes.set(xlabel=plot.xlabel, ylabel="Sensitivity")
        axes.margins(0.12)
    _add_legend(figure, plot.points.filter(["procedure", "legend"]), styles)
    return figure


def _draw_dot_plot(plot: DotPlot, styles: Styles) -> Figure:
    categories = list(plot.points["category"].unique())
    dots_per_category = plot.points.groupby("category")["procedure"].nunique().max()
    is_dodged = dots_per_category > 1
    labels = [fill(str(category), MAX_LABEL_LENGTH) for category in categories]
    label_line_count = 1 + max(label.count("\n") for label in labels)
    category_height = max(0.09 + 0.075 * dots_per_category, 0.16 * label_line_count)
    height = AXIS_DECORATION_HEIGHT + len(categories) * category_height
    figure, panels = _create_panels(plot.points, ["panel", "xlabel"], plot.column_count, height)
    for axes, points in panels:
        for index, (procedure, dots) in enumerate(points.groupby("procedure", sort=False)):
            offset = 0.8 * (index + 0.5) / dots_per_category - 0.4 if is_dodged else 0
            y = dots["category"].map(categories.index) + offset
            properties = _get_line_properties(styles[procedure], ls="", lw=1)
            axes.errorbar(dots["x"], y, xerr=dots["margin"].fillna(0), **properties)
            if "published" in dots:
                axes.plot(dots["published"], y, **_REFERENCE_PROPERTIES["published"])
        if points["nominal"].notna().any():
            axes.axvline(points["nominal"].max(), **_REFERENCE_PROPERTIES["nominal"])
        if is_dodged:  # stripes group the dots of each category
            axes.grid(False, axis="y")
            for position in range(0, len(categories), 2):
                axes.axhspan(position - 0.5, position + 0.5, color="#f3f3f3", lw=0, zorder=0)
        axes.set_yticks(range(len(categories)), labels)
        axes.tick_params(labelleft=_is_leftmost(axes))
        axes.set(xlabel=points["xlabel"].iloc[0], ylim=(len(categories) - 0.5, -0.5))
        axes.set_xlim(_extend_limits_to_zero(axes.get_xlim(), points["x"]))
    legend_points = plot.points.drop(columns="exact", errors="ignore")
    _add_legend(figure, legend_points, styles if is_dodged else {}, ls="")
    return figure


def _draw_tile_plot(plot: TilePlot, styles: Styles) -> Figure:
    x_values = sorted(set(plot.points["x"]))
    y_values = list(plot.points["y"].unique())
    y_labels = [value if isinstance(value, str) else f"{value:.3g}" for value in y_values]
    column_count = min(3, plot.points["panel"].nunique())
    height = AXIS_DECORATION_HEIGHT + 0.25 * plot.points["y"].nunique()
    figure, panels = _create_panels(plot.points, ["panel"], column_count, height)
    for axes, points in panels:
        for tile in points.itertuples():
            style = styles[tile.procedure]
            x = x_values.index(tile.x)
            y = y_values.index(tile.y)
            opacity = 0.55 if tile.is_significant else 0.1
            axes.add_patch(
                Rectangle((x - 0.48, y - 0.48), 0.96, 0.96, fc=style.color, alpha=opacity)
            )
            axes.plot(x, y, **_get_line_properties(style, mfc="white", ms=7))
        axes.set_xticks(range(len(x_values)), [f"{value:g}" for value in x_values])
        axes.set_yticks(range(len(y_values)), y_labels)
        axes.tick_params(labelleft=_is_leftmost(axes))
        axes.set(xlabel=plot.xlabel, ylabel=plot.ylabel if _is_leftmost(axes) else "")
        axes.set(xlim=(-0.5, len(x_values) - 0.5), ylim=(-0.5, len(y_values) - 0.5))
        axes.grid(False)
    _add_legend(figure, plot.points[["procedure"]], styles, ls="")
    return figure


def _draw_graph_plot(plot: GraphPlot) -> Figure:
    if plot.is_annotated:
        figure, panels = _create_panels(plot.points, ["panel"], column_count=1, height=3.4)
    else:
        figure, panels = _create_panels(plot.points, ["panel"], column_count=4, height=2.0)
    for axes, edges in panels:
        graph = nx.from_pandas_edgelist(edges, "a", "b", "partial_correlation")
        graph.add_nodes_from(range(1, edges["p"].iloc[0] + 1))
        if nx.is_connected(graph):
            positions = nx.kamada_kawai_layout(graph)
        else:
            positions = nx.forceatlas2_layout(graph, seed=0, gravity=3)
        weights = nx.get_edge_attributes(graph, "partial_correlation")
        is_positive = np.array(list(weights.values())) > 0
        nx.draw(
            graph,
            positions,
            axes,
            with_labels=plot.is_annotated,
            node_size=420 if plot.is_annotated else 16,
            width=1.6 if plot.is_annotated else 1,
            node_color="white",
            edgecolors="black",
            edge_color=np.where(is_positive, POSITIVE_COLOR, NEGATIVE_COLOR).tolist(),
            style=np.where(is_positive, "solid", "dashed").tolist(),
        )
        if plot.is_annotated:
            labels = {edge: format_number(weight) for edge, weight in weights.items()}
            nx.draw_networkx_edge_labels(
                graph, positions, labels, ax=axes, font_size=8, rotate=False
            )
    return figure


def _create_panels(
    points: pd.DataFrame, key_columns: list[str], column_count: int, height: float
) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]]]:
    """Return a figure, and the axes and points of a panel for each value of `key_columns`."""
    width = FIGURE_WIDTH / column_count if column_count > 1 else SINGLE_PANEL_WIDTH
    grid = seaborn.FacetGrid(
        points.assign(facet=points.groupby(key_columns, sort=False).ngroup()),
        col="facet",
        col_wrap=column_count,
        sharex=False,
        sharey=False,
        height=height,
        aspect=width / height,
    )
    grid.figure.set_layout_engine("constrained")
    panels = [(grid.axes[index], facet) for (_, index, _), facet in grid.facet_data()]
    for axes, facet in panels:
        title = re.sub(r" (?==)|(?<==) ", "\N{NO-BREAK SPACE}", facet["panel"].iloc[0])
        axes.set_title(fill(title, int(TITLE_CHARACTERS_PER_INCH * width)))
    return grid.figure, panels


def _extend_limits_to_zero(limits: tuple[float, float], values: pd.Series) -> tuple[float, float]:
    """Return axis limits that start just below zero, unless one of `values` is negative."""
    if values.min() < 0:
        return limits
    _, upper = limits
    return -0.03 * upper, 1.04 * upper


def _is_leftmost(axes: Axes) -> bool:
    subplot = axes.get_subplotspec()
    return subplot is None or subplot.is_first_col()


def _get_line_properties(style: Style, **overrides: object) -> LineProperties:
    return {
        "color": style.color,
        "ls": style.line_style,
        "lw": style.line_width,
        "marker": style.marker,
        "ms": 4 + style.line_width,
        "mew": 1,
        "mfc": style.color if style.is_highlighted else "none",
        **overrides,
    }


def _add_legend(figure: Figure, points: pd.DataFrame, styles: Styles, **overrides: object) -> None:
    """Add a legend above the panels, and enlarge the figure so that they keep their height."""
    custom_labels = dict(points.reindex(columns=["procedure", "legend"], fill_value="").to_numpy())
    handles = []
    for procedure, style in styles.items():
        if procedure in custom_labels:
            label = fill(custom_labels[procedure] or style.label, MAX_LABEL_LENGTH)
            handles.append(Line2D([], [], label=label, **_get_line_properties(style, **overrides)))
    for column, properties in _REFERENCE_PROPERTIES.items():
        if column in points and points[column].notna().any():
            handles.append(Line2D([], [], **properties))
    if not handles:
        return

    label_lines = [str(handle.get_label()).split("\n") for handle in handles]
    max_line_length = max(len(line) for lines in label_lines for line in lines)
    entry_width = LEGEND_HANDLE_WIDTH + LEGEND_CHARACTER_WIDTH * max_line_length
    max_column_count = max(1, min(int(figure.get_figwidth() / entry_width), MAX_LEGEND_COLUMNS))
    row_count = ceil(len(handles) / max_column_count)
    column_count = ceil(len(handles) / row_count)
    figure.legend(handles=handles, loc="outside upper center", ncols=column_count, handlelength=3)
    line_counts = [len(lines) for lines in label_lines]
    legend_line_count = max(map(sum, np.array_split(line_counts, column_count)))
    figure.set_figheight(figure.get_figheight() + LEGEND_LINE_HEIGHT * (legend_line_count + 1))
