"""A planned experiment: its models, and a scenario for each source of samples."""

from dataclasses import dataclass, field
from itertools import combinations

from ggmstudy.components.distributions.specs import DistributionSpec
from ggmstudy.components.measures.specs import MeasureSpec
from ggmstudy.components.models.interface import MatrixSet
from ggmstudy.components.procedures.specs import ProcedureSpec
from ggmstudy.components.spec import Params
from ggmstudy.plugins.function_spec import FunctionSpec
from ggmstudy.simulation.shard import Cell, EvaluationSpec, Shard
lazy from ggmstudy.config.schema import ExperimentConfig

MAX_DIFFERENCES = 1000  # pairs of procedures × levels, for each measure


@dataclass(frozen=True)
class Variant:
    """One point of a sweep: the name of the swept component, and the swept params' values."""

    family: str
    point: Params = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Model:
    """One model of an experiment, with a value for each of its parameters.

    Attributes:
        kind: The name of its specification.
        label: Its name in the tables.
        q: Its density, or None if that is known only after the matrices are drawn.
        seed: The seed from which the seeds of its cells derive.
        segment_size: That of its cells, which does not depend on the number of replicates.
        source_files: The user's files that contain its matrices.
        requested_strength: The `strength` of a graph family, which may have to be reduced.
    """

    kind: str
    label: str
    q: float | None
    matrix_set: MatrixSet
    seed: int
    segment_size: int
    variant: Variant
    source_files: tuple[str, ...] = ()
    requested_strength: float | None = None

    @property
    def p(self) -> int:
        return self.matrix_set.p


@dataclass(frozen=True, kw_only=True)
class Distribution:
    """One distribution of an experiment. `spec.params` has a value for each of its parameters."""

    spec: DistributionSpec
    label: str
    variant: Variant


@dataclass(frozen=True, kw_only=True)
class Target:
    """The largest acceptable standard error of a measure. If `is_relative`, a multiple of α."""

    measure_name: str
    value: float
    is_relative: bool

    def get_value(self, alpha: float | None) -> float:
        return self.value * alpha if self.is_relative and alpha else self.value


@dataclass(frozen=True, kw_only=True)
class Allocation:
    """The size of a scenario that has targets. `reason` is a value of replicates.csv."""

    replicate_count: int
    matrix_count: int
    reason: str


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """One cell of an experiment, with the procedures that are compared on it.

    Attributes:
        shards: For each procedure, its shards by path, in the order of their replicates.
        measures: All measures that are estimated.
        requested_measures: The names that the experiment lists under `measures`.
        highlighted: The names of the highlighted procedures.
        shadowed_names: The names of built-ins that it uses and that the user has redefined.
        targets: The target standard errors.
        targeted_procedures: The names of the procedures whose replicates the targets decide.
        first_stage_count: Their number of replicates in the first stage.
        allocation: Their numbers of replicates and matrices, once the first stage has set them.
    """

    experiment_name: str
    model: Model
    cell: Cell
    evaluation: EvaluationSpec
    procedures: list[ProcedureSpec]
    shards: list[dict[str, Shard]]
    measures: list[MeasureSpec]
    requested_measures: list[str]
    highlighted: list[str]
    shadowed_names: frozenset[str]
    targets: list[Target]
    targeted_procedures: list[str]
    first_stage_count: int
    allocation: Allocation | None = None

    @property
    def distribution(self) -> str:
        return self.cell.distribution_label

    @property
    def alphas(self) -> tuple[float, ...]:
        return self.evaluation.alphas

    @property
    def has_curves(self) -> bool:
        return self.evaluation.has_curves

    @property
    def has_edge_rates(self) -> bool:
        return self.evaluation.edge_matrix_count > 0

    @property
    def procedure_pairs(self) -> list[tuple[int, int]]:
        """The indices of the procedures whose paired differences are estimated.

        These are all pairs or, if those are too many, the pairs that include the first procedure
        or the highlighted one.
        """
        names = [procedure.name for procedure in self.procedures]
        pairs = list(combinations(range(len(names)), 2))
        if len(pairs) * self.evaluation.alpha_count <= MAX_DIFFERENCES:
            return pairs
        reference_indices = {0}
        if self.highlighted:
            reference_indices.add(names.index(self.highlighted[0]))
        return [pair for pair in pairs if not reference_indices.isdisjoint(pair)]


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """An experiment of the config, expanded into scenarios and the files that they need.

    Attributes:
        seed: The master seed.
        max_replicate_count: The most replicates that `target_se` may give a scenario.
        sweeps: Each swept variant, by the column and the value that identify it in a table.
        models: The models, by the path of their matrices.
        shards: The shards, by path.
    """

    config: ExperimentConfig
    seed: int
    procedures: list[ProcedureSpec]
    measures: list[MeasureSpec]
    max_replicate_count: int
    sweeps: dict[tuple[str, str], Variant]
    scenarios: list[Scenario] = field(default_factory=list)
    models: dict[str, Model] = field(default_factory=dict)
    shards: dict[str, Shard] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.config.name


def get_count_measure_functions(measures: list[MeasureSpec]) -> list[FunctionSpec]:
    """Return the functions of the measures that are computed when shards are aggregated."""
    return [measure.function for measure in measures if measure.from_counts]
