"""Descriptions of the report's tables, figures, sections and chapters.

Section builders return these. `latex`, `plots` and `html` render them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import pandas as pd

from ggmstudy.reporting.specs import ChapterSpec, SectionPlan
from ggmstudy.reporting.style import Style

PAPER_SOURCE = "paper"  # in `ReportItem.sources`, stands for report/published.csv

type TemplateContext = Mapping[str, object]


@dataclass(frozen=True)
class LinePlot:
    """Lines with confidence bands: one for each procedure in each panel.

    Attributes:
        points: Has the columns panel, ylabel, procedure, x, y and margin (the band's half-width).
            Optional columns: exact, published and nominal add reference marks; line splits a
            procedure's points into several lines; legend replaces its label; and is_constant
            removes its markers.
        xlabel: The label of every panel's x axis.
        column_count: The number of panels in a row.
        has_diagonal: Whether to draw the line y = x.
        tick_labels: If not empty, the labels of x = 0, 1, ...
        log_x: Whether the x axis is logarithmic.
    """

    points: pd.DataFrame
    xlabel: str
    column_count: int = 2
    has_diagonal: bool = False
    tick_labels: tuple[str, ...] = ()
    log_x: bool = False


@dataclass(frozen=True)
class PathPlot:
    """Sensitivity against an error rate, with each procedure's points joined in row order.

    `points` has the columns panel, procedure, legend, x, y, x_margin, margin and annotation.
    """

    points: pd.DataFrame
    column_count: int = 2
    xlabel: str = "1 − specificity"


@dataclass(frozen=True)
class DotPlot:
    """Estimates with error bars, in one row for each category.

    `points` has the columns panel, xlabel, category, procedure, x, margin and nominal, and
    optionally published.
    """

    points: pd.DataFrame
    column_count: int = 2


@dataclass(frozen=True)
class TilePlot:
    """A grid of tiles, each in the style of a procedure.

    `points` has the columns panel, x, y (a number or a label), procedure and is_significant.
    """

    points: pd.DataFrame
    xlabel: str
    ylabel: str


@dataclass(frozen=True)
class GraphPlot:
    """Node-link drawings. `points` has the columns panel, p, a, b and partial_correlation."""

    points: pd.DataFrame
    is_annotated: bool = False


type Plot = LinePlot | PathPlot | DotPlot | TilePlot | GraphPlot


@dataclass(frozen=True, kw_only=True)
class ReportItem:
    """A table or a figure.

    Attributes:
        name: The stem of its files. A builder omits the section's `item_prefix`.
        caption: Its caption.
        data: The result rows that it shows. A table saves them as its CSV file.
        sources: The names of the result tables from which it is computed.
        input_rows: The rows from which `data` was chosen, if there are more. They determine
            which shards its lineage lists.
        notes: The sentences on omitted replicates and the true matrices with which `caption` ends.
        number: Such as "Table 2". If it is empty, the chapter assigns the next number.
    """

    kind: ClassVar[str]

    name: str
    caption: str
    data: pd.DataFrame
    sources: tuple[str, ...] = ("summary",)
    input_rows: pd.DataFrame | None = None
    notes: str = ""
    number: str = ""

    @property
    def anchor(self) -> str:
        """Its element ID in the HTML page."""
        return f"{self.kind}-{self.name}"


@dataclass(frozen=True, kw_only=True)
class Table(ReportItem):
    """A table.

    Attributes:
        cells: The text that is printed.
        label_column_count: How many columns, from the left, hold text and not numbers.
        is_collapsed: Whether the page shows only its caption until that is clicked.
        is_saved_when_empty: Whether its files get column headings even if it has no rows.
        highlighted_labels: A row that has one of these labels is printed in bold.
        row_anchors: Element IDs, by row index.
    """

    kind: ClassVar[str] = "table"

    cells: pd.DataFrame
    label_column_count: int = 1
    is_collapsed: bool = False
    is_saved_when_empty: bool = False
    highlighted_labels: tuple[str, ...] = ()
    row_anchors: dict[int, str] = field(default_factory=dict)

    @property
    def is_omitted(self) -> bool:
        return self.cells.empty and not self.is_saved_when_empty

    @property
    def path(self) -> str:
        return f"results/tables/{self.name}.csv"


@dataclass(frozen=True, kw_only=True)
class Figure(ReportItem):
    """A figure."""

    kind: ClassVar[str] = "figure"

    plot: Plot

    @property
    def plotted_rows(self) -> pd.DataFrame:
        """The drawn estimates, each with its `procedure` and the label of its `measure`."""
        if isinstance(self.plot, TilePlot):  # a tile's `procedure` only selects its style
            return self.data.assign(measure="")
        points = self.plot.points
        if isinstance(self.plot, LinePlot):
            return points.assign(measure=points["ylabel"])
        return points

    @property
    def is_omitted(self) -> bool:
        points = self.plot.points
        return points.dropna(subset=points.columns.intersection(["x", "y"])).empty

    @property
    def path(self) -> str:
        return f"results/figures/{self.name}.svg"


@dataclass(frozen=True)
class Section:
    """What a section builder returns.

    Attributes:
        title: Its heading.
        items: Its tables and figures, in print order.
        template_context: The values that its macros print.
        styles: Plot styles that replace or add to those of the procedures.
        key_item: The item to which its finding links. By default, the first.
    """

    title: str
    items: Sequence[Table | Figure]
    template_context: TemplateContext = field(default_factory=dict)
    styles: dict[str, Style] = field(default_factory=dict)
    key_item: Table | Figure | None = None


@dataclass(frozen=True)
class AssembledSection:
    """A section whose items have their final names and captions, with empty ones removed."""

    plan: SectionPlan
    title: str
    items: list[Table | Figure]
    template_context: TemplateContext
    styles: dict[str, Style]
    key_anchor: str | None  # of the item to which its finding links; None if it has no items


@dataclass(frozen=True)
class Chapter:
    """A chapter with numbered items. `name` is the `chapter` of its sections' plans."""

    name: str
    spec: ChapterSpec
    sections: list[AssembledSection]
