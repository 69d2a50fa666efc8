"""Read the losses of false and missed edges, as a config or a command line gives them."""

from numbers import Real
from pathlib import Path

import numpy as np

from ggmstudy.errors import StudyError
from ggmstudy.io.cells import is_number, normalize_number
from ggmstudy.io.matrix import read_matrix, symmetrize_matrix
from ggmstudy.stats.pairs import Array, count_pairs, to_pairs

type Loss = float | list[float] | str | Path | Array


def read_loss(loss: Loss, p: int, variable_names: list[str] | None = None) -> Array:
    """Return positive losses of shape (1,) or (pair_count,).

    Args:
        loss: A number, a list that is recycled over the pairs, a p × p matrix, or its file.
        p: The number of variables.
        variable_names: The variables, to which a matrix with names is matched by name.
    """
    if isinstance(loss, Real) or (isinstance(loss, str) and is_number(loss)):
        values = np.array([normalize_number(str(loss), ".") or 0], dtype=float)
    elif isinstance(loss, list) and np.ndim(loss) == 1:
        values = np.resize(np.array(loss, dtype=float), count_pairs(p))
    else:
        values = to_pairs(_read_loss_matrix(loss, p, variable_names))
    if not (np.isfinite(values) & (values > 0)).all():
        raise StudyError("losses: Every loss must be a finite number above 0.")
    return values


def _read_loss_matrix(loss: Loss, p: int, variable_names: list[str] | None) -> Array:
    if isinstance(loss, str | Path):
        column_names, matrix = read_matrix(Path(loss))
    else:
        column_names = [str(name) for name in getattr(loss, "columns", [])]
        matrix = np.array(loss, dtype=float)
    if variable_names and column_names:
        missing_names = [name for name in variable_names if name not in column_names]
        if not missing_names:
            order = [column_names.index(name) for name in variable_names]
            matrix = matrix[np.ix_(order, order)]
        elif not all(name.isdigit() for name in column_names):  # numbered columns go by position
            raise StudyError(f"losses: The matrix has no column {missing_names[0]!r}.")
    if matrix.shape != (p, p):
        raise StudyError(f"losses: A matrix must be {p} × {p}, but its shape is {matrix.shape}.")
    return symmetrize_matrix(matrix, "losses: A matrix")
