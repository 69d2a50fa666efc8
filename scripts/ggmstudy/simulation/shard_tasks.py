"""The tasks that compute parts of shards: from new samples, or from stored fits."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np

from ggmstudy.components.edge_tests.interface import EdgeTestFunction
from ggmstudy.components.measures.interface import (
    FitDetails,
    TruthDetails,
    evaluate_measure,
    select_replicates,
)
from ggmstudy.components.sample import Sample
from ggmstudy.plugins.function_spec import FunctionSpec
from ggmstudy.plugins.heartbeat import ProgressReporter
from ggmstudy.plugins.loader import (
    get_runtime_dependencies,
    require_deterministic,
    run_with_seeded_globals,
)
from ggmstudy.simulation.accumulator import ShardResult
from ggmstudy.simulation.evaluation import build_truth, evaluate_fits
from ggmstudy.simulation.failures import ComponentCall, attribute_errors
from ggmstudy.simulation.fit_files import read_fits
from ggmstudy.simulation.fits import Fits, Outcome, merge_fits
from ggmstudy.simulation.fitting import Fitter
from ggmstudy.simulation.replicates import Batch
from ggmstudy.simulation.sampling import Sampler, iter_batches, load_matrices, make_rng_factory
from ggmstudy.simulation.seeds import Stream
from ggmstudy.simulation.shard import Shard
from ggmstudy.stats.pairs import Array


def simulate_shards(shards: list[Shard], batches: list[Batch]) -> list[ShardResult]:
    """Fit and evaluate each shard's procedure, without storing the fits.

    Args:
        shards: Shards of one cell and one replicate range.
        batches: Some batches of that range. Each is drawn once for all shards.

    Raises:
        ComponentError: If a component fails or is not deterministic.
    """
    cell = shards[0].cell
    matrices = load_matrices(cell)
    sampler = Sampler(cell, matrices)
    fitters = [Fitter(shard, sampler) for shard in shards]
    evaluators = [_Evaluator(shard) for shard in shards]
    for shard in shards:
        if shard.evaluation.is_timed:  # warm up, so that imports and compiling are not timed
            ids = batches[0].get_ids()[:1]
            next(Fitter(shard, sampler).fit_batch(ids, sampler.draw_replicate(ids[0])))

    progress = ProgressReporter()
    for batch in batches:
        ids = batch.get_ids()
        samples = sampler.draw_batch(batch)
        batch_truth = build_truth(matrices, ids)
        for fitter, evaluator in zip(fitters, evaluators, strict=True):
            for fits in merge_fits(fitter.fit_batch(ids, samples)):
                is_whole_batch = len(fits.ids) == len(ids)
                truth = batch_truth if is_whole_batch else build_truth(matrices, fits.ids)
                evaluator.add_fits(fits, truth)
        progress.add_replicates(batch.size)

    sampler.require_deterministic_distribution(ids[0])
    for shard, fitter, evaluator in zip(shards, fitters, evaluators, strict=True):
        fitter.require_deterministic_method()
        evaluator.result.output_kind |= fitter.detect_null_output_kind()
        evaluator.result.dependencies = get_runtime_dependencies(shard.fit_functions)
    return [evaluator.finish_shard() for evaluator in evaluators]


def evaluate_stored_fits(shard: Shard, ids_by_path: dict[str, Array]) -> ShardResult:
    """Evaluate some stored fits. The procedure is neither loaded nor called.

    Args:
        shard: The shard to which the fits belong.
        ids_by_path: The replicates to take from each file of stored fits.

    Raises:
        ComponentError: If a measure fails or is not deterministic.
    """
    cell = shard.cell
    matrices = load_matrices(cell)
    evaluator = _Evaluator(shard)
    for path, ids in ids_by_path.items():
        parts, null_output_kind = read_fits(path)
        evaluator.result.output_kind |= null_output_kind
        for part in parts:
            rows = np.flatnonzero(np.isin(part.ids, ids))
            for start in range(0, len(rows), cell.block_size):
                fits = part.select_rows(rows[start : start + cell.block_size])
                # Only built-in edge tests have intervals, so no plug-in is called for them.
                if fits.result.uses_edge_test and shard.method.edge_test.is_built_in:
                    compute_intervals = partial(_recompute_intervals, shard, matrices, fits.ids)
                    result = replace(fits.result, compute_intervals=cache(compute_intervals))
                    fits = replace(fits, result=result)
                evaluator.add_fits(fits, build_truth(matrices, fits.ids))
    return evaluator.finish_shard()


@dataclass
class _Evaluator:
    """Evaluates one shard's fits, and accumulates its result."""

    shard: Shard
    result: ShardResult = field(default_factory=ShardResult)
    # The latest call of each measure, which the determinism check repeats.
    _last_calls: dict[FunctionSpec, tuple[ComponentCall, Callable[[], list[Array]]]] = field(
        default_factory=dict
    )

    def add_fits(self, fits: Fits, truth: TruthDetails) -> None:
        result = self.result
        if fits.outcome is Outcome.TIMED_OUT:
            result.timed_out_ids += fits.ids.tolist()
        result.output_kind |= fits.result.output_kind
        if fits.result.output_kind.is_ambiguous:
            interpretations = [
                (result.as_p_values, fits),
                (result.as_selection, replace(fits, result=fits.result.to_selection())),
            ]
        else:
            interpretations = [(result.unambiguous, fits)]
        run_measure = partial(self._run_measure, fits.ids[~fits.result.failed])
        for accumulator, interpretation in interpretations:
            accumulator.merge_from(
                evaluate_fits(self.shard.evaluation, interpretation, truth, run_measure)
            )

    def finish_shard(self) -> ShardResult:
        """Check that the measures are deterministic, and return the completed result."""
        for measure, (call, repeat_measure) in self._last_calls.items():
            with attribute_errors(call):
                require_deterministic(measure, repeat_measure)
        self.result.dependencies |= get_runtime_dependencies(self.shard.evaluation.measures)
        return self.result

    def _run_measure(
        self, ids: Array, measure: FunctionSpec, fit: FitDetails, truth: TruthDetails
    ) -> Array:
        """Return the measure's values. One that draws random numbers gets a call for each."""

        def compute_values() -> tuple[Array, bool]:
            rng_factory = make_rng_factory(self.shard.cell, Stream.MEASURE, ids[0])
            return run_with_seeded_globals(
                measure, rng_factory, lambda: evaluate_measure(measure, fit, truth)
            )

        call = ComponentCall(
            component=f"Measure {measure.entry_point}",
            procedure_name=self.shard.procedure_name,
            ids=ids,
        )
        self._last_calls[measure] = call, lambda: [compute_values()[0]]
        with attribute_errors(call):
            values, is_random = compute_values()
        if not is_random or len(ids) == 1:
            return values
        return np.concatenate(
            [
                self._run_measure(
                    ids[row], measure, select_replicates(fit, row), select_replicates(truth, row)
                )
                for row in np.arange(len(ids))[:, None]
            ]
        )


def _recompute_intervals(shard: Shard, matrices: Array, ids: Array) -> tuple[Array, Array]:
    """Return the edge test's confidence limits, which are cheaper to recompute than to store."""
    sampler = Sampler(shard.cell, matrices)
    edge_test = EdgeTestFunction(shard.method.edge_test)
    batch_ids = []
    intervals = []
    for batch in iter_batches(shard.cell, ids, shard.batch_size):
        batch_ids.append(batch.get_ids())
        rng_factory = make_rng_factory(shard.cell, Stream.PROCEDURE, batch_ids[-1][0])
        sample = Sample(sampler.draw_batch(batch), edge_test, rng_factory)
        sample.run_edge_test()
        intervals.append(sample.compute_intervals())
    computed_ids = np.concatenate(batch_ids)
    order = np.argsort(computed_ids)
    rows = order[np.searchsorted(computed_ids, ids, sorter=order)]
    lower, upper = np.concatenate(intervals, axis=1)[:, rows]
    return lower, upper
