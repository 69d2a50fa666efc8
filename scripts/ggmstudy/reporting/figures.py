"""Export one of the report's figures as SVG and PDF."""

import io
from typing import Any

import matplotlib
from matplotlib import pyplot

from ggmstudy.provenance.records import JobResult
from ggmstudy.reporting.assembly import assemble_section, find_item_inputs
from ggmstudy.reporting.items import Figure
from ggmstudy.reporting.plots import draw_plot
from ggmstudy.reporting.specs import SectionPlan

RC_PARAMS: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#ececec",
    "legend.frameon": False,
    "text.parse_math": False,  # a $ in a user's label is literal
    "pdf.fonttype": 42,
    "svg.hashsalt": "ggmstudy",  # makes element IDs deterministic
}
# Without a date, the same figure always has the same bytes.
_METADATA_BY_FORMAT = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


def export_figure(plan: SectionPlan, name: str) -> JobResult:
    """Return the files of the figure `name`, or placeholders if there is nothing to draw."""
    section = assemble_section(plan)
    items = {item.name: item for item in section.items if isinstance(item, Figure)}
    item = items.get(name)
    contents = {}
    matplotlib.rcdefaults()  # a user's matplotlibrc is not an input of the study
    with matplotlib.rc_context(RC_PARAMS):
        figure = draw_plot(item.plot if item else None, section.styles)
        for file_format, metadata in _METADATA_BY_FORMAT.items():
            buffer = io.BytesIO()
            figure.savefig(buffer, format=file_format, metadata=metadata)
            figure.set_layout_engine("none")  # the second format reuses the first one's layout
            contents[f"results/figures/{name}.{file_format}"] = buffer.getvalue()
        pyplot.close(figure)
    return JobResult(contents, details={"basis": find_item_inputs(item, plan)})
