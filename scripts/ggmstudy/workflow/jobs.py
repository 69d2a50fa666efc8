"""A job class for each rule of the Snakefile: what it needs, and how it computes its outputs."""

import io
from abc import ABC, abstractmethod
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol, override

import numpy as np

from ggmstudy.io.files import encode_json
from ggmstudy.plugins.dependencies import RuntimeDependencies
from ggmstudy.provenance.index import INDEX_PATH, Provenance
from ggmstudy.provenance.records import Job, JobResult
from ggmstudy.reporting.outline import SectionPlan
from ggmstudy.simulation.experiment import Experiment, Model, Scenario, get_count_measure_functions
from ggmstudy.simulation.planner import DRAW_MATRICES
from ggmstudy.simulation.second_stage import encode_allocations, get_matrix_limit
from ggmstudy.simulation.serialization import encode_matrix_set
from ggmstudy.simulation.shard import Shard
from ggmstudy.simulation.table_schemas import HEADERS, get_experiment_table_path
from ggmstudy.workflow.shard_groups import TASKS_PER_CORE, ShardComputer
from ggmstudy.workflow.worker_pool import WorkerPool, iter_results

# Workers import these by name. Planning therefore imports neither SciPy nor pandas, and each job
# is keyed on its own code only.
ALLOCATE_REPLICATES = "ggmstudy.simulation.allocation:allocate_replicates"
BUILD_SCENARIO_TABLES = "ggmstudy.simulation.scenario_tables:build_scenario_tables"
BUILD_MODEL_TABLES = "ggmstudy.simulation.design_tables:build_model_tables"
BUILD_DESIGN_TABLES = "ggmstudy.simulation.design_tables:build_design_tables"
CONCATENATE_TABLES = "ggmstudy.simulation.table_schemas:concatenate_tables"
EXPORT_TABLE = "ggmstudy.reporting.export:export_table"
EXPORT_FIGURE = "ggmstudy.reporting.figures:export_figure"
EXPORT_FIGURE_INDEX = "ggmstudy.reporting.export:export_figure_index"
RENDER_REPORT = "ggmstudy.reporting.html:render_report"

MIN_MATRICES_PER_TASK = 100


class JobContext(Protocol):
    """What a job may ask of the process that runs it."""

    @property
    def workers(self) -> WorkerPool: ...

    def get_environment(self) -> dict[str, Any]:
        """Return the platform and the library versions to report."""

    def build_provenance(self, environment: dict[str, Any]) -> Provenance:
        """Return the index of the outputs that are valid at this moment."""


@dataclass(frozen=True, eq=False, kw_only=True)
class StudyJob(Job, ABC):
    """A job that can compute its outputs.

    Attributes:
        is_rendered: Whether it makes figures or the report, which `verify` skips by default.
    """

    is_rendered: ClassVar[bool] = False

    @abstractmethod
    def compute_result(self, context: JobContext) -> JobResult:
        """Return the job's outputs, without writing them."""


@dataclass(frozen=True, eq=False, kw_only=True)
class KeyedJob(StudyJob):
    """A costly job whose one output has its key in its path, and its record beside it.

    Outputs for earlier keys remain on disk until `ggmstudy clean`.
    """

    @property
    @override
    def record_path(self) -> str:
        return f"{self.path}.json"

    @property
    def path(self) -> str:
        (path,) = self.outputs
        return path


@dataclass(frozen=True, eq=False, kw_only=True)
class MatricesJob(KeyedJob):
    """Draws one model's true concentration matrices."""

    rule = "matrices"

    model: Model

    @override
    def compute_result(self, context: JobContext) -> JobResult:
        matrix_set = self.model.matrix_set
        count = matrix_set.count
        task_size = count  # a deterministic model returns all its matrices in one call
        if matrix_set.seed is not None:
            task_count = TASKS_PER_CORE * context.workers.core_count
            task_size = max(MIN_MATRICES_PER_TASK, count // task_count)
        futures = [
            context.workers.submit_task(
                DRAW_MATRICES,
                (matrix_set, range(start, min(start + task_size, count))),
                [matrix_set.function],
            )
            for start in range(0, count, task_size)
        ]
        chunks = []
        dependencies = RuntimeDependencies()
        for chunk, chunk_dependencies in iter_results(futures):
            chunks.append(chunk)
            dependencies |= chunk_dependencies
        file = io.BytesIO()
        np.save(file, np.concatenate(chunks))
        details = {"settings": encode_matrix_set(matrix_set), "sources": self.model.source_files}
        return JobResult({self.path: file.getvalue()}, dependencies, details)


@dataclass(frozen=True, eq=False, kw_only=True)
class ShardJob(KeyedJob):
    """Runs one procedure on one range of a cell's replicates.

    The runner computes it together with the other shards of its group.
    """

    rule = "shard"

    shard: Shard

    @override
    def compute_result(self, context: JobContext) -> JobResult:
        return ShardComputer(context.workers).compute_group({self.path: self.shard})[self.path]


@dataclass(frozen=True, eq=False, kw_only=True)
class AllocationJob(KeyedJob):
    """Decides the size of each scenario of an experiment with `target_se`, from its first stage."""

    rule = "allocate"

    experiment: Experiment

    @override
    def compute_result(self, context: JobContext) -> JobResult:
        experiment = self.experiment
        futures = [
            context.workers.submit_task(
                ALLOCATE_REPLICATES,
                (scenario, experiment.max_replicate_count, get_matrix_limit(scenario)),
                get_count_measure_functions(experiment.measures),
            )
            for scenario in experiment.scenarios
        ]
        allocations = []
        dependencies = RuntimeDependencies()
        for allocation, scenario_dependencies in iter_results(futures):
            allocations.append(allocation)
            dependencies |= scenario_dependencies
        return JobResult({self.path: encode_allocations(allocations)}, dependencies)


@dataclass(frozen=True, eq=False, kw_only=True)
class SummaryJob(StudyJob):
    """Aggregates one experiment's shards into its tables.

    Attributes:
        allocation: With `target_se`, the job that decides the second stage. Until it has run,
            `experiment` and `inputs` are those of the first stage.
    """

    rule = "summarise"

    experiment: Experiment
    allocation: AllocationJob | None = None

    @property
    def is_pending(self) -> bool:
        """Whether the second stage has yet to be planned."""
        return self.allocation is not None and self.experiment is self.allocation.experiment

    @override
    def compute_result(self, context: JobContext) -> JobResult:
        experiment = self.experiment
        submit_task = context.workers.submit_task
        measure_functions = get_count_measure_functions(experiment.measures)
        scenarios_by_model: dict[object, list[Scenario]] = defaultdict(list)
        for scenario in experiment.scenarios:
            model = scenario.model
            scenarios_by_model[model.label, model.p, model.q].append(scenario)
        futures = [
            submit_task(BUILD_SCENARIO_TABLES, (scenario,), measure_functions)
            for scenario in experiment.scenarios
        ]
        for scenarios in scenarios_by_model.values():
            largest = max(scenarios, key=lambda scenario: scenario.cell.matrix_count)
            futures.append(submit_task(BUILD_MODEL_TABLES, (largest,)))
        futures.append(submit_task(BUILD_DESIGN_TABLES, (experiment,)))

        chunks = {table: [f"{header}\n".encode()] for table, header in HEADERS.items()}
        dependencies = RuntimeDependencies()
        for fragments in iter_results(futures):
            dependencies |= fragments.dependencies
            for table, text in fragments.texts.items():
                chunks[table].append(text.encode())
        contents = {
            get_experiment_table_path(experiment.name, table): b"".join(chunks.pop(table))
            for table in HEADERS
        }
        return JobResult(contents, dependencies)


@dataclass(frozen=True, eq=False, kw_only=True)
class GatherJob(StudyJob):
    """Concatenates the table `name` of every experiment."""

    rule = "gather"

    @override
    def compute_result(self, context: JobContext) -> JobResult:
        return _run_in_worker(context, CONCATENATE_TABLES, self.name, self.inputs)


@dataclass(frozen=True, eq=False, kw_only=True)
class TableJob(StudyJob):
    """Exports the table `name` of one report section, as CSV and LaTeX."""

    rule = "table"

    section: SectionPlan

    @override
    def compute_result(self, context: JobContext) -> JobResult:
        return _run_in_worker(context, EXPORT_TABLE, self.section, self.name)


@dataclass(frozen=True, eq=False, kw_only=True)
class FigureJob(StudyJob):
    """Draws the figure `name` of one report section, as SVG and PDF."""

    rule = "figure"
    is_rendered = True

    section: SectionPlan

    @override
    def compute_result(self, context: JobContext) -> JobResult:
        return _run_in_worker(context, EXPORT_FIGURE, self.section, self.name)


@dataclass(frozen=True, eq=False, kw_only=True)
class FigureIndexJob(StudyJob):
    """Lists each figure with its number and caption."""

    rule = "figure_index"
    is_rendered = True

    sections: list[SectionPlan]

    @override
    def compute_result(self, context: JobContext) -> JobResult:
        return _run_in_worker(context, EXPORT_FIGURE_INDEX, self.sections)


@dataclass(frozen=True, eq=False, kw_only=True)
class ReportJob(StudyJob):
    """Renders the HTML report."""

    rule = "report"
    is_rendered = True

    sections: list[SectionPlan]
    experiment_names: list[str]

    @override
    def compute_result(self, context: JobContext) -> JobResult:
        environment = context.get_environment()
        provenance = context.build_provenance(environment)
        result = _run_in_worker(
            context, RENDER_REPORT, self.sections, self.experiment_names, provenance
        )
        return replace(result, details={"environment": environment})


@dataclass(frozen=True, eq=False, kw_only=True)
class ProvenanceJob(StudyJob):
    """Collects the valid records in provenance.json."""

    rule = "provenance"

    @override
    def compute_result(self, context: JobContext) -> JobResult:
        provenance = context.build_provenance(context.get_environment())
        return JobResult({INDEX_PATH: encode_json(provenance)})


def _run_in_worker(context: JobContext, entry_point: str, *arguments: object) -> JobResult:
    output = context.workers.submit_task(entry_point, arguments).result()
    return output if isinstance(output, JobResult) else JobResult(output)
