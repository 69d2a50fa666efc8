"""State how many replicates an estimate uses, wherever that is not all that were attempted.

A replicate is omitted if its fit failed or the measure is undefined in it. `Results` gives every
row of estimates the `COUNT_COLUMNS`. `text` and `evidence` print them after each estimate, and
`assembly` adds the matching sentence to each caption.
"""

import re
from dataclasses import dataclass

import pandas as pd

COUNT_COLUMNS = ["replicates_used", "replicates_attempted"]
MAX_LISTED_COUNTS = 6

_PRINTED_COUNT = re.compile(r"\([\d,]+ of [\d,]+\)")
_OMISSION_REASON = "in the others, the fit failed or the measure is undefined"


@dataclass(frozen=True)
class ReplicateCount:
    """The replicates behind an estimate. The default stands for a value that is not simulated."""

    used: int = 0
    attempted: int = 0

    @staticmethod
    def from_row(row: pd.Series) -> ReplicateCount:
        return ReplicateCount(*(int(row[column]) for column in COUNT_COLUMNS))

    @staticmethod
    def from_total(rows: pd.DataFrame) -> ReplicateCount:
        """Return the count of an estimate that combines `rows`, each from its own replicates."""
        return ReplicateCount.from_row(rows[COUNT_COLUMNS].sum())

    def __add__(self, other: ReplicateCount) -> ReplicateCount:
        return ReplicateCount(self.used + other.used, self.attempted + other.attempted)

    def annotate_estimate(self, text: str) -> str:
        """Return `text`, followed by a count such as "(1 of 20)" if replicates were omitted."""
        if 0 < self.used < self.attempted:
            return f"{text} ({self.used:,} of {self.attempted:,})"
        return text


def annotate_estimates(texts: list[str], rows: pd.DataFrame) -> list[str]:
    """Apply `ReplicateCount.annotate_estimate` to the printed estimate of each of `rows`."""
    counts = rows[COUNT_COLUMNS].astype(int).itertuples(index=False)
    return [
        ReplicateCount(*count).annotate_estimate(text)
        for text, count in zip(texts, counts, strict=True)
    ]


def describe_table_counts(cells: pd.DataFrame) -> str:
    """Return the caption sentence that explains the counts in `cells`, or "" if there is none."""
    if not any(_PRINTED_COUNT.search(str(cell)) for cell in cells.to_numpy().flat):
        return ""
    return f"An estimate followed by (k of N) uses k of the N replicates; {_OMISSION_REASON}."


def describe_figure_counts(rows: pd.DataFrame, procedure_labels: dict[str, str]) -> str:
    """Return a caption sentence with the counts of the plotted `rows`, or "" if all are complete.

    It has an entry for each procedure, or for each of its measures if their counts differ.
    """
    if "replicates_used" not in rows:  # a drawing of true graphs has no estimates
        return ""
    rows = rows[rows["replicates_used"] > 0]
    labels = rows["procedure"].map(procedure_labels)
    if "legend" in rows:  # one line may join several variants of a sweep
        labels = rows["legend"].where(rows["legend"] != "", labels)
    rows = rows.assign(
        label=labels, fraction=rows["replicates_used"] / rows["replicates_attempted"]
    )
    entries = []
    for label, plotted_rows in rows.sort_values("fraction", kind="stable").groupby(
        "label", sort=False
    ):
        incomplete_rows = plotted_rows[plotted_rows["fraction"] < 1]
        counts_by_measure = {
            measure: _format_count_ranges(measure_rows)
            for measure, measure_rows in incomplete_rows.groupby("measure", sort=False)
        }
        distinct_counts = set(counts_by_measure.values())
        if (
            len(distinct_counts) == 1
            and len(counts_by_measure) == plotted_rows["measure"].nunique()
        ):
            entries.append(f"{label}, {distinct_counts.pop()}")
        else:
            entries += [f"{name} of {label}, {text}" for name, text in counts_by_measure.items()]
    if not entries:
        return ""
    if len(entries) > MAX_LISTED_COUNTS:
        remainder = f"and {len(entries) - MAX_LISTED_COUNTS} more, which the explorer shows"
        entries = [*entries[:MAX_LISTED_COUNTS], remainder]
    return f"Some estimates use only some replicates ({_OMISSION_REASON}): {'; '.join(entries)}."


def format_count_range(counts: pd.Series) -> str:
    """Return text such as "1,000" or "20 to 1,000"."""
    if counts.min() == counts.max():
        return f"{counts.min():,.0f}"
    return f"{counts.min():,.0f} to {counts.max():,.0f}"


def _format_count_ranges(rows: pd.DataFrame) -> str:
    return " of ".join(format_count_range(rows[column]) for column in COUNT_COLUMNS)
