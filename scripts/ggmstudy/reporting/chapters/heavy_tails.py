"""Show how heavy tails affect the t test, which edge tests restore control, and at what cost."""

from dataclasses import replace

lazy import pandas as pd

from ggmstudy.reporting.specs import Prose, SectionSpec
from ggmstudy.simulation.table_schemas import CONTROLLED, INCONCLUSIVE
lazy from ggmstudy.reporting import views
lazy from ggmstudy.reporting.evidence import Estimate
lazy from ggmstudy.reporting.items import Figure, Section, Table
lazy from ggmstudy.reporting.ranking import find_worst_rates
lazy from ggmstudy.reporting.results import Results, filter_rows
lazy from ggmstudy.reporting.text import describe_constant_settings

FWER_TABLE = "fwer"
ERRORS_FIGURE = "errors"


def build_section(results: Results) -> Section:
    """Show FWER and missed edges under each distribution. The first procedure is the baseline."""
    rows = results.summary
    fwer = filter_rows(rows, metric="fwer")
    cells, label_column_count = views.pivot_estimates(results, fwer, "distribution")
    table = Table(
        name=FWER_TABLE,
        caption=f"FWER under each distribution. {describe_constant_settings(fwer)}",
        data=fwer,
        cells=cells,
        label_column_count=label_column_count,
    )
    max_density = rows["q"].max()
    missed_edges = filter_rows(rows, q=max_density, metric="missed_edges")
    plotted_rows = pd.concat([filter_rows(fwer, q=rows["q"].min()), missed_edges])
    plot = views.build_dot_plot(results, plotted_rows, "distribution", ["fwer", "missed_edges"])
    figure = Figure(
        name=ERRORS_FIGURE,
        caption="FWER on the sparsest graph, and missed edges on the densest.",
        data=plotted_rows,
        plot=replace(plot, column_count=2),
    )

    baseline = rows["procedure"].iloc[0]
    baseline_missed = filter_rows(missed_edges, procedure=baseline, distribution="gaussian")
    differences = results.get_differences(
        metric="missed_edges", distribution="gaussian", versus=baseline, q=max_density
    )
    worst_rates = find_worst_rates(results.error_control)
    context = {
        "sizes": list(rows["p"].unique()),
        "baseline": baseline,
        "worst_rates": dict(worst_rates.iterrows()),
        "controlled": list(filter_rows(worst_rates, verdict=CONTROLLED).index),
        "inconclusive": list(filter_rows(worst_rates, verdict=INCONCLUSIVE).index),
        "baseline_missed_edges": baseline_missed["estimate"].mean(),
        "extra_missed_edges": {
            name: Estimate.from_mean(procedure_rows)
            for name, procedure_rows in differences.groupby("procedure", sort=False)
        },
    }
    return Section(results.title, [table, figure], context)


SECTION = SectionSpec(
    name="heavy_tails",
    builder=build_section,
    prose=Prose("chapters/heavy_tails.html.j2", "render_costs", "render_finding", finding_rank=7),
    tables=[FWER_TABLE],
    figures=[ERRORS_FIGURE],
)
