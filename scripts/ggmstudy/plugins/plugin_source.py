"""A Python plug-in's source as it was loaded, and which of its definitions have been used."""

from pathlib import Path
from types import CodeType

from ggmstudy.plugins.definitions import (
    FUNCTION_NAMES,
    MODULE_CODE,
    WHOLE_FILE,
    Definitions,
    collect_identifiers,
    iter_string_literals,
    parse_source,
)
from ggmstudy.plugins.events import Event
from ggmstudy.plugins.fingerprint import compute_definition_digest
from ggmstudy.plugins.function_monitor import monitor_functions
from ggmstudy.plugins.function_spec import FunctionSpec
from ggmstudy.plugins.hooks import make_absolute
from ggmstudy.plugins.tracker import DependencyTracker

# Code that uses one of these can search its module for a function, and so find one that is added.
_REFLECTION_NAMES = {"globals", "locals", "vars", "dir", "eval", "exec", "query", "f_globals"}
_REFLECTION_NAMES |= {"modules", "import_module", "__import__", "getmodule", "__globals__"}
# Code that uses one of these can read a function without running it, or run another copy of it.
_SOURCE_READING_NAMES = {"getsource", "getdoc", "__doc__", "runpy", "reload", "exec_module"}


class PluginSource:
    """Reads the file once, so that an edit during the run cannot be mistaken for the code that ran.

    Attributes:
        path: The file's absolute path.
    """

    def __init__(self, spec: FunctionSpec, tracker: DependencyTracker) -> None:
        self.path = make_absolute(spec.source)
        self._tracker = tracker
        self._source = Path(self.path).read_bytes()
        self._file_name = spec.source
        self._used_names = {MODULE_CODE, spec.function_name}
        self._digests: dict[str, str] = {}

    def compile_module(self) -> CodeType:
        """Return new code for the module, whose functions are recorded as they run."""
        code = compile(self._source, self.path, "exec", dont_inherit=True)
        if not monitor_functions(code, self._record_function):
            self._used_names.add(WHOLE_FILE)
        return code

    def compute_used_digests(self) -> dict[str, str]:
        """Return the digest of each definition that may have affected a result, by "file:name"."""
        definitions = Definitions(parse_source(self._source, self._file_name))
        for target in self._tracker.list_targets(Event.FUNCTION):
            path, _, qualified_name = target.rpartition(":")
            if path == self.path:
                self._record_function(qualified_name)
        names = self._used_names & {MODULE_CODE, WHOLE_FILE, *definitions.function_names}

        identifiers = collect_identifiers(definitions.extract_tree(*names))
        module_identifiers = set().union(*map(collect_identifiers, self._tracker.module_trees))
        events = {event for event, _ in self._tracker.events}
        reflection_names = {Path(self.path).stem, *_REFLECTION_NAMES}  # it may import itself
        if Event.EVALUATION in events or (identifiers | module_identifiers) & reflection_names:
            names.add(FUNCTION_NAMES)
        # Functions that run in another process are not recorded.
        if events & {Event.CHILD, Event.COMMAND} or identifiers & _SOURCE_READING_NAMES:
            names.add(WHOLE_FILE)

        for name in names - self._digests.keys():
            self._digests[name] = compute_definition_digest(self.path, definitions, name)
            literals = iter_string_literals(definitions.extract_tree(name))
            self._tracker.record_literals(literals, self.path)
        stored_path = self._tracker.get_stored_path(self.path)
        return {f"{stored_path}:{name}": self._digests[name] for name in names}

    def _record_function(self, qualified_name: str) -> None:
        self._used_names.add(qualified_name.partition(".")[0])
