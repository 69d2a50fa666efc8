"""Extend an experiment's plan to the sizes that its first stage has allocated."""

import csv
from dataclasses import replace
from pathlib import Path

from ggmstudy.config.limits import MAX_MATRICES_WITH_CURVES
from ggmstudy.io.csv_output import format_csv
from ggmstudy.simulation.expansion import get_max_matrix_count
from ggmstudy.simulation.experiment import Allocation, Experiment, Model, Scenario
from ggmstudy.simulation.planner import Planner
from ggmstudy.simulation.shard import Shard


def get_matrix_limit(scenario: Scenario) -> int:
    """Return the number of matrices that the scenario's second stage may use."""
    matrix_set = scenario.model.matrix_set
    # A model with one matrix has no between-matrix error to reduce.
    if matrix_set.seed is None or matrix_set.count == 1:
        return matrix_set.count
    limit = get_max_matrix_count(matrix_set.p)
    return min(limit, MAX_MATRICES_WITH_CURVES) if scenario.has_curves else limit


def encode_allocations(allocations: list[Allocation]) -> bytes:
    """Return a CSV file with a row for each scenario of an experiment, in their order."""
    rows = [(entry.replicate_count, entry.matrix_count, entry.reason) for entry in allocations]
    return format_csv([("replicates", "matrices", "reason"), *rows]).encode()


def read_allocations(path: str) -> list[Allocation]:
    with Path(path).open(encoding="utf-8", newline="") as file:
        return [
            Allocation(
                replicate_count=int(row["replicates"]),
                matrix_count=int(row["matrices"]),
                reason=row["reason"],
            )
            for row in csv.DictReader(file)
        ]


def plan_second_stage(
    planner: Planner, first_stage: Experiment, allocations: list[Allocation]
) -> Experiment:
    """Return the final plan of an experiment, given an allocation for each of its scenarios."""
    # The scenarios of a model share one file, and each uses as many of its matrices as it needs.
    matrix_counts: dict[str, int] = {}
    for scenario, allocation in zip(first_stage.scenarios, allocations, strict=True):
        path = scenario.cell.matrices_path
        matrix_counts[path] = max(matrix_counts.get(path, 0), allocation.matrix_count)

    experiment = replace(first_stage, scenarios=[], models=dict(first_stage.models), shards={})
    for scenario, allocation in zip(first_stage.scenarios, allocations, strict=True):
        cell = scenario.cell
        if allocation.matrix_count > cell.matrix_count:
            model = _resize_model(scenario.model, matrix_counts[cell.matrices_path])
            path = planner.get_matrices_path(model)
            experiment.models[path] = model
            cell = replace(cell, matrices_path=path, matrix_count=allocation.matrix_count)

        shards_by_procedure: list[dict[str, Shard]] = []
        for procedure, shards in zip(scenario.procedures, scenario.shards, strict=True):
            if procedure.name in scenario.targeted_procedures:
                # More matrices renumber the replicates, so only their stored fits can be reused.
                kept_shards = shards if cell == scenario.cell else {}
                start = scenario.first_stage_count if kept_shards else 0
                ordinals = range(start, allocation.replicate_count)
                shards = kept_shards | planner.plan_shards(
                    scenario.model, cell, procedure, scenario.evaluation, ordinals
                )
            shards_by_procedure.append(shards)
            experiment.shards.update(shards)
        experiment.scenarios.append(
            replace(scenario, cell=cell, shards=shards_by_procedure, allocation=allocation)
        )
    return experiment


def _resize_model(model: Model, matrix_count: int) -> Model:
    return replace(model, matrix_set=replace(model.matrix_set, count=matrix_count))
