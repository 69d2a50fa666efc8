"""Turn the events of a running plug-in into the dependencies of its results."""

import ast
import os
import re
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from ggmstudy.plugins.definitions import iter_string_literals
from ggmstudy.plugins.dependencies import (
    HOME_PREFIX,
    LISTING_SUFFIX,
    PROBE_SUFFIX,
    R_PACKAGE_SUFFIX,
    TREE_SUFFIX,
    RuntimeDependencies,
    compute_path_checksum,
)
from ggmstudy.plugins.events import Event, EventLog
from ggmstudy.plugins.function_spec import FunctionSpec
from ggmstudy.plugins.heartbeat import HEARTBEAT_PATH_VARIABLE
from ggmstudy.plugins.hooks import make_absolute, pause_tracking
from ggmstudy.plugins.import_path import LIBRARY_DIRECTORY_NAMES
from ggmstudy.plugins.libraries import (
    R_PACKAGE_PREFIX,
    compute_library_checksum,
    find_distributions,
    find_r_package,
    get_library_version,
    is_identified_by_version,
    is_installed,
)
from ggmstudy.plugins.variables import (
    R_VARIABLE_PREFIX,
    WILDCARD_SUFFIX,
    compute_variable_digest,
    is_ignored_variable,
)

_KERNEL_DIRECTORIES = ("/proc/", "/sys/")
_SYSTEM_DIRECTORIES = (*_KERNEL_DIRECTORIES, "/dev/", "/etc/", "/usr/", "/bin/", "/lib/")
_MEMORY_DIRECTORIES = ("/dev/shm/", "/run/")  # they hold both inputs and temporary files
_FILE_TIME_RESOLUTION_SECONDS = 0.01  # a file's timestamp can lag the system clock by this much
_FILE_NAME = re.compile(r"[^\n]*(/[^\n]*|\.[A-Za-z]\w*)")  # with a directory or an extension
_VARIABLE_NAME = re.compile(r"[A-Z][A-Z0-9_]+")
_SHELL_VARIABLE = re.compile(r"\$\{?([A-Za-z_]\w*)")
_LIBRARY_FILE = re.compile(rf"(.*/(?:{'|'.join(LIBRARY_DIRECTORY_NAMES)})/[^/]+)")
# These identify the directory of an R package, a library of packages, and R's home.
_R_INSTALLATION_MARKERS = (
    "Meta/package.rds",
    "base/Meta/package.rds",
    "library/base/Meta/package.rds",
)

# joblib reuses its workers, so the functions of one file share them and must share their log.
_event_logs: dict[str, EventLog] = {}


class DependencyTracker:
    """Collects the files, libraries and environment variables that one plug-in uses.

    Compiled code and other programs open files without an event. A file therefore also counts if
    it is referenced: in the params, in a string literal of the plug-in, or in a command that the
    plug-in runs. A file that the plug-in or one of its subprocesses writes is not an input.

    Attributes:
        events: Every event so far, with its target.
        module_trees: The syntax trees of the user's modules that the plug-in has loaded.
    """

    def __init__(self, spec: FunctionSpec) -> None:
        self.events: set[tuple[Event, str]] = set()
        self.module_trees: list[ast.Module] = []
        self._is_r = spec.is_r
        self._study_directory = Path.cwd()
        self._start_time = time.time() - _FILE_TIME_RESOLUTION_SECONDS
        self._entry_path = make_absolute(spec.source)
        self._log_offset = 0
        # These use absolute paths. A checksum is that of the first read, by path and suffix.
        self._checksums: dict[tuple[str, str], str | None] = {}
        self._written_paths: set[str] = set()
        self._referenced_paths: set[str] = set()
        self._missing_param_paths: set[str] = set()
        self._strings: set[str] = set()  # in the params and in the source
        self._library_locations: set[str] = set()
        self._libraries = {"R"} if spec.is_r else set()
        self._has_subprocesses = False
        _get_baseline_modules()  # the first call takes the snapshot
        self.record_params(spec.params)

    def record_event(self, event: Event, target: str) -> None:
        self.events.add((event, target))
        if target.startswith("/") and event != Event.COMMAND:
            target = make_absolute(target)  # R does not normalize its paths
        match event:
            case Event.WRITE:
                self._written_paths.add(target)
            case Event.READ:
                self._record_read(target, may_be_output=self._has_subprocesses)
            case Event.INSPECT if Path(target).is_file():
                self._record_read(target, may_be_output=True)
            case Event.LIST:
                self._record_read(target, LISTING_SUFFIX)
            case Event.PROBE | Event.INSPECT:
                self._record_probe(target)
            case Event.REFERENCE:
                self._record_reference(target)
            case Event.MODULE:
                self._record_module(target)
            case Event.R_PACKAGE:
                self._record_r_package(Path(target))
            case Event.COMMAND:
                self._record_command(target)
            case Event.CHILD:
                self.get_log_path()  # a forked child must find the log open

    def record_params(self, params: dict[str, Any]) -> None:
        """Record each string in `params` that is the path of a file or of a directory."""
        for text in set(_iter_strings(params)) - self._strings:
            self._strings.add(text)
            path = make_absolute(text)
            if Path(text).is_file() and not path.startswith(_KERNEL_DIRECTORIES):
                self._save_checksum(path)
            elif Path(text).is_dir():
                if not self._study_directory.is_relative_to(path):
                    self._record_read(path, TREE_SUFFIX)
            elif _FILE_NAME.fullmatch(text):
                self._missing_param_paths.add(path)

    def record_literals(self, literals: Iterable[str], source_path: str) -> None:
        """Record the files that the string literals of a source file name."""
        for text in literals:
            self._strings.add(text)
            for directory in (Path.cwd(), Path(source_path).parent):
                self._record_reference(make_absolute(directory / text))

    def get_log_path(self) -> str:
        if self._entry_path not in _event_logs:
            _event_logs[self._entry_path] = EventLog()
        return _event_logs[self._entry_path].path

    def read_child_events(self) -> None:
        """Record the events that R or a child process has logged since the last call."""
        if not self._is_r and (Event.CHILD, "") not in self.events:
            return
        with pause_tracking():
            events, self._log_offset = _event_logs[self._entry_path].read_events(self._log_offset)
            for event, target in events:
                if (event, target) not in self.events:
                    with suppress(OSError, ValueError):
                        self.record_event(event, target)

    def list_targets(self, event: Event) -> list[str]:
        return [target for recorded_event, target in list(self.events) if recorded_event == event]

    def get_dependencies(self) -> RuntimeDependencies:
        """Return the inputs so far. The working directory must be the study directory."""
        libraries = self._libraries if self._is_r else self._find_python_libraries()
        return RuntimeDependencies(
            files=self._get_input_checksums(),
            libraries={library: get_library_version(library) for library in libraries},
            library_checksums={
                library: compute_library_checksum(library)
                for library in libraries
                if not is_identified_by_version(library)
            },
            variables={name: compute_variable_digest(name) for name in self._list_variables()},
        )

    def get_stored_path(self, path: str) -> str:
        """Return the name under which a record stores the absolute `path`.

        It is relative if the file may move with the study directory, and otherwise absolute.
        """
        is_literal = any(
            Path(path).is_relative_to(text)
            for text in self._strings
            if text.startswith("/") and not self._study_directory.is_relative_to(text)
        )
        if not is_literal and os.path.commonpath([path, self._study_directory]) != "/":
            return os.path.relpath(path, self._study_directory)
        home_prefix = os.path.expanduser(HOME_PREFIX)  # noqa: PTH111
        if path.startswith(home_prefix):  # so that the results do not hold the user's name
            return HOME_PREFIX + path.removeprefix(home_prefix)
        return path

    def _record_read(self, path: str, suffix: str = "", may_be_output: bool = False) -> None:
        if self._is_r and path == self._entry_path:  # the fingerprint covers it
            return
        if (path, suffix) in self._checksums or not self._is_tracked(path):
            return
        if may_be_output and Path(path).is_file() and self._is_modified_or_missing(path):
            self._written_paths.add(path)  # a subprocess or compiled code wrote it
        self._save_checksum(path, suffix)

    def _save_checksum(self, path: str, suffix: str = "") -> None:
        self._checksums[path, suffix] = compute_path_checksum(path + suffix, self._study_directory)

    def _record_probe(self, path: str) -> None:
        if path != self._entry_path and not self._study_directory.is_relative_to(path):
            self._record_read(path, PROBE_SUFFIX, may_be_output=self._is_r)
            self._record_reference(path)

    def _record_reference(self, path: str) -> None:
        if path != self._entry_path and Path(path).is_file() and self._is_tracked(path):
            self._referenced_paths.add(path)

    def _record_command(self, command: str) -> None:
        self._has_subprocesses = True
        for token in {command, *command.replace("=", " ").split()}:
            self._record_reference(make_absolute(token.strip("'\";<")))
        self.events.update((Event.VARIABLE, name) for name in _SHELL_VARIABLE.findall(command))

    def _record_module(self, path: str) -> None:
        """Record a source or extension module, and the files that its string literals name."""
        if match := _LIBRARY_FILE.match(path):
            self._library_locations.add(match[1])
        if path == self._entry_path or not Path(path).is_file() or not self._is_tracked(path):
            return
        self._record_read(path)
        with suppress(SyntaxError, ValueError):  # an extension does not parse
            tree = ast.parse(Path(path).read_bytes())
            self.module_trees.append(tree)
            self.record_literals(iter_string_literals(tree), path)

    def _record_r_package(self, directory: Path) -> None:
        package = find_r_package(directory.name)
        if package and package.directory.resolve() == directory.resolve():
            self._libraries.add(R_PACKAGE_PREFIX + directory.name)
        else:  # it was loaded from a library that is not on R's default search path
            self._save_checksum(str(directory), R_PACKAGE_SUFFIX)

    def _find_python_libraries(self) -> set[str]:
        """Return every distribution imported since the process loaded its first plug-in.

        A library that is already loaded is not imported again, so it cannot be attributed to one
        plug-in. One that has no RECORD of its files is tracked like the user's own files.
        """
        locations = {Path(path).name.partition(".")[0]: path for path in self._library_locations}
        for name in {name.partition(".")[0] for name in sys.modules} - _get_baseline_modules():
            location = str(get_module_location(name))
            if location.startswith(tuple(filter(None, sys.path))):
                locations[name] = location
        libraries = set()
        for name, location in locations.items():
            distributions = find_distributions(name)
            libraries.update(distributions)
            is_covered = any(
                is_identified_by_version(distribution) or compute_library_checksum(distribution)
                for distribution in distributions
            )
            suffix = TREE_SUFFIX if Path(location).is_dir() else ""
            is_saved = (location, suffix) in self._checksums
            if not is_covered and not is_saved and _LIBRARY_FILE.fullmatch(location):
                self._save_checksum(location, suffix)
        return libraries

    def _list_variables(self) -> list[str]:
        names = set(self.list_targets(Event.VARIABLE))
        if (Event.ALL_VARIABLES, "") in self.events:
            # Lookups in a copy cause no event, so each string that could be a name counts.
            for text in filter(_VARIABLE_NAME.fullmatch, self._strings):
                names.add(text + WILDCARD_SUFFIX if text.endswith("_") else text)
        prefix = R_VARIABLE_PREFIX if self._is_r else ""
        return [prefix + name for name in names if not is_ignored_variable(name)]

    def _get_input_checksums(self) -> dict[str, str | None]:
        checksums = {}
        for path in self._referenced_paths:
            if not self._is_modified_or_missing(path):
                checksums[path, ""] = compute_path_checksum(path)
        for path in self._missing_param_paths:
            if not Path(path).exists():  # otherwise the plug-in has created it
                checksums[path, PROBE_SUFFIX] = None
        checksums |= self._checksums
        return {
            self.get_stored_path(path) + suffix: checksum
            for (path, suffix), checksum in checksums.items()
            if not self._is_output(path, suffix, checksum)
        }

    def _is_modified_or_missing(self, path: str) -> bool:
        # The ctime is used because, unlike the mtime, it cannot be set to another time.
        return not Path(path).exists() or Path(path).stat().st_ctime > self._start_time

    def _is_output(self, path: str, suffix: str, checksum: str | None) -> bool:
        """Return True if the plug-in wrote this file, or any file under this directory."""
        if not suffix:
            return path in self._written_paths
        may_be_created = suffix == PROBE_SUFFIX and self._has_subprocesses
        if may_be_created and compute_path_checksum(path + suffix) != checksum:
            return True
        return any(Path(written).is_relative_to(path) for written in self._written_paths)

    def _is_tracked(self, path: str) -> bool:
        """Return False for the files of libraries, bytecode, and system and temporary files."""
        if is_installed(path) or "__pycache__" in path:
            return False
        if path in sys.path and not Path(path).exists():  # a search of the import path
            return False
        if self._is_r and _is_in_r_installation(Path(path)):
            return False
        if Path(path).is_relative_to(self._study_directory):
            return True
        temporary_directory = tempfile.gettempdir() + os.sep
        if f"{path}/" in (temporary_directory, *_MEMORY_DIRECTORIES):
            return False
        if path.startswith(temporary_directory):
            is_worker_directory = HEARTBEAT_PATH_VARIABLE in os.environ
            return not is_worker_directory and not self._is_modified_or_missing(path)
        if path.startswith(_MEMORY_DIRECTORIES):
            return not Path(path).exists() or not self._is_modified_or_missing(path)
        return not f"{path}/".startswith(_SYSTEM_DIRECTORIES)


def get_module_location(module_name: str) -> str | None:
    """Return the directory of a loaded package or the file of a loaded module, if it has one."""
    # Reading `__dict__` avoids a module's `__getattr__`, which may import something.
    attributes = getattr(sys.modules.get(module_name), "__dict__", {})
    return next(iter(attributes.get("__path__", [])), attributes.get("__file__"))


@cache
def _get_baseline_modules() -> set[str]:
    """Return the top-level names of the standard library and of all that precedes any plug-in."""
    return {*sys.stdlib_module_names, *(name.partition(".")[0] for name in sys.modules)}


def _is_in_r_installation(path: Path) -> bool:
    """Return True for a file of R or of a package, which is tracked as a whole."""
    return any(
        (directory / marker).exists()
        for directory in [path, *path.parents]
        for marker in _R_INSTALLATION_MARKERS
    )


def _iter_strings(value: object) -> Iterator[str]:
    """Yield the strings in a JSON value, excluding the keys of its objects."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _iter_strings(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from _iter_strings(item)
