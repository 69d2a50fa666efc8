"""Follow a file back through results/provenance.json to its shards, matrices and seeds."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from ggmstudy.provenance.index import Provenance

PAPER_VALUES_PATH = "report/published.csv"


@dataclass(frozen=True)
class UpstreamFiles:
    """The paths of the recorded files from which one file was computed.

    Attributes:
        derived_files: Tables and figures.
        shards: Shard files.
        matrices: Files of true matrices.
        uses_paper_values: Whether the file quotes the values in `PAPER_VALUES_PATH`.
    """

    derived_files: list[str]
    shards: list[str]
    matrices: list[str]
    uses_paper_values: bool = False


def find_upstream_files(provenance: Provenance, path: str) -> UpstreamFiles:
    """Return the files behind `path`, which must be a key of the provenance's artifacts."""
    records = provenance["artifacts"]
    # A report item shows only some rows of its inputs, so its record lists the relevant files.
    if basis := records[path].get("basis"):
        return UpstreamFiles(
            derived_files=[table for table in basis["tables"] if table in records],
            shards=[shard for shard in basis["shards"] if shard in records],
            matrices=[matrix_file for matrix_file in basis["matrices"] if matrix_file in records],
            uses_paper_values=basis["published"],
        )

    derived_files = []
    shards = []
    matrices = []
    for ancestor in _find_ancestors(provenance, [path]):
        match records[ancestor]["rule"]:
            case "shard":
                shards.append(ancestor)
            case "matrices":
                matrices.append(ancestor)
            case _:
                derived_files.append(ancestor)
    # In format version 1, an item's record names its experiments in place of a basis.
    if experiment_names := records[path].get("experiments"):
        used_shards = {
            shard for name in experiment_names for shard in provenance["experiments"][name]
        }
        used_matrices = set(_find_ancestors(provenance, used_shards))
        shards = [shard for shard in shards if shard in used_shards]
        matrices = [matrix_file for matrix_file in matrices if matrix_file in used_matrices]
    return UpstreamFiles(derived_files, shards, matrices)


def count_files_by_rule(provenance: Provenance, paths: list[str]) -> Counter[str]:
    """Count `paths` and all their recorded ancestors, by the rule that wrote each."""
    all_paths = {*paths, *_find_ancestors(provenance, paths)}
    return Counter(provenance["artifacts"][path]["rule"] for path in all_paths)


def get_seed(provenance: Provenance, path: str) -> int | None:
    """Return the seed of a shard or a matrix file, or None if the matrices are not random."""
    settings = provenance["artifacts"][path]["settings"]
    return settings.get("cell", settings)["seed"]


def _find_ancestors(provenance: Provenance, paths: Iterable[str]) -> list[str]:
    """Return the direct and indirect inputs of `paths` that have records, in discovery order."""
    records = provenance["artifacts"]
    ancestors: dict[str, None] = {}
    stack = list(paths)
    while stack:
        for input_path in records[stack.pop()]["inputs"]:
            if input_path in records and input_path not in ancestors:
                ancestors[input_path] = None
                stack.append(input_path)
    return list(ancestors)
