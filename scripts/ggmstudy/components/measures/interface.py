"""The arguments of a measure's function, `f(fit, truth)`, and the validation of its output."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ggmstudy.components.validation import validate_float_array
from ggmstudy.plugins.function_spec import FunctionSpec
from ggmstudy.plugins.loader import invoke_function
from ggmstudy.stats.pairs import Array


@dataclass(frozen=True)
class FitCounts:
    """The attributes of `fit` that every measure may read, including one with `from_counts`.

    Attributes:
        level: The significance level α.
        false_edges: The number of selected pairs that are not edges, of shape (replicates,).
        missed_edges: The number of true edges that are not selected, of shape (replicates,).
    """

    level: float
    false_edges: Array
    missed_edges: Array


@dataclass(frozen=True)
class FitDetails(FitCounts):
    """The further attributes of `fit` for a measure without `from_counts`.

    Each has shape (replicates, pairs), and is NaN if the procedure did not return it.

    Attributes:
        selected: Booleans that mark the pairs selected at the level α.
        p_values: The adjusted p-values.
        scores: The scores that rank the pairs.
        weights: The procedure's estimates of the partial correlations.
        lower: The lower limit of the edge test's 95% confidence interval.
        upper: The upper limit of that interval.
    """

    selected: Array
    p_values: Array
    scores: Array
    weights: Array
    lower: Array
    upper: Array


@dataclass(frozen=True)
class TruthCounts:
    """The attributes of `truth` that every measure may read, including one with `from_counts`.

    Attributes:
        edge_count: The number of true edges, of shape (replicates,).
        pair_count: The number of pairs, p (p - 1) / 2.
    """

    edge_count: Array
    pair_count: int


@dataclass(frozen=True)
class TruthDetails(TruthCounts):
    """The further attributes of `truth` for a measure without `from_counts`.

    Attributes:
        edges: Booleans that mark the true edges, of shape (replicates, pairs).
        partial_correlations: The true partial correlations, of shape (replicates, pairs).
    """

    edges: Array
    partial_correlations: Array


def select_replicates[T: (FitDetails, TruthDetails)](argument: T, rows: Array) -> T:
    """Return a measure's argument for the replicates that `rows` indexes or masks."""
    arrays: dict[str, Any] = {
        name: value[rows] for name, value in vars(argument).items() if isinstance(value, np.ndarray)
    }
    return replace(argument, **arrays)


def evaluate_measure(function: FunctionSpec, fit: FitCounts, truth: TruthCounts) -> Array:
    """Return the measure's values, of shape (replicate_count,), with NaN where it is undefined."""
    for argument in (fit, truth):
        for value in vars(argument).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
    with np.errstate(divide="ignore", invalid="ignore"):  # 0 / 0 marks an undefined value
        output = invoke_function(function, fit, truth)
    return validate_float_array(output, truth.edge_count.shape, "one for each replicate")
