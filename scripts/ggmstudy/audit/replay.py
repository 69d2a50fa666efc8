"""`ggmstudy replay`: rerun the replicates on which a component failed, in this process."""

import csv
from dataclasses import replace
from itertools import islice
from pathlib import Path

from ggmstudy.errors import InvalidOutputError, StudyError
from ggmstudy.io.files import read_json
from ggmstudy.provenance.migration import migrate_failure
from ggmstudy.simulation.failures import ComponentError
from ggmstudy.simulation.sampling import iter_batches
from ggmstudy.simulation.serialization import decode_ids, decode_shard
from ggmstudy.simulation.shard import Shard
from ggmstudy.simulation.shard_tasks import simulate_shards
from ggmstudy.stats.pairs import Array


def replay_failure(path: Path, row_number: int | None = None) -> str:
    """Rerun a failure without its timeout, and return a message unless it raises an exception.

    An exception from the component propagates, so that the user sees its traceback.

    Args:
        path: A failure.json, or a failures.csv.
        row_number: The row of failures.csv, from 1.
    """
    if path.suffix.lower() == ".csv":
        shard, ids = _read_failure_row(path, row_number)
    elif row_number is None:
        shard, ids = _read_failure_record(path)
    else:
        raise StudyError(f"--row applies only to a failures.csv, not to {path}. Remove it.")
    method = replace(shard.method, timeout=None, records_errors=False)
    shard = replace(shard, method=method, fit_directory=None)
    try:
        (result,) = simulate_shards([shard], list(iter_batches(shard.cell, ids, shard.batch_size)))
    except ComponentError as error:
        if isinstance(error.__cause__, InvalidOutputError):
            r_traceback = getattr(error.__cause__, "__notes__", [])
            raise StudyError("\n".join([f"{error.call} failed: {error}", *r_traceback])) from None
        raise error.__cause__ or error from None
    if messages := result.resolve_output().failure_messages:
        return f"{shard.procedure_name} raised no exception, but failed: {min(messages.values())}"
    return f"{shard.procedure_name} ran these replicates without an error."


def _read_failure_record(path: Path) -> tuple[Shard, Array]:
    try:
        failure = read_json(path)
        migrate_failure(failure)
        return decode_shard(failure["shard"]), decode_ids(failure["replicates"])
    except KeyError, TypeError, ValueError:
        raise StudyError(
            f"{path} is not the record of a failure. A failed run prints the path of one."
        ) from None


def _read_failure_row(path: Path, row_number: int | None) -> tuple[Shard, Array]:
    if row_number is None or row_number < 1:
        raise StudyError(f"Choose a failure of {path} with --row. The first is --row 1.")
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            row = next(islice(csv.DictReader(file), row_number - 1, None), None)
        if row is not None:
            ids = decode_ids([[int(row["matrix"]), int(row["replicate"])]])
            record = read_json(f"{row['shard']}.json")
    except KeyError, TypeError, ValueError, csv.Error:
        raise StudyError(f"{path} is not a failures.csv as the study wrote it.") from None
    if row is None:
        raise StudyError(f"{path} has fewer than {row_number:,} failures.")
    if record is None:
        raise StudyError(f"The record of {row['shard']} is missing. Run the study here first.")
    return decode_shard(record["settings"]), ids
