"""Build every job of a study, with its files and its key."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ggmstudy.config.schema import Config, ExperimentConfig
from ggmstudy.errors import StudyError
from ggmstudy.formatting import make_unique_slug
from ggmstudy.hashing import compute_digest
from ggmstudy.io.files import compute_file_checksum
from ggmstudy.provenance.index import INDEX_PATH
from ggmstudy.provenance.records import RecordCache, get_record_path
from ggmstudy.reporting.outline import SectionPlan, plan_sections
from ggmstudy.resources import TEMPLATE_DIRECTORY
from ggmstudy.simulation.experiment import Experiment, Model, get_count_measure_functions
from ggmstudy.simulation.plan import plan_experiment, select_experiments
from ggmstudy.simulation.planner import (
    DRAW_MATRICES,
    PATH_KEY_LENGTH,
    Planner,
    list_shard_entry_points,
)
from ggmstudy.simulation.second_stage import plan_second_stage, read_allocations
from ggmstudy.simulation.shard import Shard
from ggmstudy.simulation.size_checks import require_shard_limit
from ggmstudy.simulation.table_schemas import (
    HEADERS,
    get_experiment_table_path,
    get_study_table_path,
)
from ggmstudy.workflow import jobs
from ggmstudy.workflow.jobs import (
    AllocationJob,
    FigureIndexJob,
    FigureJob,
    GatherJob,
    KeyedJob,
    MatricesJob,
    ProvenanceJob,
    ReportJob,
    ShardJob,
    StudyJob,
    SummaryJob,
    TableJob,
)

REPORT_PATH = "results/report.html"
FIGURE_INDEX_PATH = "results/figures/index.csv"


@dataclass(frozen=True)
class Dag:
    """The jobs of a study.

    Attributes:
        jobs: The jobs by class and name. Each comes after the jobs whose outputs it reads, until a
            second stage is added.
        producers: The job that writes each path.
        experiments: The plans of the experiments, or of their first stages.
    """

    planner: Planner
    experiments: list[Experiment] = field(default_factory=list)
    jobs: dict[tuple[type[StudyJob], str], StudyJob] = field(default_factory=dict)
    producers: dict[str, StudyJob] = field(default_factory=dict)

    def add_job(self, job: StudyJob) -> None:
        """Add `job`, unless there is one of its class and name. Experiments can share shards."""
        if self.jobs.setdefault((type(job), job.name), job) is job:
            self.producers.update(dict.fromkeys(job.outputs, job))

    def add_second_stage(self, summary_job: SummaryJob) -> list[StudyJob]:
        """Plan an experiment again after its allocation job has run. Return its simulation jobs."""
        stage_jobs, summary_job = _create_second_stage_jobs(self.planner, summary_job)
        del self.jobs[SummaryJob, summary_job.name]
        for job in [*stage_jobs, summary_job]:
            self.add_job(job)
        require_shard_limit(len(self.get_jobs(ShardJob)))
        return [self.jobs[type(job), job.name] for job in stage_jobs]

    def list_keyed_paths(self) -> set[str]:
        """Return the keyed outputs, and the directories of stored fits."""
        directories = (job.shard.fit_directory for job in self.get_jobs(ShardJob))
        return {*self.get_outputs(KeyedJob), *filter(None, directories)}

    def get_jobs[J: StudyJob](self, job_class: type[J]) -> list[J]:
        return [job for job in self.jobs.values() if isinstance(job, job_class)]

    def get_outputs(self, *job_classes: type) -> list[str]:
        return [path for path, job in self.producers.items() if isinstance(job, job_classes)]


def build_dag(config: Config, include_all: bool = False) -> Dag:
    """Return the jobs of the experiments that `only` selects, and of others with current results.

    `only` therefore saves work, but removes nothing from the report.

    Args:
        config: The validated config.
        include_all: Whether to include every experiment that can be planned, ignoring the others.
    """
    dag = Dag(Planner.from_config(config))
    selected_names = {entry.name for entry in select_experiments(config)}
    for entry in config.experiments:
        if entry.name in selected_names and not include_all:
            _add_experiment(dag, entry)
        elif include_all or _has_summary_record(entry):
            with suppress(StudyError):
                _add_experiment(dag, entry, only_if_current=not include_all)
    require_shard_limit(len(dag.get_jobs(ShardJob)))
    _add_reporting_jobs(dag)
    return dag


def _has_summary_record(config: ExperimentConfig) -> bool:
    return Path(get_record_path(SummaryJob.rule, make_unique_slug(config.name))).exists()


def _add_experiment(dag: Dag, config: ExperimentConfig, only_if_current: bool = False) -> None:
    experiment = plan_experiment(dag.planner, config)
    experiment_jobs = _create_simulation_jobs(experiment)
    allocation_job = _create_allocation_job(dag.planner, experiment) if config.target_se else None
    summary_job = _create_summary_job(dag.planner, experiment, allocation_job)
    if allocation_job:
        experiment_jobs.append(allocation_job)
        if RecordCache(experiment_jobs).is_current(allocation_job):
            second_stage_jobs, summary_job = _create_second_stage_jobs(dag.planner, summary_job)
            experiment_jobs += second_stage_jobs
    experiment_jobs.append(summary_job)
    if only_if_current and not all(map(RecordCache(experiment_jobs).is_current, experiment_jobs)):
        return
    dag.experiments.append(experiment)
    for job in experiment_jobs:
        dag.add_job(job)


def _create_simulation_jobs(experiment: Experiment) -> list[StudyJob]:
    return [
        *(_create_matrices_job(path, model) for path, model in experiment.models.items()),
        *(_create_shard_job(path, shard) for path, shard in experiment.shards.items()),
    ]


def _create_second_stage_jobs(
    planner: Planner, summary_job: SummaryJob
) -> tuple[list[StudyJob], SummaryJob]:
    """Return the jobs that the saved allocation calls for, and their summary job.

    That job keeps its key, which determines the allocation, so the jobs after it stay as they are.
    """
    allocation_job = summary_job.allocation
    assert allocation_job is not None
    allocations = read_allocations(allocation_job.path)
    experiment = plan_second_stage(planner, allocation_job.experiment, allocations)
    inputs = [allocation_job.path, *experiment.models, *experiment.shards]
    final_summary_job = replace(summary_job, experiment=experiment, inputs=inputs)
    return _create_simulation_jobs(experiment), final_summary_job


def _create_matrices_job(path: str, model: Model) -> MatricesJob:
    function = model.matrix_set.function
    source_files = list(model.source_files)
    if function.is_file:
        source_files.append(function.source)
    return MatricesJob(
        name=Path(path).stem,
        outputs=[path],
        inputs=[],
        key=path,
        entry_points=[DRAW_MATRICES, function.entry_point],
        source_files=source_files,
        model=model,
    )


def _create_shard_job(path: str, shard: Shard) -> ShardJob:
    return ShardJob(
        name=path.removeprefix("results/shards/").removesuffix(".npz"),
        outputs=[path],
        inputs=[shard.cell.matrices_path],
        key=path,
        entry_points=list_shard_entry_points(shard),
        source_files=sorted({function.source for function in shard.functions if function.is_file}),
        shard=shard,
    )


def _create_allocation_job(planner: Planner, experiment: Experiment) -> AllocationJob:
    entry_points = [jobs.ALLOCATE_REPLICATES]
    entry_points += _list_measure_entry_points(experiment)
    inputs = [*experiment.models, *experiment.shards]
    settings = [
        (scenario.targets, scenario.targeted_procedures, list(map(list, scenario.shards)))
        for scenario in experiment.scenarios
    ]
    key = compute_digest(
        settings,
        experiment.max_replicate_count,
        experiment.procedures,
        experiment.measures,
        planner.get_code_keys(entry_points),
    )
    name = f"{make_unique_slug(experiment.name)}-{key[:PATH_KEY_LENGTH]}"
    path = f"results/allocations/{name}.csv"
    return AllocationJob(
        name=name,
        outputs=[path],
        inputs=inputs,
        key=path,
        entry_points=entry_points,
        experiment=experiment,
    )


def _create_summary_job(
    planner: Planner, experiment: Experiment, allocation_job: AllocationJob | None
) -> SummaryJob:
    entry_points = [jobs.BUILD_SCENARIO_TABLES, jobs.BUILD_MODEL_TABLES, jobs.BUILD_DESIGN_TABLES]
    entry_points += _list_measure_entry_points(experiment)
    inputs = [*experiment.models, *experiment.shards]
    if allocation_job:
        inputs.insert(0, allocation_job.path)
    settings = (
        experiment.config.model_dump(),
        experiment.seed,
        experiment.procedures,
        experiment.measures,
    )
    return SummaryJob(
        name=make_unique_slug(experiment.name),
        outputs=_list_experiment_tables([experiment.name]),
        inputs=inputs,
        key=compute_digest(settings, inputs, planner.get_code_keys(entry_points)),
        entry_points=entry_points,
        experiment=experiment,
        allocation=allocation_job,
    )


def _list_measure_entry_points(experiment: Experiment) -> list[str]:
    """Return the entry points of the measures that are computed when shards are aggregated."""
    return [function.entry_point for function in get_count_measure_functions(experiment.measures)]


def _add_reporting_jobs(dag: Dag) -> None:
    experiment_names = [experiment.name for experiment in dag.experiments]
    experiment_tables = _list_experiment_tables(experiment_names)
    for table in HEADERS:
        _add_derived_job(
            dag,
            GatherJob,
            name=table,
            outputs=[get_study_table_path(table)],
            inputs=[get_experiment_table_path(name, table) for name in experiment_names],
            entry_points=[jobs.CONCATENATE_TABLES],
        )

    sections = plan_sections(dag.experiments)
    published_checksum = compute_file_checksum(TEMPLATE_DIRECTORY / "published.csv")
    for section in sections:
        _add_section_jobs(dag, section, published_checksum)
    builders = [section.builder for section in sections]
    _add_derived_job(
        dag,
        FigureIndexJob,
        name="index",
        outputs=[FIGURE_INDEX_PATH],
        inputs=experiment_tables,
        entry_points=[jobs.EXPORT_FIGURE_INDEX, *builders],
        sections=sections,
    )

    figures = [path for path in dag.get_outputs(FigureJob) if path.endswith(".svg")]
    tables = [path for path in dag.get_outputs(TableJob) if path.endswith(".csv")]
    template_checksums = {
        path.relative_to(TEMPLATE_DIRECTORY).as_posix(): compute_file_checksum(path)
        for path in TEMPLATE_DIRECTORY.rglob("*")
        if path.is_file()
    }
    _add_derived_job(
        dag,
        ReportJob,
        name="report",
        outputs=[REPORT_PATH],
        inputs=[*figures, *tables, *experiment_tables],
        entry_points=[jobs.RENDER_REPORT, *builders],
        extra_key=template_checksums,
        sections=sections,
        experiment_names=experiment_names,
    )
    _add_derived_job(
        dag,
        ProvenanceJob,
        name="index",
        outputs=[INDEX_PATH],
        inputs=dag.get_outputs(GatherJob, TableJob),
        entry_points=[],
        extra_key=dag.planner.config.model_dump(exclude={"only", "retry_timeouts"}),
    )


def _add_section_jobs(dag: Dag, section: SectionPlan, published_checksum: str | None) -> None:
    inputs = _list_experiment_tables(section.experiments)
    for name in section.tables:
        _add_derived_job(
            dag,
            TableJob,
            name=name,
            outputs=[f"results/tables/{name}.csv", f"results/tables/{name}.tex"],
            inputs=inputs,
            entry_points=[jobs.EXPORT_TABLE, section.builder],
            extra_key=published_checksum,
            section=section,
        )
    for name in section.figures:
        _add_derived_job(
            dag,
            FigureJob,
            name=name,
            outputs=[f"results/figures/{name}.svg", f"results/figures/{name}.pdf"],
            inputs=inputs,
            entry_points=[jobs.EXPORT_FIGURE, section.builder],
            extra_key=published_checksum,
            section=section,
        )


def _add_derived_job(
    dag: Dag,
    job_class: type[StudyJob],
    *,
    name: str,
    outputs: list[str],
    inputs: list[str],
    entry_points: list[str],
    extra_key: object = None,
    **job_fields: Any,
) -> None:
    """Add a job whose key covers its fields, its code, its inputs' keys and `extra_key`."""
    if (job_class, name) in dag.jobs:
        raise StudyError(f"Two experiments would both write {outputs[0]}. Rename one.")
    input_keys = [dag.producers[path].key for path in inputs]
    code_keys = dag.planner.get_code_keys(entry_points)
    key = compute_digest(name, job_fields, extra_key, input_keys, code_keys)
    dag.add_job(
        job_class(
            name=name,
            outputs=outputs,
            inputs=inputs,
            key=key,
            entry_points=entry_points,
            **job_fields,
        )
    )


def _list_experiment_tables(experiment_names: list[str]) -> list[str]:
    return [
        get_experiment_table_path(name, table) for name in experiment_names for table in HEADERS
    ]
