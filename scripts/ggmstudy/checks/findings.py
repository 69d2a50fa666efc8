"""The result of a check, and the checks that apply to every kind of component."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from ggmstudy.errors import InvalidOutputError
from ggmstudy.plugins.function_spec import FunctionSpec
from ggmstudy.plugins.loader import describe_exception, require_deterministic

OUTPUT_TOPIC = "shape, range, NaN"
INPUT_TOPIC = "input unchanged"


@dataclass(frozen=True)
class CheckSettings:
    p: int
    n: int
    alpha: float


@dataclass(frozen=True)
class Finding:
    """One line of output. `passed` is None for a measurement that has no pass criterion."""

    topic: str
    passed: bool | None
    detail: str

    def __str__(self) -> str:
        status = {True: "ok", False: "FAILED", None: "-"}[self.passed]
        return f"{status:7}{self.topic:19}{self.detail}"


def capture_errors(findings: Iterator[Finding]) -> Iterator[Finding]:
    """Yield `findings`. If the component fails, its error becomes the last finding."""
    try:
        yield from findings
    except InvalidOutputError as error:
        yield Finding(OUTPUT_TOPIC, False, str(error))
    except (Exception, SystemExit) as error:
        if "read-only" in str(error):  # NumPy's error for an assignment to the sample
            yield Finding(INPUT_TOPIC, False, f"{describe_exception(error)} Modify a copy instead.")
        else:
            yield Finding("runs", False, describe_exception(error))


def check_determinism(
    functions: list[FunctionSpec], compute_outputs: Callable[[], list[Any]]
) -> Finding:
    """Apply a study's determinism check to the `functions` that `compute_outputs` calls."""
    try:
        for function in functions:
            require_deterministic(function, compute_outputs, include_built_in=True)
    except InvalidOutputError as error:
        return Finding("determinism", False, str(error))
    return Finding("determinism", True, "Two calls with the same seed returned the same values.")


def time_calls[T](
    function: Callable[[int], T], max_count: int, max_seconds: float
) -> tuple[list[T], float]:
    """Call `function` with the seeds 0, 1, ... until either limit is reached.

    Returns:
        The outputs, and the mean number of seconds for one call.
    """
    start_time = time.perf_counter()
    outputs = [function(0)]
    while len(outputs) < max_count and time.perf_counter() - start_time < max_seconds:
        outputs.append(function(len(outputs)))
    return outputs, (time.perf_counter() - start_time) / len(outputs)
