"""Name an option in a message as the caller would write it: as a Python argument or as a flag.

A message calls `format_option` where it mentions an option. Finished text is never searched, so a
column name that resembles an option is never rewritten.
"""

import csv
import io
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_IRREGULAR_FLAGS = {"params": "--param", "folder": "--out"}  # by Python parameter
_is_command_line = ContextVar("is_command_line", default=False)


@contextmanager
def use_command_line_syntax() -> Iterator[None]:
    """Make `format_option` return flags within this context."""
    with _is_command_line.set(True):
        yield


def format_option(name: str, value: object = None) -> str:
    """Return the Python parameter `name`, with `value` unless it is None, in the caller's syntax.

    | Python                     | Command line         |
    |----------------------------|----------------------|
    | `alpha`                    | --alpha              |
    | `exclude=['a', 'b']`       | --exclude a,b        |
    | `scores=False`             | --no-scores          |
    | `params={'sweeps': 100}`   | --param sweeps=100   |
    """
    if _is_command_line.get():
        return _format_flag(name, value)
    return f"`{name}`" if value is None else f"`{name}={value!r}`"


def _format_flag(name: str, value: object) -> str:
    flag = _IRREGULAR_FLAGS.get(name, f"--{name}")
    match value:
        case None | True:
            return flag
        case False:
            return f"--no-{name}"
        case dict():
            return " ".join(_format_flag(name, f"{key}={item}") for key, item in value.items())
        case list():
            buffer = io.StringIO()
            csv.writer(buffer, lineterminator="").writerow(value)
            return _format_flag(name, buffer.getvalue())
        case _:
            return f"{flag} {shlex.quote(str(value))}"
