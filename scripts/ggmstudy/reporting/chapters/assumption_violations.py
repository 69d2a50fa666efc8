"""Show how violations of the Gaussian assumptions affect error rates, power and coverage."""

from dataclasses import replace

lazy import pandas as pd

from ggmstudy.formatting import format_list
from ggmstudy.reporting.specs import Prose, SectionSpec
from ggmstudy.simulation.table_schemas import EXCEEDED
lazy from ggmstudy.reporting import views
lazy from ggmstudy.reporting.items import Figure, Section, Table, TemplateContext
lazy from ggmstudy.reporting.ranking import format_verdict_counts
lazy from ggmstudy.reporting.replicate_counts import COUNT_COLUMNS
lazy from ggmstudy.reporting.results import Results, filter_rows
lazy from ggmstudy.reporting.text import describe_constant_settings, format_distribution

# The text lists the distributions on which a procedure is below these.
MIN_COVERAGE = 0.92  # of 95% intervals
MIN_RELATIVE_SENSITIVITY = 0.5

FWER_TABLE = "fwer"
POWER_TABLE = "power"
COVERAGE_TABLE = "coverage"
ERRORS_FIGURE = "errors"

_GROUP_COLUMNS = ["distribution", "procedure", "n", "alpha"]  # a group has a row for each graph


def build_section(results: Results) -> Section:
    """Show FWER, relative sensitivity and coverage under each distribution."""
    rows = results.summary.dropna(subset="estimate")
    fwer = _find_extreme_rows(rows, "fwer", "idxmax")
    coverage = _find_extreme_rows(rows, "coverage", "idxmin")
    power = _compute_relative_sensitivity(rows)
    baseline_label = next(iter(results.procedure_labels.values()))
    fwer_table = _build_table(results, FWER_TABLE, fwer, "The highest FWER over the graphs.")
    power_table = _build_table(
        results,
        POWER_TABLE,
        power,
        f"Sensitivity divided by that of {baseline_label} on Gaussian data, each averaged over "
        "the graphs.",
    )
    coverage_table = _build_table(
        results, COVERAGE_TABLE, coverage, "The lowest coverage over the graphs."
    )
    # The rows are aggregated over graphs, so the model must not define panels.
    points = pd.concat([fwer, power]).assign(model="", p=0, q=0.0)
    plot = views.build_dot_plot(results, points, "distribution", ["fwer", "sensitivity"])
    figure = Figure(
        name=ERRORS_FIGURE,
        caption="The highest FWER over the graphs, and relative sensitivity.",
        data=rows,
        plot=replace(plot, column_count=2),
    )
    items: list[Table | Figure] = [
        replace(fwer_table, is_collapsed=False),
        power_table,
        coverage_table,
        figure,
    ]
    return Section(results.title, items, _build_context(results, rows, fwer, power, coverage))


SECTION = SectionSpec(
    name="assumption_violations",
    builder=build_section,
    prose=Prose(
        "chapters/assumption_violations.html.j2",
        "render_verdicts",
        "render_finding",
        finding_rank=2,
    ),
    tables=[FWER_TABLE, POWER_TABLE, COVERAGE_TABLE],
    figures=[ERRORS_FIGURE],
)


def _build_context(
    results: Results,
    rows: pd.DataFrame,
    fwer: pd.DataFrame,
    power: pd.DataFrame,
    coverage: pd.DataFrame,
) -> TemplateContext:
    def list_distributions(table: pd.DataFrame, procedure: str) -> list[str]:
        """Return the procedure's distributions in `table`, each with its n unless it has all."""
        descriptions = []
        for name, group in filter_rows(table, procedure=procedure).groupby(
            "distribution", sort=False
        ):
            description = format_distribution(name)
            if group["n"].nunique() < rows["n"].nunique():
                description += f" at n = {format_list(sorted(set(group['n'])))}"
            descriptions.append(description)
        return descriptions

    error_control = results.error_control
    exceeded = filter_rows(error_control, verdict=EXCEEDED)
    low_coverage = coverage[coverage["estimate"] < MIN_COVERAGE]
    low_power = power[power["estimate"] < MIN_RELATIVE_SENSITIVITY]
    return {
        "distribution_count": rows["distribution"].nunique(),
        "min_coverage": MIN_COVERAGE,
        "worst_rates": {
            name: group.loc[group["estimate"].idxmax()]
            for name, group in fwer.groupby("procedure", sort=False)
        },
        "procedures": [
            {
                "name": name,
                "verdict_counts": format_verdict_counts(
                    filter_rows(error_control, procedure=name)["verdict"]
                ),
                "exceeded": list_distributions(exceeded, name),
                "low_coverage": list_distributions(low_coverage, name),
                "low_power": list_distributions(low_power, name),
            }
            for name in filter_rows(results.procedures, controls="fwer").index
        ],
    }


def _find_extreme_rows(rows: pd.DataFrame, metric: str, aggregation: str) -> pd.DataFrame:
    """Return the row of the graph that `aggregation` ("idxmax" or "idxmin") selects per group."""
    rows = filter_rows(rows, metric=metric)
    groups = rows.groupby(_GROUP_COLUMNS, sort=False, dropna=False)
    return rows.loc[groups["estimate"].agg(aggregation)]


def _compute_relative_sensitivity(rows: pd.DataFrame) -> pd.DataFrame:
    """Return mean sensitivity over the graphs, divided by the first procedure's on Gaussian data.

    The standard error is from the delta method. The graphs are drawn independently. The baseline
    uses the same graphs, and ignoring that covariance overstates the error.
    """
    sensitivity = filter_rows(rows, metric="sensitivity")
    sensitivity = sensitivity.assign(variance=sensitivity["se"] ** 2, graph_count=1)
    summed_columns = ["estimate", "variance", "graph_count", *COUNT_COLUMNS]
    groups = sensitivity.groupby(_GROUP_COLUMNS, sort=False, dropna=False)
    totals = groups.head(1).drop(columns=summed_columns)
    totals = totals.join(groups[summed_columns].sum(), on=_GROUP_COLUMNS)
    baseline = filter_rows(
        totals, distribution="gaussian", procedure=list(rows["procedure"].head(1))
    )
    totals = totals.merge(
        baseline[["n", "alpha", "graph_count", "estimate", "variance"]],
        on=["n", "alpha", "graph_count"],  # a total that lacks a graph is not comparable
        suffixes=("", "_baseline"),
    )
    totals = totals[totals["estimate_baseline"] > 0]
    ratios = totals["estimate"] / totals["estimate_baseline"]
    variances = totals["variance"] + ratios**2 * totals["variance_baseline"]
    errors = variances**0.5 / totals["estimate_baseline"]
    is_gaussian = totals["distribution"] == "gaussian"
    is_baseline = is_gaussian & totals["procedure"].isin(baseline["procedure"])
    return totals[["experiment", *_GROUP_COLUMNS, "metric", "matrices", *COUNT_COLUMNS]].assign(
        measure="Relative sensitivity", estimate=ratios, se=errors.mask(is_baseline, 0)
    )


def _build_table(results: Results, name: str, rows: pd.DataFrame, caption: str) -> Table:
    """Return a collapsed table with a column for each n."""
    without_model = rows.drop(columns=["model", "p", "q"], errors="ignore")
    cells = pd.DataFrame()
    label_column_count = 0
    if len(rows):
        cells, label_column_count = views.pivot_estimates(results, without_model, "n")
    return Table(
        name=name,
        caption=f"{caption} {describe_constant_settings(without_model)}",
        data=rows,
        input_rows=results.summary,
        cells=cells,
        label_column_count=label_column_count,
        is_collapsed=True,
    )
