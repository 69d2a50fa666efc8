"""Compare a procedure's fits with the true graphs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ggmstudy.components.measures.interface import FitDetails, TruthDetails, select_replicates
from ggmstudy.components.procedures.interface import ProcedureResult
from ggmstudy.plugins.function_spec import FunctionSpec
from ggmstudy.simulation.accumulator import FIXED_POINT_SCALE, Accumulator
from ggmstudy.simulation.fits import Fits, Outcome
from ggmstudy.simulation.replicates import split_ids
from ggmstudy.simulation.shard import EvaluationSpec
from ggmstudy.stats.decision_theory import (
    compute_additive_loss,
    compute_optimal_alpha,
    count_errors,
)
from ggmstudy.stats.pairs import Array, compute_partial_correlations
from ggmstudy.stats.roc import (
    compute_alpha_histograms,
    compute_auc,
    count_ranked_edges,
    interpolate_sensitivities,
)

JACKKNIFE_GROUP_COUNT = 50

type MeasureRunner = Callable[[FunctionSpec, FitDetails, TruthDetails], Array]


def build_truth(matrices: Array, ids: Array) -> TruthDetails:
    """Return the true graph of each replicate, from all the matrices of its cell."""
    matrix_indices, inverse = np.unique(split_ids(ids)[0], return_inverse=True)
    rho = compute_partial_correlations(matrices[matrix_indices]) + 0.0  # no negative zeros

    def repeat_for_replicates(values: Array) -> Array:
        if len(matrix_indices) == 1:  # a view, which avoids a copy
            return np.broadcast_to(values, (len(ids), *values.shape[1:]))
        return values[inverse]

    return TruthDetails(
        edge_count=repeat_for_replicates(np.count_nonzero(rho, axis=1).astype(float)),
        pair_count=rho.shape[1],
        edges=repeat_for_replicates(rho != 0),
        partial_correlations=repeat_for_replicates(rho),
    )


def evaluate_fits(
    evaluation: EvaluationSpec, fits: Fits, truth: TruthDetails, run_measure: MeasureRunner
) -> Accumulator:
    """Return everything that `evaluation` records about `fits`.

    Args:
        evaluation: What to record.
        fits: A procedure's validated output on some replicates.
        truth: The true graphs of those replicates.
        run_measure: Calls a measure's function on the fits that did not fail.
    """
    result = fits.result
    succeeded = ~result.failed
    success_count = int(np.count_nonzero(succeeded))
    matrix_indices, replicate_indices = split_ids(fits.ids)
    losses = [np.array(loss) for loss in evaluation.losses or ()]
    alphas: tuple[Any, ...] = evaluation.alphas or (compute_optimal_alpha(*losses),)
    if result.has_selection:
        selections = [result.select_edges(alpha) for alpha in alphas]
    else:
        selections = [np.zeros(truth.edges.shape, dtype=bool)] * len(alphas)
    # Shape (replicates, levels, 2): the false and the missed edges, or zeros for a failed fit.
    errors = np.array([count_errors(selection, truth.edges) for selection in selections])
    errors = errors.swapaxes(0, 1) * succeeded[:, None, None]

    messages = {int(fits.ids[index]): text for index, text in result.failure_messages.items()}
    accumulator = Accumulator(ids=[fits.ids], failure_messages=messages)
    accumulator.append_rows(
        "errors", errors.astype(np.min_scalar_type(truth.pair_count), order="C")
    )
    accumulator.append_rows("failed", result.failed)
    accumulator.add_counts("with_level", success_count if result.depends_on_alpha else 0)
    accumulator.add_counts("with_selection", success_count if result.has_selection else 0)
    if losses:
        loss = compute_additive_loss(selections[0], truth.edges, *losses)
        accumulator.append_rows("loss", loss * succeeded)
    if evaluation.is_timed:
        # One value for each call, so that the variation between calls gives the standard error.
        shares_call = (np.diff(fits.seconds, prepend=0) == 0) & (fits.outcome is Outcome.RETURNED)
        accumulator.append_rows("seconds", np.where(shares_call, np.nan, fits.seconds))
    for matrix_index in set(matrix_indices[matrix_indices < evaluation.edge_matrix_count]):
        is_counted = succeeded & (matrix_indices == matrix_index)
        counts = np.array([selection[is_counted].sum(axis=0) for selection in selections])
        accumulator.add_counts(f"selected_{matrix_index}", counts)
    if evaluation.has_curves:
        _add_roc_curves(accumulator, result, truth, matrix_indices)
        if success_count and result.p_values is not None:
            histograms = compute_alpha_histograms(
                result.p_values[succeeded], truth.edges[succeeded]
            )
            _add_histograms(
                accumulator, histograms, matrix_indices[succeeded], replicate_indices[succeeded]
            )
    if evaluation.measures:
        values = np.full((len(fits.ids), len(alphas), len(evaluation.measures)), np.nan)
        if success_count:
            successful_truth = select_replicates(truth, succeeded)
            for alpha_index, alpha in enumerate(evaluation.alphas or [np.nan]):
                fit = _build_fit(result, alpha, selections[alpha_index], errors[:, alpha_index])
                for measure_index, measure in enumerate(evaluation.measures):
                    measured = run_measure(measure, fit, successful_truth)
                    values[succeeded, alpha_index, measure_index] = measured
        accumulator.append_rows("measures", values)
    return accumulator


def _add_roc_curves(
    accumulator: Accumulator, result: ProcedureResult, truth: TruthDetails, matrix_indices: Array
) -> None:
    """Add each replicate's AUC, and the moments of its sensitivities at ROC_RATES."""
    areas = np.full(len(matrix_indices), np.nan)
    ranking = result.ranking
    is_defined = ~result.failed & (truth.edge_count > 0) & (truth.edge_count < truth.pair_count)
    if ranking is not None and is_defined.any():
        counts = count_ranked_edges(ranking[is_defined], truth.edges[is_defined])
        areas[is_defined] = compute_auc(*counts)
        sensitivities = np.rint(interpolate_sensitivities(*counts) * FIXED_POINT_SCALE).astype(
            np.int64
        )
        for matrix_index in np.unique(matrix_indices[is_defined]):
            values = sensitivities[matrix_indices[is_defined] == matrix_index]
            sums = [
                np.full(values.shape[1], len(values)),
                values.sum(axis=0),
                (values**2).sum(axis=0),
            ]
            accumulator.add_counts(f"roc_{matrix_index}", np.array(sums))
    accumulator.append_rows("auc", areas)


def _add_histograms(
    accumulator: Accumulator, histograms: Array, matrix_indices: Array, replicate_indices: Array
) -> None:
    """Add the histograms behind the level-by-level curves, by jackknife group and by matrix."""
    groups = replicate_indices % JACKKNIFE_GROUP_COUNT
    group_sums = [histograms[groups == group].sum(axis=0) for group in range(JACKKNIFE_GROUP_COUNT)]
    accumulator.add_counts("levels_by_group", np.array(group_sums))
    for matrix_index in np.unique(matrix_indices):
        matrix_sum = histograms[matrix_indices == matrix_index].sum(axis=0)
        accumulator.add_counts(f"levels_{matrix_index}", matrix_sum)


def _build_fit(
    result: ProcedureResult, alpha: float, selection: Array, errors: Array
) -> FitDetails:
    """Return a measure's argument `fit`, for the replicates whose fit did not fail."""
    succeeded = ~result.failed
    selected = selection[succeeded]
    undefined = np.full(selected.shape, np.nan)

    def filter_output(output: Array | None) -> Array:
        return undefined if output is None else output[succeeded]

    lower, upper = result.compute_intervals() if result.compute_intervals else (None, None)
    false_edges, missed_edges = errors[succeeded].T * (1.0 if result.has_selection else np.nan)
    return FitDetails(
        level=alpha,
        false_edges=false_edges,
        missed_edges=missed_edges,
        selected=selected,
        p_values=filter_output(result.p_values),
        scores=filter_output(result.scores),
        weights=filter_output(result.weights),
        lower=filter_output(lower),
        upper=filter_output(upper),
    )
