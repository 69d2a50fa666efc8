"""The limits that can be checked only after an experiment has been expanded."""

from ggmstudy.components.procedures.specs import ProcedureSpec
from ggmstudy.components.spec import Capability, ComponentSpec
from ggmstudy.config.limits import (
    MAX_ARRAY_SIZE,
    MAX_EDGE_ROWS,
    MAX_MATRICES_WITH_CURVES,
    MAX_SHARDS,
)
from ggmstudy.errors import StudyError
from ggmstudy.simulation.experiment import Scenario
from ggmstudy.simulation.shard import Cell
from ggmstudy.stats.pairs import count_pairs


def require_shard_limit(shard_count: int) -> None:
    if shard_count > MAX_SHARDS:
        raise StudyError(
            f"The study exceeds the limit of {MAX_SHARDS:,} shards. "
            "Use a smaller grid, or increase `replicates_per_job`."
        )


def require_min_n(spec: ComponentSpec, cell: Cell) -> None:
    min_n = spec.min_n.evaluate_at(cell.p)
    if cell.n < min_n:
        raise StudyError(
            f"The {spec.kind.noun} {spec.name} requires n ≥ {min_n} at p = {cell.p}, but "
            f"n = {cell.n}. Increase n."
        )


def require_procedure_size(procedure: ProcedureSpec, cell: Cell) -> None:
    procedure.require_size(cell.p, cell.n)
    uses_scatter_only = cell.draws_scatter and procedure.has_capability(
        Capability.CORRELATION_INPUT
    )
    if not uses_scatter_only and cell.n * cell.p > MAX_ARRAY_SIZE:
        raise StudyError(
            f"n: A data set of observations is limited to n × p = {MAX_ARRAY_SIZE:,}. "
            f"Reduce n to {MAX_ARRAY_SIZE // cell.p:,} for {procedure.name}."
        )


def require_curve_limit(matrix_count: int) -> None:
    if matrix_count > MAX_MATRICES_WITH_CURVES:
        raise StudyError(
            f"Curves and `auc` are limited to {MAX_MATRICES_WITH_CURVES:,} matrices of a model. "
            "Reduce `matrices`."
        )


def require_edge_row_limit(scenarios: list[Scenario]) -> None:
    row_count = sum(count_edge_rows(scenario) for scenario in scenarios)
    if row_count > MAX_EDGE_ROWS:
        raise StudyError(
            f"edges: edges.csv would have {row_count:,} rows, but the limit is {MAX_EDGE_ROWS:,}. "
            "Set `edges` only in an experiment with fewer settings."
        )


def count_edge_rows(scenario: Scenario) -> int:
    """Return the number of rows that `scenario` adds to edges.csv."""
    evaluation = scenario.evaluation
    pair_count = evaluation.edge_matrix_count * count_pairs(scenario.cell.p)
    return pair_count * len(scenario.procedures) * evaluation.alpha_count
