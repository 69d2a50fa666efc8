"""Fingerprint a function's code: its source, the files that it imports, and library versions.

Import statements, lazy or not, are parsed and never executed, so this is fast and has no side
effects. The rest, including the other functions of a plug-in's file, is recorded as it runs.
"""

import ast
import hashlib
import importlib.util
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ggmstudy.errors import StudyError
from ggmstudy.hashing import compute_digest
from ggmstudy.io.files import compute_file_checksum
from ggmstudy.plugins.code_digest import compute_code_digest, remove_r_comments
from ggmstudy.plugins.definitions import MODULE_CODE, WHOLE_FILE, Definitions, parse_source
from ggmstudy.plugins.function_spec import FunctionSpec
from ggmstudy.plugins.import_path import LIBRARY_DIRECTORY_NAMES
from ggmstudy.plugins.libraries import (
    NOT_INSTALLED,
    R_PACKAGE_PREFIX,
    get_library_version,
)

R_SERVER_PATH = Path(__file__).with_name("serve.R")
_PACKAGE_IMPORT_ROOT = Path(__file__).resolve().parents[2]
_R_PACKAGE_REFERENCE = re.compile(
    r"([A-Za-z][\w.]*)::|\b(?:library|require)\([\"']?([A-Za-z][\w.]*)"
)


@dataclass(frozen=True)
class Fingerprint:
    """The code that a function depends on.

    Attributes:
        key: A digest that changes when that code does. A user's comments, and the other plain
            functions of a plug-in's file, do not affect it.
        files: The checksum of each source file, by a name that does not depend on where the study
            or the package is located.
        libraries: The version of each imported library, by name.
        paths: The same checksums as `files`, by absolute path.
    """

    key: str
    files: dict[str, str]
    libraries: dict[str, str]
    paths: dict[Path, str]


class _SourceFile(NamedTuple):
    """A Python file, and the directory on the import path under which it is found."""

    import_root: Path
    path: Path


@dataclass(frozen=True)
class _Imports:
    """What one file imports directly: source files, and libraries by top-level module name."""

    files: list[_SourceFile]
    libraries: set[str]


def compute_fingerprint(entry_point: str) -> Fingerprint:
    """Return the fingerprint of the function that `entry_point` names (see `FunctionSpec`).

    Raises:
        StudyError: The file or module does not exist, or a Python file has a syntax error.
    """
    spec = FunctionSpec(entry_point)
    if spec.is_file and not Path(spec.source).is_file():
        raise StudyError(describe_missing_file(spec))
    return _compute_r_fingerprint(spec) if spec.is_r else _compute_python_fingerprint(spec)


def describe_missing_file(spec: FunctionSpec) -> str:
    """Return the error message for a plug-in whose file does not exist."""
    return f"There is no file {spec.source}. Paths are relative to the study directory."


def compute_definition_digest(path: str, definitions: Definitions, name: str) -> str:
    """Return a digest of one definition of the plug-in's file `path`, and of what it imports."""
    spec = FunctionSpec(f"{path}:{name}")
    checksums, versions = _scan_imports(spec, definitions.extract_tree(name))
    return compute_digest(definitions.describe_definition(name), _digest_code(checksums), versions)


def find_r_packages(source_path: str) -> list[str]:
    """Return the installed packages that an R file names in `pkg::`, `library` or `require`."""
    text = remove_r_comments(Path(source_path).read_text(encoding="latin-1"))
    names = {qualifier or argument for qualifier, argument in _R_PACKAGE_REFERENCE.findall(text)}
    return sorted(
        name for name in names if get_library_version(R_PACKAGE_PREFIX + name) != NOT_INSTALLED
    )


def _compute_r_fingerprint(spec: FunctionSpec) -> Fingerprint:
    paths = {spec.source: Path(spec.source).resolve(), "ggmstudy/plugins/serve.R": R_SERVER_PATH}
    checksums = {name: compute_file_checksum(path) or "" for name, path in paths.items()}
    libraries = ["R", *(R_PACKAGE_PREFIX + name for name in find_r_packages(spec.source))]
    versions = {library: get_library_version(library) for library in libraries}
    code = checksums | {spec.source: compute_code_digest(Path(spec.source).read_bytes(), is_r=True)}
    return Fingerprint(
        key=compute_digest(code, versions),
        files=checksums,
        libraries=versions,
        paths={path: checksums[name] for name, path in paths.items()},
    )


def _compute_python_fingerprint(spec: FunctionSpec) -> Fingerprint:
    entry_file = _find_entry_files(spec)[-1]
    source = entry_file.path.read_bytes()
    definitions = Definitions(parse_source(source, _get_relative_name(entry_file)))
    # A module may have been imported already, so its functions cannot be recorded as they run.
    names = [MODULE_CODE, spec.function_name] if spec.is_file else [WHOLE_FILE]
    checksums, versions = _scan_imports(spec, definitions.extract_tree(*names))
    code: object = _digest_code({entry_file: hashlib.sha256(source).hexdigest()})
    if spec.is_file:
        code = [definitions.describe_definition(name) for name in names]
    key = compute_digest(code, _digest_code(checksums), versions)
    checksums[entry_file] = hashlib.sha256(source).hexdigest()
    return Fingerprint(
        key=key,
        files=dict(sorted(_index_by_name(checksums).items())),
        libraries=versions,
        paths={source_file.path: checksum for source_file, checksum in checksums.items()},
    )


def _scan_imports(
    spec: FunctionSpec, tree: ast.Module
) -> tuple[dict[_SourceFile, str], dict[str, str]]:
    """Return the checksums and library versions of all that `tree`, from `spec`'s file, imports."""
    import_directories = tuple(spec.import_directories)
    *package_files, entry_file = _find_entry_files(spec)
    entry_imports = _resolve_imports(tree, entry_file, import_directories)

    checksums: dict[_SourceFile, str] = {}
    libraries = set(entry_imports.libraries)
    pending_files = [*package_files, *entry_imports.files]
    while pending_files:
        source_file = pending_files.pop()
        if source_file in checksums or source_file == entry_file:
            continue
        if source_file.import_root == _PACKAGE_IMPORT_ROOT:
            checksum, imports = _scan_package_file(source_file)
        else:
            checksum, imports = _scan_file(source_file, import_directories)
        checksums[source_file] = checksum
        pending_files += imports.files
        libraries |= imports.libraries
    return checksums, {library: get_library_version(library) for library in sorted(libraries)}


def _digest_code(checksums: dict[_SourceFile, str]) -> dict[str, str]:
    """Return the checksums by name, with those of the user's files ignoring their comments."""
    user_digests = {
        file: compute_code_digest(file.path.read_bytes(), is_r=False)
        for file in checksums
        if file.import_root != _PACKAGE_IMPORT_ROOT
    }
    return _index_by_name(checksums | user_digests)


def _index_by_name(checksums: dict[_SourceFile, str]) -> dict[str, str]:
    return {_get_relative_name(file): checksum for file, checksum in checksums.items()}


def _scan_file(
    source_file: _SourceFile, import_directories: tuple[Path, ...]
) -> tuple[str, _Imports]:
    """Return the checksum and the direct imports of `source_file`."""
    source = source_file.path.read_bytes()
    tree = parse_source(source, _get_relative_name(source_file))
    imports = _resolve_imports(tree, source_file, import_directories)
    return hashlib.sha256(source).hexdigest(), imports


@cache  # ggmstudy is imported once in a process, so it is also read once
def _scan_package_file(source_file: _SourceFile) -> tuple[str, _Imports]:
    return _scan_file(source_file, import_directories=())


def _resolve_imports(
    tree: ast.Module, importer: _SourceFile, import_directories: tuple[Path, ...]
) -> _Imports:
    name_parts = _get_relative_name(importer).split("/")
    files = []
    libraries = set()
    for module_name in set(_iter_imported_modules(tree, package_parts=name_parts[:-1])):
        top_level_name = module_name.partition(".")[0]
        import_root: Path | None = importer.import_root
        if top_level_name != name_parts[0]:
            import_root = _find_source_root(top_level_name, import_directories)
        if import_root is not None:
            files += _find_module_files(import_root, module_name)
        elif top_level_name not in sys.stdlib_module_names:
            libraries.add(top_level_name)
    return _Imports(files, libraries)


def _iter_imported_modules(tree: ast.AST, package_parts: list[str]) -> Iterator[str]:
    """Yield the absolute name of every module that an import statement in `tree` may load."""
    for node in ast.iter_child_nodes(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base_parts = package_parts[: len(package_parts) + 1 - node.level] if node.level else []
            if node.module:
                base_parts.append(node.module)
            # Each imported name may be a submodule.
            yield from (".".join([*base_parts, alias.name]) for alias in node.names)
        elif not isinstance(node, ast.expr):
            yield from _iter_imported_modules(node, package_parts)


def _find_entry_files(spec: FunctionSpec) -> list[_SourceFile]:
    """Return the `__init__.py` files that loading `spec` runs, followed by the function's file."""
    if spec.is_file:
        path = Path(spec.source).resolve()
        return [_SourceFile(path.parent, path)]
    top_level_name = spec.source.partition(".")[0]
    source_root = _find_source_root(top_level_name, tuple(spec.import_directories))
    import_root = source_root or _find_installed_root(top_level_name)
    files = _find_module_files(import_root, spec.source) if import_root else []
    if not files:
        raise StudyError(
            f"There is no Python module {spec.source}. Install it, or give the path of a file, "
            f"such as mine.py:{spec.function_name}."
        )
    return files


def _find_source_root(top_level_name: str, import_directories: tuple[Path, ...]) -> Path | None:
    """Return the import root of a module, or None for a library, which its version identifies."""
    if top_level_name == "ggmstudy":
        return _PACKAGE_IMPORT_ROOT
    if not import_directories:  # a built-in imports only ggmstudy and libraries
        return None
    for directory in import_directories:
        is_module = (directory / f"{top_level_name}.py").is_file()
        if is_module or any((directory / top_level_name).glob("**/*.py")):
            return directory
    if top_level_name in sys.stdlib_module_names:
        return None
    # An editable installation or a directory on PYTHONPATH changes without a new version.
    import_root = _find_installed_root(top_level_name)
    return import_root if import_root and import_root.name not in LIBRARY_DIRECTORY_NAMES else None


def _find_installed_root(top_level_name: str) -> Path | None:
    """Return the directory from which this process would import a top-level module."""
    if top_level_name == "__main__":
        return None
    module_spec = importlib.util.find_spec(top_level_name)
    if module_spec is None:
        return None
    location = next(iter(module_spec.submodule_search_locations or []), module_spec.origin)
    return Path(location).parent if location else None


def _find_module_files(import_root: Path, module_name: str) -> list[_SourceFile]:
    """Return the files that an import runs. For a.b: a/__init__.py, a/b/__init__.py or a/b.py."""
    find_file = _find_package_file if import_root == _PACKAGE_IMPORT_ROOT else _find_file
    files = []
    stem = str(import_root)
    for name in module_name.split("."):
        stem = f"{stem}/{name}"
        for candidate in (f"{stem}/__init__.py", f"{stem}.py"):
            if path := find_file(candidate):
                files.append(_SourceFile(import_root, path))
    return files


def _find_file(candidate: str) -> Path | None:
    path = Path(candidate)
    return path if path.is_file() else None


_find_package_file = cache(_find_file)


@cache
def _get_relative_name(source_file: _SourceFile) -> str:
    return source_file.path.relative_to(source_file.import_root).as_posix()
