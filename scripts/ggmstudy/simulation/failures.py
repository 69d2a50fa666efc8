"""Attribute an error to the component, shard and replicate that caused it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from ggmstudy.errors import InvalidOutputError, StudyError
from ggmstudy.plugins.heartbeat import write_heartbeat
from ggmstudy.plugins.loader import describe_exception
from ggmstudy.simulation.shard import Shard
from ggmstudy.stats.pairs import Array


@dataclass(frozen=True, kw_only=True)
class ComponentCall:
    """One call of a component. A worker writes it to its heartbeat before the call.

    Attributes:
        component: The component's kind and name, such as "Procedure holm".
        procedure_name: The procedure of the affected shard, or None if the call serves all shards
            of the group.
        ids: The replicates of the call.
        timed_out_ids: The earlier replicates of the same task that exceeded their timeout.
    """

    component: str
    procedure_name: str | None
    ids: Array
    timed_out_ids: frozenset[int] = frozenset()

    def __str__(self) -> str:
        return self.component


class ComponentError(StudyError):
    """A component raised an exception, returned an invalid value or crashed its worker.

    Attributes:
        call: The call that failed. Its `ids` are narrowed to the failing replicate, if known.
    """

    def __init__(self, message: str, call: ComponentCall) -> None:
        super().__init__(message)
        self.call = call

    def __reduce__(self) -> Any:  # it is raised in a worker and reported by the main process
        return type(self), (str(self), self.call)

    def is_caused_by(self, shard: Shard) -> bool:
        """Return True if computing `shard` alone would raise this error too."""
        return self.call.procedure_name in (None, shard.procedure_name)


@contextmanager
def attribute_errors(call: ComponentCall) -> Iterator[None]:
    """Write `call` to the heartbeat, and raise any error in the block as a ComponentError."""
    write_heartbeat(call)
    try:
        yield
    except ComponentError:
        raise
    except (Exception, SystemExit) as error:
        if isinstance(error, InvalidOutputError) and error.replicate_index is not None:
            call = replace(call, ids=call.ids[[error.replicate_index]])
        raise ComponentError(describe_exception(error), call) from error
