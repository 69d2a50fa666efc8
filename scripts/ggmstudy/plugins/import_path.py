"""Keep a user's file, such as random.py, from replacing the library of the same name."""

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

LIBRARY_DIRECTORY_NAMES = ("site-packages", "dist-packages")
_SAFE_PATH_VARIABLE = "PYTHONSAFEPATH"
_SAFE_PATH_MARKER = "ggmstudy"  # any value enables the option, and this one shows who set it


def find_library(module_name: str, excluded_directories: Sequence[str] = ()) -> ModuleSpec | None:
    """Return the standard or installed top-level module of this name, if there is one."""
    directories = [
        directory
        for directory in sys.path
        if directory not in excluded_directories and _is_library_directory(directory)
    ]
    return PathFinder.find_spec(module_name, directories)


def protect_libraries() -> None:
    """Search the libraries before a study directory that has a file with the name of one.

    Snakemake puts the Snakefile's directory first on the import path. Python does the same with the
    working directory when it starts a worker, loky's resource tracker or a cluster job.
    """
    for directory in list(sys.path):
        is_study = Path(directory, "Snakefile").exists() or Path(directory).absolute() == Path.cwd()
        if is_study and _has_library_name(Path(directory)):
            sys.path.remove(directory)
            sys.path.append(directory)
    if _has_library_name(Path.cwd()):
        os.environ.setdefault(_SAFE_PATH_VARIABLE, _SAFE_PATH_MARKER)


def restore_script_imports() -> None:
    """In a worker, let a script that a plug-in runs import the files beside it, as is usual."""
    if os.environ.get(_SAFE_PATH_VARIABLE) == _SAFE_PATH_MARKER:
        del os.environ[_SAFE_PATH_VARIABLE]


def _has_library_name(directory: Path) -> bool:
    names = [path.stem for path in directory.glob("*.py")]
    names += [path.parent.name for path in directory.glob("*/__init__.py")]
    return any(find_library(name) for name in names)


def _is_library_directory(directory: str) -> bool:
    is_standard = Path(directory).is_relative_to(Path(os.__file__).parent)
    return is_standard or Path(directory).name in LIBRARY_DIRECTORY_NAMES
