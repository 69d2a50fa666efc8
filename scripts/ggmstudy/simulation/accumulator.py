"""Accumulate a shard's arrays over batches and workers. `results/README.md` lists the arrays."""

import io
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ggmstudy.components.procedures.interface import OutputKind
from ggmstudy.errors import InvalidOutputError
from ggmstudy.plugins.dependencies import RuntimeDependencies
from ggmstudy.redaction import redact_paths
from ggmstudy.stats.pairs import Array

# The arrays of a shard file that have a row for each replicate. All others, except those of
# the failures, are sums.
PER_REPLICATE_ARRAYS = ("errors", "failed", "loss", "seconds", "measures", "auc")
FAILURE_ARRAYS = ("failure_messages", "failure_causes")
# Sensitivities are summed in fixed point, so that the sums do not depend on their order.
FIXED_POINT_SCALE = 2**16


@dataclass
class Accumulator:
    """The results of some of a shard's replicates. Merging in any order gives the same bytes.

    Attributes:
        ids: The replicates of each batch.
        failure_messages: The cause of each failed fit, by id.
        per_replicate: For each array name, the rows of each batch.
        totals: The integer sums, by array name.
    """

    ids: list[Array] = field(default_factory=list)
    failure_messages: dict[int, str] = field(default_factory=dict)
    per_replicate: dict[str, list[Array]] = field(default_factory=dict)
    totals: dict[str, Array] = field(default_factory=dict)

    def append_rows(self, name: str, *arrays: Array) -> None:
        self.per_replicate.setdefault(name, []).extend(arrays)

    def add_counts(self, name: str, counts: Array | int) -> None:
        self.totals[name] = self.totals.get(name, 0) + np.asarray(counts)

    def merge_from(self, other: Accumulator) -> None:
        self.ids += other.ids
        self.failure_messages |= other.failure_messages
        for name, arrays in other.per_replicate.items():
            self.append_rows(name, *arrays)
        for name, counts in other.totals.items():
            self.add_counts(name, counts)

    def to_bytes(self) -> bytes:
        """Return the contents of the shard's .npz file."""
        order = np.argsort(np.concatenate(self.ids), kind="stable")
        arrays: dict[str, Any] = {
            name: np.concatenate(batches)[order] for name, batches in self.per_replicate.items()
        }
        arrays |= {name: np.asarray(counts, np.uint64) for name, counts in self.totals.items()}
        if self.failure_messages:
            messages = [message for _, message in sorted(self.failure_messages.items())]
            indices = {message: index for index, message in enumerate(dict.fromkeys(messages))}
            arrays["failure_messages"] = np.array([redact_paths(text) for text in indices])
            arrays["failure_causes"] = np.array([indices[text] for text in messages], np.uint32)
        # Histograms are mostly zeros. For the other arrays, compression costs more than it saves.
        has_histograms = any(np.ndim(counts) for counts in self.totals.values())
        save_arrays = np.savez_compressed if has_histograms else np.savez
        file = io.BytesIO()
        save_arrays(file, **dict(sorted(arrays.items())))
        return file.getvalue()


@dataclass
class ShardResult:
    """What a worker returns for some batches of a shard.

    A batch whose output could be p-values or a selection is evaluated both ways. `output_kind`
    decides between the two after all batches are merged.
    """

    unambiguous: Accumulator = field(default_factory=Accumulator)
    as_p_values: Accumulator = field(default_factory=Accumulator)
    as_selection: Accumulator = field(default_factory=Accumulator)
    output_kind: OutputKind = OutputKind.NONE
    timed_out_ids: list[int] = field(default_factory=list)
    dependencies: RuntimeDependencies = field(default_factory=RuntimeDependencies)

    def merge_from(self, other: ShardResult) -> None:
        self.unambiguous.merge_from(other.unambiguous)
        self.as_p_values.merge_from(other.as_p_values)
        self.as_selection.merge_from(other.as_selection)
        self.output_kind |= other.output_kind
        self.timed_out_ids += other.timed_out_ids
        self.dependencies |= other.dependencies

    def resolve_output(self) -> Accumulator:
        """Return the results under the one interpretation that fits all outputs.

        Raises:
            InvalidOutputError: If the outputs remain ambiguous, or differ in kind.
        """
        merged = Accumulator()
        merged.merge_from(self.unambiguous)
        merged.merge_from(
            self.as_selection if self.output_kind.is_selection() else self.as_p_values
        )
        success_count = sum(map(len, merged.ids)) - len(merged.failure_messages)
        if 0 < merged.totals["with_selection"] < success_count:
            raise InvalidOutputError(
                "It selected a graph for some replicates, but returned only scores or weights for "
                "others."
            )
        return merged
