"""Observe what Python code reads, in this process and in its `multiprocessing` children.

Audit events report most of it. Python raises none for a file's status or for an environment
variable, so those functions are wrapped.
"""

import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, wraps
from types import FrameType, FunctionType
from typing import Any
lazy import multiprocessing.spawn

from ggmstudy.plugins.events import Event, LogWriter, Recorder
from ggmstudy.plugins.libraries import find_distributions, is_identified_by_version, is_installed
from ggmstudy.plugins.variables import is_ignored_variable, save_inherited_value

_IMPORT_SYSTEM_MODULES = ("importlib", "_frozen", "zipimport")  # prefixes of their names
# These modules only pass a request on, so it is attributed to their caller.
_FORWARDING_MODULES = {"_collections_abc", "collections", "genericpath", "glob", "os", "pathlib"}
_FORWARDING_MODULES |= {"posixpath", "string"}
_SOURCE_READERS = {"linecache", "tokenize"}  # they read source files to display them
_WRITE_FLAGS = os.O_WRONLY | os.O_TRUNC | os.O_APPEND | os.O_CREAT
_AUDITED_EVENTS = {
    "ctypes.dlopen",
    "exec",
    "import",
    "object.__getattr__",
    "open",
    "os.fork",
    "os.listdir",
    "os.mkdir",
    "os.posix_spawn",
    "os.putenv",
    "os.remove",
    "os.rename",
    "os.rmdir",
    "os.scandir",
    "os.system",
    "os.unsetenv",
    "pickle.find_class",
    "sqlite3.connect",
    "subprocess.Popen",
}


class _ThreadState(threading.local):
    is_paused = False


_thread_state = _ThreadState()
_active_recorder: Recorder | None = None
_listed_names: dict[Any, Any] = {}  # the objects that the last iteration over `os.environ` yielded


@contextmanager
def track_dependencies(recorder: Recorder | None) -> Iterator[None]:
    """Send the events of the block, from all threads, to `recorder`."""
    global _active_recorder
    previous_recorder = _active_recorder
    _active_recorder = recorder
    _thread_state.is_paused = False  # a timeout may have interrupted a pause
    try:
        yield
    finally:
        _active_recorder = previous_recorder


@contextmanager
def pause_tracking() -> Iterator[None]:
    """Ignore this thread's events in the block."""
    was_paused = _thread_state.is_paused
    _thread_state.is_paused = True
    try:
        yield
    finally:
        _thread_state.is_paused = was_paused


def get_active_recorder() -> Recorder | None:
    return None if _thread_state.is_paused else _active_recorder


def make_absolute(path: str | bytes | os.PathLike[str]) -> str:
    # Path.resolve would follow symbolic links, and a link that is redirected must count as changed.
    return os.path.abspath(os.fsdecode(path))  # noqa: PTH100


def get_package_name(frame: FrameType) -> str:
    """Return the top-level name of the module whose code runs in `frame`."""
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def is_standard_library(frame: FrameType) -> bool:
    return get_package_name(frame) in sys.stdlib_module_names and is_library(frame)


def is_library(frame: FrameType) -> bool:
    """Return True if `frame` runs the code of Python, of an installed library or of ggmstudy."""
    file_name = frame.f_code.co_filename
    return file_name.startswith("<frozen ") or is_installed(file_name)


def _is_import_activity(frame: FrameType) -> bool:
    """Return True if `frame` searches for a module, or is part of the import of a library.

    A library reads its settings and caches as it is imported, and those are not inputs. A local
    module is recorded when it is executed.
    """
    if get_package_name(frame).startswith(_IMPORT_SYSTEM_MODULES):
        return True
    stack = [stack_frame.f_code for stack_frame, _ in traceback.walk_stack(frame)]
    module_files = (code.co_filename for code in stack if code.co_name == "<module>")
    innermost_module = next((name for name in module_files if not name.startswith("<")), "")
    is_importing = any(code.co_name == "_find_and_load" for code in stack)  # importlib's function
    return is_importing and is_installed(innermost_module)


def _find_requester(frame: FrameType) -> FrameType:
    while frame.f_back and is_library(frame) and get_package_name(frame) in _FORWARDING_MODULES:
        frame = frame.f_back
    return frame


def _is_input_request(frame: FrameType) -> bool:
    """Return False if the standard library makes the request for itself, or an import does."""
    requester = _find_requester(frame)
    return not is_standard_library(requester) and not _is_import_activity(requester)


def _is_variable_request(frame: FrameType) -> bool:
    """Like `_is_input_request`, but also exclude the settings of ggmstudy's own requirements."""
    if not _is_input_request(frame):
        return False
    requester = _find_requester(frame)
    if not is_library(requester):
        return True
    return not any(map(is_identified_by_version, find_distributions(get_package_name(requester))))


def _is_data_request(frame: FrameType) -> bool:
    is_source_reader = is_library(frame) and get_package_name(frame) in _SOURCE_READERS
    return not is_source_reader and not _is_import_activity(frame)


def _send_event(
    event: Event,
    target: str = "",
    is_relevant: Callable[[FrameType], bool] | None = None,
    frame: FrameType | None = None,
) -> None:
    """Record an event, unless it is known or `is_relevant` rejects the `frame` that caused it."""
    recorder = get_active_recorder()
    if recorder is None or (event, target) in recorder.events:
        return
    with pause_tracking(), suppress(OSError, ValueError):
        if is_relevant is None or frame is None or is_relevant(frame):
            recorder.record_event(event, target)


@cache
def install_hooks() -> None:
    """Start observing. Call this before `track_dependencies`, outside any plug-in."""
    sys.addaudithook(_handle_audit_event)
    for name in ("stat", "lstat", "access"):
        _wrap_probe(name)
    _wrap_environment()
    _wrap_child_preparation()
    os.register_at_fork(after_in_child=_track_forked_child)
    # Every `Process` copies this dictionary, and is pickled with it if its child is not forked.
    multiprocessing.current_process()._config["ggmstudy"] = _ChildTracking()  # type: ignore[attr-defined]


def _handle_audit_event(name: str, arguments: tuple[Any, ...]) -> None:
    if _active_recorder is None or name not in _AUDITED_EVENTS or _thread_state.is_paused:
        return
    if name == "object.__getattr__" and not isinstance(arguments[0], FunctionType):
        return
    # An invalid argument is left for the audited call to report. A file descriptor, which has no
    # path to record, raises a TypeError here.
    with suppress(OSError, TypeError, ValueError):
        with pause_tracking():
            frame = sys._getframe(1)
            events = list(_translate_audit_event(name, arguments))
        for event, target in events:
            _send_event(event, target, _EVENT_FILTERS.get(event), frame)


def _translate_audit_event(name: str, arguments: tuple[Any, ...]) -> Iterator[tuple[Event, str]]:
    match name, arguments:
        case "open", (path, _, flags):
            yield Event.WRITE if flags & _WRITE_FLAGS else Event.READ, make_absolute(path)
        case "os.listdir" | "os.scandir", (path,):
            yield Event.LIST, make_absolute(path or ".")
        case "os.mkdir" | "os.remove" | "os.rename" | "os.rmdir", (*_, dir_fd) if dir_fd >= 0:
            pass  # the path is relative to another directory, as in `shutil.rmtree`
        case "os.rename", (_, path, *_):
            yield Event.WRITE, make_absolute(path)
        case "os.mkdir", (path, *_) if not os.path.lexists(path):
            yield Event.WRITE, make_absolute(path)
        case "os.remove" | "os.rmdir", (path, *_):
            yield Event.WRITE, make_absolute(path)
        case "exec", (code,) if code.co_filename.startswith("<"):
            yield Event.EVALUATION, ""
        case "exec", (code,):
            yield Event.MODULE, make_absolute(code.co_filename)
        case "import", (_, str(extension_path), *_):
            yield Event.MODULE, make_absolute(extension_path)
        case "object.__getattr__", (function, _):
            # A compiler such as Numba reads a function's code, and never calls the function.
            code = function.__code__
            if not is_installed(code.co_filename):
                yield Event.FUNCTION, f"{code.co_filename}:{code.co_qualname}"
        case "ctypes.dlopen" | "sqlite3.connect", (path,):
            yield Event.REFERENCE, make_absolute(path)
        case ("subprocess.Popen" | "os.posix_spawn", (_, command, *_)) | ("os.system", (command,)):
            for argument in [command] if isinstance(command, str | bytes) else command:
                yield Event.COMMAND, os.fsdecode(argument)
        case "os.putenv" | "os.unsetenv", (variable, *_):
            save_inherited_value(os.fsdecode(variable))
        case "os.fork", _:
            yield Event.CHILD, ""
        case "pickle.find_class", (module_name, _) if "loky" in module_name.split("."):
            yield Event.CHILD, ""  # a result from a joblib worker, which another plug-in started


_EVENT_FILTERS: dict[Event, Callable[[FrameType], bool]] = {
    Event.READ: _is_data_request,
    Event.LIST: _is_data_request,
    Event.COMMAND: _is_data_request,
    Event.EVALUATION: _is_input_request,
}


def _wrap_probe(name: str) -> None:
    """Wrap a function of `os` that `os.path.exists`, `Path.is_file` and the like call."""
    original = getattr(os, name)

    @wraps(original, assigned=("__name__", "__qualname__", "__doc__"))
    def probe_path(path: Any, *arguments: Any, **options: Any) -> Any:
        if get_active_recorder() and options.get("dir_fd") is None:
            with suppress(OSError, TypeError, ValueError):
                _send_event(Event.PROBE, make_absolute(path), _is_input_request, sys._getframe(1))
        return original(path, *arguments, **options)

    probe_path.__module__ = "os"  # where pickle finds it
    for supported in (
        os.supports_dir_fd,
        os.supports_effective_ids,
        os.supports_fd,
        os.supports_follow_symlinks,
    ):
        if original in supported:
            supported.add(probe_path)
    setattr(os, name, probe_path)


def _wrap_environment() -> None:
    environment_class: Any = type(os.environ)
    get_value = environment_class.__getitem__
    iter_names = environment_class.__iter__

    def get_tracked_value(environment: Any, key: Any) -> Any:
        # A copy looks up every name that it has just listed. Most copies are for a subprocess.
        is_lookup = isinstance(key, str | bytes) and _listed_names.get(key) is not key
        if is_lookup and get_active_recorder() and not is_ignored_variable(os.fsdecode(key)):
            _send_event(Event.VARIABLE, os.fsdecode(key), _is_variable_request, sys._getframe(1))
        return get_value(environment, key)

    def iter_tracked_names(environment: Any) -> Iterator[Any]:
        names = list(iter_names(environment))
        _listed_names.update(zip(names, names, strict=True))
        _send_event(Event.ALL_VARIABLES, "", _is_variable_request, sys._getframe(1))
        return iter(names)

    environment_class.__getitem__ = get_tracked_value
    environment_class.__iter__ = iter_tracked_names


def _wrap_child_preparation() -> None:
    """Let a worker's "spawn" and "forkserver" children start.

    They would inherit its start method "loky", which they do not know. Each would exit at once, and
    a pool would replace them forever.
    """
    get_preparation_data = multiprocessing.spawn.get_preparation_data

    def get_standard_preparation_data(name: str) -> dict[str, Any]:
        data = get_preparation_data(name)
        if data.get("start_method") == "loky":
            del data["start_method"]
        return data

    multiprocessing.spawn.get_preparation_data = get_standard_preparation_data


class _ChildTracking:
    """Starts tracking in the process that unpickles it."""

    def __reduce__(self) -> tuple[Any, ...]:
        recorder = get_active_recorder()
        if recorder is None:
            return _ChildTracking, ()
        _send_event(Event.CHILD)
        return _track_child, (recorder.get_log_path(),)


def _track_child(log_path: str) -> _ChildTracking:
    global _active_recorder
    install_hooks()
    _active_recorder = LogWriter(log_path)
    return _ChildTracking()


def _track_forked_child() -> None:
    if recorder := get_active_recorder():
        with pause_tracking():
            _track_child(recorder.get_log_path())
