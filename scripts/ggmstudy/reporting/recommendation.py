"""Choose the procedure to recommend for one goal in one situation of the guide."""

from dataclasses import dataclass, field

import pandas as pd

from ggmstudy.reporting.evidence import Z_THRESHOLD
from ggmstudy.reporting.ranking import combine_control_verdicts, compute_pairwise_deficits
from ggmstudy.reporting.results import SETTING_COLUMNS, Results, filter_rows
from ggmstudy.simulation.table_schemas import CONTROLLED, INCONCLUSIVE, MAX_RATE_RATIO

# The smallest gain, in errors per true edge, that justifies a more complex procedure.
MIN_RELEVANT_GAIN = 0.02
_UNKNOWN_MARGIN = 1e9  # replaces an undefined margin of error, so that it decides nothing


@dataclass(frozen=True)
class Goal:
    """What a user may want from a procedure.

    Attributes:
        name: The heading of its column in the guide.
        rate_metric: The error rate that is printed beside the recommendation.
        accepted_controls: A candidate must control one of these rates. None accepts any procedure.
        criterion: The metric that ranks the candidates. It is a mean per true edge.
        count_metric: The number of errors that corresponds to `criterion`.
    """

    name: str
    rate_metric: str
    accepted_controls: list[str] | None
    criterion: str
    count_metric: str


GOALS = [
    Goal("No false edge", "fwer", ["fwer"], "sensitivity", "missed_edges"),
    Goal("Few false edges", "fdr", ["fwer", "fdr"], "sensitivity", "missed_edges"),
    Goal("Least total error", "fdr", None, "errors_per_edge", "total_errors"),
]


@dataclass(frozen=True)
class Recommendation:
    """The outcome of `recommend_procedure`.

    Attributes:
        procedure: The recommended procedure, or None if none is eligible.
        tied: The procedures that more replicates could make the recommendation.
        inconclusive: Those of `tied` whose error control is inconclusive.
        max_regret: The largest deficit on the goal's criterion against an eligible procedure in
            any one setting.
        max_regret_versus: The procedure against which `max_regret` occurs.
    """

    procedure: str | None
    tied: list[str]
    inconclusive: list[str]
    max_regret: float = 0
    max_regret_versus: str | None = None


@dataclass
class _Candidates:
    eligible: list[str] = field(default_factory=list)
    # Eligible by a further standard error, so that another run would probably agree.
    firmly_eligible: list[str] = field(default_factory=list)
    inconclusive: list[str] = field(default_factory=list)


def recommend_procedure(results: Results, rows: pd.DataFrame, goal: Goal) -> Recommendation:
    """Return the simplest eligible procedure that no other beats by `MIN_RELEVANT_GAIN`.

    Args:
        results: The source of paired differences and of verdicts on error control.
        rows: The summary rows of one situation, with the simplest procedure first.
        goal: Determines eligibility and the criterion.
    """
    candidates = _classify_candidates(results, rows, goal)
    eligible = candidates.eligible
    contenders = [
        name for name in rows["procedure"].unique() if name in eligible + candidates.inconclusive
    ]
    if not eligible:
        return Recommendation(None, tied=contenders, inconclusive=contenders)

    # A graph without edges has no sensitivity, so it counts only toward error control.
    criterion_rows = filter_rows(rows, metric=goal.criterion, procedure=contenders)
    differences = compute_pairwise_deficits(
        results, criterion_rows.dropna(subset="estimate"), goal.criterion
    )
    by_pair = differences.groupby(["procedure", "versus"])
    mean_regrets = by_pair["deficit"].mean()
    margins = Z_THRESHOLD * by_pair["se"].agg(_compute_error_of_mean)
    margins = margins.fillna(_UNKNOWN_MARGIN)
    lower_bounds = mean_regrets - margins
    upper_bounds = mean_regrets + margins

    regrets = {name: _get_max_regret(mean_regrets, name, eligible) for name in eligible}
    tolerance = max(MIN_RELEVANT_GAIN, min(regrets.values()))
    choice = next(name for name in eligible if regrets[name] <= tolerance)

    tied = []
    for name in contenders:
        min_regret = _get_max_regret(lower_bounds, name, candidates.firmly_eligible)
        if name != choice and min_regret <= MIN_RELEVANT_GAIN:
            tied.append(name)
        max_regret = _get_max_regret(upper_bounds, name, contenders)
        if name in candidates.firmly_eligible and max_regret <= MIN_RELEVANT_GAIN:
            break  # no more complex procedure can displace this one
    inconclusive = [name for name in tied if name in candidates.inconclusive]

    choice_rows = filter_rows(differences, procedure=choice, versus=eligible)
    if choice_rows.empty or choice_rows["deficit"].max() <= 0:
        return Recommendation(choice, tied, inconclusive)
    worst_row = choice_rows.iloc[choice_rows["deficit"].argmax()]
    return Recommendation(choice, tied, inconclusive, worst_row["deficit"], worst_row["versus"])


def _compute_error_of_mean(standard_errors: pd.Series) -> float:
    return (standard_errors**2).sum(skipna=False) ** 0.5 / len(standard_errors)


def _get_max_regret(regrets: pd.Series, name: str, competitors: list[str]) -> float:
    """Return the largest of `regrets`, indexed by pair, for `name` against `competitors`.

    A pair has no entry, and no regret, if the criterion is undefined in every setting.
    """
    return max((regrets.get((name, other), 0) for other in competitors if other != name), default=0)


def _classify_candidates(results: Results, rows: pd.DataFrame, goal: Goal) -> _Candidates:
    candidates = _Candidates()
    settings = rows[SETTING_COLUMNS].drop_duplicates()
    error_control = results.error_control.merge(settings)
    error_counts = filter_rows(rows, metric=goal.count_metric).dropna(subset="estimate")
    for name, procedure_rows in error_counts.groupby("procedure", sort=False):
        controls = results.procedures.loc[name, "controls"]
        if len(procedure_rows) < len(settings):  # it selected no graph in some setting
            continue
        if goal.accepted_controls and controls not in goal.accepted_controls:
            continue
        rates = filter_rows(error_control, procedure=name)
        verdict = CONTROLLED if controls == "none" else combine_control_verdicts(rates["verdict"])
        if verdict == INCONCLUSIVE:
            candidates.inconclusive.append(name)
        elif verdict == CONTROLLED:
            candidates.eligible.append(name)
            if (rates["upper"] + rates["se"] <= MAX_RATE_RATIO * rates["alpha"]).all():
                candidates.firmly_eligible.append(name)
    return candidates
