"""`ggmstudy verify`: check the outputs against their records, their inputs and a rerun."""

import io
import random
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ggmstudy.errors import StudyError
from ggmstudy.io.files import compute_file_checksum
from ggmstudy.plugins.dependencies import decode_dependencies
from ggmstudy.provenance.index import Provenance, require_index
from ggmstudy.provenance.records import (
    JobResult,
    Record,
    invalidate_record,
    is_invalidated,
)
from ggmstudy.simulation.accumulator import FAILURE_ARRAYS
from ggmstudy.simulation.serialization import decode_ids
from ggmstudy.workflow.dag import build_dag
from ggmstudy.workflow.fit_store import discard_fits
from ggmstudy.workflow.jobs import MatricesJob, ShardJob, StudyJob
from ggmstudy.workflow.launcher import require_supported_platform
from ggmstudy.workflow.lock import lock_study_directory
from ggmstudy.workflow.output_status import Invocation, OutputStatus, scan_outputs
from ggmstudy.workflow.shard_groups import ShardComputer, count_shards_within_memory, get_group_key
from ggmstudy.workflow.worker_pool import WorkerPool

SAMPLED_SHARD_COUNT = 10


@dataclass(frozen=True)
class Verification:
    problems: list[str]
    summary: str


@dataclass(frozen=True)
class _RecordedContext:
    """A JobContext that reports the environment in a job's record, not the current one."""

    workers: WorkerPool
    status: OutputStatus
    record: Record

    def get_environment(self) -> dict[str, Any]:
        return self.record["environment"]

    def build_provenance(self, environment: dict[str, Any]) -> Provenance:
        return self.status.build_provenance(environment)


def verify_results(recompute_all: bool) -> Verification:
    """Verify the study in the working directory, and invalidate each output that differs.

    Args:
        recompute_all: Whether to recompute every shard, the figures and the report. By default
            only the matrices, the tables and a random sample of the shards are recomputed.
    """
    require_supported_platform()
    provenance = require_index()
    artifacts = provenance["artifacts"]
    problems = []
    corrupt_paths = set()
    for path, artifact in artifacts.items():
        checksum = compute_file_checksum(path)
        if checksum != artifact["sha256"]:
            corrupt_paths.add(path)
            problem = "Its checksum differs from the record" if checksum else "The file is missing"
            problems.append(f"{path}: {problem}.")

    invocation = Invocation.from_index(provenance)
    status = scan_outputs(build_dag(invocation.load_config()), invocation)
    valid_outputs = status.valid_outputs
    if stale_paths := [path for path in artifacts if path not in valid_outputs]:
        problems += _explain_stale_outputs(provenance, status, stale_paths)
        problems.append(
            f"{len(stale_paths)} outputs are stale (first: {stale_paths[0]}): their records do "
            "not match the current config, code or inputs. Run the study again."
        )

    shard_jobs = []
    other_jobs = []
    for job in status.valid_records:
        if not all(Path(path).exists() for path in job.outputs) or corrupt_paths & set(job.inputs):
            continue
        if isinstance(job, ShardJob):
            shard_jobs.append(job)
        elif recompute_all or not job.is_rendered:
            other_jobs.append(job)
    unsampled_jobs: list[ShardJob] = []
    if not recompute_all:
        random.shuffle(shard_jobs)  # unseeded, so that any shard may be checked
        unsampled_jobs = shard_jobs[SAMPLED_SHARD_COUNT:]
        shard_jobs = shard_jobs[:SAMPLED_SHARD_COUNT]
    with WorkerPool() as workers:
        different_paths, errors = _find_differences(shard_jobs, other_jobs, status, workers)
        # Otherwise the next run would mix recomputed shards with others that are equally stale.
        different_jobs = [job for job in shard_jobs if job.path in different_paths]
        related_jobs = _filter_related_shards(unsampled_jobs, different_jobs)
        related_paths, related_errors = _find_differences(related_jobs, [], status, workers)
    shard_jobs += related_jobs
    different_paths += related_paths
    problems += [f"{path}: Recomputing it gives different contents." for path in different_paths]
    problems += errors + related_errors

    shard_count = sum(artifact["rule"] == ShardJob.rule for artifact in artifacts.values())
    other_count = sum(len(job.outputs) for job in other_jobs)
    outcome = f"{len(problems)} differences" if problems else "all agree"
    summary = (
        f"Checked {len(artifacts)} files, recomputed {len(shard_jobs)} of {shard_count} shards and "
        f"rebuilt {other_count} other files: {outcome}."
    )
    if different_paths:
        summary += f"\n{_invalidate_outputs(set(different_paths), status)}"
    return Verification(problems, summary)


def _filter_related_shards(jobs: list[ShardJob], different_jobs: list[ShardJob]) -> list[ShardJob]:
    """Return those of `jobs` that share their procedure or a plug-in with a different shard."""
    entry_points = {
        function.entry_point
        for job in different_jobs
        for function in job.shard.functions
        if not function.is_built_in or function == job.shard.method.procedure
    }
    return [job for job in jobs if entry_points.intersection(job.entry_points)]


def _invalidate_outputs(paths: set[str], status: OutputStatus) -> str:
    """Mark the records of `paths` as stale, and return a sentence on the outcome."""
    try:
        with lock_study_directory():
            for job, record in status.valid_records.items():
                if paths.intersection(job.outputs):
                    invalidate_record(job, record)
                    if isinstance(job, ShardJob):
                        discard_fits(job.shard)
    except StudyError as error:
        return f"The different outputs were not marked as stale, so a run would keep them. {error}"
    return "The different outputs are marked as stale. Run the study again to recompute them."


def _explain_stale_outputs(
    provenance: Provenance, status: OutputStatus, stale_paths: list[str]
) -> list[str]:
    """Return a sentence for each input that has changed since the run."""
    saved_version = provenance["libraries"]["ggmstudy"]
    if saved_version != version("ggmstudy") or provenance["format_version"] == 1:
        return [
            "Another release of ggmstudy made these results, so this one cannot recompute them."
        ]
    producers = {path: job for dag in status.dags for path, job in dag.producers.items()}
    invalidated_paths = [
        path for path in stale_paths if path in producers and is_invalidated(producers[path])
    ]
    planner = status.dags[0].planner
    artifacts = [provenance["artifacts"][path] for path in stale_paths]
    changes = {
        f"The config's `{key}`"
        for key, value in planner.config.model_dump(exclude_none=True).items()
        if value != provenance["config"].get(key)
    }
    entry_points = {entry_point for artifact in artifacts for entry_point in artifact["code"]}
    for entry_point in entry_points & planner.fingerprints.keys():
        saved_code = provenance["code"][entry_point]
        fingerprint = planner.fingerprints[entry_point]
        current_states = fingerprint.files | fingerprint.libraries
        for name, state in (saved_code["files"] | saved_code["libraries"]).items():
            if current_states.get(name) != state:
                changes.add(name)
    distinct_dependencies = {repr(artifact["used"]): artifact["used"] for artifact in artifacts}
    for stored in distinct_dependencies.values():
        changes.update(decode_dependencies(stored).find_changes())
    # A matrix file is keyed by its values, so its change leaves no other trace.
    if not changes and not invalidated_paths:
        for artifact in artifacts:
            if artifact["rule"] == MatricesJob.rule:
                changes.update(artifact["inputs"])
    return [
        *(f"{path}: An earlier `verify` found it different." for path in invalidated_paths),
        *(f"{name} has changed since the run." for name in sorted(changes)),
    ]


def _find_differences(
    shard_jobs: list[ShardJob],
    other_jobs: list[StudyJob],
    status: OutputStatus,
    workers: WorkerPool,
) -> tuple[list[str], list[str]]:
    """Recompute the jobs. Return the outputs that differ, and a message for each job that fails."""
    shard_groups: dict[str, list[ShardJob]] = defaultdict(list)
    for job in shard_jobs:
        shard_groups[get_group_key(job.shard)].append(job)

    with ThreadPoolExecutor(workers.core_count) as threads:
        futures = {}
        for group in shard_groups.values():
            while group:
                count = count_shards_within_memory(job.shard for job in group)
                part, group = group[:count], group[count:]
                futures[part[0].path] = threads.submit(_compare_shard_group, part, status, workers)
        for other_job in other_jobs:
            futures[other_job.outputs[0]] = threads.submit(_compare_job, other_job, status, workers)
        different_paths = []
        errors = []
        for path, future in futures.items():
            try:
                different_paths += future.result()
            except StudyError as error:
                errors.append(f"{path}: It cannot be recomputed. {error}")
    return different_paths, errors


def _compare_shard_group(
    group: list[ShardJob], status: OutputStatus, workers: WorkerPool
) -> list[str]:
    """Fit the shards again. Exactly the replicates that timed out in the run count as timed out."""
    timed_out_ids = decode_ids(status.valid_records[group[0]]["timed_out"]).tolist()
    with TemporaryDirectory(prefix="ggmstudy-") as empty_directory:
        shards = {
            job.path: replace(
                job.shard,
                method=replace(job.shard.method, timeout=None),
                fit_directory=job.shard.fit_directory and empty_directory,
            )
            for job in group
        }
        results = ShardComputer(workers).compute_group(shards, timed_out_ids)
    return [path for result in results.values() for path in _list_different_outputs(result)]


def _compare_job(job: StudyJob, status: OutputStatus, workers: WorkerPool) -> list[str]:
    context = _RecordedContext(workers, status, status.valid_records[job])
    return _list_different_outputs(job.compute_result(context))


def _list_different_outputs(result: JobResult) -> list[str]:
    contents = result.contents
    return [path for path in contents if not _has_same_content(path, contents[path])]


def _has_same_content(path: str, content: bytes) -> bool:
    """Compare the file with `content`, ignoring a shard's times and messages, which may vary."""
    if Path(path).read_bytes() == content:
        return True
    if not path.endswith(".npz"):
        return False
    recomputed = np.load(io.BytesIO(content))
    varying_names = {"seconds", *FAILURE_ARRAYS}
    if varying_names.isdisjoint(recomputed):
        return False
    try:
        with np.load(path) as saved:
            names = {*saved, *recomputed} - varying_names
            return all(
                np.array_equal(saved[name], recomputed[name], equal_nan=True) for name in names
            )
    except Exception:  # a corrupt archive raises many kinds of exception
        return False
