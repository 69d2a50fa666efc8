"""Compare procedures: which control their error rate, which is best, and which are tied with it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ggmstudy.reporting.evidence import Z_THRESHOLD, compute_margins
from ggmstudy.reporting.results import SETTING_COLUMNS, Results, filter_rows
from ggmstudy.reporting.text import VERDICT_LABELS
from ggmstudy.simulation.table_schemas import CONTROLLED, EXCEEDED, INCONCLUSIVE


@dataclass(frozen=True)
class WinCounts:
    """In how many settings each procedure is significantly the best, and in how many none is."""

    by_procedure: dict[str, int]
    setting_count: int
    tie_count: int


def combine_control_verdicts(verdicts: Iterable[str]) -> str:
    """Return EXCEEDED if any setting is, CONTROLLED if all are, and otherwise INCONCLUSIVE."""
    distinct_verdicts = set(verdicts)
    if EXCEEDED in distinct_verdicts:
        return EXCEEDED
    return CONTROLLED if distinct_verdicts == {CONTROLLED} else INCONCLUSIVE


def format_verdict_counts(verdicts: Iterable[str]) -> str:
    """Return a summary such as "5 controlled, 1 inconclusive"."""
    counts = Counter(verdicts)
    return ", ".join(
        f"{counts[verdict]:,} {label}"
        for verdict, label in VERDICT_LABELS.items()
        if counts[verdict]
    )


def find_worst_rates(error_control: pd.DataFrame) -> pd.DataFrame:
    """Return each procedure's row with the largest excess of its error rate over alpha.

    Args:
        error_control: Rows of `Results.error_control`.

    Returns:
        A table indexed by procedure. `verdict` and `verdict_counts` cover all of its rows.
    """
    # Adding 1 ranks a significant excess above any excess that is not significant.
    is_exceeded = error_control["verdict"] == EXCEEDED
    excess = error_control["estimate"] - error_control["alpha"] + is_exceeded
    worst_rows = error_control.loc[excess.groupby(error_control["procedure"], sort=False).idxmax()]
    verdicts = error_control.groupby("procedure")["verdict"]
    return worst_rows.set_index("procedure").assign(
        verdict=verdicts.agg(combine_control_verdicts),
        verdict_counts=verdicts.agg(format_verdict_counts),
    )


def find_best_rows(results: Results, rows: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Return each setting's best row on `metric`, with a column `tied` of lists of procedures.

    A procedure is tied if it is not significantly worse. Paired differences decide the ranking,
    because the estimate of a procedure with fewer replicates can be the best by chance.
    """
    rows = filter_rows(rows, metric=metric).dropna(subset="estimate")
    differences = compute_pairwise_deficits(results, rows, metric)
    differences = differences.sort_values("deficit", ascending=False, kind="stable")

    max_deficits = differences.groupby("index")["deficit"].max().reindex(rows.index, fill_value=0)
    ranked_rows = rows.loc[max_deficits.sort_values(kind="stable").index]
    best_rows = ranked_rows.drop_duplicates(SETTING_COLUMNS).sort_index()
    is_significantly_better = -differences["deficit"] > compute_margins(differences, Z_THRESHOLD)
    ties = differences[~is_significantly_better].groupby("index")["versus"].agg(list)
    return best_rows.assign(tied=[ties.get(index, []) for index in best_rows.index])


def count_wins(results: Results, rows: pd.DataFrame, metric: str = "total_errors") -> WinCounts:
    """Count the settings of `rows` in which each procedure is significantly best on `metric`."""
    best_rows = find_best_rows(results, rows, metric)
    untied_rows = best_rows[best_rows["tied"].map(len) == 0]
    return WinCounts(
        by_procedure=untied_rows["procedure"].value_counts().to_dict(),
        setting_count=len(best_rows),
        tie_count=len(best_rows) - len(untied_rows),
    )


def compute_pairwise_deficits(results: Results, rows: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Return `_compute_differences` with a column `deficit`, positive if `procedure` is worse."""
    is_higher_better = "higher" in set(filter_rows(results.measures, metric=metric)["better"])
    differences = _compute_differences(results, rows, metric)
    estimates = differences["estimate"]
    return differences.assign(deficit=-estimates if is_higher_better else estimates)


def _compute_differences(results: Results, rows: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Return each of `rows` minus every other row of the same setting.

    The column `index` holds the first row's index in `rows`. Where no paired difference was
    saved, the two estimates are taken as independent.
    """
    estimates = rows[[*SETTING_COLUMNS, "procedure", "estimate", "se", "matrices"]].reset_index()
    pairs = estimates.merge(estimates, on=SETTING_COLUMNS, suffixes=("", "_versus"))
    pairs = pairs[pairs["index"] != pairs["index_versus"]]
    unpaired = pairs[[*SETTING_COLUMNS, "procedure", "index", "matrices"]].assign(
        versus=pairs["procedure_versus"],
        estimate=pairs["estimate"] - pairs["estimate_versus"],
        se=np.hypot(pairs["se"], pairs["se_versus"]),
    )
    key_columns = [*SETTING_COLUMNS, "procedure", "versus"]
    saved = results.get_differences(metric=metric)[[*key_columns, "estimate", "se"]]
    saved = saved.dropna(subset="estimate")
    if saved.empty:
        return unpaired.drop_duplicates(key_columns)
    paired = unpaired.drop(columns=["estimate", "se"]).merge(saved, on=key_columns)
    return pd.concat([paired, unpaired]).drop_duplicates(key_columns)
