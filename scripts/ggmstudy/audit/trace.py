"""`ggmstudy trace`: describe the lineage of a result file."""

from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from ggmstudy.errors import StudyError
from ggmstudy.io.files import compute_file_checksum
from ggmstudy.plugins.dependencies import PROBE_SUFFIX, RuntimeDependencies, decode_dependencies
from ggmstudy.provenance.index import Provenance
from ggmstudy.provenance.lineage import PAPER_VALUES_PATH, find_upstream_files

MAX_LISTED_FILES = 20  # of each kind, without --all
SHORT_CHECKSUM_LENGTH = 12

type JsonObject = dict[str, Any]


def trace_file(provenance: Provenance, file: Path, verbose: bool = False) -> Iterator[str]:
    """Yield the lines that describe `file` and the tables, shards and matrices behind it.

    Args:
        provenance: The contents of results/provenance.json.
        file: A path from the study directory or from results/.
        verbose: Whether to list every file with all its settings and source checksums.

    Raises:
        StudyError: If the provenance has no record of `file`.
    """
    records = provenance["artifacts"]
    path = _resolve_recorded_path(file, list(records))
    upstream = find_upstream_files(provenance, path)
    upstream_groups = [upstream.derived_files, upstream.shards, upstream.matrices]
    all_paths = [path, *upstream.derived_files, *upstream.shards, *upstream.matrices]

    warnings = list(_check_checksums(records, all_paths))
    yield from warnings
    yield f"master seed {provenance['seed']}; {_describe_software(provenance)}\n"
    yield from _describe_file(path, records[path], verbose=True)
    for group in upstream_groups:
        listed_paths = group if verbose else group[:MAX_LISTED_FILES]
        for listed_path in listed_paths:
            yield from _describe_file(listed_path, records[listed_path], verbose)
        if len(listed_paths) < len(group):
            omitted_count = len(group) - len(listed_paths)
            yield f"and {omitted_count:,} more files of this kind, which --all lists"
    if upstream.uses_paper_values:
        yield f"{PAPER_VALUES_PATH}\n  the values printed in the comparison paper"
    yield from _describe_code(provenance, all_paths, verbose)
    if warnings:
        yield f"\nWarning: {len(warnings)} of these files differ from their records; see above."


def _resolve_recorded_path(file: Path, recorded_paths: list[str]) -> str:
    """Return the recorded path of `file`, which may be reached through symbolic links."""
    targets = {file.resolve(), (Path("results") / file).resolve()}
    for path in recorded_paths:
        if path.endswith(file.name) and Path(path).resolve() in targets:
            return path
    message = f"{file} is not a file of the last run."
    if closest_paths := get_close_matches(str(file), recorded_paths, n=1):
        message += f" Did you mean {closest_paths[0]!r}?"
    raise StudyError(message)


def _check_checksums(records: dict[str, JsonObject], paths: list[str]) -> Iterator[str]:
    """Yield a warning for each of `paths` that differs from its record."""
    for path in paths:
        checksum = compute_file_checksum(path)
        if checksum != records[path]["sha256"]:
            problem = "was edited after the run" if checksum else "is missing"
            yield (
                f"Warning: {path} {problem}, so this lineage describes the file as it was written. "
                "Run the study again to restore it."
            )


def _describe_software(provenance: Provenance) -> str:
    git = provenance["git"]
    if not git:
        revision = "not under git"
    elif git["dirty"]:
        revision = f"commit {git['commit']} with changes"
    else:
        revision = f"commit {git['commit']}"
    return f"ggmstudy {provenance['libraries']['ggmstudy']}; {revision}; {provenance['platform']}"


def _describe_file(path: str, record: JsonObject, verbose: bool) -> Iterator[str]:
    yield path
    if verbose:
        yield f"  rule {record['rule']}, {record['time']}, sha256 {record['sha256']}"
    if record["rule"] == "shard":
        for line in _describe_shard(record, verbose):
            yield f"  {line}"
    elif record["rule"] == "matrices":
        yield f"  {_describe_matrices(record)}"
    elif experiment_names := record.get("experiments"):
        yield f"  experiments: {', '.join(experiment_names)}"


def _describe_shard(record: JsonObject, verbose: bool) -> Iterator[str]:
    settings = record["settings"]
    cell = settings["cell"]
    method = settings["method"]
    yield f"procedure {settings['name']} = {_format_function(method['procedure'])}"
    if not verbose:
        yield f"p = {cell['p']}, n = {cell['n']}, seed {cell['seed']}"
        return
    edge_test = _format_function(method["test"])
    yield f"edge test {edge_test}; distribution {_format_function(cell['distribution'])}"
    for measure in settings["scoring"].get("measures", []):
        yield f"measure {_format_function(measure)}"
    alphas = settings["scoring"]["levels"]
    yield f"p = {cell['p']}, n = {cell['n']}, alpha {alphas}, seed {cell['seed']}"
    replicates = settings["replicates"]
    yield (
        f"replicates {replicates['start']} to {replicates['stop'] - 1}, taking in turn the first "
        f"{cell['matrix_count']} matrices of {cell['matrices_path']}"
    )
    if settings["fits"]:
        yield f"evaluated from the stored fits in {settings['fits']}"
    if timed_out := record.get("timed_out"):
        yield f"{len(timed_out)} of them exceeded the timeout of {method['timeout']:g} s"


def _describe_matrices(record: JsonObject) -> str:
    settings = record["settings"]
    generator = _format_function(settings["call"])
    if settings["seed"] is None:
        return f"not random; read from {', '.join(record['inputs']) or generator}"
    return f"{settings['count']} from {generator}, seed {settings['seed']}"


def _describe_code(provenance: Provenance, paths: list[str], verbose: bool) -> Iterator[str]:
    """Yield the library versions and source checksums behind `paths`."""
    records = [provenance["artifacts"][path] for path in paths]
    entry_points = dict.fromkeys(name for record in records for name in record.get("code", []))
    entries = [provenance["code"][entry_point] for entry_point in entry_points]
    # Many shards record the same run-time dependencies, so merge each distinct entry only once.
    runtime_entries = [record["used"] for record in records if record.get("used")]
    entries += {repr(entry): entry for entry in runtime_entries}.values()
    dependencies = RuntimeDependencies()
    for entry in entries:
        dependencies |= decode_dependencies(entry)

    if dependencies.files:
        libraries = [f"{name} {version}" for name, version in dependencies.libraries.items()]
        yield f"\nlibraries: {', '.join(libraries)}"
    for path, checksum in dependencies.files.items():
        if path.endswith(PROBE_SUFFIX):
            yield f"tested {path.removesuffix(PROBE_SUFFIX)} ({checksum or 'absent'})"
        elif verbose or not path.startswith("ggmstudy"):
            yield f"source {(checksum or 'absent')[:SHORT_CHECKSUM_LENGTH]} {path}"
    if dependencies.variables:
        yield f"environment variables: {', '.join(dependencies.variables)}"


def _format_function(function: JsonObject) -> str:
    return f"{function['use']} {function['params'] or ''}".strip()
