"""Split a plug-in's file into definitions that are tracked separately.

They are compared as syntax trees, so comments and formatting do not count.
"""

import ast
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from typing import TypeGuard

from ggmstudy.errors import StudyError

# Records store these three names beside those of functions, so they must not change.
MODULE_CODE = "<module>"  # every top-level statement other than a plain function
FUNCTION_NAMES = "<names>"  # which plain functions exist
WHOLE_FILE = "<file>"


class Definitions:
    """The plain functions of a Python file, and the rest of its code.

    A plain function has no effect until it is used. A decorator or a call in a default value runs
    as the file is loaded, so such a function belongs to `MODULE_CODE`, as does a class.

    Attributes:
        function_names: The names of the plain functions.
    """

    def __init__(self, tree: ast.Module) -> None:
        self._statements: dict[str, list[ast.stmt]] = defaultdict(list)
        # For each function, the number of other statements that precede it, and its parameters.
        # The position decides which of two bindings of a name wins, and what a default value is.
        self._headers: dict[str, list[tuple[int, str]]] = defaultdict(list)
        for statement in tree.body:
            if _is_plain_function(statement):
                position = len(self._statements[MODULE_CODE])
                self._statements[statement.name].append(statement)
                self._headers[statement.name].append((position, ast.dump(statement.args)))
            else:
                self._statements[MODULE_CODE].append(statement)
        self._statements[WHOLE_FILE] = tree.body
        self.function_names = frozenset(self._headers)

    def extract_tree(self, *names: str) -> ast.Module:
        """Return the statements of the definitions `names`. An undefined name has none."""
        return ast.Module([node for name in names for node in self._statements.get(name, [])], [])

    def describe_definition(self, name: str) -> object:
        """Return a JSON value that changes when the meaning of the definition `name` may."""
        if name == FUNCTION_NAMES:
            return sorted(self.function_names)
        tree = self.extract_tree(name)
        # A function that is added under one of these names shadows a global or a built-in.
        mentioned_names = self.function_names & {name, *collect_identifiers(tree)}
        return ast.dump(tree), {
            mentioned: self._headers[mentioned] for mentioned in mentioned_names
        }


@cache
def parse_source(source: bytes, file_name: str) -> ast.Module:
    """Return the syntax tree of `source`, or raise a StudyError that names the invalid line."""
    try:
        return ast.parse(source)
    except SyntaxError as error:
        raise StudyError(f"{file_name}, line {error.lineno}: {error.msg}.") from None


def collect_identifiers(tree: ast.AST) -> set[str]:
    """Return the variables, attributes and imported names that occur in `tree`."""
    identifiers = set()
    for node in ast.walk(tree):
        match node:
            case ast.Name(id=name) | ast.Attribute(attr=name) | ast.alias(name=name):
                identifiers.add(name)
    return identifiers


def iter_string_literals(tree: ast.AST) -> Iterable[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value


def _is_plain_function(statement: ast.stmt) -> TypeGuard[ast.FunctionDef]:
    return (
        isinstance(statement, ast.FunctionDef)
        and not statement.decorator_list
        and not statement.name.startswith("__")
        and not any(isinstance(node, ast.Call | ast.NamedExpr) for node in ast.walk(statement.args))
    )
