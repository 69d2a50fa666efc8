"""True concentration matrices that are read from a file or from a directory of files."""

import re
from pathlib import Path

import numpy as np
from numpy.random import Generator

from ggmstudy.components.models.interface import validate_concentration
from ggmstudy.errors import StudyError
from ggmstudy.io.matrix import read_matrix
from ggmstudy.stats.pairs import Array, scale_to_unit_diagonal, to_pairs

MATRIX_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
IGNORED_PREFIXES = (".", "~$")  # hidden files, and the lock files of spreadsheet programs
# Iterative samplers and fits leave up to about 1e-7 where the matrix should be zero.
DEFAULT_THRESHOLD = 1e-6
# No sample within the limits could detect a smaller partial correlation. A few occur by chance in
# a dense random matrix, but many suggest residue from a looser convergence tolerance.
UNDETECTABLE_CORRELATION = 1e-4
MAX_UNDETECTABLE_FRACTION = 0.05
MAX_UNDETECTABLE_COUNT = 2


def read_matrix_files(
    p: int | None, rng: Generator | None, path: str, threshold: float | None = None
) -> Array:
    """Read and validate the matrices at `path`. `p` and `rng` are not used.

    Partial correlations below `threshold` in absolute value are set to zero. See `_remove_residue`
    for the default.

    Returns:
        Concentration matrices of shape (file_count, p, p), in the order of `list_matrix_files`.

    Raises:
        StudyError: If a matrix is invalid, or the matrices differ in size.
    """
    files = list_matrix_files(path)
    matrices: list[Array] = []
    for file in files:
        _, matrix = read_matrix(file)
        if matrices and len(matrix) != len(matrices[0]):
            raise StudyError(
                f"{file} has {len(matrix)} variables, but {files[0]} has {len(matrices[0])}. "
                "Use a separate directory for each matrix size."
            )
        try:
            matrices.append(_remove_residue(validate_concentration(matrix, len(matrix)), threshold))
        except StudyError as error:
            raise StudyError(f"{file}: {error}") from None
    return np.array(matrices)


def list_matrix_files(path: str) -> list[Path]:
    """Return `path` itself, or the matrix files in that directory in natural order (k2, k10).

    Raises:
        StudyError: If the directory contains no matrix file.
    """
    if not Path(path).is_dir():
        return [Path(path)]
    files = [
        file
        for file in sorted(Path(path).iterdir())
        if file.suffix.lower() in MATRIX_SUFFIXES and not file.name.startswith(IGNORED_PREFIXES)
    ]
    if not files:
        raise StudyError(
            f"The directory {path} contains no file that ends in {', '.join(MATRIX_SUFFIXES)}."
        )
    return sorted(files, key=_get_natural_sort_key)


def _remove_residue(matrix: Array, threshold: float | None) -> Array:
    """Set the entries to zero whose partial correlations are below `threshold`.

    Raises:
        StudyError: If `threshold` is None, and DEFAULT_THRESHOLD leaves many tiny entries.
    """
    magnitudes = np.abs(scale_to_unit_diagonal(matrix))
    is_edge = magnitudes >= (DEFAULT_THRESHOLD if threshold is None else threshold)
    edge_magnitudes = to_pairs(magnitudes)[to_pairs(is_edge)]
    tiny_magnitudes = edge_magnitudes[edge_magnitudes < UNDETECTABLE_CORRELATION]
    max_count = max(MAX_UNDETECTABLE_COUNT, MAX_UNDETECTABLE_FRACTION * len(edge_magnitudes))
    if threshold is None and len(tiny_magnitudes) > max_count:
        raise StudyError(
            f"{len(tiny_magnitudes)} of its {len(edge_magnitudes)} non-zero partial correlations "
            f"are at most {tiny_magnitudes.max():.1e}, so they may be numerical residue. "
            "In the model, set `threshold` to the size below which an entry is zero, or set "
            "`threshold: 0` to count them all as edges."
        )
    return np.where(is_edge, matrix, 0)


def _get_natural_sort_key(file: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits.group().zfill(20), file.name)
