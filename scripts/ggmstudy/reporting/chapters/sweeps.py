"""Plot each parameter sweep of an experiment, against the parameter and as a path in ROC space."""

from collections.abc import Iterator
from dataclasses import replace

lazy import pandas as pd

from ggmstudy.formatting import format_variant_name, make_unique_slug
from ggmstudy.simulation.experiment import Experiment
lazy from ggmstudy.reporting import views
lazy from ggmstudy.reporting.evidence import Z_95, compute_margins
lazy from ggmstudy.reporting.items import Figure, PathPlot
lazy from ggmstudy.reporting.results import SETTING_COLUMNS, Results, filter_rows
lazy from ggmstudy.reporting.text import (
    describe_constant_settings,
    find_varying_settings,
    strip_sweep_parameters,
)

MIN_LOG_AXIS_RATIO = 50  # of a parameter's largest value to its smallest


def list_figure_names(experiment: Experiment) -> list[str]:
    """Return the names of the figures that `build_figures` yields for `experiment`."""
    names = [
        name
        for (column, _), variant in experiment.sweeps.items()
        for parameter in variant.point
        for name in _get_figure_names(column, parameter)
    ]
    return list(dict.fromkeys(names))


def build_figures(results: Results, metrics: list[str]) -> Iterator[Figure]:
    """Yield two figures for each swept parameter: `metrics` against it, and its ROC path."""
    summary = results.summary
    for (column, parameter), variants in results.sweeps.groupby(
        ["column", "parameter"], sort=False
    ):
        values = pd.to_numeric(variants["value"], errors="coerce")
        if values.notna().all():
            tick_labels = ()
            positions = values
            log_x = 0 < MIN_LOG_AXIS_RATIO * values.min() <= values.max()
        else:
            tick_labels = tuple(variants["value"].unique())
            positions = variants["value"].map(tick_labels.index)
            log_x = False
        rows = _get_variant_rows(results, column, parameter, variants.assign(position=positions))

        # Procedures outside a sweep of procedures are drawn as horizontal reference lines.
        is_reference = (column == "procedure") & ~summary["procedure"].isin(variants["name"])
        references = summary[is_reference].assign(legend="", annotation="")
        points = pd.concat(
            [
                rows.assign(is_constant=False),
                references.assign(position=positions.min(), is_constant=True),
                references.assign(position=positions.max(), is_constant=True),
            ]
        )
        line_plot = views.build_line_plot(points, "position", metrics)
        caption = f"The sweep over {parameter}."
        if len(references):
            caption += " A line with no markers does not depend on it."
        constant_settings = describe_constant_settings(rows)
        line_figure_name, path_figure_name = _get_figure_names(column, parameter)
        yield Figure(
            name=line_figure_name,
            caption=f"{caption} {constant_settings}",
            data=rows,
            input_rows=summary,
            plot=replace(line_plot, xlabel=parameter, tick_labels=tick_labels, log_x=log_x),
        )
        yield Figure(
            name=path_figure_name,
            caption=f"The path in ROC space as {parameter} varies. {constant_settings}",
            data=rows,
            input_rows=summary,
            plot=_build_path_plot(pd.concat([rows, references])),
        )


def _get_figure_names(column: str, parameter: str) -> tuple[str, str]:
    prefix = "sweep" if column == "procedure" else f"sweep-{column}"
    name = f"{prefix}-{make_unique_slug(parameter)}"
    return name, f"{name}-roc"


def _get_variant_rows(
    results: Results, column: str, parameter: str, variants: pd.DataFrame
) -> pd.DataFrame:
    """Return the variants' summary rows, with one name for those that differ only in `parameter`.

    Args:
        results: The results of one experiment.
        column: The summary column that names the variants: procedure, model or distribution.
        parameter: The swept parameter.
        variants: Its rows of sweeps.csv, each with a `position` on the x axis.
    """
    other_sweeps = filter_rows(results.sweeps, column=column)
    other_sweeps = other_sweeps[other_sweeps["parameter"] != parameter]
    other_params = {
        name: dict(zip(group["parameter"], group["value"], strict=True))
        for name, group in other_sweeps.groupby("name")
    }
    variants = variants.assign(
        line=[
            format_variant_name(variant.family, other_params.get(variant.name, {}))
            for variant in variants.itertuples()
        ],
        annotation=f"{parameter} = " + variants["value"],
    )
    rows = results.summary.merge(
        variants[["name", "line", "position", "annotation"]], left_on=column, right_on="name"
    )
    if column == "procedure":
        # A line takes the style of its highlighted variant, or else that of its first variant.
        procedures = rows["procedure"]
        highlighted = procedures.where(procedures.isin(results.highlighted_procedures))
        representatives = highlighted.groupby(rows["line"]).transform("first")
        representatives = representatives.fillna(
            procedures.groupby(rows["line"]).transform("first")
        )
        legends = [
            format_variant_name(
                strip_sweep_parameters(results.procedure_labels[name]), other_params.get(name, {})
            )
            for name in representatives
        ]
        rows = rows.assign(procedure=representatives, legend=legends)
    else:
        rows = rows.assign(**{column: rows["line"]}, legend="")
        # A density that is a function of the parameter is not a separate setting.
        is_determined = rows.groupby(["model", "p", "position"])["q"].transform("nunique") == 1
        is_varying = rows.groupby(["model", "p"])["q"].transform("nunique") > 1
        rows["q"] = rows["q"].mask(is_determined & is_varying)
    return rows.drop(columns=["name", "line"]).sort_values("position", kind="stable")


def _build_path_plot(rows: pd.DataFrame) -> PathPlot:
    key_columns = [*SETTING_COLUMNS, "procedure", "annotation"]
    sensitivity = filter_rows(rows, metric="sensitivity")
    specificity = filter_rows(rows, metric="specificity")
    x_values = specificity[key_columns].assign(
        x=1 - specificity["estimate"], x_margin=compute_margins(specificity, Z_95)
    )
    points = sensitivity.assign(
        y=sensitivity["estimate"], margin=compute_margins(sensitivity, Z_95)
    ).merge(x_values, on=key_columns)
    points = views.assign_panels(points.dropna(subset=["x", "y"]), find_varying_settings(points))
    return PathPlot(points, views.choose_column_count(points))
