"""Aggregate one scenario's shards into estimates and paired differences, with standard errors.

Shards are summed block by block. Memory use therefore does not grow with the replicates, and the
result does not depend on how they were split into jobs.
"""

from dataclasses import dataclass, replace
from functools import reduce
from math import prod
from operator import add

import numpy as np

from ggmstudy.components.measures.interface import FitCounts, TruthCounts, evaluate_measure
from ggmstudy.components.measures.specs import MeasureSpec, bind_controlled_error
from ggmstudy.errors import StudyError
from ggmstudy.plugins.heartbeat import write_heartbeat
from ggmstudy.plugins.loader import describe_exception, require_deterministic
from ggmstudy.simulation.experiment import Scenario
from ggmstudy.simulation.shard_reader import Block, iter_blocks, split_alphas, split_indices
from ggmstudy.stats.monte_carlo import (
    Estimates,
    compute_moments,
    compute_stratified_estimates,
    merge_moments,
)
from ggmstudy.stats.pairs import Array, count_pairs

MOMENT_COUNT = 3  # the count, the sum and the sum of squared deviations
MOMENT_CHUNK_SIZE = 5_000_000  # values in memory at once


@dataclass(frozen=True, kw_only=True)
class ScenarioSummary:
    """The estimates of one scenario.

    Attributes:
        estimates: Of shape (levels, measures, series). The series are the procedures, followed by
            the difference of each of `procedure_pairs`.
        measures: The measures on the second axis: all but `level_auc`.
        replicate_counts: The fits that were attempted, of shape (procedures, matrices).
        failure_counts: The fits that failed, of the same shape.
    """

    estimates: Estimates
    measures: list[MeasureSpec]
    procedure_pairs: list[tuple[int, int]]
    replicate_counts: Array
    failure_counts: Array


def summarise_scenario(scenario: Scenario, edge_counts: Array) -> ScenarioSummary:
    """Aggregate the scenario's shards. `edge_counts` has each true matrix's number of edges."""
    procedure_count = len(scenario.procedures)
    matrix_count = scenario.cell.matrix_count
    measures = [measure for measure in scenario.measures if measure.name != "level_auc"]
    pairs = scenario.procedure_pairs
    minuends, subtrahends = np.array(pairs, dtype=int).reshape(-1, 2).T
    series_shape = len(measures), procedure_count + len(pairs)
    replicate_counts = np.zeros((procedure_count, matrix_count), dtype=int)
    failure_counts = np.zeros_like(replicate_counts)

    def estimate_chunk(alpha_indices: range, matrix_indices: range) -> Estimates:
        moments = np.zeros((MOMENT_COUNT, len(alpha_indices), *series_shape, len(matrix_indices)))
        for block in iter_blocks(scenario, alpha_indices, matrix_indices):
            batch = block.batch
            by_matrix = batch.matrix_count, batch.replicates_per_matrix
            if alpha_indices.start == 0:
                was_run = block.was_run.reshape(-1, *by_matrix)
                succeeded = block.succeeded.reshape(-1, *by_matrix)
                replicate_counts[:, batch.matrix_slice] += was_run.sum(axis=2)
                failure_counts[:, batch.matrix_slice] += (was_run & ~succeeded).sum(axis=2)
            offset = batch.first_matrix - matrix_indices.start
            for alpha_index, alpha_moments in zip(
                alpha_indices, moments.swapaxes(0, 1), strict=True
            ):
                values = compute_values(scenario, measures, block, alpha_index, edge_counts)
                differences = values[:, minuends] - values[:, subtrahends]
                series = np.concatenate([values, differences], axis=1)
                running_moments = alpha_moments[..., offset : offset + batch.matrix_count]
                block_moments = compute_moments(series.reshape(*series_shape, *by_matrix))
                if batch.start == 0:
                    running_moments[:] = block_moments
                else:
                    running_moments[:] = merge_moments(running_moments, block_moments)
        return compute_stratified_estimates(moments)

    values_per_matrix = MOMENT_COUNT * scenario.evaluation.alpha_count * prod(series_shape)
    matrix_chunks = split_indices(matrix_count, MOMENT_CHUNK_SIZE // values_per_matrix)
    estimates = [
        reduce(add, (estimate_chunk(alpha_indices, chunk) for chunk in matrix_chunks))
        for alpha_indices in split_alphas(scenario)
    ]
    return ScenarioSummary(
        estimates=Estimates.concatenate(estimates),
        measures=measures,
        procedure_pairs=pairs,
        replicate_counts=replicate_counts,
        failure_counts=failure_counts,
    )


def compute_values(
    scenario: Scenario,
    measures: list[MeasureSpec],
    block: Block,
    alpha_index: int,
    edge_counts: Array,
) -> Array:
    """Return shape (measures, procedures, replicates), with NaN where a fit failed or is absent."""
    alpha = scenario.alphas[alpha_index] if scenario.alphas else np.nan
    alpha_offset = block.alpha_indices.index(alpha_index)
    errors = block.arrays["errors"][:, :, alpha_offset]
    false_edges, missed_edges = np.moveaxis(errors, 2, 0).astype(float, order="C")
    edge_count = edge_counts[block.batch.matrix_slice].repeat(block.batch.replicates_per_matrix)
    truth = TruthCounts(edge_count.astype(float), count_pairs(scenario.cell.p))
    # A measure is called once, on the replicates of all procedures.
    pooled_fit = FitCounts(alpha, false_edges.ravel(), missed_edges.ravel())
    pooled_truth = replace(truth, edge_count=np.tile(truth.edge_count, len(scenario.procedures)))

    values = np.empty((len(measures), *false_edges.shape))
    for measure, measure_values in zip(measures, values, strict=True):
        if measure.name == "promised_error":
            for index, procedure in enumerate(scenario.procedures):
                fit = FitCounts(alpha, false_edges[index], missed_edges[index])
                measure_values[index] = evaluate_measure(
                    bind_controlled_error(procedure), fit, truth
                )
        elif measure.from_counts:
            pooled_values = _evaluate_count_measure(measure, pooled_fit, pooled_truth)
            measure_values[:] = pooled_values.reshape(measure_values.shape)
        elif measure.is_computed_in_shard:
            column = scenario.evaluation.measures.index(measure.function)
            measure_values[:] = block.arrays["measures"][:, :, alpha_offset, column]
        else:
            measure_values[:] = block.arrays[measure.name]
        if (measure.from_counts or measure.name == "loss") and not block.has_selection.all():
            measure_values[~block.has_selection] = np.nan
    if not block.succeeded.all():
        is_time = np.array([measure.name == "seconds" for measure in measures])[:, None, None]
        values[~np.where(is_time, block.was_run, block.succeeded)] = np.nan  # a failure takes time
    return values


def _evaluate_count_measure(measure: MeasureSpec, fit: FitCounts, truth: TruthCounts) -> Array:
    function = measure.function
    write_heartbeat(f"Measure {measure.name}")
    try:
        require_deterministic(function, lambda: [evaluate_measure(function, fit, truth)])
        return evaluate_measure(function, fit, truth)
    except (Exception, SystemExit) as error:
        raise StudyError(f"Measure {measure.name} failed: {describe_exception(error)}") from error
