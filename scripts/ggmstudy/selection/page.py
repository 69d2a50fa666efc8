"""Render the HTML page of a selection. Its table works without the script that searches it."""

import hashlib
from base64 import b64encode
from importlib.metadata import version

import numpy as np

from ggmstudy.components.procedures.specs import BUILTIN_PROCEDURES
from ggmstudy.components.sample import CONFIDENCE_LEVEL
from ggmstudy.formatting import format_number, format_percent
from ggmstudy.resources import create_template_environment
from ggmstudy.selection.analysis import Selection, fit_procedure
from ggmstudy.selection.columns import describe_exclusions
from ggmstudy.selection.dataset import Dataset
from ggmstudy.selection.drawing import draw_graph
from ggmstudy.selection.method import DEFAULT_PROCEDURE
from ggmstudy.selection.summary import SelectionSummary
from ggmstudy.stats.pairs import Array

COMPARED_PROCEDURES = ("bonferroni", "holm", "by", "bh", "simultaneous")
PAGE_SIZE = 500  # the pairs that are listed at first, in addition to the selected ones
MAX_STATIC_ROWS = 20_000  # in the HTML itself; the script has every pair
MAX_DISAGREEMENT_ROWS = 60
SIN_SET_NAMES = ("significant", "indeterminate", "not significant")
MAX_INDETERMINATE_P_VALUE = 0.5
_MIN_P_VALUE = 1e-301  # the page prints any value below 1e-300 as a bound


def render_page(selection: Selection, summary: SelectionSummary, file_checksums: list[str]) -> str:
    """Return report.html. It records `file_checksums`, so that a later save can detect edits."""
    is_selected = selection.is_selected
    is_test_based = selection.fit.uses_edge_test and not selection.has_weights
    columns = _build_table_columns(selection, is_test_based)
    if is_test_based:
        sort_key = selection.tests.log_p_values
        comparison = _compare_procedures(selection)
    else:
        sort_key = -np.abs(np.nan_to_num(selection.estimates))
        comparison = {}
    pair_order = np.lexsort([sort_key, ~is_selected])
    static_row_count = min(int(is_selected.sum()) + PAGE_SIZE, MAX_STATIC_ROWS)
    is_disputed = (np.array([is_selected, *comparison.values()]) != is_selected).any(axis=0)

    environment = create_template_environment()
    environment.filters |= {"number": format_number, "percent": format_percent}
    return environment.get_template("selection.html.j2").render(
        selection=selection,
        dataset=selection.dataset,
        procedure=selection.method.procedure,
        summary=summary,
        drawing=draw_graph(selection),
        columns=columns,
        table_rows=_build_table_rows(selection, columns, pair_order[:static_row_count]),
        confidence_level=CONFIDENCE_LEVEL,
        sin_set_names=SIN_SET_NAMES,
        max_indeterminate_p_value=MAX_INDETERMINATE_P_VALUE,
        comparison=comparison,
        disputed_pairs=pair_order[is_disputed[pair_order]],
        max_disagreement_rows=MAX_DISAGREEMENT_ROWS,
        exclusions=describe_exclusions(selection.dataset.exclusions),
        script_data={
            "names": selection.dataset.names,
            "encodedColumns": {name: _encode_column(values) for name, values in columns.items()},
            "sinSetNames": SIN_SET_NAMES,
            "pageSize": PAGE_SIZE,
        },
        file_checksums=file_checksums,
        input_checksum=_compute_input_checksum(selection.dataset),
        version=version("ggmstudy"),
    )


def _build_table_columns(selection: Selection, is_test_based: bool) -> dict[str, Array]:
    """Return the quantities that the selection depends on, by their names in pairs.csv.

    P-values are logarithms, which do not underflow in single precision.
    """
    edge_columns = selection.edge_columns
    columns = {"selected": selection.is_selected, "estimate": selection.estimates}
    if is_test_based:
        columns |= {name: edge_columns[name] for name in ("lower", "upper", "log10_p")}
    if selection.fit.depends_on_alpha:
        columns["log10_adjusted"] = np.log10(np.maximum(edge_columns["adjusted_p"], _MIN_P_VALUE))
    if selection.fit.scores is not None:
        columns["score"] = edge_columns["score"]
    if is_test_based:
        columns["set"] = _assign_sin_sets(selection)
    return {name: values for name, values in columns.items() if not np.isnan(values).all()}


def _build_table_rows(
    selection: Selection, columns: dict[str, Array], pairs: Array
) -> list[dict[str, float]]:
    a, b = selection.pair_indices
    columns = {"a": a, "b": b, **columns}
    rows = zip(*(values[pairs].tolist() for values in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def _assign_sin_sets(selection: Selection) -> Array:
    """Return each pair's index in `SIN_SET_NAMES`, as in Drton and Perlman (2008)."""
    procedure = BUILTIN_PROCEDURES["holm_sidak"].with_edge_test(selection.method.edge_test)
    [p_values] = np.asarray(fit_procedure(procedure, selection.batch).p_values)
    conditions = [p_values <= selection.alpha, p_values <= MAX_INDETERMINATE_P_VALUE]
    return np.select(conditions, [0, 1], default=2)


def _compare_procedures(selection: Selection) -> dict[str, Array]:
    """Return the pairs that the chosen procedure and the common adjustments select, by label."""
    dataset, edge_test = selection.dataset, selection.method.edge_test
    procedures = [
        BUILTIN_PROCEDURES[name].with_edge_test(edge_test) for name in COMPARED_PROCEDURES
    ]
    labelled_procedures = [(procedure.label, procedure) for procedure in procedures]
    is_t_test_usable = dataset.n > dataset.p and not dataset.complete_case_error
    if is_t_test_usable and edge_test != DEFAULT_PROCEDURE.edge_test:
        labelled_procedures.append((f"{DEFAULT_PROCEDURE.label} (t)", DEFAULT_PROCEDURE))
    comparison = {selection.method.procedure.label: selection.is_selected}
    for label, procedure in labelled_procedures:
        if label not in comparison:
            fit = fit_procedure(procedure, selection.batch)
            comparison[label] = fit.select_edges(selection.alpha)[0]
    return comparison


def _encode_column(values: Array) -> str:
    """Return the Base64 of `values`, as little-endian single-precision floats or as bytes."""
    return b64encode(values.astype("<f4" if values.dtype.kind == "f" else "u1").data).decode()


def _compute_input_checksum(dataset: Dataset) -> str:
    values = dataset.correlation if dataset.observations is None else dataset.observations
    return dataset.checksum or hashlib.sha256(values.tobytes()).hexdigest()
