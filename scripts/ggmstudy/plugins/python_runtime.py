"""Load and call a plug-in that is written in Python."""

import importlib
import importlib.util
import inspect
import io
import pickle
import random
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, LazyImportType, ModuleType
from typing import Any

import numpy as np

from ggmstudy.errors import StudyError, suggest_alternatives
from ggmstudy.plugins.convergence import classify_warnings
from ggmstudy.plugins.dependencies import RuntimeDependencies
from ggmstudy.plugins.entropy import EntropyMonitor
from ggmstudy.plugins.function_spec import FunctionSpec
from ggmstudy.plugins.hooks import pause_tracking
from ggmstudy.plugins.import_path import find_library
from ggmstudy.plugins.isolation import PluginEnvironment
from ggmstudy.plugins.plugin_source import PluginSource
from ggmstudy.plugins.runtime import Arguments, Runtime, ensure_full_stop
from ggmstudy.plugins.timeout_markers import pause_timeout
from ggmstudy.plugins.tracker import DependencyTracker

# An SFC64 generator takes the first six 32-bit words of its seed sequence. The global generators
# get the next one, so that they are independent of it.
_GLOBAL_SEED_WORD_INDEX = 6

type GlobalStates = tuple[tuple[Any, ...], tuple[Any, ...]]


class PythonRuntime(Runtime):
    """Runs one function with one set of params, in an environment of its own."""

    may_keep_state = True
    may_use_global_generators = True

    def __init__(self, spec: FunctionSpec) -> None:
        self._tracker = DependencyTracker(spec)
        self._source = PluginSource(spec, self._tracker) if spec.is_file else None
        self._entropy_monitor = EntropyMonitor()
        self._load_function(spec)

    def invoke_function(
        self, spec: FunctionSpec, arguments: Arguments, attribute: str | None
    ) -> Any:
        params = deepcopy(spec.params)  # the plug-in may modify them
        with self._activate_plugin(), classify_warnings():
            function = getattr(self._function, attribute) if attribute else self._function
            return function(*arguments, **params)

    def invoke_for_each[T](
        self, spec: FunctionSpec, argument_tuples: Iterable[Arguments], validate: Callable[[Any], T]
    ) -> list[T]:
        has_mutable_params = any(isinstance(value, list | dict) for value in spec.params.values())
        results = []
        with self._activate_plugin():
            for arguments in argument_tuples:
                seed_sequence = arguments[-1].bit_generator.seed_seq
                seed_words = seed_sequence.generate_state(_GLOBAL_SEED_WORD_INDEX + 1)
                set_global_seeds(int(seed_words[_GLOBAL_SEED_WORD_INDEX]))
                params = deepcopy(spec.params) if has_mutable_params else spec.params
                results.append(validate(self._function(*arguments, **params)))
        return results

    def get_python_function(self, spec: FunctionSpec) -> Callable[..., Any]:
        return self._function

    def reset_state(self, spec: FunctionSpec) -> None:
        state = _serialize_state(self._environment.private_modules)
        if state is None or state != self._initial_state:
            self._load_function(spec)

    def get_dependencies(self) -> RuntimeDependencies:
        # This comes first, because it records the string literals of the functions that ran.
        digests = self._source.compute_used_digests() if self._source else {}
        return replace(self._tracker.get_dependencies(), definitions=digests)

    def find_unseeded_draw(self) -> str | None:
        return self._entropy_monitor.find_unseeded_draw()

    @contextmanager
    def _activate_plugin(self) -> Iterator[None]:
        with self._entropy_monitor.watch_generators(), self._environment.activate_plugin():
            yield

    def _load_function(self, spec: FunctionSpec) -> None:
        with pause_timeout():
            self._environment = PluginEnvironment(spec, self._tracker)
            try:
                with self._activate_plugin():
                    module = _load_module(spec, self._source)
                    function = getattr(module, spec.function_name, None)  # may be a lazy import
                    self._environment.working_directory = Path.cwd()
            except (Exception, SystemExit) as error:
                message = f"Cannot load {spec.source}: it raised {type(error).__name__}: {error}"
                raise StudyError(ensure_full_stop(message)) from error
            if not callable(function):
                names = [name for name, value in vars(module).items() if callable(value)]
                hint = suggest_alternatives(spec.function_name, names)
                raise StudyError(f"{spec.source} has no function {spec.function_name!r}. {hint}")
            self._function = function
            self._initial_state = _serialize_state(self._environment.private_modules)


def set_global_seeds(seed: int) -> None:
    """Seed the global generators of NumPy and of the `random` module."""
    np.random.seed(seed)
    random.seed(seed)


def get_global_states() -> GlobalStates:
    """Return the states of those two generators, in a form that can be compared."""
    name, words, *position = np.random.get_state()
    return (name, np.asarray(words).tobytes(), *position), random.getstate()


def set_global_states(states: GlobalStates) -> None:
    (name, words, *position), python_state = states
    numpy_state: Any = name, np.frombuffer(words, np.uint32), *position
    np.random.set_state(numpy_state)
    random.setstate(python_state)


class _UncachedSourceLoader(SourceFileLoader):
    """Compiles the source as the runtime read it, because cached bytecode could hide an edit."""

    def __init__(self, module_name: str, source: PluginSource) -> None:
        super().__init__(module_name, source.path)
        self._source = source

    def get_code(self, fullname: str) -> CodeType:
        return self._source.compile_module()


def _load_module(spec: FunctionSpec, source: PluginSource | None) -> ModuleType:
    if source is None:
        return importlib.import_module(spec.source)
    # The file's own name is used where it is free, so that a subprocess can import the module too.
    name = Path(source.path).stem
    with pause_tracking():
        if name in sys.modules or name in sys.stdlib_module_names or find_library(name):
            name = f"plug_in_{name}"
    loader = _UncachedSourceLoader(name, source)
    module_spec = ModuleSpec(name, loader, origin=source.path)
    module_spec.has_location = True  # so that the module gets a `__file__`
    module = importlib.util.module_from_spec(module_spec)
    sys.modules[name] = module
    loader.exec_module(module)
    return module


class _DataPickler(pickle.Pickler):
    """Pickles data by value, and modules, functions and classes by identity."""

    def __init__(self, file: io.BytesIO, private_module_names: Collection[str]) -> None:
        super().__init__(file)
        self._private_module_names = private_module_names

    def persistent_id(self, value: object) -> int | None:
        # A callable instance of one of the plug-in's classes is data.
        is_code = callable(value) and type(value).__module__ not in self._private_module_names
        return id(value) if is_code or isinstance(value, ModuleType | LazyImportType) else None


def _serialize_state(modules: dict[str, ModuleType]) -> bytes | None:
    """Return bytes that change when the data in `modules` do, or None if they cannot be pickled."""
    global_values = [value for module in modules.values() for value in _get_attributes(module)]
    state = list(global_values)
    for value in global_values:
        if inspect.isclass(value) and value.__module__ in modules:
            state += _get_attributes(value)
        elif inspect.isfunction(value) and value.__module__ in modules:
            closure = inspect.getclosurevars(value).nonlocals if value.__closure__ else None
            state += [value.__defaults__, value.__kwdefaults__, vars(value), closure]
    buffer = io.BytesIO()
    try:
        _DataPickler(buffer, modules.keys()).dump(state)
    except Exception:  # a plug-in's `__reduce__` can raise anything
        return None
    return buffer.getvalue()


def _get_attributes(namespace: ModuleType | type) -> list[object]:
    return [value for name, value in vars(namespace).items() if not name.startswith("__")]
