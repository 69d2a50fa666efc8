"""Compare power at the same achieved error rate, so that no method wins by being liberal."""

from dataclasses import astuple

lazy import numpy as np
lazy import pandas as pd

from ggmstudy.reporting.specs import Prose, SectionSpec
lazy from ggmstudy.reporting import views
lazy from ggmstudy.reporting.evidence import HOLDS, Z_95, Estimate, compute_margins
lazy from ggmstudy.reporting.items import Figure, PathPlot, Section, Table
lazy from ggmstudy.reporting.replicate_counts import COUNT_COLUMNS, ReplicateCount
lazy from ggmstudy.reporting.results import SCENARIO_COLUMNS, SETTING_COLUMNS, Results, filter_rows
lazy from ggmstudy.reporting.style import assign_styles
lazy from ggmstudy.reporting.text import (
    describe_constant_settings,
    find_varying_settings,
    format_estimates,
    format_settings,
    strip_sweep_parameters,
)

ITEM_NAME = "matched"
# The error rates at which sensitivity is compared. The finding uses the last.
TARGET_RATES = [("fwer", 0.1), ("fdr", 0.05), ("fdr", 0.1)]


def build_section(results: Results) -> Section:
    """Interpolate each method's sensitivity at each of `TARGET_RATES`."""
    paths = {metric: _build_paths(results, metric) for metric in ("fwer", "fdr")}
    records = []
    for metric, target in TARGET_RATES:
        for key, path in paths[metric].groupby([*SCENARIO_COLUMNS, "legend"], sort=False):
            sensitivity = _interpolate_sensitivity(path, target)
            achieved = f"{metric.upper()} {target:g}"
            statistics = [sensitivity.value, sensitivity.standard_error]
            records.append([*key, achieved, *statistics, *astuple(sensitivity.replicates)])
    columns = [*SCENARIO_COLUMNS, "method", "achieved", "estimate", "se", *COUNT_COLUMNS]
    data = pd.DataFrame(records, columns=columns)
    if data["estimate"].isna().all():
        return Section(results.title, [], {"setting_count": 0})

    setting_columns = find_varying_settings(data) or ["model"]
    cells = data.assign(
        Setting=format_settings(data, setting_columns),
        Method=data["method"],
        cell=format_estimates(data),
    ).pivot_table(
        values="cell", index=["Setting", "Method"], columns="achieved", aggfunc="first", sort=False
    )
    table = Table(
        name=ITEM_NAME,
        caption="Sensitivity at the same achieved error rate, interpolated between two points of "
        "each method's sweep. A dash marks a rate outside the sweep. "
        + describe_constant_settings(data),
        data=data,
        cells=cells.reset_index(),
        label_column_count=2,
    )
    points = views.assign_panels(paths["fdr"], setting_columns)
    figure = Figure(
        name=ITEM_NAME,
        caption="Sensitivity against the achieved FDR, as α or the penalty varies.",
        data=results.summary,
        plot=PathPlot(points, views.choose_column_count(points), xlabel="Achieved FDR"),
    )

    last_target = data["achieved"].iloc[-1]
    last_rows = filter_rows(data, achieved=last_target).dropna(subset="estimate")
    winners = [_find_winner(rows) for _, rows in last_rows.groupby(SCENARIO_COLUMNS)]
    context = {
        "target": last_target,
        "setting_count": len(winners),
        "win_counts": pd.Series(winners).value_counts().to_dict(),
        "tie_count": winners.count(None),
    }
    # Styles are assigned among the plotted methods only, so that no two share a colour.
    legends = dict(points[["procedure", "legend"]].to_numpy())
    return Section(results.title, [table, figure], context, styles=assign_styles(legends, []))


SECTION = SectionSpec(
    name="matched_error",
    builder=build_section,
    prose=Prose(
        "chapters/matched_error.html.j2", "render_method", "render_finding", finding_rank=4
    ),
    tables=[ITEM_NAME],
    figures=[ITEM_NAME],
)


def _build_paths(results: Results, rate_metric: str) -> pd.DataFrame:
    """Return sensitivity (y) against the achieved `rate_metric` (x), sorted by method and x.

    A method is one procedure at several alphas, or all variants of one sweep.
    """
    sensitivity = filter_rows(results.summary, metric="sensitivity")
    rates = filter_rows(results.summary, metric=rate_metric)
    x_values = rates[[*SETTING_COLUMNS, "procedure"]].assign(
        x=rates["estimate"], x_se=rates["se"], x_margin=compute_margins(rates, Z_95)
    )
    points = sensitivity.assign(
        y=sensitivity["estimate"], margin=compute_margins(sensitivity, Z_95)
    ).merge(x_values)
    points = points.dropna(subset=["x", "y"])
    points = points.drop_duplicates([*SCENARIO_COLUMNS, "procedure", "x", "y"])

    variants = filter_rows(results.sweeps, column="procedure")
    family_by_variant = dict(variants[["name", "family"]].to_numpy())
    families = points["procedure"].map(lambda name: family_by_variant.get(name, name))
    first_variants = points.groupby(families)["procedure"].transform("first")
    points = points.assign(
        procedure=first_variants,
        legend=first_variants.map(results.procedure_labels).map(strip_sweep_parameters),
        annotation="",
    )
    path_indices = points.groupby([*SCENARIO_COLUMNS, "legend"], sort=False).ngroup()
    return points.assign(path_index=path_indices).sort_values(["path_index", "x"])


def _interpolate_sensitivity(path: pd.DataFrame, target_rate: float) -> Estimate:
    """Return the sensitivity at `target_rate`, or NaN if the path does not span that rate.

    The standard error includes that of the rate, by the delta method. The replicate count is
    the smaller of the two adjacent points'.
    """
    x = path["x"].to_numpy()
    y = path["y"].to_numpy()
    if not x[0] <= target_rate < x[-1]:
        return Estimate(np.nan, np.nan)
    upper = np.searchsorted(x, target_rate, "right")
    slope = (y[upper] - y[upper - 1]) / (x[upper] - x[upper - 1])
    y_error = np.interp(target_rate, x, path["se"])
    x_error = np.interp(target_rate, x, path["x_se"])
    adjacent_points = path.iloc[[upper - 1, upper]]
    replicates = ReplicateCount.from_total(adjacent_points.nsmallest(1, "replicates_used"))
    return Estimate(np.interp(target_rate, x, y), np.hypot(y_error, slope * x_error), replicates)


def _find_winner(rows: pd.DataFrame) -> str | None:
    """Return the method that is significantly better than all others in one setting, if any."""
    ranked = rows.sort_values("estimate", ascending=False)
    best, *others = (Estimate.from_row(row) for _, row in ranked.iterrows())
    if others and all((best - other).check_positive() == HOLDS for other in others):
        return ranked["method"].iloc[0]
    return None
