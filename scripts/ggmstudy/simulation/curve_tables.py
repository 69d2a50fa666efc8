"""One scenario's curves. Each is the mean of its matrices' curves; `stats/roc.py` defines them.

The standard errors of a level-by-level curve come from two jackknives: one over groups of
replicates, and one over matrices.
"""

from dataclasses import dataclass, field

import numpy as np

from ggmstudy.components.procedures.specs import ProcedureSpec
from ggmstudy.simulation.accumulator import FIXED_POINT_SCALE
from ggmstudy.simulation.aggregation import ScenarioSummary
from ggmstudy.simulation.exact_values import ExactValues
from ggmstudy.simulation.experiment import Scenario
from ggmstudy.simulation.shard import Cell
from ggmstudy.simulation.shard_reader import sum_shard_counts
from ggmstudy.simulation.table_schemas import CurveRow, DifferenceRow, EstimateRow, RocRow
from ggmstudy.stats.monte_carlo import (
    combine_standard_errors,
    compute_jackknife_error,
    compute_leave_one_out_means,
    compute_standard_deviation,
    compute_stratified_estimates,
)
from ggmstudy.stats.pairs import Array, count_pairs
from ggmstudy.stats.roc import CURVE_ALPHAS, ROC_RATES, Curves, compute_curves

# Each is an attribute of Curves, and the prefix of some columns of curves.csv.
CURVE_NAMES = ("false_positive_rate", "sensitivity", "risk")


@dataclass(frozen=True)
class CurveTables:
    """The rows that curves add to roc.csv, curves.csv, secondary.csv and differences.csv."""

    roc: list[RocRow] = field(default_factory=list)
    curves: list[CurveRow] = field(default_factory=list)
    areas: list[EstimateRow] = field(default_factory=list)
    area_differences: list[DifferenceRow] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class _Jackknife:
    """A statistic, and its values with each group of replicates and each matrix left out.

    `is_group_used` and `is_matrix_used` are False where there is no replicate to leave out.
    """

    value: Array
    without_group: Array
    without_matrix: Array
    is_group_used: Array
    is_matrix_used: Array

    @property
    def mcse(self) -> Array:
        return compute_jackknife_error(self.without_group[self.is_group_used])

    @property
    def se(self) -> Array:
        between_matrices = compute_jackknife_error(self.without_matrix[self.is_matrix_used])
        return combine_standard_errors(between_matrices, self.mcse)

    def __sub__(self, other: _Jackknife) -> _Jackknife:
        return _Jackknife(
            value=self.value - other.value,
            without_group=self.without_group - other.without_group,
            without_matrix=self.without_matrix - other.without_matrix,
            is_group_used=self.is_group_used | other.is_group_used,
            is_matrix_used=self.is_matrix_used | other.is_matrix_used,
        )


def build_curve_tables(
    scenario: Scenario, summary: ScenarioSummary, exact_values: ExactValues
) -> CurveTables:
    """Return the rows of the procedures that returned p-values or scores."""
    tables = CurveTables()
    if not scenario.has_curves:
        return tables
    replicate_counts = summary.replicate_counts.sum(axis=1)
    areas: dict[int, _Jackknife] = {}
    for index, procedure in enumerate(scenario.procedures):
        counts = sum_shard_counts(scenario.shards[index])
        tables.roc.extend(_build_roc_rows(procedure, counts, scenario.cell))
        if "levels_by_group" not in counts:
            continue
        jackknives, matrix_areas = _compute_jackknives(counts, scenario.cell)
        exact = _compute_exact_curves(exact_values, procedure)
        tables.curves.extend(_build_curve_rows(procedure, jackknives, exact))
        areas[index] = jackknives["auc"]
        area_row = EstimateRow(
            procedure=procedure.name,
            alpha=None,
            metric="level_auc",
            estimate=float(areas[index].value),
            mcse=float(areas[index].mcse),
            matrix_sd=float(compute_standard_deviation(matrix_areas)),
            exact=float(exact.auc),
            replicates=replicate_counts[index],
            failed=summary.failure_counts[index].sum(),
            se=float(areas[index].se),
            replicates_used=replicate_counts[index] - summary.failure_counts[index].sum(),
        )
        tables.areas.append(area_row)

    for first, second in summary.procedure_pairs:
        if first in areas and second in areas:
            difference = areas[first] - areas[second]
            difference_row = DifferenceRow(
                procedure=scenario.procedures[first].name,
                versus=scenario.procedures[second].name,
                alpha=None,
                metric="level_auc",
                estimate=float(difference.value),
                mcse=float(difference.mcse),
                replicates=min(replicate_counts[first], replicate_counts[second]),
                se=float(difference.se),
            )
            tables.area_differences.append(difference_row)
    return tables


def _build_roc_rows(procedure: ProcedureSpec, counts: dict[str, Array], cell: Cell) -> list[RocRow]:
    names = (f"roc_{index}" for index in range(cell.matrix_count))
    sums_by_matrix = [counts[name] for name in names if name in counts]
    if not sums_by_matrix:
        return []
    count, total, squares = np.stack(sums_by_matrix, axis=-1)
    squared_deviations = np.maximum(squares - total**2 / count, 0)
    estimates = compute_stratified_estimates(
        np.array([count, total / FIXED_POINT_SCALE, squared_deviations / FIXED_POINT_SCALE**2])
    )
    return [
        RocRow(
            procedure=procedure.name,
            false_positive_rate=rate,
            sensitivity=sensitivity,
            sensitivity_mcse=mcse,
            sensitivity_se=se,
            replicates_used=int(replicate_count),
        )
        for rate, sensitivity, mcse, se, replicate_count in zip(
            ROC_RATES,
            estimates.estimate,
            estimates.mcse,
            estimates.se,
            estimates.replicates,
            strict=True,
        )
    ]


def _compute_jackknives(
    counts: dict[str, Array], cell: Cell
) -> tuple[dict[str, _Jackknife], Array]:
    """Return a jackknife of each curve and of "auc", and the AUC of each matrix."""
    group_histograms = counts["levels_by_group"]
    empty_histogram = np.zeros_like(group_histograms[0])
    matrix_histograms = np.array(
        [counts.get(f"levels_{index}", empty_histogram) for index in range(cell.matrix_count)]
    )
    pair_count = count_pairs(cell.p)
    by_matrix = compute_curves(matrix_histograms, pair_count)
    without_group = compute_curves(group_histograms.sum(axis=0) - group_histograms, pair_count)
    means, leave_one_out_means = {}, {}
    for name in CURVE_NAMES:
        means[name], leave_one_out_means[name] = compute_leave_one_out_means(
            getattr(by_matrix, name)
        )
    jackknives = {
        name: _Jackknife(
            value=getattr(Curves(**means), name),
            without_group=getattr(without_group, name),
            without_matrix=getattr(Curves(**leave_one_out_means), name),
            is_group_used=np.asarray(group_histograms.any(axis=(1, 2))),
            is_matrix_used=np.asarray(matrix_histograms.any(axis=(1, 2))),
        )
        for name in [*CURVE_NAMES, "auc"]
    }
    return jackknives, by_matrix.auc


def _compute_exact_curves(exact_values: ExactValues, procedure: ProcedureSpec) -> Curves:
    """Return the exact curves, which are NaN if the procedure has none."""
    measures = exact_values.compute_measures(procedure, CURVE_ALPHAS)
    undefined = np.full(len(CURVE_ALPHAS), np.nan)
    return Curves(
        false_positive_rate=1 - measures.get("specificity", undefined),
        sensitivity=measures.get("sensitivity", undefined),
        risk=measures.get("risk", undefined),
    )


def _build_curve_rows(
    procedure: ProcedureSpec, jackknives: dict[str, _Jackknife], exact: Curves
) -> list[CurveRow]:
    columns = {"alpha": CURVE_ALPHAS}
    for name in CURVE_NAMES:
        columns[name] = jackknives[name].value
        columns[f"{name}_mcse"] = jackknives[name].mcse
        columns[f"{name}_se"] = jackknives[name].se
        columns[f"{name}_exact"] = getattr(exact, name)
    return [
        CurveRow(procedure=procedure.name, **dict(zip(columns, values, strict=True)))
        for values in np.transpose(list(columns.values())).tolist()
    ]
