"""results/provenance.json: the records of all valid outputs, in one file."""

from collections.abc import Iterable
from typing import Any

from ggmstudy.errors import StudyError
from ggmstudy.io.files import read_json
from ggmstudy.provenance.migration import migrate_index_from_version_1, migrate_index_from_version_2
from ggmstudy.provenance.records import Record

INDEX_PATH = "results/provenance.json"
FORMAT_VERSION = 3

type Provenance = dict[str, Any]


def read_index() -> Provenance | None:
    """Return the index in the current format, or None if it is missing or corrupt.

    Its `format_version` remains the one in which it was saved.
    """
    provenance = read_json(INDEX_PATH)
    if not isinstance(provenance, dict) or "format_version" not in provenance:
        return None
    if provenance["format_version"] > FORMAT_VERSION:
        raise StudyError(
            f"{INDEX_PATH} was written by a newer ggmstudy. Upgrade, or use another directory."
        )
    if provenance["format_version"] == 1:
        provenance = migrate_index_from_version_1(provenance)
    if provenance["format_version"] <= 2:
        migrate_index_from_version_2(provenance)
    return provenance


def require_index() -> Provenance:
    provenance = read_index()
    if provenance is None:
        raise StudyError(
            f"{INDEX_PATH} is missing or corrupt. Run the study in this directory first."
        )
    return provenance


def build_artifacts(records: Iterable[Record]) -> dict[str, Any]:
    """Return the index's `artifacts`: an entry for each output of each record, by path."""
    artifacts: dict[str, Any] = {}
    for record in records:
        entry = {key: value for key, value in record.items() if key not in ("outputs", "sources")}
        entry["inputs"] = [*record["inputs"], *record.get("sources", [])]
        for path, checksum in record["outputs"].items():
            artifacts[path] = entry | {"sha256": checksum}
    return artifacts
