"""Compare edge tests over n / p: where each controls its error rate, and which has more power."""

from dataclasses import replace

lazy import pandas as pd

from ggmstudy.formatting import UNDEFINED, format_number
from ggmstudy.reporting.specs import Prose, SectionSpec
from ggmstudy.simulation.table_schemas import CONTROLLED, EXCEEDED
lazy from ggmstudy.reporting import views
lazy from ggmstudy.reporting.evidence import Z_THRESHOLD, compute_margins
lazy from ggmstudy.reporting.items import Figure, Section, Table, TilePlot
lazy from ggmstudy.reporting.ranking import find_worst_rates, format_verdict_counts
lazy from ggmstudy.reporting.replicate_counts import annotate_estimates
lazy from ggmstudy.reporting.results import SETTING_COLUMNS, Results, filter_rows
lazy from ggmstudy.reporting.style import VERDICT_STYLES
lazy from ggmstudy.reporting.text import (
    VERDICT_LABELS,
    describe_constant_settings,
    format_estimate,
    format_estimates,
    format_settings,
)

TITLE = "Error control and sensitivity against n / p"
ERROR_CONTROL_TABLE = "few-rows-promises"
GAIN_TABLE = "few-rows-gain"
VERDICT_FIGURE = "few-rows-map"
ERRORS_FIGURE = "few-rows-errors"


def build_section(results: Results) -> Section:
    """Show error control and sensitivity against n / p, over all the chapter's experiments."""
    rows = _add_axis_columns(results.summary)
    error_control = _add_axis_columns(results.error_control)
    if error_control.empty:
        return Section(TITLE, [], {"verdicts": {}, "gain": None})

    fwer_procedures = list(filter_rows(results.procedures, controls="fwer").index)
    constant_settings = describe_constant_settings(rows)
    fwer_control = filter_rows(error_control, procedure=fwer_procedures)
    tiles = fwer_control.assign(
        panel=fwer_control["procedure"].map(results.procedure_labels),
        procedure=fwer_control["verdict"],  # selects the tile's style from VERDICT_STYLES
        x=fwer_control["ratio"],
        y=fwer_control["graph"],
        is_significant=True,
    )
    verdict_figure = Figure(
        name=VERDICT_FIGURE,
        caption="The verdict on each test's FWER. A blank tile is a setting that was not run. "
        + constant_settings,
        data=fwer_control,
        sources=("promises",),
        plot=TilePlot(tiles, xlabel="n / p", ylabel=""),
    )
    fwer_rows = filter_rows(rows, procedure=fwer_procedures)
    # The axis already shows n, so it must not define panels.
    plot = views.build_line_plot(fwer_rows.assign(n=0), "ratio", ["fwer", "sensitivity"])
    errors_figure = Figure(
        name=ERRORS_FIGURE,
        caption=f"FWER and sensitivity on each graph. {constant_settings}",
        data=fwer_rows,
        plot=replace(plot, xlabel="n / p", log_x=True, column_count=4),
    )
    items: list[Table | Figure] = [
        verdict_figure,
        errors_figure,
        _build_error_control_table(results, error_control),
    ]

    gains = _find_gains_over_t_test(results, error_control)
    gain_table = None
    gain_summary = None
    if len(gains):
        gain_table = _build_gain_table(results, rows, gains)
        gain_summary = _summarize_gains(gains)
        items.insert(1, gain_table)
    verdicts = {
        name: {
            "counts": format_verdict_counts(group["verdict"]),
            "exceeded_models": list(filter_rows(group, verdict=EXCEEDED)["model"].unique()),
        }
        for name, group in error_control.groupby("procedure", sort=False)
    }
    context = {"verdicts": verdicts, "gain": gain_summary}
    return Section(TITLE, items, context, styles=VERDICT_STYLES, key_item=gain_table)


SECTION = SectionSpec(
    name="high_dimensional",
    builder=build_section,
    prose=Prose(
        "chapters/high_dimensional.html.j2", "render_verdicts", "render_finding", finding_rank=3
    ),
    tables=[ERROR_CONTROL_TABLE, GAIN_TABLE],
    figures=[VERDICT_FIGURE, ERRORS_FIGURE],
    is_per_experiment=False,
)


def _add_axis_columns(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(ratio=rows["n"] / rows["p"], graph=format_settings(rows, ["model", "p"]))


def _build_error_control_table(results: Results, error_control: pd.DataFrame) -> Table:
    cells = [
        {
            "Graph": graph,
            "Procedure": results.procedure_labels[name],
            "Error control": f"{worst['promise']}: {worst['verdict_counts']}",
            "Highest rate": format_estimate(worst),
            "At n / p": f"{worst['ratio']:.3g}",
        }
        for graph, graph_rows in error_control.groupby("graph", sort=False)
        for name, worst in find_worst_rates(graph_rows).iterrows()
    ]
    return Table(
        name=ERROR_CONTROL_TABLE,
        caption="The verdicts on each graph, counted over the values of n / p. "
        + describe_constant_settings(error_control),
        data=error_control,
        sources=("promises",),
        cells=pd.DataFrame(cells),
        label_column_count=3,
        is_collapsed=True,
    )


def _find_gains_over_t_test(results: Results, error_control: pd.DataFrame) -> pd.DataFrame:
    """Return the sensitivity of the first other edge test minus that of the t test.

    Both use the same adjustment. The t test runs only where n > p, so the result may be empty.
    """
    procedures = results.procedures.reset_index()
    uses_t_test = procedures["test"] == "t"
    references = procedures.loc[uses_t_test, ["procedure", "use"]]
    references = references.rename(columns={"procedure": "versus"})
    pairs = procedures[~uses_t_test].merge(references, on="use")[["procedure", "versus"]]
    differences = results.get_differences(metric="sensitivity").dropna(subset="estimate")
    first_pair = pairs.merge(differences[["procedure", "versus"]]).head(1)
    gains = _add_axis_columns(differences.merge(first_pair))
    if gains.empty:
        return gains
    return gains.merge(error_control[[*SETTING_COLUMNS, "procedure", "verdict"]], how="left")


def _build_gain_table(results: Results, rows: pd.DataFrame, gains: pd.DataFrame) -> Table:
    sensitivity = filter_rows(rows, metric="sensitivity")
    sensitivity = sensitivity.set_index([*SETTING_COLUMNS, "procedure"])
    cells = pd.DataFrame(
        {
            "Graph": gains["graph"],
            "Error rate": gains["verdict"].map(VERDICT_LABELS).fillna(UNDEFINED),
            "n / p": gains["ratio"].map("{:.3g}".format),
        }
    )
    for column in ("versus", "procedure"):
        column_rows = sensitivity.loc[pd.MultiIndex.from_frame(gains[[*SETTING_COLUMNS, column]])]
        label = results.procedure_labels[gains[column].iloc[0]]
        texts = [format_number(value, 2) for value in column_rows["estimate"]]
        cells[label] = annotate_estimates(texts, column_rows)
    cells["Gain"] = format_estimates(gains)
    label = results.procedure_labels[gains["procedure"].iloc[0]]
    return Table(
        name=GAIN_TABLE,
        caption=f"Sensitivity where n > p, and the paired gain of {label} over the exact t test.",
        data=gains,
        sources=("summary", "differences", "promises"),
        cells=cells,
        label_column_count=2,
    )


def _summarize_gains(gains: pd.DataFrame) -> dict[str, object]:
    is_significant = gains["estimate"] > compute_margins(gains, Z_THRESHOLD)
    is_win = is_significant & (gains["verdict"] == CONTROLLED)
    return {
        "procedure": gains["procedure"].iloc[0],
        "versus": gains["versus"].iloc[0],
        "setting_count": len(gains),
        "win_count": int(is_win.sum()),
        "exceeded_count": int((gains["verdict"] == EXCEEDED).sum()),
        "max_gain": gains.loc[is_win, "estimate"].max(),
    }
