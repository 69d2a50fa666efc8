"""Test the optimality theorems of Kalyagin et al. (2017): their condition, claim and limits."""

from statistics import NormalDist

lazy import numpy as np
lazy import pandas as pd

from ggmstudy.formatting import UNDEFINED
from ggmstudy.reporting.paper import UNADJUSTED
from ggmstudy.reporting.specs import Prose, SectionSpec
from ggmstudy.simulation.experiment import Experiment
lazy from ggmstudy.reporting import views
lazy from ggmstudy.reporting.evidence import MIN_REPLICATES, Z_THRESHOLD, compute_margins
lazy from ggmstudy.reporting.items import Figure, Plot, Section, Table, TilePlot
lazy from ggmstudy.reporting.ranking import find_best_rows
lazy from ggmstudy.reporting.results import SETTING_COLUMNS, Results, filter_rows, stack_metrics
lazy from ggmstudy.reporting.text import (
    describe_constant_settings,
    find_varying_settings,
    format_estimate,
)

TEMPLATE = "chapters/optimality.html.j2"
# These apply the optimal procedure's test at too strict a level, so the check should reject them.
NEGATIVE_CONTROLS = ["bonferroni", "sidak"]

BIAS_TABLE = "bias"
POWER_FIGURE = "power"
COMPETITORS_TABLE = "rivals"
RISK_FIGURE = "risk"
LARGEST_DEFICIT_TABLE = "widest"
RISK_MAP_FIGURE = "map"


def choose_section(experiment: Experiment) -> SectionSpec | None:
    """Return the section of this chapter that suits `experiment`, if any does."""
    scenario = experiment.scenarios[0]
    if scenario.has_edge_rates and scenario.alphas:
        return BIAS_SECTION
    if can_test_theorem(experiment):
        return THEOREM_SECTION
    if _has_optimal_procedure(experiment) and len(experiment.procedures) > 1:
        return RISK_MAP_SECTION
    return None


def can_test_theorem(experiment: Experiment) -> bool:
    """Return whether `experiment` runs the optimal procedure and another unbiased one."""
    return _has_optimal_procedure(experiment) and any(
        spec.is_unbiased and spec.name != UNADJUSTED for spec in experiment.procedures
    )


def _has_optimal_procedure(experiment: Experiment) -> bool:
    """Return whether it runs the built-in unadjusted test, not a user's function of that name."""
    return any(
        spec.name == UNADJUSTED and not spec.is_user_defined for spec in experiment.procedures
    )


def build_bias_section(results: Results) -> Section:
    """Test each procedure for unbiasedness, from its inclusion rate of each pair."""
    edges = results.edges.dropna(subset="estimate")
    if edges.empty:
        return Section(results.title, [], {"biased": [], "unbiased": []})
    biased = []
    unbiased = []
    cells = []
    for name, rows in edges.groupby("procedure", sort=False):
        is_edge = rows["partial_correlation"] != 0
        is_biased = _is_significantly_biased(rows, is_edge)
        if is_biased:
            biased.append(name)
        else:
            unbiased.append(name)
        cells.append(
            {
                "Procedure": results.procedure_labels[name],
                "Biased": "yes" if is_biased else "not detected",
                "Lowest rate of a true edge": _format_first_estimate(
                    rows[is_edge].nsmallest(1, "estimate")
                ),
                "Highest rate of an absent pair": _format_first_estimate(
                    rows[~is_edge].nlargest(1, "estimate")
                ),
            }
        )
    figure = Figure(
        name=POWER_FIGURE,
        caption="How often each pair is selected, against its true partial correlation.",
        data=edges,
        sources=("edges",),
        plot=views.build_inclusion_plot(edges),
    )
    table = Table(
        name=BIAS_TABLE,
        caption=f"The most extreme inclusion rates. {describe_constant_settings(edges)}",
        data=edges,
        sources=("edges",),
        cells=pd.DataFrame(cells),
        label_column_count=2,
    )
    return Section(results.title, [figure, table], {"biased": biased, "unbiased": unbiased})


BIAS_SECTION = SectionSpec(
    name="bias",
    builder=build_bias_section,
    prose=Prose(TEMPLATE, "render_bias"),
    tables=[BIAS_TABLE],
    figures=[POWER_FIGURE],
)


def _is_significantly_biased(rows: pd.DataFrame, is_edge: pd.Series) -> bool:
    """Return whether a true edge's inclusion rate is below alpha, or an absent pair's above it."""
    alpha = rows["alpha"]
    z_scores = (rows["estimate"] - alpha) / np.sqrt(alpha * (1 - alpha) / rows["replicates"])
    # Bonferroni's correction makes the test of all pairs as strict as Z_THRESHOLD is for one.
    critical_value = -NormalDist().inv_cdf(NormalDist().cdf(-Z_THRESHOLD) / len(rows))
    return not z_scores.where(~is_edge, -z_scores).max() <= critical_value


def _format_first_estimate(rows: pd.DataFrame) -> str:
    return format_estimate(rows.iloc[0]) if len(rows) else UNDEFINED


def compare_unbiased_competitors(results: Results) -> pd.DataFrame:
    """Return each unbiased competitor's risk minus that of the optimal procedure or a control.

    The columns `wins` and `loses` say whether the competitor is significantly better or worse.
    """
    unbiased = filter_rows(results.procedures, unbiased=True).index
    differences = results.get_differences(
        metric=results.cost_metric,
        procedure=[name for name in unbiased if name != UNADJUSTED],
        versus=[UNADJUSTED, *NEGATIVE_CONTROLS],
    )
    margins = compute_margins(differences, Z_THRESHOLD)
    margins = margins.where(differences["replicates"] >= MIN_REPLICATES)
    return differences.assign(
        wins=differences["estimate"] < -margins, loses=differences["estimate"] > margins
    )


def build_theorem_section(results: Results) -> Section:
    """Test whether an unbiased competitor has less risk than the optimal procedure."""
    rows = results.summary
    metric = results.cost_metric
    differences = compare_unbiased_competitors(results)
    cells = [
        {
            "Tested": results.procedure_labels[tested],
            "Competing procedure": results.procedure_labels[competitor],
            "Competitor is better": f"{pair_rows['wins'].sum()} of {len(pair_rows)}",
            "Competitor is worse": f"{pair_rows['loses'].sum()} of {len(pair_rows)}",
            "Smallest difference": _format_first_estimate(pair_rows.sort_values("estimate")),
        }
        for (tested, competitor), pair_rows in differences.groupby(
            ["versus", "procedure"], sort=False
        )
    ]
    table = Table(
        name=COMPETITORS_TABLE,
        caption=f"The competing procedure's {metric} minus the tested procedure's, on the same "
        "samples.",
        data=differences,
        sources=("differences",),
        cells=pd.DataFrame(cells),
        label_column_count=2,
    )
    plot: Plot
    if rows["alpha"].nunique() > 1:
        plot = views.build_line_plot(rows, "alpha", [metric])
    else:
        plot = views.build_dot_plot(results, rows, "procedure", [metric])
    figure = Figure(
        name=RISK_FIGURE,
        caption=f"Each procedure's {metric}. {describe_constant_settings(rows)}",
        data=rows,
        plot=plot,
    )
    outcomes = differences.groupby(["versus", *SETTING_COLUMNS], dropna=False).agg(
        is_beaten=("wins", "any"), is_best=("loses", "all")
    )
    beaten_counts = outcomes.groupby("versus")["is_beaten"].sum()
    context = {
        "theorem_number": 2 if metric == "loss" else 3,
        "setting_count": len(outcomes.loc[UNADJUSTED]),
        "best_count": int(outcomes.loc[UNADJUSTED]["is_best"].sum()),
        "beaten_count": beaten_counts[UNADJUSTED],
        "control_beaten_counts": beaten_counts.drop(UNADJUSTED).to_dict(),
        "competitors": list(differences["procedure"].unique()),
    }
    return Section(results.title, [table, figure], context)


THEOREM_SECTION = SectionSpec(
    name="theorem",
    builder=build_theorem_section,
    prose=Prose(
        TEMPLATE,
        "render_theorem",
        "render_theorem_finding",
        replication_macro="render_theorem_finding",
    ),
    tables=[COMPETITORS_TABLE],
    figures=[RISK_FIGURE],
)


def build_risk_map_section(results: Results) -> Section:
    """Show which procedure, biased or not, has the least risk at each n and density."""
    rows = results.summary
    best_rows = find_best_rows(results, rows, "risk")
    is_untied = best_rows["tied"].map(len) == 0
    tiles = best_rows.assign(x=best_rows["n"], y=best_rows["q"], is_significant=is_untied)
    tiles = views.assign_panels(
        tiles.sort_values(["alpha", "q"]), find_varying_settings(best_rows, exclude=["n", "q"])
    )
    figure = Figure(
        name=RISK_MAP_FIGURE,
        caption="The procedure with the least risk. On a pale tile, it is not significantly "
        f"better than the second best. {describe_constant_settings(rows)}",
        data=best_rows,
        input_rows=rows,
        sources=("summary", "differences"),
        plot=TilePlot(tiles, xlabel="Sample size n", ylabel="Density q"),
    )
    items: list[Table | Figure] = [figure]
    is_beaten = [UNADJUSTED not in [row.procedure, *row.tied] for row in best_rows.itertuples()]
    if any(is_beaten):
        items.append(_build_largest_deficit_table(results, best_rows[is_beaten]))
    context = {
        "setting_count": len(best_rows),
        "beaten_count": sum(is_beaten),
        "best_count": int((is_untied & (best_rows["procedure"] == UNADJUSTED)).sum()),
    }
    return Section(results.title, items, context)


RISK_MAP_SECTION = SectionSpec(
    name="risk_map",
    builder=build_risk_map_section,
    prose=Prose(TEMPLATE, "render_risk_map", "render_risk_map_finding", finding_rank=6),
    tables=[LARGEST_DEFICIT_TABLE],
    figures=[RISK_MAP_FIGURE],
)


def _build_largest_deficit_table(results: Results, best_rows: pd.DataFrame) -> Table:
    """Tabulate the setting of `best_rows` in which the unadjusted test is furthest behind."""
    unadjusted = filter_rows(results.summary, procedure=UNADJUSTED, metric="risk")
    unadjusted = best_rows[SETTING_COLUMNS].merge(unadjusted)
    deficits = unadjusted["estimate"] - best_rows["estimate"].to_numpy()
    setting = best_rows.iloc[deficits.argmax()][SETTING_COLUMNS].to_dict()
    rows = stack_metrics(
        filter_rows(results.summary, **setting), ["false_edges", "missed_edges", "risk"]
    )
    cells, label_column_count = views.pivot_estimates(results, rows, "metric")
    return Table(
        name=LARGEST_DEFICIT_TABLE,
        caption="The setting in which the unadjusted test has the largest excess risk. "
        + describe_constant_settings(rows),
        data=rows,
        cells=cells,
        label_column_count=label_column_count,
    )
