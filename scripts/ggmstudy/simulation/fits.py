"""A procedure's results on some replicates, before they are compared with the true graphs."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

import numpy as np

from ggmstudy.components.procedures.interface import ProcedureResult
from ggmstudy.stats.pairs import Array


class Outcome(StrEnum):
    """How a call of a procedure ended. Stored fits use these values."""

    RETURNED = "returned"
    RAISED = "raised"
    TIMED_OUT = "timed_out"


@dataclass(frozen=True, kw_only=True)
class Fits:
    """Fits that have the same outcome and the same kinds of output.

    Attributes:
        ids: The ids of the replicates, of shape (replicate_count,).
        result: The output, with a row for each replicate.
        seconds: For each replicate, the time of its call divided by the size of that call.
    """

    ids: Array
    result: ProcedureResult
    seconds: Array
    outcome: Outcome = Outcome.RETURNED

    @classmethod
    def from_failure(cls, ids: Array, outcome: Outcome, message: str, seconds: float) -> Fits:
        """Return the fit of one replicate, whose call did not return."""
        result = ProcedureResult(failed=np.ones(1, dtype=bool), failure_messages={0: message})
        return cls(ids=ids, result=result, seconds=np.array([seconds]), outcome=outcome)

    def select_rows(self, rows: Array) -> Fits:
        """Return the fits at the indices `rows`, without their confidence intervals."""
        messages = self.result.failure_messages
        failed = self.result.failed[rows]
        outputs: dict[str, Any] = {name: array[rows] for name, array in self.result.outputs.items()}
        result = replace(
            self.result,
            failed=failed,
            failure_messages={
                index: messages[rows[index]] for index in np.flatnonzero(failed).tolist()
            },
            compute_intervals=None,
            **outputs,
        )
        return replace(self, ids=self.ids[rows], result=result, seconds=self.seconds[rows])


def merge_fits(parts: Iterable[Fits]) -> list[Fits]:
    """Concatenate the parts that have the same outcome and the same kinds of output."""
    groups: dict[Hashable, list[Fits]] = defaultdict(list)
    for fits in parts:
        result = fits.result
        flags = result.output_kind, result.uses_edge_test, result.has_skipped_scores
        groups[fits.outcome, *flags, *result.outputs].append(fits)
    return [group[0] if len(group) == 1 else _concatenate_fits(group) for group in groups.values()]


def _concatenate_fits(parts: list[Fits]) -> Fits:
    results = [fits.result for fits in parts]
    messages: dict[int, str] = {}
    offset = 0
    for result in results:
        messages |= {offset + index: text for index, text in result.failure_messages.items()}
        offset += len(result.failed)
    interval_functions = [
        result.compute_intervals for result in results if result.compute_intervals
    ]

    def compute_intervals() -> tuple[Array, Array]:
        lower, upper = zip(*(function() for function in interval_functions), strict=True)
        return np.concatenate(lower), np.concatenate(upper)

    outputs: dict[str, Any] = {
        name: np.concatenate([getattr(result, name) for result in results])
        for name in results[0].outputs
    }
    merged_result = replace(
        results[0],
        failed=np.concatenate([result.failed for result in results]),
        failure_messages=messages,
        compute_intervals=compute_intervals if interval_functions else None,
        **outputs,
    )
    return replace(
        parts[0],
        ids=np.concatenate([fits.ids for fits in parts]),
        result=merged_result,
        seconds=np.concatenate([fits.seconds for fits in parts]),
    )
