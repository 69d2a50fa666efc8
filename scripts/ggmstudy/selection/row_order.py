"""Settle whether the observations are in time order or were sorted, where that matters."""

import re
from dataclasses import replace

import numpy as np
lazy import pandas as pd

from ggmstudy.components.sample import RowOrder
from ggmstudy.errors import StudyError
from ggmstudy.option_syntax import format_option
from ggmstudy.selection.analysis import Selection, run_selection
from ggmstudy.selection.sources import Source
from ggmstudy.stats.pairs import Array

_TIME_NAME = re.compile(
    r"(?i)(^|[\W_])(date|time|datetime|timestamp|day|week|month|year)s?($|[\W_])"
)
_DATE = re.compile(r"\s*\d{1,4}[-/.]\d{1,2}\b.*")


def parse_row_order(order: str | None) -> RowOrder | None:
    """Validate the option `order`."""
    if order is not None and order not in RowOrder:
        raise StudyError(
            f"{format_option('order')} must be {' or '.join(RowOrder)}, but it is {order!r}."
        )
    return None if order is None else RowOrder(order)


def settle_row_order(selection: Selection, source: Source) -> Selection:
    """Return `selection`, or repeat it if the edge test saw sorting but the rows follow a clock.

    Raises:
        StudyError: A trend and sorting fit about equally well, and select different edges.
    """
    order = selection.tests.order
    if not (selection.used_edge_test and (order.is_sorted or order.may_be_sorted)):
        return selection

    def select_with(row_order: RowOrder) -> Selection:
        dataset = replace(selection.dataset, row_order=row_order)
        return run_selection(dataset, selection.method, selection.alpha)

    if _has_time_column(source, selection.dataset.names):
        return select_with(RowOrder.TIME)
    if (
        order.is_sorted
        or (select_with(RowOrder.ARBITRARY).is_selected == selection.is_selected).all()
    ):
        return selection
    raise StudyError(
        "The means of the variables rise or fall with the order of the observations. A trend over "
        "time and sorting by a score explain that about equally well, but give different edges. If "
        f"the observations are in the order of collection, pass {format_option('order', 'time')}. "
        f"If they were sorted, pass {format_option('order', 'arbitrary')}."
    )


def _has_time_column(source: Source, variable_names: list[str]) -> bool:
    """Return True if the index, or a column that is not a variable, holds monotone times."""
    index = pd.Index(source.index)
    if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex):
        return index.is_monotonic_increasing or index.is_monotonic_decreasing
    for column, name in enumerate(source.header or []):
        if name in variable_names:
            continue
        if source.is_text(column):
            if _are_monotone_dates(list(source.read_labels(column))):
                return True
        elif _TIME_NAME.search(name) and _is_monotone(source.read_columns([column])[:, 0]):
            return True
    return False


def _are_monotone_dates(labels: list[str]) -> bool:
    if not _DATE.fullmatch(labels[0]):
        return False
    for is_day_first in (False, True):
        dates = pd.to_datetime(
            labels, errors="coerce", format="mixed", dayfirst=is_day_first, utc=True
        )
        if not dates.hasnans and _is_monotone(dates.asi8):
            return True
    return False


def _is_monotone(values: Array) -> bool:
    steps = np.diff(values)
    return bool((steps > 0).any() != (steps < 0).any())
