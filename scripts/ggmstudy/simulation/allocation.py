"""Use a scenario's first stage to decide how many replicates and matrices its targets need."""

from dataclasses import replace

import numpy as np

from ggmstudy.plugins.dependencies import RuntimeDependencies
from ggmstudy.plugins.loader import get_runtime_dependencies
from ggmstudy.simulation.aggregation import compute_values, summarise_scenario
from ggmstudy.simulation.experiment import Allocation, Scenario, get_count_measure_functions
from ggmstudy.simulation.sampling import load_matrices
from ggmstudy.simulation.shard_reader import iter_blocks, split_alphas
from ggmstudy.simulation.table_schemas import CountReason
from ggmstudy.stats.monte_carlo import Estimates
from ggmstudy.stats.pairs import Array, compute_partial_correlations
from ggmstudy.stats.replicate_counts import (
    Design,
    VarianceComponents,
    choose_design,
    estimate_variance_components,
)


def allocate_replicates(
    scenario: Scenario, max_replicate_count: int, max_matrix_count: int
) -> tuple[Allocation, RuntimeDependencies]:
    """Return the scenario's final size, and the files and libraries that its measures used."""
    scenario = _keep_targeted_series(scenario)
    rho = compute_partial_correlations(load_matrices(scenario.cell))
    edge_counts = np.count_nonzero(rho, axis=1)
    procedure_count = len(scenario.procedures)
    summary = summarise_scenario(scenario, edge_counts)
    estimates = Estimates(
        **{name: array[..., :procedure_count] for name, array in vars(summary.estimates).items()}
    )
    squares, fourth_powers = _sum_deviation_powers(scenario, edge_counts, estimates.estimate)
    components = estimate_variance_components(
        estimates, squares, fourth_powers, scenario.first_stage_count
    )
    target_errors = [
        [[target.get_value(alpha)] for target in scenario.targets]
        for alpha in scenario.alphas or [None]
    ]
    target_variances = np.square(target_errors)
    relative = VarianceComponents(
        components.within / target_variances, components.between / target_variances
    )
    first_stage = Design(scenario.first_stage_count, scenario.cell.matrix_count)
    design = choose_design(relative, first_stage, Design(max_replicate_count, max_matrix_count))

    variance = (
        relative.within / design.replicate_count + relative.between / design.matrix_count
    ).max()
    if variance > 1 + 1e-9:
        is_at_maximum = design.replicate_count == max_replicate_count
        reason = CountReason.REPLICATE_LIMIT if is_at_maximum else CountReason.MATRIX_LIMIT
    elif design == first_stage:
        reason = CountReason.FIRST_STAGE
    elif design.matrix_count == first_stage.matrix_count:
        reason = CountReason.MORE_REPLICATES
    else:
        reason = CountReason.MORE_MATRICES
    allocation = Allocation(
        replicate_count=design.replicate_count, matrix_count=design.matrix_count, reason=reason
    )
    return allocation, get_runtime_dependencies(get_count_measure_functions(scenario.measures))


def _keep_targeted_series(scenario: Scenario) -> Scenario:
    """Return the scenario with only the targeted procedures, and a measure for each target."""
    indices = [
        index
        for index, procedure in enumerate(scenario.procedures)
        if procedure.name in scenario.targeted_procedures
    ]
    measures = {measure.name: measure for measure in scenario.measures}
    return replace(
        scenario,
        procedures=[scenario.procedures[index] for index in indices],
        shards=[scenario.shards[index] for index in indices],
        measures=[measures[target.measure_name] for target in scenario.targets],
        highlighted=[],
    )


def _sum_deviation_powers(scenario: Scenario, edge_counts: Array, means: Array) -> Array:
    """Return the sums of the second and fourth powers of the deviations from `means`.

    `means` has shape (levels, measures, procedures), and the result (2, *means.shape).
    """
    sums = np.zeros((2, *means.shape))
    for alpha_indices in split_alphas(scenario):
        for block in iter_blocks(scenario, alpha_indices, range(scenario.cell.matrix_count)):
            for index in alpha_indices:
                values = compute_values(scenario, scenario.measures, block, index, edge_counts)
                squares = (values - means[index, ..., None]) ** 2
                sums[:, index] += np.nansum([squares, squares**2], axis=-1)
    return sums
