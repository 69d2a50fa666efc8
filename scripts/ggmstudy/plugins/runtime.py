"""The interface through which the loader runs a built-in, a Python plug-in or an R plug-in."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol

from ggmstudy.plugins.dependencies import RuntimeDependencies
from ggmstudy.plugins.function_spec import FunctionSpec

type Arguments = tuple[Any, ...]


class Runtime(Protocol):
    """Runs component functions. One runtime may serve several, so its methods take the `spec`.

    Attributes:
        may_keep_state: Whether a call could affect the result of a later call.
        may_use_global_generators: Whether the global generators must be seeded before a call.
    """

    may_keep_state: bool
    may_use_global_generators: bool

    def invoke_function(
        self, spec: FunctionSpec, arguments: Arguments, attribute: str | None
    ) -> Any:
        """Call the function, or its `attribute`, with `arguments` and `spec.params`."""

    def invoke_for_each[T](
        self, spec: FunctionSpec, argument_tuples: Iterable[Arguments], validate: Callable[[Any], T]
    ) -> list[T]:
        """Call the function with each tuple, and pass each result to `validate` immediately."""

    def get_python_function(self, spec: FunctionSpec) -> Callable[..., Any] | None:
        """Return the function object, or None if the function is not written in Python."""

    def reset_state(self, spec: FunctionSpec) -> None:
        """Restore the state that the function had just after it was loaded."""

    def get_dependencies(self) -> RuntimeDependencies:
        """Return the code, files, libraries and variables that calls have used so far."""

    def find_unseeded_draw(self) -> str | None:
        """Return where an unseeded generator was created, if a call has drawn from one."""


def ensure_full_stop(message: str) -> str:
    """End `message` as a sentence. It may end with the text of a plug-in's error."""
    message = message.rstrip()
    return message if message.endswith((".", "?", "!")) else f"{message}."
