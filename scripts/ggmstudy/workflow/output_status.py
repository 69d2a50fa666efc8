"""Find which outputs on disk are valid for the current config, and remove the stale ones."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from ggmstudy.config.loader import load_config
from ggmstudy.config.schema import Config
from ggmstudy.errors import StudyError
from ggmstudy.io.files import read_json
from ggmstudy.provenance.index import FORMAT_VERSION, INDEX_PATH, Provenance, build_artifacts
from ggmstudy.provenance.records import RECORD_DIRECTORY, Record, RecordCache
from ggmstudy.workflow.dag import Dag, build_dag
from ggmstudy.workflow.jobs import (
    AllocationJob,
    MatricesJob,
    ProvenanceJob,
    ShardJob,
    StudyJob,
    SummaryJob,
)


@dataclass(frozen=True)
class Invocation:
    """What a run's command line adds to config.yaml: `--configfile` and `--config`."""

    config_files: list[str] = field(default_factory=list)
    overrides: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_index(cls, provenance: Provenance) -> Invocation:
        return cls(provenance["config_files"], provenance["overrides"])

    def load_config(self) -> Config:
        return load_config(self.config_files, self.overrides)

    def iter_full_dags(self) -> Iterator[Dag]:
        """Yield the DAG of all experiments: as invoked, without `--config`, and without either."""
        overrides = {key: value for key, value in self.overrides.items() if key != "only"}
        invocations = [
            Invocation(self.config_files, overrides),
            Invocation(self.config_files),
            Invocation(),
        ]
        seen_configs: list[Config] = []
        for invocation in invocations:
            with suppress(StudyError):
                config = invocation.load_config()
                if config not in seen_configs:
                    seen_configs.append(config)
                    yield build_dag(config, include_all=True)


@dataclass(frozen=True)
class OutputStatus:
    """The state of the results directory at one moment.

    Attributes:
        dags: The run's DAG, followed by any others that were consulted.
        valid_records: The record of each job that is valid.
        stale_record_paths: The other records, apart from those of matrices and shards.
    """

    invocation: Invocation
    dags: list[Dag]
    valid_records: dict[StudyJob, Record]
    stale_record_paths: list[str]

    @property
    def valid_outputs(self) -> set[str]:
        return {path for job in self.valid_records for path in job.outputs}

    def build_provenance(self, environment: dict[str, Any]) -> Provenance:
        """Return the contents of provenance.json. `docs/audit.md` describes its keys."""
        config = self.dags[0].planner.config
        libraries = dict(environment["libraries"])
        for record in self.valid_records.values():
            libraries |= record["used"]["libraries"]
        code = {
            entry_point: {"files": fingerprint.files, "libraries": fingerprint.libraries}
            for dag in reversed(self.dags)
            for entry_point, fingerprint in dag.planner.fingerprints.items()
        }
        experiments = [job.experiment for job in self.valid_records if isinstance(job, SummaryJob)]
        return {
            "format_version": FORMAT_VERSION,
            "config": config.model_dump(exclude_none=True),
            "config_files": self.invocation.config_files,
            "overrides": self.invocation.overrides,
            "seed": config.seed,
            **environment,
            "libraries": libraries,
            "code": code,
            "experiments": {experiment.name: list(experiment.shards) for experiment in experiments},
            "artifacts": build_artifacts(self.valid_records.values()),
        }


def scan_outputs(dag: Dag, invocation: Invocation) -> OutputStatus:
    """Return the records that are valid for this run, or else for the config without its options.

    A run with `--config only=...` thus keeps the figures of the experiments that it leaves out.
    """
    valid_records: dict[StudyJob, Record] = {}
    valid_paths: set[str] = set()

    def add_valid_jobs(jobs: Iterable[StudyJob], source_dag: Dag, records: RecordCache) -> None:
        for job in jobs:
            if job.record_path in valid_paths or isinstance(job, ProvenanceJob):
                continue
            if record := records.get_valid_record(job):
                valid_records[job] = record
                valid_paths.add(job.record_path)
                input_jobs = (source_dag.producers[path] for path in job.inputs)
                add_valid_jobs(input_jobs, source_dag, records)

    def list_other_records() -> list[str]:
        saved_paths = {path.as_posix() for path in Path(RECORD_DIRECTORY).glob("*/*.json")}
        return sorted(saved_paths - valid_paths - {dag.producers[INDEX_PATH].record_path})

    add_valid_jobs(dag.jobs.values(), dag, RecordCache(dag.jobs.values()))
    dags = [dag]
    other_paths = set(list_other_records())
    if other_paths and invocation != Invocation():
        for full_dag in invocation.iter_full_dags():
            dags.append(full_dag)
            candidates = (job for job in full_dag.jobs.values() if job.record_path in other_paths)
            add_valid_jobs(candidates, full_dag, RecordCache(full_dag.jobs.values()))
    return OutputStatus(invocation, dags, valid_records, list_other_records())


def remove_stale_outputs(status: OutputStatus, previous_index: Provenance | None) -> list[str]:
    """Remove the stale tables, figures and report, and return their paths.

    Matrices and shards are kept, because an earlier config may be restored.
    """
    previous_artifacts = previous_index["artifacts"] if previous_index else {}
    paths = {
        path
        for path, artifact in previous_artifacts.items()
        if artifact["rule"] not in (MatricesJob.rule, ShardJob.rule, AllocationJob.rule)
    }
    for record_path in status.stale_record_paths:
        record = read_json(record_path)
        if isinstance(record, dict):
            paths.update(record.get("outputs", []))
    stale_paths = sorted(
        path
        for path in paths - status.valid_outputs
        if _is_in_results(path) and Path(path).is_file()
    )
    for path in [*stale_paths, *status.stale_record_paths]:
        Path(path).unlink(missing_ok=True)
        if path.startswith("results/experiments/"):
            with suppress(OSError):  # the directory is not empty yet
                Path(path).parent.rmdir()
    return stale_paths


def _is_in_results(path: str) -> bool:
    """Decide from the path's text, because any directory on it may be a symbolic link."""
    parts = PurePosixPath(path).parts
    return parts[:1] == ("results",) and ".." not in parts
