"""Run jobs, and save their outputs and records.

Each shard is a Snakemake job, but drawing a cell's samples once for each shard would waste most of
the time. The first job of a shard group therefore computes all the group's scheduled shards, and
saves them with the suffix `.ready`. Each job then renames its own files.
"""

import threading
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Any

from ggmstudy.errors import StudyError
from ggmstudy.io.files import compute_file_checksum, encode_json, read_json, write_atomically
from ggmstudy.plugins.dependencies import RuntimeDependencies, compute_path_checksum
from ggmstudy.provenance.environment import describe_platform
from ggmstudy.provenance.index import INDEX_PATH, Provenance
from ggmstudy.provenance.records import JobResult, RecordCache, create_record
from ggmstudy.simulation.failures import ComponentError
from ggmstudy.simulation.planner import list_shard_entry_points
from ggmstudy.simulation.serialization import encode_ids, encode_shard
from ggmstudy.simulation.shard import Shard
from ggmstudy.workflow.dag import Dag
from ggmstudy.workflow.fit_store import FitStore
from ggmstudy.workflow.jobs import ProvenanceJob, ShardJob, StudyJob
from ggmstudy.workflow.output_status import Invocation, OutputStatus, scan_outputs
from ggmstudy.workflow.progress import FitProgress
from ggmstudy.workflow.shard_groups import ShardComputer, count_shards_within_memory, get_group_key
from ggmstudy.workflow.worker_pool import WorkerDiedError, WorkerPool

DESCRIBE_ENVIRONMENT = "ggmstudy.provenance.environment:describe_environment"
FAILURE_PATH = "results/failure.json"
READY_SUFFIX = ".ready"


class Runner:
    """Runs the jobs of one Snakemake process, from any number of threads. It is their JobContext.

    Args:
        dag: All jobs of the study.
        invocation: The run's config options.
        workers: The pool that computes the outputs.

    Attributes:
        fit_store: The stored fits.
        progress: The count of fitted replicates.
    """

    def __init__(self, dag: Dag, invocation: Invocation, workers: WorkerPool) -> None:
        config = dag.planner.config
        self.workers = workers
        self.fit_store = FitStore(config.max_fit_gigabytes, config.retry_timeouts)
        self.progress = FitProgress(workers.core_count)
        self._shard_computer = ShardComputer(
            workers, self.fit_store, self.progress, self._require_unchanged_fit_inputs
        )
        self._dag = dag
        self._invocation = invocation
        self._group_locks: dict[str, threading.Lock] = {}
        self._pending_shards: dict[str, list[ShardJob]] = defaultdict(list)
        self._finished_jobs: list[StudyJob] = []
        # The latest scan and the latest written index, by the number of jobs finished before it.
        self._statuses: dict[int, OutputStatus] = {}
        self._indexed_count: int | None = None

    def schedule_jobs(self, jobs: Iterable[StudyJob]) -> None:
        """Announce jobs that this process is going to run, so that shards can share their draws."""
        for job in jobs:
            if isinstance(job, ShardJob):
                group_key = get_group_key(job.shard)
                with self._group_locks.setdefault(group_key, threading.Lock()):
                    self._pending_shards[group_key].append(job)

    def run_job(self, job: StudyJob) -> None:
        """Compute and save the job's outputs and its record."""
        finished_count = len(self._finished_jobs)
        if isinstance(job, ShardJob):
            self._run_shard_job(job)
            self.progress.finish_shard(job.shard)
        else:
            self._save_results({job: self._compute_result(job)})
        if isinstance(job, ProvenanceJob):
            self._indexed_count = finished_count
        else:
            self._finished_jobs.append(job)

    def finish_run(self) -> OutputStatus:
        """Rewrite provenance.json if it lacks any finished job, and return the final status."""
        if self._indexed_count != len(self._finished_jobs):
            self.run_job(self._dag.producers[INDEX_PATH])
        return self._get_status()

    def get_environment(self) -> dict[str, Any]:
        return self.workers.submit_task(DESCRIBE_ENVIRONMENT, ()).result()

    def build_provenance(self, environment: dict[str, Any]) -> Provenance:
        return self._get_status().build_provenance(environment)

    def _get_status(self) -> OutputStatus:
        """Scan the outputs, unless no job has finished since the previous scan began."""
        finished_count = len(self._finished_jobs)
        status = self._statuses.get(finished_count)
        if status is None:
            status = scan_outputs(self._dag, self._invocation)
            self._statuses = {finished_count: status}
        return status

    def _compute_result(self, job: StudyJob) -> JobResult:
        try:
            return job.compute_result(self)
        except WorkerDiedError as error:
            subject = error.last_heartbeat or job.outputs[0]
            raise StudyError(f"{subject}: {error} Run the same command again.") from None

    def _run_shard_job(self, job: ShardJob) -> None:
        group_key = get_group_key(job.shard)
        with self._group_locks.setdefault(group_key, threading.Lock()):
            other_jobs = [other for other in self._pending_shards[group_key] if other is not job]
            self._pending_shards[group_key] = other_jobs
            if not _is_ready(job):
                uncomputed_jobs = [other for other in other_jobs if not _is_ready(other)]
                self._save_results(self._compute_group(job, uncomputed_jobs), READY_SUFFIX)
            for path in (job.path, job.record_path):
                Path(path + READY_SUFFIX).replace(path)

    def _compute_group(
        self, job: ShardJob, other_jobs: list[ShardJob]
    ) -> dict[StudyJob, JobResult]:
        """Compute `job`, and as many of `other_jobs` as fit in memory and do not fail."""
        group = [job, *other_jobs]
        group = group[: count_shards_within_memory(member.shard for member in group)]
        try:
            results = self._shard_computer.compute_group(
                {member.path: member.shard for member in group}
            )
        except WorkerDiedError as error:
            raise StudyError(f"{error} Finished shards are kept. Run the command again.") from None
        except ComponentError as error:
            # A worker that runs several built-ins dies of an outside cause, which may recur.
            if error.is_caused_by(job.shard) or isinstance(error.__cause__, WorkerDiedError):
                failed_job = next(member for member in group if error.is_caused_by(member.shard))
                raise StudyError(_record_failure(error, failed_job)) from error
            # The failing shard's own job will raise the same error, and report it.
            other_jobs = [other for other in other_jobs if not error.is_caused_by(other.shard)]
            return self._compute_group(job, other_jobs)
        # A cluster can compute each shard on a different machine.
        platform = {"made_on": describe_platform()}
        return {
            member: replace(results[member.path], details=results[member.path].details | platform)
            for member in group
        }

    def _save_results(self, results: dict[StudyJob, JobResult], suffix: str = "") -> None:
        self._require_unchanged_inputs(
            {entry_point for job in results for entry_point in job.entry_points},
            reduce(or_, (result.dependencies for result in results.values())),
        )
        for job, result in results.items():
            record = encode_json(create_record(job, result))
            for path, content in result.contents.items():
                write_atomically(path + suffix, content)
            write_atomically(job.record_path + suffix, record)

    def _require_unchanged_fit_inputs(
        self, shard: Shard, dependencies: RuntimeDependencies
    ) -> None:
        self._require_unchanged_inputs(list_shard_entry_points(shard), dependencies)

    def _require_unchanged_inputs(
        self, entry_points: Iterable[str], dependencies: RuntimeDependencies
    ) -> None:
        """Refuse to save results from edited code under the key of the code as it was planned."""
        planned_checksums: dict[Path, str] = {}
        for entry_point in entry_points:
            planned_checksums |= self._dag.planner.fingerprints[entry_point].paths
        changes = [
            str(path)
            for path, checksum in planned_checksums.items()
            if compute_file_checksum(path) != checksum
        ]
        changes += dependencies.find_changes()
        if changes:
            raise StudyError(f"{changes[0]} changed during the run. Run the command again.")


def _is_ready(job: ShardJob) -> bool:
    """Return True if another job, or an interrupted run, has left this shard's `.ready` files."""
    record = read_json(job.record_path + READY_SUFFIX)
    return (
        RecordCache([]).is_matching_record(job, record)
        and record["outputs"] == {job.path: compute_path_checksum(job.path + READY_SUFFIX)}
        and record["inputs"] == {path: compute_path_checksum(path) for path in job.inputs}
    )


def _record_failure(error: ComponentError, job: ShardJob) -> str:
    """Write failure.json for `ggmstudy replay`, and return the message for the user."""
    ids = error.call.ids
    failure = {"shard": encode_shard(job.shard), "replicates": encode_ids(ids)}
    write_atomically(FAILURE_PATH, encode_json(failure))
    ((matrix_index, replicate_index),) = encode_ids(ids[:1])
    cell_name = job.name.partition("/")[0]
    return (
        f"{error.call} failed on replicate {replicate_index} of matrix {matrix_index} in "
        f"{cell_name}: {error}\n"
        f"Finished shards are kept. To see a traceback, run: ggmstudy replay {FAILURE_PATH}"
    )
