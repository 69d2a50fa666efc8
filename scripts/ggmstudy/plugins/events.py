"""The events that a running plug-in causes, and the log through which other processes send them."""

import os
import tempfile
from enum import StrEnum, auto
from typing import Protocol

_TERMINATOR = b"\x1e"  # ASCII's record separator, which serve.R writes too


class Event(StrEnum):
    """What a plug-in did. Each event has a target: an absolute path, unless noted otherwise."""

    READ = auto()
    WRITE = auto()
    LIST = auto()
    PROBE = auto()  # it tested whether the path exists
    INSPECT = auto()  # it read a file's metadata, as R does before compiled code reads the file
    REFERENCE = auto()  # it passed the path to code that may read or write it
    MODULE = auto()
    R_PACKAGE = auto()
    COMMAND = auto()  # target: one argument of a command, or a whole shell command
    VARIABLE = auto()  # target: the name of an environment variable
    ALL_VARIABLES = auto()  # no target: it listed or copied the environment
    FUNCTION = auto()  # target: the "file:function" whose code object was read
    EVALUATION = auto()  # no target: a string was evaluated as code
    CHILD = auto()  # no target: it used a Python child process
    ENTROPY = auto()  # target: the call that seeded R's generator unpredictably


class Recorder(Protocol):
    """Receives the events of one plug-in.

    Attributes:
        events: The events received so far. None needs to be sent twice.
    """

    events: set[tuple[Event, str]]

    def record_event(self, event: Event, target: str) -> None: ...

    def get_log_path(self) -> str:
        """Return the path of the log to which a child process must append its events."""


class EventLog:
    """A temporary file to which any number of processes append events."""

    def __init__(self) -> None:
        self._file = tempfile.NamedTemporaryFile(prefix="ggmstudy-events-")  # noqa: SIM115
        self.path = self._file.name

    def read_events(self, offset: int) -> tuple[list[tuple[Event, str]], int]:
        """Return the complete events after the byte `offset`, and the offset of the next one."""
        descriptor = self._file.fileno()
        content = os.pread(descriptor, os.fstat(descriptor).st_size - offset, offset)
        *entries, incomplete_entry = content.split(_TERMINATOR)
        fields = (os.fsdecode(entry).partition(" ") for entry in entries)
        events = [(Event(name), target) for name, _, target in fields if name in Event]
        return events, offset + len(content) - len(incomplete_entry)


class LogWriter:
    """The recorder of a child process."""

    def __init__(self, log_path: str) -> None:
        self.events: set[tuple[Event, str]] = set()
        self._log_path = log_path

    def record_event(self, event: Event, target: str) -> None:
        self.events.add((event, target))
        with open(self._log_path, "ab", buffering=0) as file:  # noqa: PTH123
            file.write(os.fsencode(f"{event} {target}") + _TERMINATOR)

    def get_log_path(self) -> str:
        return self._log_path
