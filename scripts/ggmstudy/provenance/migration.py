"""Convert the files that earlier releases stored to the current format."""

import re
from itertools import product
from math import ceil
from typing import Any

lazy from ggmstudy.components.registry import ComponentRegistry

_RELEASE_2_SEGMENT_SIZE = 100_000
# Release 0.2.0 stored a built-in as "ggmstudy.<attribute of the registry>.<module>:<its name>".
_RELEASE_2_ENTRY_POINT = re.compile(
    r"ggmstudy\.(?P<group>distributions|edge_tests|procedures|measures)\.\w+:(?P<name>\w+)"
)


def migrate_index_from_version_1(provenance: dict[str, Any]) -> dict[str, Any]:
    """Convert provenance.json of format version 1, modifying its artifacts in place."""
    for artifact in provenance["artifacts"].values():
        settings = artifact.get("settings", {})
        if artifact["rule"] == "matrices":
            settings["call"] = {"use": settings.pop("use"), "params": settings.pop("arguments")}
        elif artifact["rule"] == "shard":
            method = settings["method"]
            method["procedure"] = {"use": method.pop("use"), "params": method.pop("params")}
            method["test"] = {"use": method["test"], "params": {}}
            matrix_count = settings["cell"]["matrix_count"] = settings["cell"].pop("matrices")
            share = settings["share"]
            replicate_count = min(share.pop("replicates"), share["stop"] * matrix_count)
            share["stop"] = ceil(replicate_count / matrix_count)
            share["full"] = replicate_count - (share["stop"] - 1) * matrix_count
            params = settings["cell"]["distribution"]
            settings["cell"]["distribution"] = {"use": params.pop("kind"), "params": params}
    return {"config_files": [], "overrides": {}} | provenance


def migrate_index_from_version_2(provenance: dict[str, Any]) -> None:
    """Convert provenance.json of format version 2, in place."""
    for artifact in provenance["artifacts"].values():
        if artifact["rule"] == "shard":
            _migrate_replicate_range(artifact["settings"])


def migrate_failure(failure: dict[str, Any]) -> None:
    """Convert failure.json from release 0.2.0, in place. A current one is unchanged."""
    if "batch" not in failure:
        return
    batch = failure.pop("batch")
    matrices = range(batch["matrix"], batch["matrix"] + batch["count"])
    failure["replicates"] = list(product(matrices, range(batch["start"], batch["stop"])))
    settings = failure["shard"]
    _migrate_replicate_range(settings)
    settings["method"] |= {"min_n": [], "records_errors": False}
    functions = [
        settings["cell"]["distribution"],
        settings["method"]["procedure"],
        settings["method"]["test"],
        *settings["scoring"]["measures"],
    ]
    for function in functions:
        if match := _RELEASE_2_ENTRY_POINT.fullmatch(function["use"]):
            specs = getattr(ComponentRegistry(), match["group"])
            function["use"] = specs[match["name"]].entry_point


def _migrate_replicate_range(settings: dict[str, Any]) -> None:
    """Convert a range of each matrix's replicates to a range of ordinals."""
    cell = settings["cell"]
    matrix_count = cell["matrix_count"]
    share = settings.pop("share")
    settings["replicates"] = {
        "start": share["start"] * matrix_count,
        "stop": (share["stop"] - 1) * matrix_count + share["full"],
    }
    settings["batch_size"] = share["batch"]
    settings["vectorized"] = False
    settings["fits"] = None
    cell["segment_size"] = ceil(_RELEASE_2_SEGMENT_SIZE / matrix_count)
