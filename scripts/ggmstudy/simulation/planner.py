"""Name the matrix files, shards and directories of stored fits that a study needs.

Each name ends in a digest of the settings, source code and library versions that determine the
contents. A change therefore leads to a new file, and undoing it leads back to the existing one.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from ggmstudy.components.procedures.specs import ProcedureSpec
from ggmstudy.components.registry import ComponentRegistry
from ggmstudy.components.spec import Capability
from ggmstudy.config.definitions import build_registry
from ggmstudy.config.schema import Config
from ggmstudy.formatting import make_slug
from ggmstudy.hashing import compute_digest
from ggmstudy.plugins.fingerprint import Fingerprint, compute_fingerprint
from ggmstudy.simulation.experiment import Model
from ggmstudy.simulation.replicates import ReplicateRange
from ggmstudy.simulation.shard import Cell, EvaluationSpec, Shard
from ggmstudy.simulation.size_checks import require_shard_limit

DRAW_MATRICES = "ggmstudy.components.models.interface:draw_matrix_set"
FIT_REPLICATES = "ggmstudy.simulation.fitting:fit_replicates"
EVALUATE_STORED_FITS = "ggmstudy.simulation.shard_tasks:evaluate_stored_fits"
SIMULATE_SHARDS = "ggmstudy.simulation.shard_tasks:simulate_shards"
FIT_ROOT = "results/fits"
PATH_KEY_LENGTH = 12  # hexadecimal digits
SLOW_BATCH_SIZE = 50  # for a procedure that is not vectorized


@dataclass(frozen=True)
class Planner:
    """The state that a config's experiments share while they are planned.

    Attributes:
        fingerprints: The fingerprint of each entry point that has been keyed so far.
    """

    config: Config
    registry: ComponentRegistry
    fingerprints: dict[str, Fingerprint] = field(default_factory=dict)

    @classmethod
    def from_config(cls, config: Config) -> Planner:
        return cls(config, build_registry(config))

    def get_code_keys(self, entry_points: Iterable[str]) -> list[str]:
        """Return the key of the code behind each entry point."""
        keys = []
        for entry_point in entry_points:
            if entry_point not in self.fingerprints:
                self.fingerprints[entry_point] = compute_fingerprint(entry_point)
            keys.append(self.fingerprints[entry_point].key)
        return keys

    def get_matrices_path(self, model: Model) -> str:
        matrix_set = model.matrix_set
        code_keys = self.get_code_keys([DRAW_MATRICES, matrix_set.function.entry_point])
        key = compute_digest(matrix_set.checksum or matrix_set, code_keys)
        return f"results/matrices/{_get_model_stem(model)}-{key[:PATH_KEY_LENGTH]}.npy"

    def plan_shards(
        self,
        model: Model,
        cell: Cell,
        procedure: ProcedureSpec,
        evaluation: EvaluationSpec,
        ordinals: range,
    ) -> dict[str, Shard]:
        """Return one procedure's shards on the replicates `ordinals` of a cell, by path."""
        whole_shard = Shard(
            procedure_name=procedure.name,
            cell=cell,
            replicates=ReplicateRange(
                start=ordinals.start, stop=ordinals.stop, matrix_count=cell.matrix_count
            ),
            method=procedure.method,
            evaluation=evaluation,
            batch_size=_choose_batch_size(cell, procedure),
            is_vectorized=procedure.has_capability(Capability.VECTORIZED),
            fit_directory=None,
        )
        if procedure.stores_fits:
            whole_shard = replace(
                whole_shard, fit_directory=self._get_fit_directory(model, whole_shard)
            )
        require_shard_limit(len(ordinals) // self.config.replicates_per_job)
        code_keys = self.get_code_keys(list_shard_entry_points(whole_shard))
        directory = f"{_get_model_stem(model)}_n{cell.n}_{make_slug(cell.distribution_label)}"
        shards = {}
        for replicates in whole_shard.replicates.split_range(self.config.replicates_per_job):
            shard = replace(whole_shard, replicates=replicates)
            key = compute_digest(shard, code_keys)[:PATH_KEY_LENGTH]
            shards[f"results/shards/{directory}/{make_slug(procedure.name)}-{key}.npz"] = shard
        return shards

    def _get_fit_directory(self, model: Model, shard: Shard) -> str:
        """Key the fits on what determines them: not on names, counts, levels or measures."""
        cell = shard.cell
        entry_points = [FIT_REPLICATES, *(entry.entry_point for entry in shard.fit_functions)]
        if model.matrix_set.seed is not None:  # any other model's seed derives from its values
            entry_points += [DRAW_MATRICES, model.matrix_set.function.entry_point]
        key = compute_digest(
            cell.seed,
            cell.draws_scatter,
            shard.fit_functions,
            shard.method.min_complete_n,
            self.get_code_keys(entry_points),
        )
        stem = f"{make_slug(shard.method.procedure.function_name)}_p{cell.p}_n{cell.n}"
        return f"{FIT_ROOT}/{stem}-{key[:PATH_KEY_LENGTH]}"


def list_shard_entry_points(shard: Shard) -> list[str]:
    """Return the entry points whose code determines `shard`."""
    tasks = [FIT_REPLICATES, EVALUATE_STORED_FITS] if shard.fit_directory else [SIMULATE_SHARDS]
    return [*tasks, *(function.entry_point for function in shard.functions)]


def _get_model_stem(model: Model) -> str:
    stem = f"{make_slug(model.kind)}_p{model.p}"
    return stem if model.q is None else f"{stem}_q{model.q:.3g}"


def _choose_batch_size(cell: Cell, procedure: ProcedureSpec) -> int:
    batch_size = cell.block_size
    if not procedure.has_capability(Capability.VECTORIZED):
        batch_size = min(batch_size, SLOW_BATCH_SIZE)
    if not procedure.has_capability(Capability.CORRELATION_INPUT):
        batch_size = min(batch_size, cell.max_datasets_in_batch)
    return batch_size
