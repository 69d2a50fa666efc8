"""What a plug-in used at run time, and whether any of it has changed since."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields
from functools import cache
from pathlib import Path
from typing import Any

from ggmstudy.errors import StudyError
from ggmstudy.hashing import compute_digest
from ggmstudy.io.files import compute_file_checksum
from ggmstudy.plugins.code_digest import CODE_SUFFIXES, compute_code_digest
from ggmstudy.plugins.definitions import Definitions, parse_source
from ggmstudy.plugins.fingerprint import compute_definition_digest
from ggmstudy.plugins.libraries import (
    compute_library_checksum,
    compute_r_package_checksum,
    get_library_version,
)
from ggmstudy.plugins.variables import R_VARIABLE_PREFIX, compute_variable_digest

# Records store these strings, so they must not change.
HOME_PREFIX = "~/"
LISTING_SUFFIX = "/"  # a dependency on the names in a directory
TREE_SUFFIX = "/**"  # a dependency on the contents of every file under a directory
PROBE_SUFFIX = "/?"  # a dependency on whether a path is a file, a directory or missing
R_PACKAGE_SUFFIX = "/*R"  # a dependency on the R package that is installed in a directory
_CONFLICTING_STATE = "changed"  # equal to no real checksum or version

_MIN_CACHED_FILE_BYTES = 2**16  # a file this large is read again only if its metadata changes


@dataclass(frozen=True)
class RuntimeDependencies:
    """What a plug-in used as it ran.

    Attributes:
        files: The result of `compute_path_checksum`, by path.
        libraries: The result of `get_library_version`, by library name.
        library_checksums: The result of `compute_library_checksum`, for each library that its
            version does not identify.
        variables: The result of `compute_variable_digest`, by environment variable.
        definitions: The result of `compute_definition_digest`, by "file:name".
    """

    files: dict[str, str | None] = field(default_factory=dict)
    libraries: dict[str, str] = field(default_factory=dict)
    library_checksums: dict[str, str | None] = field(default_factory=dict)
    variables: dict[str, str | None] = field(default_factory=dict)
    definitions: dict[str, str] = field(default_factory=dict)

    def __or__(self, other: RuntimeDependencies) -> RuntimeDependencies:
        """Return the union. A dependency with two different states always counts as changed."""
        merged_fields = {}
        for name in (dependency_field.name for dependency_field in fields(self)):
            states = getattr(self, name) | getattr(other, name)
            for key, state in getattr(self, name).items():
                # Two workers read different versions, so at least one of their results is stale.
                if states[key] != state:
                    states[key] = _CONFLICTING_STATE
            merged_fields[name] = dict(sorted(states.items()))
        return RuntimeDependencies(**merged_fields)

    def find_changes(self) -> Iterator[str]:
        """Yield a name for each dependency that differs from its recorded state."""
        for path in _find_changed_keys(self.files, compute_path_checksum):
            yield path.removesuffix(PROBE_SUFFIX).removesuffix(R_PACKAGE_SUFFIX)
        for key in _find_changed_keys(self.definitions, _compute_current_digest):
            yield key.rpartition(":")[0]
        for name in _find_changed_keys(self.variables, compute_variable_digest):
            yield f"${name.removeprefix(R_VARIABLE_PREFIX)}"
        yield from _find_changed_keys(self.libraries, get_library_version)
        yield from _find_changed_keys(self.library_checksums, compute_library_checksum)


def encode_dependencies(dependencies: RuntimeDependencies) -> dict[str, Any]:
    """Return a record's `used`. Most jobs use no plug-in, so empty optional entries are omitted."""
    optional_entries = {
        "library_checksums": dependencies.library_checksums,
        "variables": dependencies.variables,
        "definitions": dependencies.definitions,
    }
    return {"files": dependencies.files, "libraries": dependencies.libraries} | {
        key: states for key, states in optional_entries.items() if states
    }


def decode_dependencies(stored: dict[str, Any]) -> RuntimeDependencies:
    """Return a record's `used`, or an entry of the index's `code`."""
    return RuntimeDependencies(
        files=stored["files"],
        libraries=stored["libraries"],
        library_checksums=stored.get("library_checksums", {}),
        variables=stored.get("variables", {}),
        definitions=stored.get("definitions", {}),
    )


def compute_path_checksum(path: str, study_directory: Path = Path()) -> str | None:
    """Return the checksum of a file, or the state of a path that one of the suffixes selects.

    Args:
        path: A path, which may start with `HOME_PREFIX` and end with one of the suffixes.
        study_directory: The directory whose listing omits `results`.

    Returns:
        The checksum, or None if the file is missing or unreadable. A missing directory is empty.
        That of Python or R code ignores its comments.
    """
    path = _expand_home(path)
    if path.endswith(PROBE_SUFFIX):
        probed_path = Path(path.removesuffix(PROBE_SUFFIX))
        if not probed_path.exists():
            return None
        return "directory" if probed_path.is_dir() else "file"
    if path.endswith(R_PACKAGE_SUFFIX):
        return compute_r_package_checksum(Path(path.removesuffix(R_PACKAGE_SUFFIX)))
    if path.endswith(TREE_SUFFIX):
        return _compute_tree_checksum(path.removesuffix(TREE_SUFFIX))
    if path.endswith(LISTING_SUFFIX):
        names = _list_directory(path)
        if "results" in names and Path(path).samefile(study_directory):
            names.remove("results")
        return compute_digest(names)
    if not os.access(path, os.R_OK) or not Path(path).is_file():
        return None
    if path.endswith(CODE_SUFFIXES):
        return compute_code_digest(Path(path).read_bytes(), is_r=not path.endswith(".py"))
    status = Path(path).stat()
    if status.st_size < _MIN_CACHED_FILE_BYTES:
        return compute_file_checksum(path)
    return _compute_cached_checksum(path, (status.st_ino, status.st_size, status.st_ctime_ns))


def _find_changed_keys[T](
    states: dict[str, T], get_state: Callable[[str], object]
) -> Iterator[str]:
    return (key for key, state in states.items() if get_state(key) != state)


def _compute_current_digest(key: str) -> str | None:
    """Return the digest of the definition "file:name", or None if the file does not parse."""
    path, _, name = _expand_home(key).rpartition(":")
    try:
        definitions = Definitions(parse_source(Path(path).read_bytes(), path))
        return compute_definition_digest(path, definitions, name)
    except OSError, StudyError:
        return None


def _expand_home(path: str) -> str:
    return os.path.expanduser(path) if path.startswith(HOME_PREFIX) else path  # noqa: PTH111


def _compute_tree_checksum(directory: str) -> str:
    checksums: dict[str, str | None] = {}
    for name in _list_directory(directory):
        path = f"{directory}/{name}"
        if Path(path).is_dir():
            checksums[name] = _compute_tree_checksum(path)
        else:
            checksums[name] = compute_path_checksum(path)
    return compute_digest(checksums)


@cache
def _compute_cached_checksum(path: str, cache_key: tuple[int, ...]) -> str | None:
    return compute_file_checksum(path)


def _list_directory(directory: str) -> list[str]:
    """Return the sorted names in `directory`, except hidden files and bytecode."""
    if not Path(directory).is_dir():
        return []
    names = (path.name for path in Path(directory).iterdir())
    return sorted(name for name in names if name != "__pycache__" and not name.startswith("."))
