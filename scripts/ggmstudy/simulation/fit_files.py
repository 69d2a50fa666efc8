"""The format of a file of stored fits, which `results/README.md` describes.

It is a NumPy archive. Its member `header` is JSON, and describes the parts: each is one `Fits`,
whose arrays are named "<index of the part>/<name>".
"""

import hashlib
import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ggmstudy.components.procedures.interface import OutputKind, ProcedureResult
from ggmstudy.io.files import decode_json, encode_json
from ggmstudy.plugins.dependencies import (
    RuntimeDependencies,
    decode_dependencies,
    encode_dependencies,
)
from ggmstudy.simulation.fits import Fits, Outcome
from ggmstudy.simulation.replicates import split_ids
from ggmstudy.simulation.shard import Shard
from ggmstudy.stats.pairs import Array, count_pairs

MATRIX_DIGEST_BYTES = 8
# The most common value of each output, which is not stored.
_DEFAULT_VALUES = {"p_values": 1.0, "scores": 0.0, "weights": 0.0}


@dataclass(frozen=True, kw_only=True)
class FitIndex:
    """What decides whether the fits in one file can be used. Each array has a row for each fit.

    Attributes:
        dependencies: The files and libraries that the plug-ins used.
        segment_size: That of the cell, which affects the samples after the first segment.
        timeout: The time limit under which the fits ran.
        outcomes: The values of `Outcome`.
        matrix_digests: The result of `compute_matrix_digests`.
    """

    dependencies: RuntimeDependencies
    segment_size: int
    timeout: float | None
    ids: Array
    seconds: Array
    outcomes: Array
    has_skipped_scores: Array
    matrix_digests: Array


def compute_matrix_digests(matrices: Array, ids: Array) -> Array:
    """Return a digest of each replicate's true matrix, as an unsigned integer."""
    matrix_indices, inverse = np.unique(split_ids(ids)[0], return_inverse=True)
    digests = b"".join(
        hashlib.blake2b(matrices[index].tobytes(), digest_size=MATRIX_DIGEST_BYTES).digest()
        for index in matrix_indices
    )
    return np.frombuffer(digests, "<u8")[inverse]


def encode_fit_file(
    shard: Shard,
    matrices: Array,
    parts: list[Fits],
    null_output_kind: OutputKind,
    dependencies: RuntimeDependencies,
) -> bytes:
    """Return the contents of a file.

    Args:
        shard: The shard for which the fits were made.
        matrices: The true matrices of its cell.
        parts: The fits.
        null_output_kind: What the procedure returned on independent variables, if that was needed
            to tell p-values from a selection.
        dependencies: The files and libraries that the plug-ins used.
    """
    header = {
        "used": encode_dependencies(dependencies),
        "segment_size": shard.cell.segment_size,
        "timeout": shard.method.timeout,
        "p": shard.cell.p,
        "null_output_kind": null_output_kind.value,
        "parts": [_describe_part(fits) for fits in parts],
    }
    arrays: dict[str, Any] = {"header": np.frombuffer(encode_json(header), np.uint8)}
    for index, fits in enumerate(parts):
        failed = fits.result.failed
        part_arrays = {
            "ids": fits.ids,
            "seconds": fits.seconds,
            "matrix_digests": compute_matrix_digests(matrices, fits.ids),
        }
        for name, values in fits.result.outputs.items():
            is_stored = (values != _DEFAULT_VALUES.get(name, False)) & ~failed[:, None]
            part_arrays[f"{name}_mask"] = np.packbits(is_stored, axis=1)
            if name in _DEFAULT_VALUES:
                part_arrays[name] = values[is_stored]
        arrays |= {f"{index}/{name}": array for name, array in part_arrays.items()}
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


def read_fit_index(source: Path | BinaryIO) -> FitIndex:
    """Read the small arrays of a file. A corrupt file may raise any exception."""
    with np.load(source) as file:
        header = decode_json(file["header"].tobytes())
        parts = header["parts"]
        arrays = {
            name: np.concatenate([file[f"{index}/{name}"] for index in range(len(parts))])
            for name in ("ids", "seconds", "matrix_digests")
        }
    sizes = [part["size"] for part in parts]
    return FitIndex(
        dependencies=decode_dependencies(header["used"]),
        segment_size=header["segment_size"],
        timeout=header["timeout"],
        outcomes=np.repeat([part["outcome"] for part in parts], sizes),
        has_skipped_scores=np.repeat([part["has_skipped_scores"] for part in parts], sizes),
        **arrays,
    )


def read_fits(path: str) -> tuple[list[Fits], OutputKind]:
    """Return the parts of a file, and its `null_output_kind`."""
    with np.load(path) as file:
        header = decode_json(file["header"].tobytes())
        parts = [
            _decode_part(file, f"{index}/", part, count_pairs(header["p"]))
            for index, part in enumerate(header["parts"])
        ]
    return parts, OutputKind(header["null_output_kind"])


def _describe_part(fits: Fits) -> dict[str, Any]:
    result = fits.result
    return {
        "size": len(fits.ids),
        "outcome": fits.outcome.value,
        "outputs": list(result.outputs),
        "output_kind": result.output_kind.value,
        "uses_edge_test": result.uses_edge_test,
        "has_skipped_scores": result.has_skipped_scores,
        "failures": result.failure_messages,
    }


def _decode_part(file: Any, prefix: str, part: dict[str, Any], pair_count: int) -> Fits:
    outputs: dict[str, Any] = {}
    for name in part["outputs"]:
        mask = np.unpackbits(file[f"{prefix}{name}_mask"], axis=1, count=pair_count).view(bool)
        if name in _DEFAULT_VALUES:
            outputs[name] = np.full(mask.shape, _DEFAULT_VALUES[name])
            outputs[name][mask] = file[prefix + name]
        else:
            outputs[name] = mask
    messages = {int(index): message for index, message in part["failures"].items()}
    failed = np.zeros(part["size"], dtype=bool)
    failed[list(messages)] = True
    result = ProcedureResult(
        failed=failed,
        failure_messages=messages,
        output_kind=OutputKind(part["output_kind"]),
        uses_edge_test=part["uses_edge_test"],
        has_skipped_scores=part["has_skipped_scores"],
        **outputs,
    )
    return Fits(
        ids=file[f"{prefix}ids"],
        result=result,
        seconds=file[f"{prefix}seconds"],
        outcome=Outcome(part["outcome"]),
    )
