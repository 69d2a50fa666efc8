"""What a run says when it has finished: failed fits, missed targets, changes and the result."""

import csv
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from ggmstudy.formatting import format_list
from ggmstudy.provenance.index import Provenance
from ggmstudy.provenance.lineage import find_upstream_files
from ggmstudy.provenance.records import Record, RecordCache
from ggmstudy.simulation.plan import select_experiments
from ggmstudy.simulation.table_schemas import (
    ScenarioKey,
    get_experiment_table_path,
    get_study_table_path,
)
from ggmstudy.workflow.dag import REPORT_PATH, Dag
from ggmstudy.workflow.jobs import ShardJob, StudyJob, SummaryJob

MAX_LISTED_PROCEDURES = 8


def describe_failures(valid_records: dict[StudyJob, Record]) -> Iterator[str]:
    """Yield a line on the failed fits of each procedure that has any."""
    # A first stage's shard may have been superseded, and its failures would count twice.
    summaries = [job for job in valid_records if isinstance(job, SummaryJob)]
    superseded_paths = {
        path for job in summaries if job.allocation for path in job.allocation.experiment.shards
    }.difference(*(job.experiment.shards for job in summaries))
    fit_counts: Counter[str] = Counter()
    failure_counts: Counter[str] = Counter()
    timeout_counts: Counter[str] = Counter()
    for job, record in valid_records.items():
        if isinstance(job, ShardJob) and job.path not in superseded_paths:
            name = job.shard.procedure_name
            fit_counts[name] += job.shard.replicates.size
            failure_counts[name] += record["failed"]
            timeout_counts[name] += len(record["timed_out"])
    if not failure_counts.total():
        return
    failure_counts = +failure_counts
    for name, count in failure_counts.most_common(MAX_LISTED_PROCEDURES):
        timeouts = f", of which {timeout_counts[name]:,} timed out" if timeout_counts[name] else ""
        yield f"{name}: {count:,} of {fit_counts[name]:,} fits failed{timeouts}."
    if len(failure_counts) > MAX_LISTED_PROCEDURES:
        yield f"{len(failure_counts) - MAX_LISTED_PROCEDURES} other procedures have failed fits."
    advice = f"The estimates omit failed fits, which {get_study_table_path('failures')} lists."
    if timeout_counts.total():
        advice += " To retry the timeouts, run with `--config retry_timeouts=true`."
    yield advice


def describe_missed_targets(valid_records: dict[StudyJob, Record]) -> Iterator[str]:
    """Yield a line for each experiment in which a standard error exceeds its target."""
    for job in valid_records:
        if not isinstance(job, SummaryJob) or not job.allocation:
            continue
        path = get_experiment_table_path(job.experiment.name, "replicates")
        with Path(path).open(encoding="utf-8", newline="") as file:
            settings = {
                tuple(row[column] for column in ScenarioKey._fields)
                for row in csv.DictReader(file)
                if row["is_met"] == "False"
            }
        if settings:
            yield (
                f"{job.experiment.name}: {len(settings)} of {len(job.experiment.scenarios)} "
                f"settings miss `target_se`. {path} gives the reasons."
            )


def describe_changes(
    dag: Dag, previous_index: Provenance | None, removed_paths: list[str]
) -> Iterator[str]:
    """Yield a sentence for each effect of the run that the user may not expect."""
    included_names = [experiment.name for experiment in dag.experiments]
    selected_names = {entry.name for entry in select_experiments(dag.planner.config)}
    if unselected := [name for name in included_names if name not in selected_names]:
        yield (
            f"The tables and the report also include {format_list(unselected)}, whose results are "
            "current."
        )
    previous_names = _list_summarised_experiments(previous_index) if previous_index else []
    if dropped := [name for name in previous_names if name not in included_names]:
        yield (
            f"The tables and the report no longer include {format_list(dropped)}, because these "
            "settings have no current results there. The shards are kept."
        )
    if removed_paths:
        example = REPORT_PATH if REPORT_PATH in removed_paths else removed_paths[0]
        others = f" and {len(removed_paths) - 1} more" if len(removed_paths) > 1 else ""
        yield f"Removed stale outputs: {example}{others}."


def format_result_location(dag: Dag) -> str:
    """Return the run's last line: the path of the report if it is valid, or else of the results."""
    report = Path(REPORT_PATH)
    if report.exists() and RecordCache(dag.jobs.values()).get_valid_record(
        dag.producers[REPORT_PATH]
    ):
        return f"Report: {report.absolute()}"
    return f"Results: {Path('results').absolute()}"


def _list_summarised_experiments(provenance: Provenance) -> list[str]:
    summary_path = get_study_table_path("summary")
    if summary_path not in provenance["artifacts"]:
        return []
    summarised_shards = set(find_upstream_files(provenance, summary_path).shards)
    return [
        name
        for name, shards in provenance["experiments"].items()
        if summarised_shards.issuperset(shards)
    ]
