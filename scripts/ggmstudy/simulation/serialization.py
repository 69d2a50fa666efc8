"""The stored form of the settings of matrices, shards and replicates.

The string keys here are the format of job records, provenance.json and failure.json. They are
spelled out so that renaming a field cannot change a file that users have stored.
"""

from typing import Any

import numpy as np

from ggmstudy.components.models.interface import MatrixSet
from ggmstudy.components.procedures.interface import Method
from ggmstudy.components.spec import MinSampleSize
from ggmstudy.plugins.function_spec import FunctionSpec
from ggmstudy.simulation.replicates import ReplicateRange, combine_ids, split_ids
from ggmstudy.simulation.shard import Cell, EvaluationSpec, Shard
from ggmstudy.stats.pairs import Array

type JsonObject = dict[str, Any]


def encode_function(function: FunctionSpec) -> JsonObject:
    return {"use": function.entry_point, "params": function.params}


def decode_function(stored: JsonObject) -> FunctionSpec:
    return FunctionSpec(stored["use"], stored["params"])


def encode_matrix_set(matrix_set: MatrixSet) -> JsonObject:
    return {
        "name": matrix_set.name,
        "call": encode_function(matrix_set.function),
        "p": matrix_set.p,
        "count": matrix_set.count,
        "seed": matrix_set.seed,
        "checksum": matrix_set.checksum,
    }


def encode_ids(ids: Array | list[int]) -> list[list[int]]:
    """Return [matrix index, replicate index] for each replicate."""
    return np.transpose(split_ids(np.array(ids, np.int64))).tolist()


def decode_ids(stored: list[list[int]]) -> Array:
    return combine_ids(*np.array(stored, np.int64).reshape(-1, 2).T)


def encode_shard(shard: Shard) -> JsonObject:
    cell = shard.cell
    evaluation = shard.evaluation
    return {
        "name": shard.procedure_name,
        "cell": {
            "matrices_path": cell.matrices_path,
            "matrix_count": cell.matrix_count,
            "segment_size": cell.segment_size,
            "p": cell.p,
            "n": cell.n,
            "distribution": encode_function(cell.distribution),
            "label": cell.distribution_label,
            "has_shortcut": cell.draws_scatter,
            "seed": cell.seed,
        },
        "replicates": {"start": shard.replicates.start, "stop": shard.replicates.stop},
        "batch_size": shard.batch_size,
        "vectorized": shard.is_vectorized,
        "fits": shard.fit_directory,
        "method": {
            "procedure": encode_function(shard.method.procedure),
            "test": encode_function(shard.method.edge_test),
            "timeout": shard.method.timeout,
            "min_n": [[bound.per_variable, bound.offset] for bound in shard.method.min_complete_n],
            "records_errors": shard.method.records_errors,
        },
        "scoring": {
            "levels": evaluation.alphas,
            "curves": evaluation.has_curves,
            "edges": evaluation.edge_matrix_count,
            "losses": evaluation.losses,
            "measures": [encode_function(measure) for measure in evaluation.measures],
            "scores": evaluation.needs_scores,
            "timed": evaluation.is_timed,
        },
    }


def decode_shard(stored: JsonObject) -> Shard:
    """Invert `encode_shard`. A malformed object raises KeyError, TypeError or ValueError."""
    cell = stored["cell"]
    replicates = stored["replicates"]
    method = stored["method"]
    evaluation = stored["scoring"]
    losses = None
    if evaluation["losses"] is not None:
        false_edge_losses, missed_edge_losses = evaluation["losses"]
        losses = tuple(false_edge_losses), tuple(missed_edge_losses)
    return Shard(
        procedure_name=stored["name"],
        cell=Cell(
            matrices_path=cell["matrices_path"],
            matrix_count=cell["matrix_count"],
            segment_size=cell["segment_size"],
            p=cell["p"],
            n=cell["n"],
            distribution=decode_function(cell["distribution"]),
            distribution_label=cell["label"],
            draws_scatter=cell["has_shortcut"],
            seed=cell["seed"],
        ),
        replicates=ReplicateRange(
            start=replicates["start"], stop=replicates["stop"], matrix_count=cell["matrix_count"]
        ),
        batch_size=stored["batch_size"],
        is_vectorized=stored["vectorized"],
        fit_directory=stored["fits"],
        method=Method(
            procedure=decode_function(method["procedure"]),
            edge_test=decode_function(method["test"]),
            timeout=method["timeout"],
            min_complete_n=tuple(MinSampleSize(*bound) for bound in method["min_n"]),
            records_errors=method["records_errors"],
        ),
        evaluation=EvaluationSpec(
            alphas=tuple(evaluation["levels"]),
            has_curves=evaluation["curves"],
            edge_matrix_count=evaluation["edges"],
            losses=losses,
            measures=tuple(decode_function(measure) for measure in evaluation["measures"]),
            needs_scores=evaluation["scores"],
            is_timed=evaluation["timed"],
        ),
    )
