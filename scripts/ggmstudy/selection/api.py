"""The public function `ggmstudy.select`, which also implements the command of that name."""

import csv
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral, Real
from os import PathLike
from pathlib import Path

lazy import pandas as pd

from ggmstudy.components.spec import Params
from ggmstudy.config.losses import Loss, read_loss
from ggmstudy.errors import StudyError
from ggmstudy.option_syntax import format_option
from ggmstudy.selection.analysis import Selection, run_selection
from ggmstudy.selection.columns import ColumnOptions
from ggmstudy.selection.dataset import apply_normal_scores, load_matrix, load_observations
from ggmstudy.selection.matrix_input import MatrixKind
from ggmstudy.selection.method import choose_method, resolve_request
from ggmstudy.selection.row_order import parse_row_order, settle_row_order
from ggmstudy.selection.sources import TableInput, open_source
from ggmstudy.selection.summary import SelectionSummary, summarize_selection
from ggmstudy.stats.decision_theory import compute_optimal_alpha
from ggmstudy.stats.pairs import Array
lazy from ggmstudy.selection.output import save_selection

DEFAULT_ALPHA = 0.05
MIN_MATRIX_N = 3
MAX_MATRIX_N = 10**9

type Names = str | Iterable[object] | None


@dataclass(frozen=True, repr=False)
class Result:
    """A selected graph. Print it for a summary.

    Attributes:
        edges: A DataFrame with a row for each pair, and the columns of edges.csv.
    """

    selection: Selection

    @cached_property
    def edges(self) -> pd.DataFrame:
        names = pd.array(self.selection.dataset.names, dtype=str)
        a, b = self.selection.pair_indices
        return pd.DataFrame({"a": names.take(a), "b": names.take(b), **self.selection.edge_columns})

    def save(self, folder: str | PathLike[str]) -> list[Path]:
        """Write edges.csv, graph.graphml and report.html.

        Args:
            folder: The output directory, which is created if necessary. Only unedited files from
                an earlier `save` are replaced.

        Returns:
            The paths of the three files.
        """
        return save_selection(self.selection, self._summary, Path(folder))

    def __repr__(self) -> str:
        return self._summary.format_text()

    @cached_property
    def _summary(self) -> SelectionSummary:
        return summarize_selection(self.selection)


def select(
    data: TableInput,
    *,
    n: int | None = None,
    test: str | None = None,
    adjust: str | None = None,
    procedure: str | None = None,
    params: Params | None = None,
    alpha: float | None = None,
    losses: tuple[Loss, Loss] | None = None,
    columns: Names = None,
    exclude: Names = None,
    keep: Names = None,
    given: Names = None,
    order: str | None = None,
    missing: Names | float = None,
    header: bool | None = None,
    sheet: str | int | None = None,
    transpose: bool = False,
    matrix: str | None = None,
    scores: bool = True,
) -> Result:
    """Select the conditional-independence graph of a data set.

    Args:
        data: A DataFrame, a 2-D array or the path of a file, with a column for each variable.
        n: The sample size, if `data` is a correlation or covariance matrix.
        test: The edge test. The default is `auto` for observations, and `t` for a matrix.
        adjust: The multiplicity adjustment: `holm` by default, or `none` for unadjusted tests.
        procedure: A built-in or configured procedure, or `file:function`, in place of `adjust`.
        params: The procedure's parameters, such as `{"gamma": 0.25}`.
        alpha: The significance level, between 0 and 1. The default is 0.05.
        losses: The losses of a false and of a missed edge, in place of `alpha`. Each is a number,
            a p × p matrix or the path of one.
        columns: The only columns to use. Here and below, names are a list or a comma-separated
            string.
        exclude: Columns to exclude.
        keep: Columns to use even if they look like identifiers, rounded sums or coded values.
        given: Covariates, which are conditioned on and are not nodes of the graph. Text and
            repeated integers are treated as factors.
        order: `time` if the observations are in the order of collection, or `arbitrary` if their
            order must be ignored. By default it is inferred.
        missing: Numbers or words that mark a missing value, such as -99.
        header: Whether a file's first row of numbers holds the column names.
        sheet: The sheet of a workbook, by name or by position counted from 1.
        transpose: Whether each row is a variable.
        matrix: `correlations` or `covariances`, if the matrix's diagonal is ambiguous.
        scores: Whether skewed data with n ≤ p are transformed to normal scores.

    Returns:
        The selected graph, with an estimate for every pair.

    Raises:
        StudyError: The data or the options would give a misleading graph. The message names the
            cause and the fix.
    """
    if adjust and procedure:
        raise StudyError(
            f"Pass either {format_option('adjust')} or {format_option('procedure')}, not both."
        )
    _validate_alpha_options(alpha, losses)
    _validate_matrix_options(n, matrix)
    row_order = parse_row_order(order)
    request = resolve_request(procedure or adjust, test, params or {}, has_losses=bool(losses))
    source = open_source(
        data,
        has_header=header,
        sheet_name=None if sheet is None else str(sheet),
        missing_markers=_parse_names(missing),
        transpose=transpose,
    )
    column_options = ColumnOptions(
        include=_parse_names(columns),
        exclude=_parse_names(exclude),
        keep=_parse_names(keep),
        covariates=_parse_names(given),
    )
    if n is None:
        is_header_known = header is not None or transpose
        dataset = load_observations(source, column_options, is_header_known)
    else:
        dataset = load_matrix(
            source, int(n), column_options, MatrixKind(matrix) if matrix else None
        )
    if scores:
        dataset = apply_normal_scores(dataset)

    pair_alpha: float | Array = alpha or DEFAULT_ALPHA
    if losses:
        false_loss, missed_loss = (read_loss(loss, dataset.p, dataset.names) for loss in losses)
        pair_alpha = compute_optimal_alpha(false_loss, missed_loss)
    dataset = replace(dataset, row_order=row_order)
    selection = run_selection(dataset, choose_method(request, dataset), pair_alpha)
    return Result(settle_row_order(selection, source))


def _validate_alpha_options(alpha: object, losses: object) -> None:
    if alpha is not None and losses:
        raise StudyError(
            f"The losses a and b in {format_option('losses')} set the significance level to "
            f"b / (a + b), so omit {format_option('alpha')}."
        )
    if alpha is not None and not (isinstance(alpha, Real) and 0 < float(alpha) < 1):
        raise StudyError(
            f"{format_option('alpha')} must be between 0 and 1, such as 0.05, but it is {alpha!r}."
        )
    if losses is not None and not (isinstance(losses, tuple | list) and len(losses) == 2):
        raise StudyError(
            f"{format_option('losses')} takes two values: the loss of a false edge, and the loss "
            "of a missed edge."
        )


def _validate_matrix_options(n: object, matrix: object) -> None:
    if n is not None and not (isinstance(n, Integral) and MIN_MATRIX_N <= int(n) <= MAX_MATRIX_N):
        raise StudyError(
            f"{format_option('n')} must be an integer from {MIN_MATRIX_N} to {MAX_MATRIX_N:,}, "
            f"but it is {n!r}."
        )
    if matrix is None:
        return
    if matrix not in MatrixKind:
        raise StudyError(
            f"{format_option('matrix')} must be {' or '.join(MatrixKind)}, but it is {matrix!r}."
        )
    if n is None:
        raise StudyError(
            f"{format_option('matrix')} requires the sample size. Pass it as {format_option('n')}."
        )


def _parse_names(names: Names | float) -> list[str]:
    """Return the non-empty items of an iterable, a comma-separated string or a single number."""
    if names is None:
        return []
    if isinstance(names, str) or not isinstance(names, Iterable):
        names = next(csv.reader([str(names)], skipinitialspace=True), [])
    stripped_names = (str(name).strip() for name in names)
    return [name for name in stripped_names if name]
