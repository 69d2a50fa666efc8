"""Call a model's function, and validate the concentration matrices that it returns."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ggmstudy.components.validation import validate_float_array
from ggmstudy.errors import InvalidOutputError, StudyError
from ggmstudy.hashing import create_rng
from ggmstudy.plugins.dependencies import RuntimeDependencies
from ggmstudy.plugins.function_spec import FunctionSpec
from ggmstudy.plugins.heartbeat import write_heartbeat
from ggmstudy.plugins.loader import (
    describe_exception,
    get_runtime_dependencies,
    invoke_for_each,
    invoke_function,
    require_deterministic,
)
from ggmstudy.stats.pairs import Array, count_pairs, scale_to_unit_diagonal

# Above this, double precision does not keep a zero partial correlation near zero.
MAX_CONDITION_NUMBER = 1e11
# A smaller partial correlation is rounding error, such as inverting a covariance matrix leaves.
ZERO_TOLERANCE = 1e-8
SYMMETRY_TOLERANCE = 100 * ZERO_TOLERANCE
MIN_EIGENVALUE = 0.1  # of the built-in models that choose their smallest eigenvalue


@dataclass(frozen=True, kw_only=True)
class MatrixSet:
    """The settings that determine a model's true concentration matrices.

    Attributes:
        name: The name of the model.
        function: The model's function and params.
        p: The number of variables.
        count: The number of matrices.
        seed: The seed from which each matrix gets its own random stream. It is None for a
            deterministic model, whose function returns all the matrices in one call.
        checksum: The checksum of a deterministic model's values.
    """

    name: str
    function: FunctionSpec
    p: int
    count: int
    seed: int | None
    checksum: str | None = None


def draw_matrix_set(matrix_set: MatrixSet, indices: range) -> tuple[Array, RuntimeDependencies]:
    """Return the matrices at `indices`, and the files and libraries that drawing them used.

    The result has shape (len(indices), p, p). A matrix does not depend on `matrix_set.count`.
    """
    function, seed = matrix_set.function, matrix_set.seed
    if seed is None:
        matrices = load_fixed_matrices(function, matrix_set.p)
        if compute_matrix_checksum(matrices) != matrix_set.checksum:
            raise StudyError(
                f"Model {matrix_set.name} changed during the run. Run the command again."
            )
        return matrices[indices.start : indices.stop], RuntimeDependencies()

    current_index = indices.start

    def iter_rngs(matrix_indices: range) -> Iterator[np.random.Generator]:
        nonlocal current_index
        for current_index in matrix_indices:
            write_heartbeat(f"Model {matrix_set.name}")
            yield create_rng(seed, current_index)

    try:
        matrices = draw_matrices(function, matrix_set.p, iter_rngs(indices))
        require_deterministic(
            function, lambda: [draw_matrices(function, matrix_set.p, iter_rngs(indices[-1:]))]
        )
    except (Exception, SystemExit) as error:
        raise StudyError(
            f"Model {matrix_set.name} failed on matrix {current_index}: {describe_exception(error)}"
        ) from error
    return matrices, get_runtime_dependencies([function])


def draw_matrices(function: FunctionSpec, p: int, rngs: Iterable[np.random.Generator]) -> Array:
    """Return one validated p × p matrix for each generator."""
    arguments = ((p, rng) for rng in rngs)
    return np.array(
        invoke_for_each(function, arguments, lambda output: validate_concentration(output, p))
    )


def load_fixed_matrices(function: FunctionSpec, p: int | None) -> Array:
    """Return the validated matrices of a deterministic model, of shape (matrix_count, p, p).

    `p` is None if the model has a fixed size. The function gets None in place of a generator.
    """
    outputs = np.array(invoke_function(function, p, None), ndmin=3)
    matrices = np.array([validate_concentration(output, p or len(output)) for output in outputs])
    return matrices + 0.0  # turns -0.0 into 0.0, which has other bytes


def compute_matrix_checksum(matrices: Array) -> str:
    return hashlib.sha256(matrices.tobytes()).hexdigest()


def validate_concentration(output: Any, p: int) -> Array:
    """Return `output` as an exactly symmetric p × p matrix, with exact zeros at its non-edges.

    Raises:
        InvalidOutputError: If it is not symmetric, positive definite and well conditioned.
    """
    matrix = validate_float_array(output, (p, p), "p × p")
    if np.isnan(matrix).any():
        raise InvalidOutputError("The concentration matrix contains NaN.")
    if matrix.diagonal().min() > 0:
        scaled = scale_to_unit_diagonal(matrix)
        if np.abs(scaled - scaled.T).max() > SYMMETRY_TOLERANCE:
            raise InvalidOutputError("The concentration matrix is not symmetric.")
        if is_well_conditioned(scaled):
            is_zero = np.abs(scaled + scaled.T) < 2 * ZERO_TOLERANCE
            return np.where(is_zero, 0, (matrix + matrix.T) / 2)
    raise InvalidOutputError(
        "The concentration matrix is not positive definite: its smallest eigenvalue is "
        f"{np.linalg.eigvalsh(matrix)[0]:.3g}. Check the signs, or increase the diagonal."
    )


def is_well_conditioned(matrix: Array) -> bool:
    eigenvalues = np.linalg.eigvalsh(matrix)
    return bool(eigenvalues[0] * MAX_CONDITION_NUMBER > eigenvalues[-1])


def compute_edge_count(p: int, q: float) -> int:
    """Return the number of edges whose density is closest to `q`."""
    return round(q * count_pairs(p))
