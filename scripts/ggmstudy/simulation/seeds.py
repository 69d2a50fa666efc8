"""How every seed and random stream derives from the master seed.

The strings and numbers in this module, and the config's names of kinds and parameters, are hashed
into the seeds. Changing any of them changes the results, so a test pins their values.
"""

from enum import IntEnum
from typing import Any

from ggmstudy.hashing import derive_seed
from ggmstudy.stats.pairs import Array


class Stream(IntEnum):
    """The independent random streams of a cell. The value is the first part of a spawn key."""

    NORMALS = 0  # a distribution's first generator, for each matrix and block
    SCALES = 1  # its second generator
    OBSERVATIONS = 2  # for each matrix and replicate
    PROCEDURE = 3  # for each matrix and replicate
    MEASURE = 4  # for each matrix and replicate


def derive_random_model_seed(
    master_seed: int, kind: str, p: int, params: dict[str, Any], edge_count: int | None
) -> int:
    """Return the seed of a random model. `edge_count`, if it is given, replaces the param `q`."""
    settings = {"p": p, **params}
    if edge_count is not None:
        del settings["q"]
        settings["edges"] = edge_count
    return derive_seed(master_seed, kind, settings)


def derive_fixed_model_seed(master_seed: int, matrices: Array) -> int:
    """Return the seed of a deterministic model. It does not depend on how its files are saved."""
    return derive_seed(master_seed, matrices[0].tolist())


def derive_cell_seed(
    model_seed: int, n: int, distribution_kind: str, params: dict[str, Any]
) -> int:
    """Return the seed of the samples of size `n` from one model and distribution."""
    return derive_seed(model_seed, n, {"kind": distribution_kind, **params})
