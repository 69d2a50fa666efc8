"""The record that each job saves, and whether it still matches the job.

The string keys of a record are a stored format. `docs/audit.md` describes them.
"""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, ClassVar

from ggmstudy.io.files import encode_json, read_json, write_atomically
from ggmstudy.plugins.dependencies import (
    RuntimeDependencies,
    compute_path_checksum,
    decode_dependencies,
    encode_dependencies,
)

RECORD_DIRECTORY = "results/records"
INVALIDATED_KEY = "invalidated"

type Record = dict[str, Any]


@dataclass(frozen=True, eq=False, kw_only=True)
class Job:
    """One execution of a Snakemake rule. `workflow/jobs.py` has a subclass for each rule.

    Attributes:
        rule: The name of the rule.
        name: The value of its wildcard.
        outputs: The paths that it writes, apart from its record.
        inputs: The outputs of other jobs that it reads.
        key: A digest of the settings and code that determine its outputs.
        entry_points: The functions that it runs.
        source_files: The user's files that it reads.
    """

    rule: ClassVar[str]

    name: str
    outputs: list[str]
    inputs: list[str]
    key: str
    entry_points: list[str]
    source_files: list[str] = field(default_factory=list)

    @property
    def record_path(self) -> str:
        return get_record_path(self.rule, self.name)


@dataclass(frozen=True)
class JobResult:
    """What a job computed.

    Attributes:
        contents: The bytes of each output, by path.
        dependencies: The files and libraries that its plug-ins used.
        details: Further entries for its record.
    """

    contents: dict[str, bytes]
    dependencies: RuntimeDependencies = field(default_factory=RuntimeDependencies)
    details: dict[str, Any] = field(default_factory=dict)


def get_record_path(rule: str, name: str) -> str:
    return f"{RECORD_DIRECTORY}/{rule}/{name}.json"


def create_record(job: Job, result: JobResult) -> Record:
    return {
        "rule": job.rule,
        "key": job.key,
        "inputs": {path: compute_path_checksum(path) for path in job.inputs},
        "outputs": {
            path: hashlib.sha256(result.contents[path]).hexdigest() for path in job.outputs
        },
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "code": job.entry_points,
        "used": encode_dependencies(result.dependencies),
        **result.details,
    }


def invalidate_record(job: Job, record: Record) -> None:
    """Make the job stale without removing a file, unless its saved record differs from `record`."""
    if read_json(job.record_path) == record:
        write_atomically(job.record_path, encode_json(record | {INVALIDATED_KEY: True}))


def is_invalidated(job: Job) -> bool:
    record = read_json(job.record_path)
    return isinstance(record, dict) and INVALIDATED_KEY in record


class RecordCache:
    """The records of some jobs. Each is read and validated once, on first use.

    Args:
        jobs: The jobs, with all their ancestors.
        retry_timeouts: Whether a record in which a replicate timed out counts as stale.

    Attributes:
        producers: The job that writes each path.
    """

    def __init__(self, jobs: Iterable[Job], retry_timeouts: bool = False) -> None:
        self._retry_timeouts = retry_timeouts
        self.producers = {path: job for job in jobs for path in job.outputs}
        self._valid_records: dict[Job, Record | None] = {}
        self._has_changed_by_dependencies: dict[str, bool] = {}

    def get_valid_record(self, job: Job) -> Record | None:
        """Return the job's record if rerunning it and its ancestors would reproduce its outputs."""
        if job not in self._valid_records:
            record = read_json(job.record_path)
            is_valid = self.is_matching_record(job, record) and self._has_valid_inputs(job, record)
            self._valid_records[job] = record if is_valid else None
        return self._valid_records[job]

    def is_current(self, job: Job) -> bool:
        """Return True if the job's record is valid and its outputs have the recorded checksums."""
        record = self.get_valid_record(job)
        return record is not None and all(
            compute_path_checksum(path) == record["outputs"].get(path) for path in job.outputs
        )

    def is_matching_record(self, job: Job, record: Any) -> bool:
        """Return True if `record` has the job's key and its runtime dependencies are unchanged."""
        if not isinstance(record, dict) or not record.keys() >= {"inputs", "outputs", "used"}:
            return False
        if INVALIDATED_KEY in record or (self._retry_timeouts and record.get("timed_out")):
            return False
        return record.get("key") == job.key and not self._has_changed(record["used"])

    def _has_changed(self, stored_dependencies: dict[str, Any]) -> bool:
        cache_key = repr(stored_dependencies)  # many shards have the same ones
        if cache_key not in self._has_changed_by_dependencies:
            changes = decode_dependencies(stored_dependencies).find_changes()
            self._has_changed_by_dependencies[cache_key] = any(changes)
        return self._has_changed_by_dependencies[cache_key]

    def _has_valid_inputs(self, job: Job, record: Record) -> bool:
        if record["inputs"].keys() != set(job.inputs):
            return False
        for path in job.inputs:
            input_record = self.get_valid_record(self.producers[path])
            if not input_record or input_record["outputs"].get(path) != record["inputs"].get(path):
                return False
        return True
