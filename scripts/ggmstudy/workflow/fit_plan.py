"""Say which procedures a run will fit, on how many replicates, and why."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ggmstudy.formatting import format_list
from ggmstudy.plugins.dependencies import decode_dependencies
from ggmstudy.provenance.index import FORMAT_VERSION, Provenance
from ggmstudy.simulation.planner import Planner
from ggmstudy.simulation.serialization import encode_shard
from ggmstudy.simulation.shard import Shard
from ggmstudy.stats.pairs import Array
from ggmstudy.workflow.fit_store import FitStore
from ggmstudy.workflow.jobs import AllocationJob, MatricesJob, ShardJob, StudyJob

MAX_LISTED_NAMES = 5
FORCED = "forced"
MORE_REPLICATES = "more replicates"

type JsonObject = dict[str, Any]


@dataclass(frozen=True)
class PlannedFits:
    """The work behind one shard job.

    Attributes:
        new_count: The replicates that it will fit.
        stored_count: Those whose fits an earlier run has stored.
        reason: Why it fits any, if the stored fits show that.
    """

    shard: Shard
    new_count: int
    stored_count: int = 0
    reason: str | None = None


def plan_fits(
    jobs: list[StudyJob], store: FitStore, forced_jobs: Collection[StudyJob] = ()
) -> list[PlannedFits]:
    """Return the work behind each shard job among `jobs`. A shared fit is counted once."""
    redrawn_paths = {
        job.path for job in jobs if isinstance(job, MatricesJob) and Path(job.record_path).exists()
    }
    planned_ids: dict[object, Array] = {}
    plans = []
    for job in jobs:
        if not isinstance(job, ShardJob):
            continue
        shard = job.shard
        reason = None
        if job in forced_jobs:
            reason = FORCED
        elif shard.cell.matrices_path in redrawn_paths:
            reason = "the true matrices are drawn again"
        if shard.fit_directory is None:
            plans.append(PlannedFits(shard, shard.replicates.size, reason=reason))
            continue
        if reason:
            missing_ids = shard.replicates.get_ids()
        else:
            selection = store.select_fits(shard, matrices=None)
            missing_ids = selection.missing_ids
            reason = selection.rejection or (MORE_REPLICATES if selection.ids_by_path else None)
        key = shard.fit_directory, shard.replicates.start
        new_ids = np.setdiff1d(missing_ids, planned_ids.get(key, missing_ids[:0]))
        planned_ids[key] = np.append(planned_ids.get(key, new_ids[:0]), new_ids)
        stored_count = shard.replicates.size - len(missing_ids)
        plans.append(PlannedFits(shard, len(new_ids), stored_count, reason))
    return plans


def describe_fits(
    plans: list[PlannedFits], planner: Planner, previous_index: Provenance | None
) -> Iterator[str]:
    """Yield a line for each reason to fit, and one on the stored fits that are reused."""
    earlier_shards: dict[str, dict[int, JsonObject]] = defaultdict(dict)
    for artifact in (previous_index or {}).get("artifacts", {}).values():
        if artifact["rule"] == ShardJob.rule:
            settings = artifact["settings"]
            earlier_shards[settings["name"]][settings["cell"]["seed"]] = artifact

    new_counts: dict[str, Counter[str]] = defaultdict(Counter)
    stored_counts: Counter[str] = Counter()
    for plan in plans:
        name = plan.shard.procedure_name
        if plan.stored_count:
            stored_counts[name] += plan.stored_count
        if not plan.new_count:
            continue
        if plan.reason:
            reason = plan.reason
        elif previous_index is None:
            reason = "no earlier results"
        elif name not in earlier_shards:
            reason = "new procedure"
        elif earlier := earlier_shards[name].get(plan.shard.cell.seed):
            reason = _compare_with_earlier_shard(plan.shard, earlier, planner, previous_index)
        else:
            reason = "new setting"
        new_counts[reason][name] += plan.new_count

    for reason, counts in new_counts.items():
        yield f"To fit ({reason}): {_format_counts(counts)}."
    if stored_counts:
        prefix = (
            "Stored fits are reused" if new_counts else "Nothing to fit. Stored fits are reused"
        )
        yield f"{prefix}: {_format_counts(stored_counts)}."


def describe_first_stages(jobs: list[StudyJob]) -> Iterator[str]:
    """Yield a line if some of the run's fits cannot be counted yet."""
    if names := [job.experiment.name for job in jobs if isinstance(job, AllocationJob)]:
        yield f"A first stage decides how many more to fit in {_format_names(names)}."


def describe_second_stage(experiment_name: str, plans: list[PlannedFits]) -> Iterator[str]:
    counts: Counter[str] = Counter()
    for plan in plans:
        counts[plan.shard.procedure_name] += plan.new_count
    if counts := +counts:
        yield f"To fit (`target_se` of {experiment_name}): {_format_counts(counts)}."


def _compare_with_earlier_shard(
    shard: Shard, earlier: JsonObject, planner: Planner, previous_index: Provenance
) -> str:
    """Return the most likely reason why `shard` differs from the procedure's earlier shard."""
    settings = encode_shard(shard)
    earlier_settings = earlier["settings"]
    if previous_index["format_version"] != FORMAT_VERSION:
        return "ggmstudy was upgraded"
    for key in ("procedure", "test"):
        if settings["method"][key] != earlier_settings["method"][key]:
            return "its function or params changed"
    for entry_point in reversed(earlier["code"]):  # the plug-ins come last
        if fingerprint := planner.fingerprints.get(entry_point):
            saved_code = previous_index["code"].get(entry_point, {"files": {}, "libraries": {}})
            states = fingerprint.files | fingerprint.libraries
            for name, state in (saved_code["files"] | saved_code["libraries"]).items():
                if states.get(name) != state:
                    return "ggmstudy changed" if name.startswith("ggmstudy/") else f"{name} changed"
    if name := next(decode_dependencies(earlier["used"]).find_changes(), None):
        return f"{name} changed"
    if settings["replicates"]["stop"] > earlier_settings["replicates"]["stop"]:
        return MORE_REPLICATES
    if shard.fit_directory:
        return "no stored fits"
    return "recomputed, because its fits are not stored"


def _format_counts(counts: Counter[str]) -> str:
    return f"{counts.total():,} replicates of {_format_names(list(counts))}"


def _format_names(names: list[str]) -> str:
    if len(names) > MAX_LISTED_NAMES:
        shown_count = MAX_LISTED_NAMES - 1
        names = [*names[:shown_count], f"{len(names) - shown_count} others"]
    return format_list(names)
