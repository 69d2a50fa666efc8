"""Give each Python plug-in its own modules, import path and working directory.

Plug-ins share a process, and two of them may each have a `utils.py`. The modules that a plug-in
imports from its own directories are therefore in `sys.modules` only while it runs.
"""

import builtins
import os
import sys
import tempfile
import threading
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from ggmstudy.plugins.function_spec import FunctionSpec
from ggmstudy.plugins.hooks import (
    get_package_name,
    install_hooks,
    is_library,
    pause_tracking,
    track_dependencies,
)
from ggmstudy.plugins.import_path import find_library
from ggmstudy.plugins.libraries import is_installed
from ggmstudy.plugins.timeout_markers import defer_timeout
from ggmstudy.plugins.tracker import DependencyTracker, get_module_location

_NUMBA_CACHE_VARIABLE = "NUMBA_CACHE_DIR"

_active_environments: list[PluginEnvironment] = []
_shared_module_names: set[str] = set()  # the keys of `sys.modules` when no plug-in is running


@dataclass(frozen=True)
class _ProcessSettings:
    """The process-wide settings that differ between a plug-in and its caller."""

    import_path: list[str]
    working_directory: Path
    dont_write_bytecode: bool
    numba_cache_directory: str | None

    @staticmethod
    def capture_current() -> _ProcessSettings:
        return _ProcessSettings(
            import_path=sys.path,
            working_directory=Path.cwd(),
            dont_write_bytecode=sys.dont_write_bytecode,
            numba_cache_directory=os.environ.get(_NUMBA_CACHE_VARIABLE),
        )

    def apply_to_process(self) -> None:
        sys.path = self.import_path
        sys.dont_write_bytecode = self.dont_write_bytecode
        os.chdir(self.working_directory)
        if self.numba_cache_directory:
            os.environ[_NUMBA_CACHE_VARIABLE] = self.numba_cache_directory
        else:
            os.environ.pop(_NUMBA_CACHE_VARIABLE, None)
        if numba := sys.modules.get("numba"):
            numba.config.CACHE_DIR = self.numba_cache_directory or ""


class PluginEnvironment:
    """The interpreter state that belongs to one Python plug-in.

    Attributes:
        private_modules: The modules that only this plug-in sees, by name.
        working_directory: The directory in which each call starts.
        thread_id: The thread that last activated this environment.
    """

    def __init__(self, spec: FunctionSpec, tracker: DependencyTracker) -> None:
        self.private_modules: dict[str, ModuleType] = {}
        self.working_directory = Path.cwd()
        self.thread_id: int | None = None
        self._import_directories = [str(directory) for directory in spec.import_directories]
        self._entry_name = Path(spec.source).stem if spec.is_file else None
        self._import_path = [*self._import_directories, *sys.path]
        self._tracker = tracker
        install_hooks()
        _install_import_hook()

    @contextmanager
    def activate_plugin(self) -> Iterator[None]:
        """Run the block in this environment, and track its dependencies."""
        try:
            with defer_timeout():
                self._enter_environment()
            with track_dependencies(self._tracker):
                yield
        finally:
            with defer_timeout():
                if self in _active_environments:
                    self._exit_environment()
                self._tracker.read_child_events()

    @contextmanager
    def suspend_plugin(self) -> Iterator[None]:
        """Within `activate_plugin`, run the block in the environment of the plug-in's caller."""
        current_directory = Path.cwd()
        try:
            with defer_timeout():
                self._exit_environment()
            with track_dependencies(None):
                yield
        finally:
            with defer_timeout():
                if self not in _active_environments:
                    self._enter_environment()
                    os.chdir(current_directory)

    def find_shadowed_library(self, module_name: str) -> ModuleSpec | None:
        """Return the library that an import means, if one of the plug-in's files has its name.

        A library never means the user's file, and the plug-in's file never means itself.
        """
        with pause_tracking():
            if not PathFinder.find_spec(module_name, self._import_directories):
                return None
            if module_name != self._entry_name and not _is_imported_by_library():
                return None
            return find_library(module_name, self._import_directories)

    def _enter_environment(self) -> None:
        # Since the plug-in's last call, its caller may have imported a module of the same name.
        self._shadowed_modules = {
            name: sys.modules.pop(name) for name in self.private_modules if name in sys.modules
        }
        if self._shadowed_modules or len(_shared_module_names) != len(sys.modules):
            _shared_module_names.clear()
            _shared_module_names.update(sys.modules)
        self._caller_settings = _ProcessSettings.capture_current()
        # Either cache could hide an edit. Python validates bytecode by size and whole seconds, and
        # Numba validates machine code against the function's own file only.
        _ProcessSettings(
            import_path=self._import_path,
            working_directory=self.working_directory,
            dont_write_bytecode=True,
            numba_cache_directory=_get_numba_cache_directory().name,
        ).apply_to_process()
        sys.modules.update(self.private_modules)
        self.thread_id = threading.get_ident()
        _active_environments.append(self)

    def _exit_environment(self) -> None:
        _active_environments.pop()
        if len(sys.modules) != len(_shared_module_names) + len(self.private_modules):
            self._collect_new_modules()
        for name in self.private_modules:
            sys.modules.pop(name, None)
        if self._shadowed_modules:
            sys.modules.update(self._shadowed_modules)
            _shared_module_names.clear()  # the next call rebuilds it
        self._import_path = sys.path  # the plug-in may have replaced the list
        self._caller_settings.apply_to_process()

    def _collect_new_modules(self) -> None:
        modules = {name: sys.modules[name] for name in sys.modules.keys() - _shared_module_names}
        self.private_modules = {
            name: module for name, module in modules.items() if self._is_private(name)
        }

    def _is_private(self, module_name: str) -> bool:
        """Return True if another plug-in could import a different file by this name."""
        location = get_module_location(module_name.partition(".")[0])
        if not location or is_installed(location):
            return False
        import_root = str(Path(location).absolute().parent)
        return import_root in self._import_directories or not _has_distributions(import_root)


class _LibraryFinder:
    """Keeps a user's file, such as statistics.py, from replacing the library of that name."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if path is not None or not _active_environments:
            return None
        return _active_environments[-1].find_shadowed_library(name)


def _is_imported_by_library() -> bool:
    for frame, _ in traceback.walk_stack(sys._getframe()):
        is_import_system = get_package_name(frame).startswith(("importlib", "_frozen_importlib"))
        if frame.f_code.co_filename != __file__ and not is_import_system:
            return is_library(frame) and get_package_name(frame) != "ggmstudy"
    return False


@contextmanager
def suspend_active_plugin() -> Iterator[None]:
    """Run the block outside the running plug-in, if any, as when a procedure calls an edge test."""
    if _active_environments:
        with _active_environments[-1].suspend_plugin():
            yield
    else:
        yield


@cache
def _install_import_hook() -> None:
    """Make the imports of ggmstudy's own modules independent of the running plug-in.

    A lazy import is resolved at its first use, which may be within a plug-in's call, such as to
    `sample.intervals`. It must not find the plug-in's modules. `sys.meta_path` is not consulted for
    a name that is in `sys.modules`, so the hook has to replace `__import__`.
    """
    original_import = builtins.__import__

    def import_module(
        name: str,
        globals: Mapping[str, object] | None = None,
        locals: Mapping[str, object] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        if _is_plugin_thread() and _is_package_namespace(globals):
            with suspend_active_plugin():
                return original_import(name, globals, locals, fromlist, level)
        return original_import(name, globals, locals, fromlist, level)

    builtins.__import__ = import_module
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _LibraryFinder)


def _is_plugin_thread() -> bool:
    """Return True if this thread runs a plug-in. No other thread may suspend the plug-in."""
    thread_id = threading.get_ident()
    return any(environment.thread_id == thread_id for environment in _active_environments)


def _is_package_namespace(namespace: object) -> bool:
    if not isinstance(namespace, dict):
        return False
    return str(namespace.get("__name__")).partition(".")[0] == "ggmstudy"


@cache
def _has_distributions(directory: str) -> bool:
    """Return True if `directory` holds installed libraries, as after `pip install --target`."""
    with pause_tracking():
        return any(Path(directory).glob("*.dist-info"))


@cache
def _get_numba_cache_directory() -> tempfile.TemporaryDirectory[str]:
    """Return a directory that is deleted when the process exits."""
    return tempfile.TemporaryDirectory(prefix="ggmstudy-numba-")
