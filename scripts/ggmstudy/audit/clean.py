"""`ggmstudy clean`: remove the matrices, fits and shards that no experiment or other study uses."""

import re
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path

from ggmstudy.provenance.index import Provenance, require_index
from ggmstudy.provenance.usage import FIT_DIRECTORY, KEYED_DIRECTORIES, KeyedDirectory, is_linked
from ggmstudy.workflow.dag import build_dag
from ggmstudy.workflow.fit_store import is_stale_fit_file
from ggmstudy.workflow.lock import lock_study_directory
from ggmstudy.workflow.output_status import Invocation

_PARTIAL_FILE = re.compile(r".*\.[0-9a-f]{8}\.partial")  # from an interrupted atomic write


@dataclass
class Cleanup:
    """The files that this study does not need.

    Attributes:
        removed_paths: Those that were removed, or that would be without `dry_run`.
        shared_paths: Those that were kept, because another study uses them or may use them.
    """

    removed_paths: list[Path] = field(default_factory=list)
    shared_paths: list[Path] = field(default_factory=list)


def remove_unused_files(dry_run: bool = False) -> Cleanup:
    """Remove the superseded files.

    Every file is kept that the last run used, or that the config needs regardless of `only`. In a
    directory that may be shared, a file is removed only if no usage list but this study's has it.

    Args:
        dry_run: Whether only to list the files. It writes nothing, and takes no lock.
    """
    require_index()  # so that no lock file is created outside a study
    with nullcontext() if dry_run else lock_study_directory():
        provenance = require_index()
        needed_paths = _list_needed_paths(provenance)
        cleanup = Cleanup()
        for directory in map(KeyedDirectory, KEYED_DIRECTORIES):
            used_paths, other_lists = directory.read_usage(provenance["artifacts"])
            is_private = not directory.is_linked and not other_lists
            exclusive_paths = used_paths.difference(*other_lists.values())
            unused_paths = []
            for path, output in sorted(directory.list_files().items()):
                if output in needed_paths and not (is_private and _is_obsolete(path)):
                    continue
                if is_private or output in exclusive_paths:
                    unused_paths.append(path)
                else:
                    cleanup.shared_paths.append(path)
            cleanup.removed_paths += unused_paths
            if not dry_run:
                _remove_files(unused_paths, directory.path)
                directory.write_usage(directory.filter_paths(needed_paths), other_lists)

        partial_paths = _list_partial_files()
        cleanup.removed_paths += partial_paths
        if not dry_run:
            for path in partial_paths:
                path.unlink()
    return cleanup


def _is_obsolete(path: Path) -> bool:
    """Return True if a file that belongs to a needed output is of no use to it."""
    if path.suffix in (".ready", ".partial"):
        return True
    return path.is_relative_to(FIT_DIRECTORY) and is_stale_fit_file(path)


def _list_needed_paths(provenance: Provenance) -> set[str]:
    invocation = Invocation.from_index(provenance)
    # This raises if any experiment cannot be planned, since its shards would look superseded.
    full_config = (
        Invocation(invocation.config_files).load_config().model_copy(update={"only": None})
    )
    needed_paths = set(provenance["artifacts"])
    for artifact in provenance["artifacts"].values():
        if fit_directory := artifact.get("settings", {}).get("fits"):
            needed_paths.add(fit_directory)
    for dag in [build_dag(full_config), *invocation.iter_full_dags()]:
        needed_paths.update(dag.list_keyed_paths())
    return needed_paths


def _remove_files(paths: list[Path], root: Path) -> None:
    """Remove `paths`, and the subdirectories of `root` that this leaves empty."""
    for path in paths:
        path.unlink(missing_ok=True)
    for directory in {path.parent for path in paths} - {root}:
        with suppress(OSError):  # it is not empty
            directory.rmdir()


def _list_partial_files() -> list[Path]:
    """List the other interrupted writes. In a linked directory, they may be a running study's."""
    results = Path("results")
    if is_linked(results):
        return []
    paths = []
    for directory, subdirectory_names, names in results.walk():
        if directory.as_posix() in KEYED_DIRECTORIES:
            subdirectory_names.clear()
        else:
            paths += [directory / name for name in names if _PARTIAL_FILE.fullmatch(name)]
    return sorted(paths)
