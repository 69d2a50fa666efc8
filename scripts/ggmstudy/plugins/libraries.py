"""The version and the contents of an installed Python distribution or R package."""

import importlib.metadata
import os
import re
import shutil
import site
import subprocess
import sysconfig
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ggmstudy.errors import StudyError
from ggmstudy.hashing import compute_digest
from ggmstudy.io.files import compute_file_checksum
from ggmstudy.plugins.import_path import LIBRARY_DIRECTORY_NAMES

# Records store these two strings, so they must not change.
R_PACKAGE_PREFIX = "R:"
NOT_INSTALLED = "not installed"

# Finding these modules in the installed metadata takes longer than the rest of planning.
_DISTRIBUTION_BY_MODULE = {"sklearn": "scikit-learn", "ruamel": "ruamel.yaml"}
# An installer writes its own name, the time or the environment's path into these entries of RECORD.
_INSTALLER_ENTRY = re.compile(r'"?(\.\./|/|[^/]*\.dist-info/|.*\.pyc"?,)')
_REQUIREMENT_NAME = re.compile(r"[\w.-]+")
# These hold the time of installation, or only documentation and headers.
_IGNORED_R_ENTRIES = {"DESCRIPTION", "INDEX", "MD5", "Meta", "doc", "help", "html", "include"}
_PRINT_R_PACKAGES = """
packages <- installed.packages(noCache = TRUE)
packages <- packages[!duplicated(packages[, "Package"]), ]
fields <- packages[, c("Package", "Version", "LibPath")]
cat(sprintf("\\npackage %s %s %s", fields[, 1], fields[, 2], fields[, 3]), "\\n", sep = "")
"""


class RPackage(NamedTuple):
    version: str
    directory: Path


@cache
def get_library_version(library: str) -> str:
    """Return the installed version of `library`, or `NOT_INSTALLED`.

    Args:
        library: A Python distribution or top-level module, "R", or "R:" and an R package.
    """
    if library == "R":
        return get_library_version(R_PACKAGE_PREFIX + "base")
    if library.startswith(R_PACKAGE_PREFIX):
        package = find_r_package(library.removeprefix(R_PACKAGE_PREFIX))
        return package.version if package else NOT_INSTALLED
    try:
        return importlib.metadata.version(_DISTRIBUTION_BY_MODULE.get(library, library))
    except importlib.metadata.PackageNotFoundError:
        return " ".join(map(get_library_version, find_distributions(library))) or NOT_INSTALLED


@cache
def compute_library_checksum(library: str) -> str | None:
    """Return a checksum of the library's contents that does not depend on when it was installed.

    Args:
        library: A Python distribution, or "R:" and an R package.

    Returns:
        The checksum, or None if the library is not installed or has no RECORD file.
    """
    if library.startswith(R_PACKAGE_PREFIX):
        package = find_r_package(library.removeprefix(R_PACKAGE_PREFIX))
        return compute_r_package_checksum(package.directory) if package else None
    try:
        record = importlib.metadata.distribution(library).read_text("RECORD")
    except importlib.metadata.PackageNotFoundError:
        return None
    if record is None:
        return None
    entries = [entry for entry in record.splitlines() if not _INSTALLER_ENTRY.match(entry)]
    return compute_digest(sorted(entries))


def compute_r_package_checksum(directory: Path) -> str:
    """Return a checksum of the code and data of the R package that is installed in `directory`."""
    checksums = {}
    for parent, directory_names, file_names in directory.walk():
        if parent == directory:
            directory_names[:] = set(directory_names) - _IGNORED_R_ENTRIES
            file_names[:] = set(file_names) - _IGNORED_R_ENTRIES
        for path in filter(Path.is_file, (parent / name for name in file_names)):
            checksums[str(path.relative_to(directory))] = compute_file_checksum(path)
    return compute_digest(checksums)


def is_identified_by_version(library: str) -> bool:
    """Return True for R's base packages and for the distributions that ggmstudy requires.

    Their builds differ between platforms, and a study stays current on another platform.
    """
    if library.startswith(R_PACKAGE_PREFIX):
        return get_library_version(library) == get_library_version("R")
    return library == "R" or _normalize_name(library) in _list_required_distributions()


@cache
def find_distributions(module_name: str) -> list[str]:
    """Return the names of the installed distributions that provide a top-level module."""
    distribution_name = _DISTRIBUTION_BY_MODULE.get(module_name, module_name)
    try:
        return [importlib.metadata.distribution(distribution_name).name]
    except importlib.metadata.PackageNotFoundError, ValueError:
        return sorted(set(_index_distributions().get(module_name, [])))


def find_r_package(name: str) -> RPackage | None:
    """Return the package that a new R process would load by this name, if there is one."""
    return _query_r_packages().get(name)


def find_rscript() -> str:
    """Return the path of the Rscript program, or raise a StudyError if R is not installed."""
    program = shutil.which("Rscript")
    if program is None:
        raise StudyError("R is needed, but Rscript is not on the PATH. Install R, and try again.")
    return program


def is_installed(path: str) -> bool:
    """Return True if the absolute `path` belongs to Python, to a library or to ggmstudy."""
    return path.startswith(_INSTALLATION_DIRECTORIES) or any(
        f"{os.sep}{name}{os.sep}" in path for name in LIBRARY_DIRECTORY_NAMES
    )


_INSTALLATION_DIRECTORIES = tuple(
    f"{directory}{os.sep}"
    for directory in (
        sysconfig.get_path("stdlib"),
        sysconfig.get_path("purelib"),
        site.getusersitepackages(),
        Path(__file__).parents[1],
    )
)
_index_distributions = cache(importlib.metadata.packages_distributions)


@cache
def _list_required_distributions() -> set[str]:
    """Return the normalized names of ggmstudy and of its direct and indirect requirements."""
    names: set[str] = set()
    pending_names = ["ggmstudy"]
    while pending_names:
        name = pending_names.pop()
        if name not in names:
            names.add(name)
            pending_names += _list_requirements(name)
    return names


def _list_requirements(distribution_name: str) -> Iterable[str]:
    try:
        requirements = importlib.metadata.requires(distribution_name) or []
    except importlib.metadata.PackageNotFoundError:
        return []
    matches = (_REQUIREMENT_NAME.match(text) for text in requirements if "extra ==" not in text)
    return [_normalize_name(match[0]) for match in matches if match]


def _normalize_name(distribution_name: str) -> str:
    return re.sub(r"[-_.]+", "-", distribution_name).lower()


@cache
def _query_r_packages() -> dict[str, RPackage]:
    command = [find_rscript(), "-e", _PRINT_R_PACKAGES]
    process = subprocess.run(command, capture_output=True, text=True)
    if process.returncode != 0:
        raise StudyError(f"R failed to start. Rscript printed: {process.stderr.strip()}")
    packages = {}
    for line in process.stdout.splitlines():
        match line.split(maxsplit=3):  # a user's .Rprofile may print other lines
            case ["package", name, version, library_directory]:
                packages[name] = RPackage(version, Path(library_directory, name))
    return packages
