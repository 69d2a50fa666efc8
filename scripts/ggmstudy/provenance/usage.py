"""Record which studies use the files of a directory of matrices or shards.

Several studies can share such a directory through symbolic links. Each keeps a usage list there,
with the paths that its runs have needed, so that `ggmstudy clean` in another study keeps them.
"""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ggmstudy.errors import StudyError
from ggmstudy.hashing import compute_digest
from ggmstudy.io.files import write_atomically

FIT_DIRECTORY = "results/fits"  # it is used by whole subdirectories, and not by files
KEYED_DIRECTORIES = ("results/matrices", "results/shards", "results/allocations", FIT_DIRECTORY)
USAGE_LIST_PREFIX = "used-by-"
LOCAL_STUDY_ID = "local"  # of the study that contains the directory itself, and not a link to it
STUDY_ID_LENGTH = 12
# An output, its record, the `.ready` form of either, or an interrupted atomic write of any of them.
_KEYED_FILE_NAME = re.compile(
    r"\.?(?P<output>.*-[0-9a-f]{12}\.(np[yz]|csv))(\.json)?(\.ready)?(\.[0-9a-f]{8}\.partial)?"
)


class KeyedDirectory:
    """One of `KEYED_DIRECTORIES`, as seen from the study in the working directory."""

    def __init__(self, name: str) -> None:
        self.path = Path(name)
        self.is_linked = is_linked(self.path)
        study_id = LOCAL_STUDY_ID
        if self.is_linked:
            # A stored identifier would be duplicated with a copy of the study.
            relative_path = os.path.relpath(Path.cwd(), self.path.resolve())
            study_id = compute_digest(relative_path)[:STUDY_ID_LENGTH]
        self._usage_list = self.path / f"{USAGE_LIST_PREFIX}{study_id}"

    def filter_paths(self, paths: Iterable[str]) -> set[str]:
        """Return those of `paths` that are in this directory."""
        prefix = f"{self.path.as_posix()}/"
        return {path for path in paths if path.startswith(prefix)}

    def list_files(self) -> dict[Path, str]:
        """Return each file that a job has written here, with the output to which it belongs."""
        has_fits = self.path == Path(FIT_DIRECTORY)
        return {
            directory / name: (directory if has_fits else directory / match["output"]).as_posix()
            for directory, _, names in self.path.walk()
            for name in names
            if (match := _KEYED_FILE_NAME.fullmatch(name))
        }

    def read_usage(self, indexed_paths: Iterable[str]) -> tuple[set[str], dict[Path, set[str]]]:
        """Return the paths that this study has used, and the usage lists of all other studies.

        Args:
            indexed_paths: The outputs in this study's provenance.json.
        """
        usage_lists = {
            path: set(path.read_text().splitlines())
            for path in self.path.glob(f"{USAGE_LIST_PREFIX}*")
        }
        if self._usage_list in usage_lists:
            return usage_lists.pop(self._usage_list), usage_lists
        indexed_paths = self.filter_paths(indexed_paths)
        if not indexed_paths or self._is_in_other_study():
            return set(), usage_lists
        local_list = self.path / f"{USAGE_LIST_PREFIX}{LOCAL_STUDY_ID}"
        if indexed_paths <= usage_lists.get(local_list, set()):
            # This study's directory has been moved, and replaced with a link.
            return usage_lists.pop(local_list), usage_lists
        if not usage_lists and indexed_paths.issuperset(self.list_files().values()):
            # An earlier release, which kept no usage lists, wrote only this study's files here.
            return indexed_paths, usage_lists
        return set(), usage_lists

    def write_usage(self, paths: set[str], other_lists: Iterable[Path]) -> None:
        """Make `paths` this study's usage list, in place of any that is not in `other_lists`."""
        content = "".join(f"{path}\n" for path in sorted(paths)).encode()
        if not paths:
            self._usage_list.unlink(missing_ok=True)
        elif not self._usage_list.exists() or self._usage_list.read_bytes() != content:
            write_atomically(self._usage_list, content)
        local_list = self.path / f"{USAGE_LIST_PREFIX}{LOCAL_STUDY_ID}"
        if self.is_linked and local_list not in other_lists and not self._is_in_other_study():
            local_list.unlink(missing_ok=True)

    def _is_in_other_study(self) -> bool:
        results_directory = self.path.resolve().parent
        is_study = (results_directory / "records").is_dir()
        return is_study and results_directory != self.path.parent.resolve()


def is_linked(path: Path) -> bool:
    """Return True if a path relative to the study directory leads through a symbolic link."""
    return path.resolve() != Path.cwd() / path


def register_usage(output_paths: Iterable[str], indexed_paths: Iterable[str]) -> None:
    """Add a run's outputs to this study's usage lists, before any of them is computed."""
    for directory in map(KeyedDirectory, KEYED_DIRECTORIES):
        # A study may read the current shards of a linked directory in which it cannot write.
        with suppress(StudyError, OSError):
            used_paths, other_lists = directory.read_usage(indexed_paths)
            directory.write_usage(used_paths | directory.filter_paths(output_paths), other_lists)


def unregister_missing_files() -> None:
    """Remove the files that do not exist from this study's usage lists."""
    for directory in map(KeyedDirectory, KEYED_DIRECTORIES):
        used_paths, other_lists = directory.read_usage([])
        directory.write_usage({path for path in used_paths if Path(path).exists()}, other_lists)
