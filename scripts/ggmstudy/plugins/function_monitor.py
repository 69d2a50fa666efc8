"""Record which functions of a module run. Each costs one callback, at its first call."""

import sys
from collections.abc import Callable
from functools import cache
from types import CodeType

_UNRESERVED_TOOL_IDS = (3, 4)  # the others are for debuggers, coverage, profilers and optimizers

# By the id of a code object, because equal code objects may belong to different plug-ins. Holding
# the object keeps its id from being reused.
_callbacks: dict[int, tuple[CodeType, Callable[[str], None]]] = {}


def monitor_functions(module_code: CodeType, callback: Callable[[str], None]) -> bool:
    """Call `callback` with the qualified name of each function in `module_code` as it first starts.

    Returns:
        False if other tools have taken all the slots of `sys.monitoring`.
    """
    tool_id = _acquire_tool_id()
    if tool_id is None:
        return False
    for code in module_code.co_consts:
        if isinstance(code, CodeType):
            _callbacks[id(code)] = code, callback
            sys.monitoring.set_local_events(tool_id, code, sys.monitoring.events.PY_START)
            monitor_functions(code, callback)
    return True


@cache
def _acquire_tool_id() -> int | None:
    for tool_id in _UNRESERVED_TOOL_IDS:
        if sys.monitoring.get_tool(tool_id) is None:
            sys.monitoring.use_tool_id(tool_id, "ggmstudy")
            sys.monitoring.register_callback(tool_id, sys.monitoring.events.PY_START, _handle_start)
            return tool_id
    return None


def _handle_start(code: CodeType, instruction_offset: int) -> object:
    if id(code) in _callbacks:
        _, callback = _callbacks[id(code)]
        callback(code.co_qualname)
        _callbacks.pop(id(code), None)
    return sys.monitoring.DISABLE
