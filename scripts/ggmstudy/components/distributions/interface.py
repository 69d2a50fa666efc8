"""Call a distribution's function, and validate the observations that it returns.

The function is `f(concentration, n, rng, **params)`, and returns one n × p data set. It may have
the attributes below. Those that draw take two generators and draw one array from each, so that a
larger `size` extends a smaller one.

- `batch(concentration, n, size, rngs, **params)` returns `size` data sets at once.
- `scatter(concentrations, n, size, rngs_by_matrix)`, for Gaussian data, returns square roots of
  inverse scatter matrices. `rows(root, concentration, n, rng)` then returns a data set that has
  one of those scatter matrices.
- `groups(n, **params)` returns a group label for each observation.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.random import Generator

from ggmstudy.components.validation import validate_float_array
from ggmstudy.errors import InvalidOutputError
from ggmstudy.plugins.function_spec import FunctionSpec
from ggmstudy.plugins.loader import (
    has_attribute,
    invoke_for_each,
    invoke_function,
    seed_global_generators,
)
from ggmstudy.stats.covariates import Covariates
from ggmstudy.stats.pairs import Array

# The batch form of a distribution, with its params bound.
type DrawBatch = Callable[[Array, int, int, list[Generator]], Array]


def make_distribution(draw_batch: Callable[..., Array]) -> Any:
    """Return the distribution function that has `draw_batch` as its attribute `batch`."""

    def draw_dataset(concentration: Array, n: int, rng: Generator, **params: Any) -> Array:
        return draw_batch(concentration, n, 1, [rng, rng], **params)[0]

    vars(draw_dataset)["batch"] = draw_batch
    return draw_dataset


def draw_datasets(
    function: FunctionSpec, n: int, p: int, sources: Iterable[tuple[Array, Generator]]
) -> Array:
    """Return an n × p data set for each (true concentration matrix, generator) in `sources`."""

    def validate_dataset(output: Any) -> Array:
        # Copied, because the function may reuse its array for the next data set.
        return validate_float_array(output, (n, p), "n × p").copy()

    arguments = ((concentration.copy(), n, rng) for concentration, rng in sources)
    return np.array(invoke_for_each(function, arguments, validate_dataset))


def draw_dataset_batch(
    function: FunctionSpec, concentration: Array, n: int, size: int, rngs: list[Generator]
) -> Array:
    """Return data sets of shape (size, n, p) from the function's attribute `batch`."""
    seed_global_generators(function, lambda: rngs[0])
    output = invoke_function(function, concentration.copy(), n, size, rngs, attribute="batch")
    return validate_float_array(output, (size, n, len(concentration)), "size × n × p")


def get_group_covariates(function: FunctionSpec, n: int) -> Covariates | None:
    """Return the groups of the observations, or None if the function defines fewer than two."""
    if not has_attribute(function, "groups"):
        return None
    labels = np.asarray(invoke_function(function, n, attribute="groups"))
    if labels.shape != (n,):
        raise InvalidOutputError(
            f"Its attribute `groups` returned shape {labels.shape}, but one label for each of the "
            f"{n} observations is required."
        )
    group_indices = np.unique(labels, return_inverse=True)[1]
    return Covariates(group_indices, np.empty((n, 0))) if group_indices.any() else None
