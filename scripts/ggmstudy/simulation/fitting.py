"""Run a procedure on a cell's replicates.

Each replicate has its own random stream, and its fit is the same whichever replicates are fitted
with it. Several replicates share a call only where that is seen not to change their results.
"""

import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from enum import Enum, auto

import numpy as np

from ggmstudy.components.edge_tests.interface import EdgeTestFunction
from ggmstudy.components.procedures.interface import (
    NULL_REPLICATE_COUNT,
    OutputKind,
    ProcedureResult,
    detect_output_kind,
    run_procedure,
)
from ggmstudy.components.sample import Sample, SampleBatch
from ggmstudy.errors import RError, StudyError
from ggmstudy.plugins.heartbeat import ProgressReporter
from ggmstudy.plugins.loader import (
    get_runtime_dependencies,
    require_deterministic,
    require_seeded,
)
from ggmstudy.plugins.timeout import run_with_timeout
from ggmstudy.simulation.failures import ComponentCall, ComponentError, attribute_errors
from ggmstudy.simulation.fit_files import encode_fit_file
from ggmstudy.simulation.fits import Fits, Outcome, merge_fits
from ggmstudy.simulation.sampling import Sampler, iter_batches, load_matrices, make_rng_factory
from ggmstudy.simulation.seeds import Stream
from ggmstudy.simulation.shard import Shard
from ggmstudy.stats.pairs import Array

MAX_BATCHED_SECONDS = 0.005  # for one replicate; a slower procedure gains nothing from a batch
CHECKPOINT_SECONDS = 60  # after which a task returns its fits, so that they are saved
# The replicates with these ordinals are fitted again, to check that a plug-in is deterministic.
FIRST_CHECKED_ORDINAL = 1
CHECK_INTERVAL = 100
MAX_CHECKS_PER_TASK = 5
MAX_MESSAGE_LENGTH = 1000

_warm_directories: set[str | None] = set()  # the procedures that this process has already run


class _CallSize(Enum):
    UNDECIDED = auto()
    ONE_REPLICATE = auto()
    WHOLE_BATCH = auto()


def fit_replicates(shard: Shard, ids: Array, timed_out_ids: Collection[int] = ()) -> bytes:
    """Fit the replicates `ids`, or some if that takes long, and return a file of stored fits.

    Args:
        shard: The shard that needs the fits.
        ids: Some of its replicates.
        timed_out_ids: The replicates that are known to exceed the timeout. They are not run.

    Raises:
        ComponentError: If a component fails or is not deterministic.
    """
    matrices = load_matrices(shard.cell)
    sampler = Sampler(shard.cell, matrices)
    fitter = Fitter(shard, sampler, timed_out_ids)
    progress = ProgressReporter()

    def iter_parts() -> Iterator[Fits]:
        for batch in iter_batches(shard.cell, ids, shard.batch_size):
            yield from fitter.fit_batch(batch.get_ids(), sampler.draw_batch(batch))

    parts = []
    deadline = time.monotonic() + CHECKPOINT_SECONDS
    for fits in iter_parts():
        parts.append(replace(fits, result=replace(fits.result, compute_intervals=None)))
        progress.add_replicates(len(fits.ids))
        if time.monotonic() > deadline:
            break
    if shard.fit_directory not in _warm_directories and len(parts) > 1:
        first, second = parts[:2]
        if first.outcome == second.outcome:  # the first call's time includes imports and compiling
            parts[0] = replace(first, seconds=np.full(len(first.ids), second.seconds[0]))
    _warm_directories.add(shard.fit_directory)

    sampler.require_deterministic_distribution(parts[-1].ids[-1])
    fitter.require_deterministic_method()
    null_output_kind = fitter.detect_null_output_kind()
    dependencies = get_runtime_dependencies(shard.fit_functions)
    return encode_fit_file(shard, matrices, merge_fits(parts), null_output_kind, dependencies)


class Fitter:
    """Runs one shard's procedure on successive batches.

    Args:
        shard: The shard.
        sampler: Draws the samples of its cell.
        timed_out_ids: The replicates that count as timed out without being run.
    """

    def __init__(self, shard: Shard, sampler: Sampler, timed_out_ids: Collection[int] = ()) -> None:
        self._shard = shard
        self._sampler = sampler
        self._timed_out_ids = frozenset(timed_out_ids)
        self._is_stored = shard.fit_directory is not None
        self._has_plugin = not all(function.is_built_in for function in shard.fit_functions[1:])
        self._call_size = _CallSize.UNDECIDED
        if shard.is_vectorized or not self._is_stored:
            self._call_size = _CallSize.WHOLE_BATCH
        if shard.method.timeout or timed_out_ids:  # the timeout applies to each replicate
            self._call_size = _CallSize.ONE_REPLICATE
        self._must_compare_sizes = self._is_stored or self._has_plugin
        self._output_kind = OutputKind.NONE
        self._returned_ids: list[Array] = []

    def fit_batch(self, ids: Array, samples: SampleBatch) -> Iterator[Fits]:
        """Yield the fits of each call, until every replicate of `samples` has one."""
        may_share_call = True
        index = 0
        while index < len(ids):
            fits = None
            if may_share_call and self._call_size is _CallSize.WHOLE_BATCH:
                # The batch's own cache serves the other procedures of a shard group too.
                remaining = samples.slice_replicates(index, len(ids)) if index else samples
                fits = self._fit_together(ids[index:], remaining)
                may_share_call = False
            if fits is None:
                sample = samples.slice_replicates(index, index + 1)
                fits = self._fit_alone(ids[index : index + 1], sample)
            index += len(fits.ids)
            self._output_kind |= fits.result.output_kind
            if fits.outcome is Outcome.RETURNED:
                self._returned_ids.append(fits.ids)
            yield fits

    def require_deterministic_method(self) -> None:
        """Fit a few of the replicates so far again, and raise a ComponentError if one differs."""
        if not self._has_plugin or not self._returned_ids:
            return
        ids = np.concatenate(self._returned_ids)
        with attribute_errors(self._describe_call(ids[-1:])):
            require_seeded(self._shard.method.edge_test)
            require_seeded(self._shard.method.procedure)
        ordinals = self._shard.replicates.get_ordinals(ids)
        is_checked = ordinals % CHECK_INTERVAL == FIRST_CHECKED_ORDINAL
        for index in np.flatnonzero(is_checked)[:MAX_CHECKS_PER_TASK]:
            self._check_replicate(ids[[index]], ordinals[index] == FIRST_CHECKED_ORDINAL)

    def detect_null_output_kind(self) -> OutputKind:
        """Run the procedure on independent variables, if its outputs so far are ambiguous."""
        if not self._output_kind.is_ambiguous:
            return OutputKind.NONE
        shard = self._shard
        output_kind = self._apply_timeout(
            lambda: detect_output_kind(shard.method, shard.cell.n, shard.cell.p),
            NULL_REPLICATE_COUNT,
        )
        return output_kind or OutputKind.NONE

    def _fit_together(self, ids: Array, samples: SampleBatch) -> Fits | None:
        """Fit the replicates in one call. Return None if each needs a call of its own."""
        if len(ids) == 1:
            return None
        try:
            fits = self._call_procedure(ids, samples)
        except ComponentError as error:
            if not _is_exception_in_plugin(error):
                raise
            return None  # separate calls will show which replicates raise it
        if fits.result.is_random or self._depends_on_call_size(fits, samples):
            self._call_size = _CallSize.ONE_REPLICATE
            return None
        return fits

    def _depends_on_call_size(self, fits: Fits, samples: SampleBatch) -> bool:
        """Compare one replicate of the first shared call with its fit in a call of its own."""
        if not self._must_compare_sizes or fits.result.failed.all():
            return False
        self._must_compare_sizes = False
        index = np.flatnonzero(~fits.result.failed)[-1]
        alone = self._fit_alone(fits.ids[[index]], samples.slice_replicates(index, index + 1))
        outputs = alone.result.outputs
        return outputs.keys() != fits.result.outputs.keys() or not all(
            np.array_equal(outputs[name][0], array[index])
            for name, array in fits.result.outputs.items()
        )

    def _fit_alone(self, ids: Array, sample: SampleBatch) -> Fits:
        """Fit one replicate. A timeout is a failed fit, and so is a recorded exception."""
        if ids[0] in self._timed_out_ids:
            return self._record_timeout(ids)
        start_time = time.perf_counter()
        try:
            fits = self._call_procedure(ids, sample)
        except ComponentError as error:
            if not (self._shard.method.records_errors and _is_exception_in_plugin(error)):
                raise
            message = str(error)[:MAX_MESSAGE_LENGTH]
            return Fits.from_failure(ids, Outcome.RAISED, message, time.perf_counter() - start_time)
        if fits.result.is_random:
            self._call_size = _CallSize.ONE_REPLICATE
        elif self._call_size is _CallSize.UNDECIDED and fits.seconds[0] < MAX_BATCHED_SECONDS:
            self._call_size = _CallSize.WHOLE_BATCH
        return fits

    def _call_procedure(self, ids: Array, samples: SampleBatch) -> Fits:
        """Call the procedure once, with the random stream of the first replicate."""
        shard = self._shard
        stopwatch = _Stopwatch()
        if self._is_stored or shard.evaluation.is_timed:
            # Without the cache, the time includes the work that other procedures have done too.
            samples = replace(samples, get_data=stopwatch.exclude_calls(samples.get_data))

        def run_method() -> ProcedureResult:
            return run_procedure(
                shard.method,
                samples,
                make_rng_factory(shard.cell, Stream.PROCEDURE, ids[0]),
                wants_scores=shard.evaluation.needs_scores,
                max_alpha=1.0 if self._is_stored else shard.evaluation.max_alpha,
            )

        with attribute_errors(self._describe_call(ids)):
            result = self._apply_timeout(run_method)
        if result is None:
            return self._record_timeout(ids)
        seconds = np.full(len(ids), stopwatch.get_seconds() / len(ids))
        return Fits(ids=ids, result=result, seconds=seconds)

    def _record_timeout(self, ids: Array) -> Fits:
        self._timed_out_ids |= {int(ids[0])}
        seconds = self._shard.method.timeout or np.nan
        return Fits.from_failure(ids, Outcome.TIMED_OUT, "It exceeded its timeout.", seconds)

    def _check_replicate(self, ids: Array, is_thorough: bool) -> None:
        method = self._shard.method
        sample = self._sampler.draw_replicate(ids[0])
        rng_factory = make_rng_factory(self._shard.cell, Stream.PROCEDURE, ids[0])

        def repeat_edge_test() -> list[Array]:
            edge_test = EdgeTestFunction(method.edge_test)
            return [Sample(replace(sample), edge_test, rng_factory).p_values]

        def repeat_procedure() -> list[Array | None]:
            fits = self._fit_alone(ids, replace(sample))
            return [] if fits.outcome is Outcome.TIMED_OUT else fits.result.get_comparable_arrays()

        test_call = replace(
            self._describe_call(ids), component=f"Edge test {method.edge_test.entry_point}"
        )
        with attribute_errors(test_call):
            require_deterministic(method.edge_test, repeat_edge_test, is_thorough=is_thorough)
        with attribute_errors(self._describe_call(ids)):
            require_deterministic(method.procedure, repeat_procedure, is_thorough=is_thorough)

    def _apply_timeout[T](self, function: Callable[[], T], replicate_count: int = 1) -> T | None:
        timeout = self._shard.method.timeout
        return run_with_timeout(timeout * replicate_count, function) if timeout else function()

    def _describe_call(self, ids: Array) -> ComponentCall:
        name = self._shard.procedure_name
        return ComponentCall(
            component=f"Procedure {name}",
            procedure_name=name,
            ids=ids,
            timed_out_ids=self._timed_out_ids,
        )


class _Stopwatch:
    """Measures wall-clock time, because a procedure may wait for another process."""

    def __init__(self) -> None:
        self._start_time = time.perf_counter()

    def exclude_calls[T](self, function: Callable[[], T]) -> Callable[[], T]:
        """Return a wrapper of `function`, whose time is not counted."""

        def call_function() -> T:
            pause_time = time.perf_counter()
            value = function()
            self._start_time += time.perf_counter() - pause_time
            return value

        return call_function

    def get_seconds(self) -> float:
        return time.perf_counter() - self._start_time


def _is_exception_in_plugin(error: ComponentError) -> bool:
    """Return False for an invalid output, a plug-in that cannot be loaded, and lack of memory."""
    cause = error.__cause__
    return isinstance(cause, RError) or not isinstance(cause, StudyError | MemoryError)
