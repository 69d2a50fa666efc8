"""The guide to choosing a procedure, and its candidates, from the experiments marked `guide`.

A situation is what a user can know: the distribution, p, n and alpha. The true graph is unknown,
so each situation has a setting for each of several models.
"""

from collections.abc import Iterator
from dataclasses import dataclass

lazy import pandas as pd

from ggmstudy.formatting import UNDEFINED, format_list, format_number
from ggmstudy.reporting.specs import Prose, SectionSpec, get_item_prefix
lazy from ggmstudy.reporting.evidence import Estimate
lazy from ggmstudy.reporting.items import Section, Table
lazy from ggmstudy.reporting.ranking import find_worst_rates
lazy from ggmstudy.reporting.recommendation import (
    GOALS,
    MIN_RELEVANT_GAIN,
    Goal,
    Recommendation,
    recommend_procedure,
)
lazy from ggmstudy.reporting.replicate_counts import COUNT_COLUMNS, ReplicateCount
lazy from ggmstudy.reporting.results import SETTING_COLUMNS, Results, filter_rows
lazy from ggmstudy.reporting.text import (
    describe_constant_settings,
    find_varying_settings,
    format_estimate,
    format_settings,
)

TEMPLATE = "chapters/guide.html.j2"
GUIDE_TABLE = "guide"
CANDIDATES_TABLE = "candidates"
MAX_LISTED_TIES = 3

_SOURCES = ("summary", "secondary", "differences", "promises")
_CANDIDATE_METRICS = [
    "fwer",
    "fdr",
    "missed_edges",
    "total_errors",
    "sensitivity",
    "errors_per_edge",
]
_DISTRIBUTION_TITLES = {
    "gaussian": "Gaussian",
    "t": "Heavy tails",
    "contaminated": "Outliers",
    "skewed": "Skewed",
    "ordinal": "Ordinal",
    "serial": "Autocorrelated",
    "missing": "Missing values",
}


@dataclass(frozen=True)
class Situation:
    """A row of the guide. `anchor` is the element ID of its candidates."""

    anchor: str
    title: str
    description: str


def build_guide_section(results: Results) -> Section:
    """Recommend a procedure for each situation and goal."""
    anchors = []
    cells = []
    saved_rows = []
    for situation, rows in _iter_situations(results):
        anchors.append(situation.anchor)
        row_cells = {"Situation": f"{situation.title}\n{situation.description}"}
        for goal in GOALS:
            recommendation = recommend_procedure(results, rows, goal)
            row_cells[goal.name] = _describe_recommendation(results, rows, goal, recommendation)
            goal_rows = _tabulate_recommendation(results, rows, goal, recommendation)
            saved_rows.append(goal_rows.assign(situation=situation.anchor))
        cells.append(row_cells)
    if not cells:
        return Section("Guide", [])

    data = pd.concat(saved_rows, ignore_index=True)
    table = Table(
        name=GUIDE_TABLE,
        number="Guide",
        caption=f"The procedure for each goal. {describe_constant_settings(data[['alpha']])}",
        data=data,
        input_rows=results.summary,
        sources=_SOURCES,
        cells=pd.DataFrame(cells),
        label_column_count=1 + len(GOALS),
    )
    choices = data.drop_duplicates(["situation", "goal"]).fillna({"procedure": ""})
    context = {
        "anchors": anchors,
        "min_relevant_gain": MIN_RELEVANT_GAIN,
        "counts_by_goal": {
            goal_name: goal_choices["procedure"].value_counts().to_dict()
            for goal_name, goal_choices in choices.groupby("goal", sort=False)
        },
    }
    return Section("Guide", [table], context)


GUIDE_SECTION = SectionSpec(
    name="guide",
    builder=build_guide_section,
    prose=Prose(TEMPLATE, "render_guide"),
    tables=[GUIDE_TABLE],
    is_per_experiment=False,
    always_has_model_notes=True,
)


def build_candidates_section(results: Results) -> Section:
    """Tabulate every candidate's error control and cost in each situation of one experiment."""
    cells: list[dict[str, str]] = []
    row_anchors = {}
    for situation, rows in _iter_situations(results):
        row_anchors[len(cells)] = situation.anchor
        settings = rows[SETTING_COLUMNS].drop_duplicates()
        worst_rates = find_worst_rates(results.error_control.merge(settings))
        for index, (name, procedure_rows) in enumerate(rows.groupby("procedure", sort=False)):
            row_cells = {
                "Situation": f"{situation.title}, {situation.description}" if index == 0 else "",
                "Procedure": results.procedure_labels[name],
                "Error control": UNDEFINED,
                "Highest rate": UNDEFINED,
                "Sensitivity": str(_compute_graph_mean(procedure_rows, "sensitivity")),
                "Errors per true edge": str(_compute_graph_mean(procedure_rows, "errors_per_edge")),
            }
            if name in worst_rates.index:
                worst = worst_rates.loc[name]
                row_cells["Error control"] = f"{worst['promise']}: {worst['verdict_counts']}"
                row_cells["Highest rate"] = format_estimate(worst)
            cells.append(row_cells)
    table = Table(
        name=CANDIDATES_TABLE,
        caption="The candidates, in order from the simplest. Sensitivity and errors per true "
        "edge are averaged over the graphs.",
        data=filter_rows(results.summary, metric=_CANDIDATE_METRICS),
        sources=_SOURCES,
        cells=pd.DataFrame(cells),
        label_column_count=3,
        row_anchors=row_anchors,
    )
    models = results.models.drop_duplicates(["model", "p", "q"])
    return Section(results.title, [table], {"graphs": format_settings(models, ["model", "q"])})


CANDIDATES_SECTION = SectionSpec(
    name="candidates",
    builder=build_candidates_section,
    prose=Prose(TEMPLATE, "render_candidates"),
    tables=[CANDIDATES_TABLE],
)


def _iter_situations(results: Results) -> Iterator[tuple[Situation, pd.DataFrame]]:
    """Yield each situation with its summary rows."""
    summary = results.summary.dropna(subset="alpha")
    for name, experiment_rows in summary.groupby("experiment", sort=False):
        experiment_title = results.experiments.loc[name, "title"]
        uses_title = experiment_title != name and experiment_rows["distribution"].nunique() == 1
        alpha_columns = find_varying_settings(experiment_rows[["alpha"]])
        groups = experiment_rows.groupby(["distribution", "p", "n", "alpha"], sort=False)
        for number, ((distribution, *_), rows) in enumerate(groups, start=1):
            kind, _, _ = distribution.partition("(")
            title = experiment_title if uses_title else _DISTRIBUTION_TITLES.get(kind, distribution)
            columns = ["p", "n", *alpha_columns]
            if distribution not in ("gaussian", title):
                columns.insert(0, "distribution")
            (description,) = format_settings(rows.head(1), columns)
            yield Situation(f"{get_item_prefix(name)}situation-{number}", title, description), rows


def _compute_graph_mean(rows: pd.DataFrame, metric: str) -> Estimate:
    return Estimate.from_mean(filter_rows(rows, metric=metric))


def _tabulate_recommendation(
    results: Results, rows: pd.DataFrame, goal: Goal, recommendation: Recommendation
) -> pd.DataFrame:
    """Return the rows of guide.csv for one situation and goal: one for each setting."""
    settings = rows[SETTING_COLUMNS].drop_duplicates().reset_index(drop=True)
    setting_index = pd.MultiIndex.from_frame(settings)

    def align_column(table: pd.DataFrame, column: str) -> pd.Series:
        chosen_rows = filter_rows(table, procedure=recommendation.procedure)
        values = chosen_rows.set_index(SETTING_COLUMNS)[column].reindex(setting_index)
        return values.reset_index(drop=True)

    costs = filter_rows(rows, metric=goal.count_metric)
    criterion_rows = filter_rows(rows, metric=goal.criterion)
    return settings.assign(
        goal=goal.name,
        procedure=recommendation.procedure,
        metric=goal.count_metric,
        estimate=align_column(costs, "estimate"),
        se=align_column(costs, "se"),
        rate=align_column(filter_rows(rows, metric=goal.rate_metric), "estimate"),
        verdict=align_column(results.error_control, "verdict"),
        tied="; ".join(recommendation.tied),
        worst_cost=recommendation.max_regret,
        worst_against=recommendation.max_regret_versus,
        criterion=goal.criterion,
        criterion_estimate=align_column(criterion_rows, "estimate"),
        criterion_se=align_column(criterion_rows, "se"),
        **{name: align_column(criterion_rows, name) for name in COUNT_COLUMNS},
    )


def _describe_recommendation(
    results: Results, rows: pd.DataFrame, goal: Goal, recommendation: Recommendation
) -> str:
    """Return a cell of the guide: the procedure on one line, and the evidence on the next."""
    labels = results.procedure_labels
    if recommendation.procedure is None:
        heading = "No procedure"
        sentences = ["in this experiment is shown to control its error rate."]
    else:
        heading = labels[recommendation.procedure]
        sentences = list(_describe_evidence(results, rows, goal, recommendation))
    ties = [
        f"{labels[name]} (error control inconclusive)"
        if name in recommendation.inconclusive
        else labels[name]
        for name in recommendation.tied
    ]
    if len(ties) > MAX_LISTED_TIES + 1:
        ties = [*ties[:MAX_LISTED_TIES], f"{len(ties) - MAX_LISTED_TIES} more"]
    if ties:
        sentences.append(f"Tied: {format_list(ties)}.")
    return f"{heading}\n{' '.join(sentences)}"


def _describe_evidence(
    results: Results, rows: pd.DataFrame, goal: Goal, recommendation: Recommendation
) -> Iterator[str]:
    rows = filter_rows(rows, procedure=recommendation.procedure)
    mean = _compute_graph_mean(rows, goal.criterion)
    worst_row = filter_rows(rows, metric=goal.rate_metric).nlargest(1, "estimate").iloc[0]
    rate_phrase = ReplicateCount.from_row(worst_row).annotate_estimate(
        f"{goal.rate_metric.upper()} up to {format_number(worst_row['estimate'])}"
    )
    if goal.criterion == "sensitivity":
        mean_phrase = f"Sensitivity {format_number(mean.value)}"
        yield f"{mean.replicates.annotate_estimate(mean_phrase)}; {rate_phrase}."
        regret = f"{100 * recommendation.max_regret:.1f} percentage points"
    else:
        mean_phrase = f"{mean.value:.2f} errors per true edge"
        yield f"{mean.replicates.annotate_estimate(mean_phrase)}; {rate_phrase}."
        if mean.value > 1 - MIN_RELEVANT_GAIN:
            yield "That is no better than selecting no edges."
        regret = f"{recommendation.max_regret:.2f}"
    if recommendation.max_regret_versus and recommendation.max_regret >= MIN_RELEVANT_GAIN / 2:
        competitor = results.procedure_labels[recommendation.max_regret_versus]
        yield f"At worst {regret} behind {competitor}."
