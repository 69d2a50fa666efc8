"""Notice that a plug-in draws from a generator that was seeded from the operating system.

Comparing the outputs of two calls can miss this, because a coarse output often agrees by chance.
"""

import gc
import os
import random
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import cache, partial, wraps
from types import FrameType
from typing import Any

import numpy as np

from ggmstudy.plugins.hooks import get_active_recorder, is_library, is_standard_library

_MAX_GENERATORS_PER_LINE = 16  # finding one takes about 0.1 ms
_MAX_SEARCHED_DRAWS = 2**20
# These solvers start from a random vector, on which their result depends only by rounding.
_ITERATIVE_SOLVERS = "scipy.sparse.linalg"

_active_monitor: EntropyMonitor | None = None


class EntropyMonitor:
    """Keeps the unseeded generators that one plug-in creates, to see whether it draws from them."""

    def __init__(self) -> None:
        self._request_counts: Counter[str] = Counter()
        # By the generator's id: where it was created, and a test of whether it has been used.
        self._generators: dict[int, tuple[str, Callable[[], bool]]] = {}

    @contextmanager
    def watch_generators(self) -> Iterator[None]:
        global _active_monitor
        _install_hooks()
        previous_monitor = _active_monitor
        _active_monitor = self
        try:
            yield
        finally:
            _active_monitor = previous_monitor

    def find_unseeded_draw(self) -> str | None:
        """Return the file and line that created an unseeded generator that has been used."""
        for location, is_used in list(self._generators.values()):
            if is_used():
                return location
        return None

    def record_numpy_request(self, entropy: int, frame: FrameType) -> None:
        if location := self._admit_request(frame):
            bit_generator = _find_uninitialized_bit_generator()
            if bit_generator is not None:
                is_used = partial(_has_drawn, bit_generator, entropy)
                self._generators[id(bit_generator)] = location, is_used
            elif not is_library(frame):  # np.random.seed() or SeedSequence()
                self._generators[id(np.random)] = location, lambda: True

    def record_python_seed(self, generator: random.Random, seed: object, frame: FrameType) -> None:
        is_global = generator is _GLOBAL_GENERATOR
        if seed is not None:
            if not is_global:  # the global one is seeded again before every call
                self._generators.pop(id(generator), None)
        elif location := self._admit_request(frame):
            state = generator.getstate()
            if not is_global:
                self._generators[id(generator)] = location, lambda: generator.getstate() != state
            elif not is_library(frame):
                self._generators[id(generator)] = location, lambda: True

    def _admit_request(self, frame: FrameType) -> str | None:
        """Return the plug-in's line that caused a request for entropy, or None to ignore it."""
        if is_standard_library(frame):  # such as the names of temporary files
            return None
        for caller, line_number in traceback.walk_stack(frame):
            if str(caller.f_globals.get("__name__")).startswith(_ITERATIVE_SOLVERS):
                return None
            if caller.f_code.co_name == "<module>" and is_library(caller):
                return None  # a library's global generator outlives this plug-in
            if not is_library(caller):
                location = f"{os.path.basename(caller.f_code.co_filename)}, line {line_number}"  # noqa: PTH119
                self._request_counts[location] += 1
                is_admitted = self._request_counts[location] <= _MAX_GENERATORS_PER_LINE
                return location if is_admitted else None
        return None


_GLOBAL_GENERATOR = random.random.__self__  # type: ignore[attr-defined]


@cache
def _install_hooks() -> None:
    numpy_module: Any = np.random.bit_generator
    draw_entropy = numpy_module.randbits
    seed_generator = random.Random.seed

    def draw_recorded_entropy(bit_count: int) -> int:
        entropy = draw_entropy(bit_count)
        if _active_monitor and get_active_recorder():
            _active_monitor.record_numpy_request(entropy, sys._getframe(1))
        return entropy

    @wraps(seed_generator)
    def seed_recorded_generator(self: random.Random, a: Any = None, version: int = 2) -> None:
        seed_generator(self, a, version)
        if _active_monitor and get_active_recorder():
            frame = sys._getframe(1)
            if frame.f_code is random.Random.__init__.__code__ and frame.f_back:
                frame = frame.f_back
            _active_monitor.record_python_seed(self, a, frame)

    numpy_module.randbits = draw_recorded_entropy
    random.Random.seed = seed_recorded_generator  # type: ignore[method-assign]
    random.seed = _GLOBAL_GENERATOR.seed


def _find_uninitialized_bit_generator() -> np.random.BitGenerator | None:
    """Return the bit generator whose constructor is running. NumPy has no hook that passes it."""
    # A collection may have moved it out of the youngest generation.
    for generation in (0, 1, 2):
        for value in reversed(gc.get_objects(generation)):
            if issubclass(type(value), np.random.BitGenerator) and _is_uninitialized(value):
                return value
    return None


def _is_uninitialized(bit_generator: Any) -> bool:
    if bit_generator.seed_seq is not None:
        return False
    # Legacy seeding removes the seed sequence too, but fills the key.
    is_legacy = isinstance(bit_generator, np.random.MT19937)
    return not is_legacy or not bit_generator.state["state"]["key"].any()


def _has_drawn(bit_generator: Any, entropy: int) -> bool:
    """Return True if the generator has advanced along the stream that `entropy` seeded.

    Copying, jumping and legacy seeding also create an unseeded generator, but overwrite its state.
    """
    seed_sequence = bit_generator.seed_seq
    if getattr(seed_sequence, "entropy", None) != entropy:
        return False
    if seed_sequence.n_children_spawned:
        return True
    initial_generator = type(bit_generator)(seed_sequence)
    state, initial_state = bit_generator.state["state"], initial_generator.state["state"]
    if "inc" in state:  # PCG's increment identifies its stream
        return state["inc"] == initial_state["inc"] and state != initial_state
    next_values = deepcopy(bit_generator).random_raw(2)
    if (next_values == deepcopy(initial_generator).random_raw(2)).all():
        return False
    stream = initial_generator.random_raw(_MAX_SEARCHED_DRAWS)
    return bool(((stream[:-1] == next_values[0]) & (stream[1:] == next_values[1])).any())
