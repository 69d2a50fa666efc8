"""Find, save and discard the files of stored fits.

They are not outputs of a Snakemake rule, because which file holds a replicate depends on earlier
runs. Each is named after its checksum and is never modified, so jobs can share a directory.
"""

import hashlib
import shutil
import threading
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from ggmstudy.errors import StudyError
from ggmstudy.formatting import format_byte_count
from ggmstudy.io.files import compute_file_checksum, write_atomically
from ggmstudy.plugins.dependencies import RuntimeDependencies
from ggmstudy.simulation.fit_files import FitIndex, compute_matrix_digests, read_fit_index
from ggmstudy.simulation.fits import Outcome
from ggmstudy.simulation.planner import FIT_ROOT, PATH_KEY_LENGTH
from ggmstudy.simulation.replicates import split_ids
from ggmstudy.simulation.shard import Shard
from ggmstudy.stats.pairs import Array

BYTES_PER_GIGABYTE = 1e9
_FILE_PATTERN = "fits-*.npz"


@dataclass
class FitSelection:
    """The stored fits that a shard can use.

    Attributes:
        missing_ids: The replicates that have none.
        ids_by_path: The replicates to take from each file.
        dependencies: The files and libraries that those fits used.
        rejection: Why some stored fits of the missing replicates cannot be used, if there are any.
    """

    missing_ids: Array
    ids_by_path: dict[str, Array] = field(default_factory=dict)
    dependencies: RuntimeDependencies = field(default_factory=RuntimeDependencies)
    rejection: str | None = None


@dataclass(eq=False)
class _FitFile:
    path: str
    index: FitIndex
    is_new: bool = False  # saved by this process

    @cached_property
    def changed_dependency(self) -> str | None:
        return next(self.index.dependencies.find_changes(), None)

    @cached_property
    def is_intact(self) -> bool:
        checksum = compute_file_checksum(self.path) or ""
        return Path(self.path).name == _get_file_name(checksum)


class FitStore:
    """The stored fits, as one process sees them. Any thread may use it.

    Args:
        max_gigabytes: The limit on the size of all files.
        retry_timeouts: Whether to ignore the timeouts of earlier runs.
    """

    def __init__(self, max_gigabytes: float = np.inf, retry_timeouts: bool = False) -> None:
        self._max_bytes = max_gigabytes * BYTES_PER_GIGABYTE
        self._retry_timeouts = retry_timeouts
        self._lock = threading.Lock()
        self._files_by_directory: dict[str, list[_FitFile]] = {}

    def select_fits(self, shard: Shard, matrices: Array | None) -> FitSelection:
        """Choose a stored fit for each of the shard's replicates that has one.

        Args:
            shard: A shard whose fits are stored.
            matrices: Its true matrices. If None, they are assumed to be those of the stored fits.
        """
        ids = shard.replicates.get_ids()
        digests = None if matrices is None else compute_matrix_digests(matrices, ids)
        is_missing = np.ones(len(ids), dtype=bool)
        selection = FitSelection(ids)
        rejected_rows: dict[str, list[Array]] = {}
        candidates = []
        for file in self._list_files(shard):
            rows = np.searchsorted(ids, file.index.ids).clip(max=len(ids) - 1)
            is_usable = ids[rows] == file.index.ids
            if not is_usable.any():
                continue
            for reason, is_rejected in self._find_rejections(shard, file, digests, rows).items():
                rejected_rows.setdefault(reason, []).append(rows[is_usable & is_rejected])
                is_usable &= ~np.asarray(is_rejected)
            candidates.append((file, rows, is_usable))

        # A replicate may have timed out in one run and finished in another.
        for accepts_timeouts in (False, True):
            for file, rows, is_usable in candidates:
                is_timeout = file.index.outcomes == Outcome.TIMED_OUT
                rows = rows[is_usable & (is_timeout == accepts_timeouts) & is_missing[rows]]
                if len(rows) and file.is_intact:
                    is_missing[rows] = False
                    earlier_ids = selection.ids_by_path.get(file.path, ids[:0])
                    selection.ids_by_path[file.path] = np.append(earlier_ids, ids[rows])
                    selection.dependencies |= file.index.dependencies
        selection.missing_ids = ids[is_missing]
        for reason, row_arrays in rejected_rows.items():
            if is_missing[np.concatenate(row_arrays)].any():
                selection.rejection = reason
                break
        return selection

    def save_file(self, shard: Shard, content: bytes, index: FitIndex, missing_count: int) -> None:
        """Save new fits, unless the shard's `missing_count` fits would exceed the size limit."""
        name = _get_file_name(hashlib.sha256(content).hexdigest())
        path = f"{shard.fit_directory}/{name}"
        self._list_files(shard)
        with self._lock:
            needed_bytes = self._used_bytes + len(content) * missing_count / len(index.ids)
            if needed_bytes > self._max_bytes:
                raise StudyError(
                    f"With those of {shard.procedure_name}, the stored fits would take "
                    f"{format_byte_count(needed_bytes)}, but `max_fit_gigabytes` is "
                    f"{self._max_bytes / BYTES_PER_GIGABYTE:g}. Increase it, run `ggmstudy clean`, "
                    "or set `store_fits: false` for a procedure that is cheap to recompute."
                )
            write_atomically(path, content)
            self._used_bytes += len(content)
            self._files_by_directory[str(shard.fit_directory)].append(_FitFile(path, index, True))

    @cached_property
    def _used_bytes(self) -> int:
        return sum(path.stat().st_size for path in Path(FIT_ROOT).glob(f"*/{_FILE_PATTERN}"))

    def _list_files(self, shard: Shard) -> list[_FitFile]:
        directory = str(shard.fit_directory)
        with self._lock:
            if directory not in self._files_by_directory:
                files = map(_open_file, sorted(Path(directory).glob(_FILE_PATTERN)))
                self._files_by_directory[directory] = [file for file in files if file]
            return list(self._files_by_directory[directory])

    def _find_rejections(
        self, shard: Shard, file: _FitFile, digests: Array | None, rows: Array
    ) -> dict[str, Array | bool]:
        """Return the fits of `file` that the shard cannot use, by the reason."""
        index = file.index
        if file.changed_dependency:
            return {f"{file.changed_dependency} changed": True}
        _, replicate_indices = split_ids(index.ids)
        segment_sizes = {index.segment_size, shard.cell.segment_size}
        has_other_samples = (replicate_indices >= min(segment_sizes)) & (len(segment_sizes) > 1)
        if digests is not None:
            has_other_samples |= digests[rows] != index.matrix_digests
        is_timeout = index.outcomes == Outcome.TIMED_OUT
        timeout = shard.method.timeout or np.inf
        stored_timeout = index.timeout or np.inf
        return {
            "the samples changed": has_other_samples,
            "a measure needs scores": index.has_skipped_scores & shard.evaluation.needs_scores,
            "`on_error` changed": (index.outcomes == Outcome.RAISED)
            & (not shard.method.records_errors),
            "the timeout changed": np.where(
                is_timeout,
                timeout > stored_timeout,
                (index.seconds > timeout) & (timeout < stored_timeout),
            ),
            "timeouts are retried": is_timeout & (self._retry_timeouts and not file.is_new),
        }


def is_stale_fit_file(path: Path) -> bool:
    """Return True if a file is corrupt, or if something that its plug-ins used has changed."""
    file = _open_file(path)
    return file is None or not file.is_intact or file.changed_dependency is not None


def discard_fits(shard: Shard) -> None:
    """Remove all stored fits of the shard's procedure on its cell."""
    if shard.fit_directory:
        shutil.rmtree(shard.fit_directory, ignore_errors=True)


def _open_file(path: Path) -> _FitFile | None:
    try:
        return _FitFile(path.as_posix(), read_fit_index(path))
    except Exception:  # a corrupt archive raises many kinds of exception
        return None


def _get_file_name(checksum: str) -> str:
    return f"fits-{checksum[:PATH_KEY_LENGTH]}.npz"
