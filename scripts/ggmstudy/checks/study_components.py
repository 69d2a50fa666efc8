"""Check the components that define a study's design: a model, a distribution or a measure."""

from collections.abc import Iterator

import numpy as np

from ggmstudy.checks.findings import (
    OUTPUT_TOPIC,
    CheckSettings,
    Finding,
    check_determinism,
    time_calls,
)
from ggmstudy.components.distributions.interface import draw_datasets
from ggmstudy.components.measures.interface import (
    FitCounts,
    FitDetails,
    TruthCounts,
    TruthDetails,
    evaluate_measure,
)
from ggmstudy.components.measures.specs import MeasureSpec
from ggmstudy.components.models.families import generate_family_matrix
from ggmstudy.components.models.interface import MatrixSet, draw_matrices, load_fixed_matrices
from ggmstudy.formatting import format_duration
from ggmstudy.hashing import create_rng
from ggmstudy.plugins.function_spec import FunctionSpec
from ggmstudy.plugins.loader import is_same_output, seed_global_generators
from ggmstudy.stats.decision_theory import count_errors
from ggmstudy.stats.pairs import (
    Array,
    apply_or_nan,
    compute_correlation,
    compute_partial_correlations,
)

MAX_SECONDS = 1
MAX_DRAWS = 200
MAX_DRAWN_VALUES = 10_000_000
CHAIN_STRENGTH = 0.3
NOISE_SD = 0.2  # of the estimates that a measure is tried on; also their selection threshold
INTERVAL_HALF_WIDTH = 0.1


def check_model(matrix_set: MatrixSet) -> Iterator[Finding]:
    p = matrix_set.p

    def draw_matrix(seed: int) -> Array:
        if matrix_set.seed is None:
            return load_fixed_matrices(matrix_set.function, p)[0]
        return draw_matrices(matrix_set.function, p, [create_rng(seed)])[0]

    draw_matrix(0)  # so that loading is not timed
    matrices, seconds = time_calls(draw_matrix, MAX_DRAWS, MAX_SECONDS)
    yield Finding(OUTPUT_TOPIC, True, f"It returns a symmetric positive definite {p} × {p} matrix.")
    yield check_determinism([matrix_set.function], lambda: [draw_matrix(0)])

    magnitudes = np.abs(compute_partial_correlations(np.array(matrices)))
    edge_counts = np.count_nonzero(magnitudes, axis=1)
    detail = str(edge_counts.min())
    if edge_counts.max() > edge_counts.min():
        detail += f" to {edge_counts.max()}"
    detail += f" of {magnitudes.shape[1]} pairs are edges"
    if edge_counts.any():
        detail += (
            f", with |ρ| from {magnitudes[magnitudes > 0].min():.2g} to {magnitudes.max():.2g}"
        )
    yield Finding("edges", None, f"{detail}.")
    yield Finding("time", None, f"One matrix takes {format_duration(seconds)}.")


def check_distribution(function: FunctionSpec, settings: CheckSettings) -> Iterator[Finding]:
    concentration = _build_chain_matrix(settings.p)

    def draw_dataset(seed: int) -> Array:
        return draw_datasets(function, settings.n, settings.p, [(concentration, create_rng(seed))])[
            0
        ]

    draw_dataset(0)  # so that loading is not timed
    max_count = min(MAX_DRAWS, 2 + MAX_DRAWN_VALUES // (settings.n * settings.p))
    datasets, seconds = time_calls(draw_dataset, max_count, MAX_SECONDS)
    data = np.concatenate(datasets)
    detail = (
        f"It returns n × p observations, and {np.isnan(data).mean():.1%} of values are missing."
    )
    yield Finding(OUTPUT_TOPIC, True, detail)
    yield check_determinism([function], lambda: [draw_dataset(0)])
    if is_same_output(draw_dataset(0), draw_dataset(1)):
        yield Finding("randomness", False, "Different seeds gave the same observations.")
    else:
        yield Finding("randomness", True, "Different seeds gave different observations.")

    correlation = compute_correlation(data[None], ~np.isnan(data).any(axis=1)[None])
    (sample_concentration,) = apply_or_nan(np.linalg.inv, correlation)
    true_rho = compute_partial_correlations(concentration)
    max_error = np.abs(compute_partial_correlations(sample_concentration) - true_rho).max()
    detail = (
        f"Over {len(data):,} observations, the partial correlations are within {max_error:.2g} of "
        "the model's."
    )
    yield Finding("graph", None, detail)
    yield Finding("time", None, f"One data set takes {format_duration(seconds)}.")


def check_measure(measure: MeasureSpec, settings: CheckSettings) -> Iterator[Finding]:
    if not measure.entry_point:
        yield Finding(OUTPUT_TOPIC, None, "The shards record this measure, so it has no function.")
        return
    fit, truth = _build_example_fits(settings, measure.from_counts)

    def compute_values() -> Array:
        seed_global_generators(measure.function, lambda: create_rng(0))
        return evaluate_measure(measure.function, fit, truth)

    true_value, noisy_value, empty_value, complete_value = compute_values()
    yield Finding(OUTPUT_TOPIC, True, "It returns one number for each replicate.")
    yield check_determinism([measure.function], lambda: [compute_values()])
    detail = (
        f"It is {true_value:.3g} for the true graph, {noisy_value:.3g} for a noisy one, "
        f"{empty_value:.3g} for the empty one and {complete_value:.3g} for the complete one."
    )
    yield Finding("values", None, detail)
    if measure.better and not np.isnan(true_value):
        sign = 1 if measure.better == "higher" else -1
        wrong_values = np.array([noisy_value, empty_value, complete_value])
        is_truth_best = not (sign * wrong_values > sign * true_value).any()
        subject = "no wrong graph" if is_truth_best else "a wrong graph"
        detail = f"With `better: {measure.better}`, {subject} scores better than the true one."
        yield Finding("direction", is_truth_best, detail)


def _build_example_fits(
    settings: CheckSettings, from_counts: bool
) -> tuple[FitCounts, TruthCounts]:
    """Return four fits of a chain graph: the true, a noisy, the empty and the complete graph."""
    rho = compute_partial_correlations(_build_chain_matrix(settings.p))
    noisy_rho = rho + create_rng(0).normal(0, NOISE_SD, len(rho))
    thresholded_rho = np.where(np.abs(noisy_rho) > NOISE_SD, noisy_rho, 0)
    weights = np.array([rho, thresholded_rho, np.zeros_like(rho), noisy_rho])
    true_rho = np.tile(rho, (len(weights), 1))
    selected = weights != 0
    edges = true_rho != 0
    false_edges, missed_edges = count_errors(selected, edges).T.astype(float)
    edge_count = edges.sum(axis=1).astype(float)
    if from_counts:
        return FitCounts(settings.alpha, false_edges, missed_edges), TruthCounts(
            edge_count, len(rho)
        )
    fit = FitDetails(
        level=settings.alpha,
        false_edges=false_edges,
        missed_edges=missed_edges,
        selected=selected,
        p_values=np.full(weights.shape, np.nan),
        scores=np.abs(weights),
        weights=weights,
        lower=weights - INTERVAL_HALF_WIDTH,
        upper=weights + INTERVAL_HALF_WIDTH,
    )
    truth = TruthDetails(
        edge_count=edge_count, pair_count=len(rho), edges=edges, partial_correlations=true_rho
    )
    return fit, truth


def _build_chain_matrix(p: int) -> Array:
    return generate_family_matrix(
        p, create_rng(0), family="chain", q=2 / p, strength=CHAIN_STRENGTH
    )
