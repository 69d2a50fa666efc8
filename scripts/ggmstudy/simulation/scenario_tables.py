"""One scenario's rows of the result tables."""

from collections.abc import Iterator
from itertools import chain, islice, starmap
from math import isnan

import numpy as np

from ggmstudy.components.measures.specs import SECONDARY_MEASURES, MeasureSpec
from ggmstudy.config.limits import MAX_FAILURE_ROWS
from ggmstudy.plugins.loader import get_runtime_dependencies
from ggmstudy.simulation.aggregation import ScenarioSummary, summarise_scenario
from ggmstudy.simulation.curve_tables import build_curve_tables
from ggmstudy.simulation.design_tables import build_model_key
from ggmstudy.simulation.error_control import iter_error_control_rows
from ggmstudy.simulation.exact_values import ExactValues
from ggmstudy.simulation.experiment import Scenario, get_count_measure_functions
from ggmstudy.simulation.sampling import load_matrices
from ggmstudy.simulation.shard_reader import iter_failures, sum_shard_counts
from ggmstudy.simulation.table_schemas import (
    DifferenceRow,
    EdgeRow,
    EstimateRow,
    FailureRow,
    ReplicateCountRow,
    ScenarioKey,
    ShardRow,
    TableFragments,
    TimingRow,
)
from ggmstudy.stats.pairs import Array, compute_partial_correlations, get_pair_indices

SECONDARY_METRICS = frozenset({*SECONDARY_MEASURES, "level_auc"})


def build_scenario_tables(scenario: Scenario) -> TableFragments:
    """Aggregate the scenario's shards, and return its rows of every table of estimates."""
    rho = compute_partial_correlations(load_matrices(scenario.cell))
    summary = summarise_scenario(scenario, np.count_nonzero(rho, axis=1))
    exact_values = ExactValues(scenario.cell, rho)
    curve_tables = build_curve_tables(scenario, summary, exact_values)
    estimates = [*_iter_estimate_rows(scenario, summary, exact_values), *curve_tables.areas]

    # Times differ between runs, so they appear outside timings.csv only if they are requested.
    omitted_metrics = {"seconds"}.difference(scenario.requested_measures)
    secondary_only_metrics = SECONDARY_METRICS.difference(scenario.requested_measures)
    summary_rows = [
        row for row in estimates if row.metric not in omitted_metrics | secondary_only_metrics
    ]
    secondary_rows = [row for row in estimates if row.metric in SECONDARY_METRICS]
    difference_rows = [
        row for row in _iter_difference_rows(scenario, summary) if row.metric not in omitted_metrics
    ]
    timing_rows = [
        TimingRow(procedure=row.procedure, seconds=row.estimate)
        for row in estimates
        if row.metric == "seconds" and row.alpha == _list_alphas(scenario)[0]
    ]
    shard_rows = [
        ShardRow(
            procedure=shard.procedure_name,
            shard=path,
            matrix_file=shard.cell.matrices_path,
            matrices=shard.cell.matrix_count,
        )
        for shards in scenario.shards
        for path, shard in shards.items()
    ]
    key = ScenarioKey(
        **build_model_key(scenario, rho)._asdict(),
        n=scenario.cell.n,
        distribution=scenario.distribution,
    )
    return TableFragments.from_rows(
        {
            "summary": summary_rows,
            "secondary": secondary_rows,
            "differences": difference_rows + curve_tables.area_differences,
            "promises": iter_error_control_rows(scenario, summary),
            "curves": curve_tables.curves,
            "roc": curve_tables.roc,
            "edges": _iter_edge_rows(scenario, summary, exact_values, rho),
            "timings": timing_rows,
            "shards": shard_rows,
            "failures": _iter_failure_rows(scenario, summary),
            "replicates": _iter_replicate_count_rows(scenario, estimates),
        },
        key,
        get_runtime_dependencies(get_count_measure_functions(scenario.measures)),
    )


def _list_alphas(scenario: Scenario) -> list[float | None]:
    """Return the values of the column `alpha`, which is empty if each pair has its own level."""
    return list(scenario.alphas or [None])


def _iter_positions(
    scenario: Scenario, summary: ScenarioSummary
) -> Iterator[tuple[int, float | None, int, MeasureSpec]]:
    """For each row of a series, yield its level and its measure, each after its index."""
    for alpha_index, alpha in enumerate(_list_alphas(scenario)):
        for measure_index, measure in enumerate(summary.measures):
            if measure.name != "auc":
                yield alpha_index, alpha, measure_index, measure
            elif alpha_index == 0:  # it does not depend on the level
                yield alpha_index, None, measure_index, measure


def _iter_estimate_rows(
    scenario: Scenario, summary: ScenarioSummary, exact_values: ExactValues
) -> Iterator[EstimateRow]:
    estimates = summary.estimates
    statistics = [
        estimates.estimate,
        estimates.mcse,
        estimates.matrix_sd,
        estimates.se,
        estimates.replicates,
    ]
    values = np.stack(statistics, axis=-1).tolist()  # Python floats format faster than NumPy's
    for index, procedure in enumerate(scenario.procedures):
        exact_measures = exact_values.compute_measures(procedure, np.array(scenario.alphas))
        replicate_count = summary.replicate_counts[index].sum()
        failure_count = summary.failure_counts[index].sum()
        for alpha_index, alpha, measure_index, measure in _iter_positions(scenario, summary):
            estimate, mcse, matrix_sd, se, used_count = values[alpha_index][measure_index][index]
            has_exact_value = measure.name in exact_measures and not measure.is_user_defined
            yield EstimateRow(
                procedure=procedure.name,
                alpha=alpha,
                metric=measure.name,
                estimate=estimate,
                mcse=mcse,
                matrix_sd=matrix_sd,
                exact=exact_measures[measure.name][alpha_index] if has_exact_value else None,
                replicates=replicate_count,
                failed=failure_count,
                se=se,
                # A time is stored once for each batch, but covers all its replicates.
                replicates_used=replicate_count if measure.name == "seconds" else int(used_count),
            )


def _iter_difference_rows(scenario: Scenario, summary: ScenarioSummary) -> Iterator[DifferenceRow]:
    estimates = summary.estimates
    statistics = [estimates.estimate, estimates.mcse, estimates.replicates, estimates.se]
    values = np.stack(statistics, axis=-1).tolist()
    names = [procedure.name for procedure in scenario.procedures]
    for index, (first, second) in enumerate(summary.procedure_pairs, start=len(names)):
        for alpha_index, alpha, measure_index, measure in _iter_positions(scenario, summary):
            if measure.name == "promised_error":  # two procedures may control different rates
                continue
            estimate, mcse, replicate_count, se = values[alpha_index][measure_index][index]
            yield DifferenceRow(
                procedure=names[first],
                versus=names[second],
                alpha=alpha,
                metric=measure.name,
                estimate=estimate,
                mcse=mcse,
                replicates=int(replicate_count),
                se=se,
            )


def _iter_failure_rows(scenario: Scenario, summary: ScenarioSummary) -> Iterator[FailureRow]:
    for shards, failure_counts in zip(scenario.shards, summary.failure_counts, strict=True):
        if failure_counts.any():
            failures = chain.from_iterable(starmap(iter_failures, shards.items()))
            yield from sorted(islice(failures, MAX_FAILURE_ROWS))


def _iter_replicate_count_rows(
    scenario: Scenario, estimates: list[EstimateRow]
) -> Iterator[ReplicateCountRow]:
    """With `target_se`, yield the count of the second stage, and how close each target is."""
    allocation = scenario.allocation
    if allocation is None:
        return
    for target in scenario.targets:
        rows = [
            row
            for row in estimates
            if row.metric == target.measure_name
            and row.procedure in scenario.targeted_procedures
            and not isnan(row.se)
        ]
        if not rows:
            continue
        worst = max(rows, key=lambda row: row.se / target.get_value(row.alpha))
        yield ReplicateCountRow(
            first_stage=scenario.first_stage_count,
            replicates=allocation.replicate_count,
            matrices=allocation.matrix_count,
            reason=allocation.reason,
            metric=worst.metric,
            procedure=worst.procedure,
            alpha=worst.alpha,
            target_se=target.get_value(worst.alpha),
            se=worst.se,
            is_met=worst.se <= target.get_value(worst.alpha),
        )


def _iter_edge_rows(
    scenario: Scenario, summary: ScenarioSummary, exact_values: ExactValues, rho: Array
) -> Iterator[EdgeRow]:
    """Yield the rate at which each pair of each counted matrix is selected."""
    if not scenario.has_edge_rates:
        return
    first_variables, second_variables = (index + 1 for index in get_pair_indices(scenario.cell.p))
    success_counts = summary.replicate_counts - summary.failure_counts
    for index, procedure in enumerate(scenario.procedures):
        counts = sum_shard_counts(scenario.shards[index])
        for matrix_index in range(scenario.evaluation.edge_matrix_count):
            selection_counts = counts.get(f"selected_{matrix_index}")
            if selection_counts is None:  # the procedure has fewer replicates than matrices
                break
            success_count = success_counts[index, matrix_index]
            if success_count == 0 or not counts["with_selection"]:
                success_count = np.nan
            rates = selection_counts / success_count
            errors = np.sqrt(rates * (1 - rates) / success_count)
            power = exact_values.compute_power(procedure, np.array(scenario.alphas), matrix_index)
            if power is None:
                power = np.full_like(rates, np.nan)
            for alpha_index, alpha in enumerate(_list_alphas(scenario)):
                for a, b, partial_correlation, rate, mcse, exact in zip(
                    first_variables.tolist(),
                    second_variables.tolist(),
                    (rho[matrix_index] + 0.0).tolist(),  # no negative zeros
                    rates[alpha_index].tolist(),
                    errors[alpha_index].tolist(),
                    power[alpha_index].tolist(),
                    strict=True,
                ):
                    yield EdgeRow(
                        procedure=procedure.name,
                        alpha=alpha,
                        matrix=matrix_index,
                        a=a,
                        b=b,
                        partial_correlation=partial_correlation,
                        estimate=rate,
                        mcse=mcse,
                        exact=exact,
                        replicates=success_count,
                    )
