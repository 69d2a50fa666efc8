"""Call the function of a model, distribution, edge test, procedure or measure."""

import importlib
import os
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ggmstudy.errors import InvalidOutputError, StudyError
from ggmstudy.plugins import entropy, hooks, isolation
from ggmstudy.plugins.dependencies import RuntimeDependencies
from ggmstudy.plugins.fingerprint import describe_missing_file
from ggmstudy.plugins.function_spec import FunctionSpec
from ggmstudy.plugins.heartbeat import HEARTBEAT_PATH_VARIABLE
from ggmstudy.plugins.python_runtime import (
    PythonRuntime,
    get_global_states,
    set_global_seeds,
    set_global_states,
)
from ggmstudy.plugins.r_runtime import RRuntime
from ggmstudy.plugins.runtime import Arguments, Runtime, ensure_full_stop

# Two outputs within these tolerances differ only by rounding, as with multithreaded sums.
_RELATIVE_TOLERANCE = 1e-7
_ABSOLUTE_TOLERANCE = 1e-12
# A coarse output can agree by chance, so a plug-in's first check is repeated within these limits.
_MAX_REPEAT_COUNT = 30
_MAX_REPEAT_SECONDS = 0.1
_PLUGINS_DIRECTORY = Path(__file__).parent
_HOOK_FILES = {entropy.__file__, hooks.__file__, isolation.__file__}  # a component calls these


class _BuiltInRuntime(Runtime):
    """Calls ggmstudy's own functions directly. The fingerprint covers all that they use."""

    may_keep_state = False
    may_use_global_generators = False

    def invoke_function(
        self, spec: FunctionSpec, arguments: Arguments, attribute: str | None
    ) -> Any:
        function = import_entry_point(spec.entry_point)
        if attribute:
            function = getattr(function, attribute)
        return function(*arguments, **spec.params)

    def invoke_for_each[T](
        self, spec: FunctionSpec, argument_tuples: Iterable[Arguments], validate: Callable[[Any], T]
    ) -> list[T]:
        return [
            validate(self.invoke_function(spec, arguments, None)) for arguments in argument_tuples
        ]

    def get_python_function(self, spec: FunctionSpec) -> Callable[..., Any]:
        return import_entry_point(spec.entry_point)

    def reset_state(self, spec: FunctionSpec) -> None:
        pass

    def get_dependencies(self) -> RuntimeDependencies:
        return RuntimeDependencies()

    def find_unseeded_draw(self) -> None:
        return None


_built_in_runtime = _BuiltInRuntime()
_plugin_runtimes: dict[tuple[Path, int | None, str], Runtime] = {}
_checked_runtimes: set[Runtime] = set()


@cache
def import_entry_point(entry_point: str) -> Callable[..., Any]:
    """Return the function that "module:function" names, without the isolation of a plug-in."""
    module_name, _, function_name = entry_point.rpartition(":")
    return getattr(importlib.import_module(module_name), function_name)


def invoke_function(spec: FunctionSpec, *arguments: Any, attribute: str | None = None) -> Any:
    """Call a component's function with `arguments` and `spec.params`, and return its result.

    Args:
        spec: The function. A plug-in is loaded at its first use, and again if its file changes.
        *arguments: The positional arguments.
        attribute: If given, the function's attribute of this name is called instead.

    Raises:
        StudyError: The plug-in cannot be loaded. The function's own exceptions propagate.
    """
    with _open_runtime(spec) as runtime:
        return runtime.invoke_function(spec, arguments, attribute)


def invoke_for_each[T](
    spec: FunctionSpec, argument_tuples: Iterable[Arguments], validate: Callable[[Any], T]
) -> list[T]:
    """Call a Python function once for each tuple, entering the plug-in's environment only once.

    Args:
        spec: The function.
        argument_tuples: The positional arguments of each call. The last is a NumPy generator, from
            whose seed a plug-in's global generators are seeded too.
        validate: Checks and converts one result. It runs before the next call, because the
            function may reuse its output array.

    Returns:
        The result of `validate` for each call.
    """
    with _open_runtime(spec) as runtime:
        return runtime.invoke_for_each(spec, argument_tuples, validate)


def get_python_function(spec: FunctionSpec) -> Callable[..., Any] | None:
    """Return the function object for inspection, or None for R. Call it with `invoke_function`."""
    with _open_runtime(spec) as runtime:
        return runtime.get_python_function(spec)


def has_attribute(spec: FunctionSpec, attribute: str) -> bool:
    """Return True if the function is written in Python and has this attribute."""
    return hasattr(get_python_function(spec), attribute)


def seed_global_generators(spec: FunctionSpec, get_rng: Callable[[], np.random.Generator]) -> None:
    """Seed the global generators of NumPy and Python, if the function may draw from them.

    The seed comes from a child of `get_rng()`, so that generator's own stream does not advance.
    """
    with _open_runtime(spec) as runtime:  # this loads a plug-in first, since loading may draw too
        if runtime.may_use_global_generators:
            [child_rng] = get_rng().spawn(1)
            set_global_seeds(int(child_rng.integers(2**32)))


def run_with_seeded_globals[T](
    spec: FunctionSpec, get_rng: Callable[[], np.random.Generator], call: Callable[[], T]
) -> tuple[T, bool]:
    """Call `seed_global_generators` and then `call`, and restore the generators afterwards.

    Returns:
        The result of `call`, and whether it drew from a global generator or seeded one.
    """
    with _open_runtime(spec) as runtime:
        may_draw = runtime.may_use_global_generators
    if not may_draw:
        return call(), False
    outer_states = get_global_states()  # an edge test runs within the call of a procedure
    seed_global_generators(spec, get_rng)
    seeded_states = get_global_states()
    try:
        return call(), get_global_states() != seeded_states
    finally:
        set_global_states(outer_states)


def require_deterministic(
    spec: FunctionSpec,
    compute_outputs: Callable[[], Sequence[Any]],
    include_built_in: bool = False,
    is_thorough: bool = True,
) -> None:
    """Check that a plug-in gives the same outputs in its current state as when freshly loaded.

    Otherwise its results would depend on the order of the jobs. Resetting it before every batch
    would be no remedy: each batch would get the same draws from a generator that it keeps.

    Args:
        spec: The function.
        compute_outputs: Calls the function on a fixed input and seed, and returns a list of arrays.
        include_built_in: Whether a built-in is checked too.
        is_thorough: Whether a fast function is called many times, in its first such check.

    Raises:
        InvalidOutputError: The outputs differ, or the plug-in has used an unseeded generator.
    """
    with _open_runtime(spec) as runtime:
        if not runtime.may_keep_state and not include_built_in:
            return
        start_time = time.perf_counter()
        current_outputs = compute_outputs()
        seconds_per_call = time.perf_counter() - start_time
        require_seeded(spec)
        call_count = 1
        if is_thorough and runtime not in _checked_runtimes:
            _checked_runtimes.add(runtime)
            call_count += min(_MAX_REPEAT_COUNT, int(_MAX_REPEAT_SECONDS / seconds_per_call))
        runtime.reset_state(spec)
        for _ in range(call_count):
            # A call that timed out returns no outputs, and so is not compared.
            if not all(map(is_same_output, current_outputs, compute_outputs(), strict=False)):
                raise InvalidOutputError(
                    f"{spec.entry_point} is not deterministic: two calls with the same input and "
                    "seed returned different values. Draw from the generator that is passed to it "
                    "(`sample.rng` or `rng`), and keep no state between calls."
                )


def require_seeded(spec: FunctionSpec) -> None:
    """Raise an InvalidOutputError if any call so far has drawn from an unseeded generator."""
    with _open_runtime(spec) as runtime:
        location = runtime.find_unseeded_draw()
    if location:
        raise InvalidOutputError(
            f"{spec.entry_point} is not deterministic: it draws from an unseeded generator "
            f"({location}). Draw from the generator that is passed to it (`sample.rng` or `rng`), "
            "or from a global generator without seeding it."
        )


def is_same_output(first: Any, second: Any) -> bool:
    """Return True if both are None, or are arrays of one shape that are equal up to rounding."""
    if first is None or second is None:
        return first is second
    return np.shape(first) == np.shape(second) and np.allclose(
        first, second, rtol=_RELATIVE_TOLERANCE, atol=_ABSOLUTE_TOLERANCE, equal_nan=True
    )


def get_runtime_dependencies(specs: Iterable[FunctionSpec]) -> RuntimeDependencies:
    """Return the files and libraries that these functions have used in this process."""
    dependencies = RuntimeDependencies()
    for spec in specs:
        with _open_runtime(spec) as runtime:
            dependencies |= runtime.get_dependencies()
    return dependencies


def describe_exception(error: BaseException) -> str:
    """Describe a component's exception in complete sentences, without a traceback.

    Returns:
        The message of a StudyError. For any other exception, a sentence such as
        "It raised ValueError: no convergence (mine.py, line 3)."
    """
    if isinstance(error, StudyError):
        return str(error)
    description = f"It raised {type(error).__name__}"
    if str(error):
        description += f": {error}"
    if frame := _find_component_frame(error):
        description += f" ({os.path.relpath(frame.filename)}, line {frame.lineno})"
    return ensure_full_stop(description)


@contextmanager
def _open_runtime(spec: FunctionSpec) -> Iterator[Runtime]:
    """Choose the runtime for `spec`. A plug-in's is used outside any plug-in that called it."""
    if spec.is_built_in:
        yield _built_in_runtime
        return
    with isolation.suspend_active_plugin():
        # R is slow to start, so one process serves a whole file. In Python, each function and set
        # of params has its own modules.
        identity = spec.source if spec.is_r else repr(spec)
        key = (Path.cwd(), _get_modification_time(spec), identity)
        if key not in _plugin_runtimes:
            _plugin_runtimes[key] = RRuntime(spec) if spec.is_r else PythonRuntime(spec)
        yield _plugin_runtimes[key]


def _get_modification_time(spec: FunctionSpec) -> int | None:
    # A worker keeps the code that it loaded, so that its dependencies describe all its results.
    is_reloadable = HEARTBEAT_PATH_VARIABLE not in os.environ
    try:
        modification_time = Path(spec.source).stat().st_mtime_ns if spec.is_file else None
    except OSError:
        raise StudyError(describe_missing_file(spec)) from None
    return modification_time if is_reloadable else None


def _find_component_frame(error: BaseException) -> traceback.FrameSummary | None:
    """Return the frame that a runtime called last, or the innermost frame if none was involved."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.filename not in _HOOK_FILES
    ]
    callee = None
    for frame in reversed(frames):
        if Path(frame.filename).parent == _PLUGINS_DIRECTORY:
            return callee
        callee = frame
    return frames[-1] if frames else None
