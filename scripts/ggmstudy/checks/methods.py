"""Check the components that are applied to data: a procedure or an edge test."""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ggmstudy.checks.findings import (
    INPUT_TOPIC,
    OUTPUT_TOPIC,
    CheckSettings,
    Finding,
    check_determinism,
)
from ggmstudy.components.edge_tests.specs import EdgeTestSpec
from ggmstudy.components.measures.interface import FitCounts, TruthCounts, evaluate_measure
from ggmstudy.components.measures.specs import bind_controlled_error
from ggmstudy.components.procedures.interface import ProcedureResult, run_procedure
from ggmstudy.components.procedures.specs import BUILTIN_PROCEDURES, ProcedureSpec
from ggmstudy.components.sample import SampleBatch
from ggmstudy.formatting import format_duration, format_list
from ggmstudy.hashing import create_rng
from ggmstudy.stats.pairs import Array, count_pairs

MAX_SECONDS = 3
MAX_REPLICATES = 5000
MAX_STORED_VALUES = 20_000_000  # every output is kept
MAX_BATCH_VALUES = 500_000
MIN_REPLICATES_TO_PASS = 100
TRIAL_REPLICATES = 3
EXCEEDED_Z = 3  # standard errors above α at which an error rate fails the check


def check_edge_test(edge_test: EdgeTestSpec, settings: CheckSettings) -> Iterator[Finding]:
    """Check the test through the procedure that does not adjust its p-values."""
    unadjusted = BUILTIN_PROCEDURES["simultaneous"].with_edge_test(edge_test)
    return check_procedure(replace(unadjusted, name=edge_test.name), settings)


def check_procedure(procedure: ProcedureSpec, settings: CheckSettings) -> Iterator[Finding]:
    p, n = settings.p, settings.n
    procedure.require_size(p, n)

    def draw_trial_batch() -> SampleBatch:
        noise = create_rng(0).standard_normal((TRIAL_REPLICATES, n, p))
        return SampleBatch.from_data(noise + np.roll(noise, 1, axis=2) / 2)  # a graph with edges

    trial_batch = draw_trial_batch()
    trial_result = _fit_batch(procedure, trial_batch, seed=0, wants_scores=True)
    method = procedure.method
    determinism = check_determinism(
        # The plug-in comes first, so that a difference is attributed to it.
        sorted([method.procedure, method.edge_test], key=lambda function: function.is_built_in),
        lambda: _fit_batch(procedure, draw_trial_batch(), 0, True).get_comparable_arrays(),
    )
    null_results, seconds = _fit_empty_graph(procedure, p, n)
    trial_result, *null_results = _resolve_ambiguous_results([trial_result, *null_results])
    yield Finding(OUTPUT_TOPIC, True, f"For each pair it returns {_describe_output(trial_result)}.")
    yield determinism

    inputs = [value for value in trial_batch.cache.values() if isinstance(value, np.ndarray)]
    if any(array.flags.writeable for array in inputs):
        yield Finding(
            INPUT_TOPIC, False, "It makes an input array writable. Modify a copy instead."
        )
    else:
        yield Finding(INPUT_TOPIC, True, "It only reads the sample.")

    failed = np.concatenate([result.failed for result in null_results])
    detail = f"{np.count_nonzero(failed)} of {len(failed):,} fits failed."
    yield Finding("failed fits", False if failed.all() else None, detail)
    false_edge_counts = [
        result.select_edges(settings.alpha)[~result.failed].sum(axis=1)
        for result in null_results
        if result.has_selection
    ]
    if false_edge_counts and not failed.all():
        yield _check_error_rate(procedure, np.concatenate(false_edge_counts), settings)
    duration = format_duration(seconds / len(failed))
    yield Finding("time", None, f"One replicate takes {duration} at p = {p} and n = {n}.")


def _resolve_ambiguous_results(results: list[ProcedureResult]) -> list[ProcedureResult]:
    output_kind = results[0].output_kind
    for result in results:
        output_kind |= result.output_kind
    if not output_kind.is_selection():
        return results
    return [result.to_selection() if result.depends_on_alpha else result for result in results]


def _describe_output(result: ProcedureResult) -> str:
    outputs = {
        "an adjusted p-value in [0, 1]": result.p_values,
        "a boolean that does not depend on α": result.selection,
        "a score": result.scores,
        "a weight": result.weights,
    }
    return format_list(name for name, values in outputs.items() if values is not None)


def _fit_empty_graph(
    procedure: ProcedureSpec, p: int, n: int
) -> tuple[list[ProcedureResult], float]:
    """Fit growing batches of independent variables. Return the results and the total seconds."""
    max_count = min(MAX_REPLICATES, MAX_STORED_VALUES // count_pairs(p))
    results = []
    count = 0
    seconds = 0.0
    while seconds < MAX_SECONDS and count < max_count:
        size = max(1, min(count // 4, max_count - count, MAX_BATCH_VALUES // (n * p)))
        batch = SampleBatch.from_data(create_rng(1, count).standard_normal((size, n, p)))
        start_time = time.perf_counter()
        results.append(_fit_batch(procedure, batch, seed=count))
        seconds += time.perf_counter() - start_time
        count += size
    return results, seconds


def _check_error_rate(
    procedure: ProcedureSpec, false_edge_counts: Array, settings: CheckSettings
) -> Finding:
    """Estimate the procedure's error rate on the empty graph; its FWER if it declares none."""
    declares_rate = procedure.controls != "none"
    if not declares_rate:
        procedure = replace(procedure, controls="fwer")
    zeros = np.zeros(len(false_edge_counts))
    errors = evaluate_measure(
        bind_controlled_error(procedure),
        FitCounts(settings.alpha, false_edges=false_edge_counts.astype(float), missed_edges=zeros),
        TruthCounts(edge_count=zeros, pair_count=count_pairs(settings.p)),
    )
    rate = errors.mean()
    se = errors.std() / np.sqrt(len(errors))
    detail = (
        f"On the empty graph, the {procedure.error_rate_label} is {rate:.3f} ± {se:.3f} at "
        f"α = {settings.alpha:g}."
    )
    if not declares_rate:
        return Finding("error rate", None, f"{detail} Set `controls` to test it against α.")
    if rate > settings.alpha + EXCEEDED_Z * se:
        return Finding("error rate", False, detail)
    return Finding("error rate", True if len(errors) >= MIN_REPLICATES_TO_PASS else None, detail)


def _fit_batch(
    procedure: ProcedureSpec, batch: SampleBatch, seed: int, wants_scores: bool = False
) -> ProcedureResult:
    return run_procedure(procedure.method, batch, lambda: create_rng(2, seed), wants_scores)
