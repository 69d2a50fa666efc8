"""The object that the Snakefile's rules call. No other module uses Snakemake's objects."""

import atexit
import gc
import logging
import os
import re
import signal
import sys
import threading
import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

from ggmstudy.config.limits import MAX_SHARDS
from ggmstudy.config.loader import STUDY_CONFIG, find_config_files
from ggmstudy.errors import StudyError
from ggmstudy.io.files import write_atomically
from ggmstudy.provenance.index import Provenance, read_index
from ggmstudy.provenance.records import RecordCache
from ggmstudy.provenance.usage import register_usage, unregister_missing_files
from ggmstudy.resources import DEFAULT_CONFIG
from ggmstudy.workflow.dag import Dag, build_dag
from ggmstudy.workflow.fit_plan import (
    PlannedFits,
    describe_first_stages,
    describe_fits,
    describe_second_stage,
    plan_fits,
)
from ggmstudy.workflow.fit_store import FitStore, discard_fits
from ggmstudy.workflow.jobs import AllocationJob, ShardJob, StudyJob, SummaryJob
from ggmstudy.workflow.launcher import require_supported_platform
from ggmstudy.workflow.lock import lock_study_directory
from ggmstudy.workflow.monitor import Monitor
from ggmstudy.workflow.output_status import Invocation, remove_stale_outputs
from ggmstudy.workflow.run_summary import (
    describe_changes,
    describe_failures,
    describe_missed_targets,
    format_result_location,
)
from ggmstudy.workflow.runner import FAILURE_PATH, Runner
from ggmstudy.workflow.worker_pool import WorkerPool

CLUSTER_GROUP = "shards"  # public: profiles set its size in `group-components`
DEFAULT_SHARDS_PER_CLUSTER_JOB = 50
PROGRESS_INTERVAL_SECONDS = 5
MIN_JOBS_PER_CORE_TO_PRESTART = 20
THREAD_SWITCH_SECONDS = 0.0005
INTERRUPTED_MESSAGE = "Interrupted. Run the same command again to continue."
SHUTDOWN_GRACE_SECONDS = 5  # after Ctrl-C, in which another is ignored
_ROUTINE_EVENTS = {"job_info", "group_info", "job_started", "job_finished"}
_ROUTINE_MESSAGES = (
    "Select jobs to execute",
    "Complete log",
    "Elapsed time",
    "Updating checkpoint",
)


class ReportedJobError(Exception):
    """Fails a job whose error has been logged already. Snakemake's traceback for it is hidden."""


class Study:
    """Connects the study's DAG to one Snakemake process.

    It wraps the methods of `workflow` that modify the directory. The hooks `onstart`, `onsuccess`
    and `onerror` would not do: `--no-hooks` skips them, a user's own replace them, and `--touch`
    calls them although no job runs.

    Args:
        workflow: The Snakefile's global `workflow`.
        logger: The Snakefile's global `logger`.
    """

    def __init__(self, workflow: Any, logger: logging.Logger) -> None:
        self._workflow = workflow
        self._logger = logger
        # Otherwise the garbage collector traverses Snakemake's modules while the study is planned,
        # and its jobs at exit.
        gc.freeze()
        atexit.register(gc.freeze)
        with _exit_on_error():
            require_supported_platform()
            if not workflow.modifier.is_main_snakefile():
                raise StudyError(
                    "ggmstudy cannot be a Snakemake `module`, because it reads its own config and "
                    "writes to results/. Use `include: SNAKEFILE`, as the Snakefile of "
                    "`ggmstudy init` does."
                )
            settings = workflow.config_settings
            self._invocation = Invocation(
                config_files=[os.path.relpath(path) for path in settings.configfiles],
                overrides=dict(settings.config),
            )
            logger.info(f"Config: {self._describe_config_files()}")
            self.dag = build_dag(self._invocation.load_config())
        for notice in self.dag.planner.registry.format_notices():
            logger.info(notice)

        self._records = self._create_record_cache()
        self._previous_index: Provenance | None = None
        self._runner: Runner | None = None
        self._runner_lock = threading.Lock()
        self._monitor: Monitor | None = None
        self._scheduled_jobs: set[StudyJob] = set()
        self._new_allocations: set[StudyJob] = set()
        self._cluster_job_indices: dict[str, int] = {}
        self._terminal_handler: logging.StreamHandler | None = None
        self._error_messages: set[str] = set()
        self._is_console_brief = False
        self._last_progress_time = time.monotonic()
        for handler in logger.handlers:  # the log file and logger plug-ins still get every record
            if handler.name == "DefaultStreamHandler":
                handler.addFilter(self._should_show_record)
                if isinstance(handler, logging.StreamHandler) and handler.stream.isatty():
                    self._terminal_handler = handler

        workflow.execute = partial(self._execute_workflow, workflow.execute)
        workflow.delete_output = partial(_delete_outputs, workflow.delete_output, self.dag)
        workflow.cleanup_metadata = partial(_call_with_lock, workflow.cleanup_metadata)
        workflow.create_report = _exit_on_error()(workflow.create_report)
        workflow.archive = _exit_on_error()(workflow.archive)
        workflow._prepare_dag = partial(self._prepare_dag, workflow._prepare_dag)

    def get_name_pattern(self, job_class: type[StudyJob]) -> str:
        """Return the wildcard constraint of a rule whose output directory is shared."""
        return "|".join(re.escape(job.name) for job in self.dag.get_jobs(job_class)) or "(?!)"

    def make_input_function(
        self,
        job_class: type[StudyJob],
        name: str | None = None,
        flag_if_current: Callable[[str], str] = str,
    ) -> Callable[[Any], list[str]]:
        """Return a rule's input function, which also forces the job to run if its record is stale.

        Snakemake cannot detect that itself. It misses an edited import and an upgraded library,
        and it forgets config changes when its metadata is deleted.

        Args:
            job_class: The class of the rule's jobs.
            name: The job's name, if the rule has no wildcard `name`.
            flag_if_current: A Snakemake flag, such as `ancient`, for the inputs of a current job.
        """

        def get_inputs(wildcards: Any) -> list[str]:
            if self._workflow.execution_settings:
                # No profile applies inside a cluster job, so each shard would start a Snakemake.
                self._workflow.execution_settings.use_threads = True
            with _exit_on_error():  # it fails only in the main thread, as the DAG is built
                job = self._get_job(job_class, name or wildcards.name)
            # Snakemake fails a job whose input is dated in the future, as a copied file can be.
            mtimes = [_get_mtime(path) for path in [*job.outputs, job.record_path]]
            # It also takes braces in a path for a wildcard. The job's key covers such files anyway.
            source_files = [
                path
                for path in job.source_files
                if _get_mtime(path) <= time.time() and not {"{", "}"}.intersection(path)
            ]
            inputs = [*job.inputs, *source_files]
            if all(mtimes) and max(mtimes) <= time.time() and self._records.is_current(job):
                return [flag_if_current(path) for path in inputs]
            if any(mtimes):
                self._workflow.dag.forcefiles.add(job.outputs[0])
            return inputs

        return get_inputs

    def make_summary_input_function(self, checkpoints: Any) -> Callable[[Any], list[str]]:
        """Return the input function of `summarise`, which waits for the checkpoint `allocate`."""
        get_planned_inputs = self.make_input_function(SummaryJob)

        def get_inputs(wildcards: Any) -> list[str]:
            job = self.dag.jobs.get((SummaryJob, wildcards.name))
            if isinstance(job, SummaryJob) and job.allocation:
                # This forces a stale job. Otherwise Snakemake would skip a missing allocation.
                get_planned_inputs(wildcards)
                checkpoints.allocate.get(name=job.allocation.name)
                if job.allocation in self._new_allocations:
                    self._new_allocations.remove(job.allocation)
                    with _exit_on_error():
                        self._add_second_stage(job)
            return get_planned_inputs(wildcards)

        return get_inputs

    def get_cluster_group(self, wildcards: Any) -> str | None:
        """Return a shard's Snakemake group, which is one cluster job; None in a local run."""
        if self._workflow.execution_settings is None or self._workflow.local_exec:
            return None
        if self._workflow.remote_exec:  # inside a cluster job, which has only its own shards
            group = CLUSTER_GROUP
        else:
            if wildcards.name not in self._cluster_job_indices:
                self._assign_cluster_jobs()
            group = f"{CLUSTER_GROUP}_{self._cluster_job_indices[wildcards.name]}"
        self._workflow.group_settings.group_components[group] = MAX_SHARDS
        return group

    def run_job(self, job_class: type[StudyJob], name: str, log_paths: Any) -> None:
        """Run one job. On an error, print its message and save its traceback in the job's log."""
        try:
            job = self._get_job(job_class, name)
            self._get_runner().run_job(job)
            if isinstance(job, AllocationJob):
                self._new_allocations.add(job)
        except (StudyError, OSError) as error:
            with suppress(StudyError):
                write_atomically(log_paths[0], "".join(traceback.format_exception(error)).encode())
            is_shown = not self._error_messages or self._workflow.execution_settings.keep_going
            if is_shown and str(error) not in self._error_messages:
                self._logger.error(f"Error: {error}")
            self._error_messages.add(str(error))
            raise ReportedJobError from None
        except KeyboardInterrupt:
            # Snakemake would wait for this job forever if only its worker was interrupted.
            if not self._error_messages:
                self._logger.error(INTERRUPTED_MESSAGE)
            self._error_messages.add(INTERRUPTED_MESSAGE)
            raise ReportedJobError from None

    def _execute_workflow(
        self, execute: Callable[..., Any], executor_plugin: Any, **options: Any
    ) -> Any:
        """Call `Workflow.execute`, with the lock if it may write, and then stop the workers."""
        executor = executor_plugin.common_settings
        is_writing = self._workflow.is_main_process and not executor.dryrun_exec
        with _exit_on_error(), lock_study_directory() if is_writing else nullcontext():
            if not self._workflow.remote_exec:
                self._previous_index = read_index()
            if is_writing and executor.touch_exec:
                self._require_current_outputs()
            elif is_writing:
                self._prepare_run()
            _ignore_repeated_interrupts()
            try:
                result = execute(executor_plugin=executor_plugin, **options)
            finally:
                self._stop_workers()
            if executor.dryrun_exec:
                config = self.dag.planner.config
                store = FitStore(retry_timeouts=config.retry_timeouts)
                self._announce_fits(self._list_scheduled_jobs(), store)
            return result

    def _prepare_dag(self, prepare_dag: Callable[..., None], **options: Any) -> None:
        """Call `Workflow._prepare_dag`, which creates .snakemake/ for every command."""
        try:
            prepare_dag(**options)
        except OSError as error:
            sys.exit(f"Error: Snakemake cannot write in this directory: {error.strerror}.")
        # Even read-only commands would write or remove this cache of modification times.
        persistence = self._workflow.persistence
        persistence.save_iocache = persistence.drop_iocache = lambda: None

    def _require_current_outputs(self) -> None:
        """Refuse `--touch` if it would give a stale output a new modification time."""
        stale_paths = [
            path
            for path, job in self.dag.producers.items()
            if Path(path).exists() and not self._records.is_current(job)
        ]
        if stale_paths:
            raise StudyError(
                f"--touch cannot make stale results current, and {len(stale_paths)} outputs are "
                f"stale (first: {stale_paths[0]}). Nothing was changed. Run without --touch."
            )

    def _prepare_run(self) -> None:
        """Register the run's files, and make Snakemake start and finish it before any user hook."""
        workflow = self._workflow
        if workflow.remote_execution_settings.immediate_submit:
            raise StudyError(
                "--immediate-submit is not supported, because the matrices and tables are made on "
                "the submitting machine. Remove the option."
            )
        self._register_usage()
        skips_user_hooks = workflow.execution_settings.no_hooks
        workflow.execution_settings.no_hooks = False

        def call_hooks(study_hook: Callable[[], None], user_hook: Any, log_path: Any) -> None:
            study_hook()
            if not skips_user_hooks:
                user_hook(log_path)

        workflow._onstart = partial(call_hooks, self._start_run, workflow._onstart)
        workflow._onsuccess = partial(call_hooks, self._finish_run, workflow._onsuccess)
        workflow._onerror = partial(call_hooks, self._stop_workers, workflow._onerror)

    def _start_run(self) -> None:
        Path(FAILURE_PATH).unlink(missing_ok=True)
        self._is_console_brief = not self._workflow.output_settings.verbose
        if self._workflow.local_exec:
            # The rate limiter is for clusters. Its timers slow a local run and delay its exit.
            self._workflow.scheduler.job_rate_limiter = None
            # Otherwise an idle worker waits for the scheduler's thread to release the interpreter.
            sys.setswitchinterval(THREAD_SWITCH_SECONDS)
        jobs = self._list_scheduled_jobs()
        for job in self._filter_forced_shards(jobs):
            discard_fits(job.shard)
        runner = self._get_runner()
        workers = runner.workers
        if self._workflow.local_exec:
            if len(jobs) > MIN_JOBS_PER_CORE_TO_PRESTART * workers.core_count:
                workers.start_workers()
            self._monitor = Monitor(
                runner.progress, workers, self._logger.info, self._terminal_handler
            )
        for plan in self._announce_fits(jobs, runner.fit_store):
            runner.progress.add_planned_fits(plan.shard, plan.new_count)

    def _announce_fits(self, jobs: list[StudyJob], store: FitStore) -> list[PlannedFits]:
        plans = plan_fits(jobs, store, set(self._filter_forced_shards(jobs)))
        for line in describe_fits(plans, self.dag.planner, self._previous_index):
            self._logger.info(line)
        for line in describe_first_stages(jobs):
            self._logger.info(line)
        return plans

    def _add_second_stage(self, summary_job: SummaryJob) -> None:
        """Add the jobs that an allocation calls for, which Snakemake then finds as new inputs."""
        stage_jobs = self.dag.add_second_stage(summary_job)
        self._records = self._create_record_cache()
        self._register_usage()
        forced_jobs = set(self._filter_forced_shards(stage_jobs))
        new_jobs = [
            job
            for job in stage_jobs
            if job not in self._scheduled_jobs
            and (job in forced_jobs or not self._records.is_current(job))
        ]
        runner = self._get_runner()
        self._schedule_jobs(runner, new_jobs)
        plans = plan_fits(new_jobs, runner.fit_store)
        for plan in plans:
            runner.progress.add_planned_fits(plan.shard, plan.new_count)
        for line in describe_second_stage(summary_job.experiment.name, plans):
            self._logger.info(line)

    def _schedule_jobs(self, runner: Runner, jobs: list[StudyJob]) -> None:
        self._scheduled_jobs.update(jobs)
        runner.schedule_jobs(jobs)

    def _filter_forced_shards(self, jobs: list[StudyJob]) -> list[ShardJob]:
        """Return the shard jobs that the user has forced, whose stored fits must not be reused."""
        dag = self._workflow.dag
        settings = self._workflow.dag_settings
        is_rule_forced = ShardJob.rule in {rule.name for rule in dag.forcerules}
        forced_paths = {*settings.forcerun, *(settings.targets if settings.forcetargets else ())}
        return [
            job
            for job in jobs
            if isinstance(job, ShardJob) and (is_rule_forced or job.path in forced_paths)
        ]

    def _register_usage(self) -> None:
        indexed_paths = (self._previous_index or {}).get("artifacts", {})
        register_usage(self.dag.list_keyed_paths(), indexed_paths)

    def _create_record_cache(self) -> RecordCache:
        return RecordCache(self.dag.jobs.values(), self.dag.planner.config.retry_timeouts)

    def _finish_run(self) -> None:
        """After a successful run, complete the index and remove the stale outputs."""
        status = self._get_runner().finish_run()
        removed_paths = remove_stale_outputs(status, self._previous_index)
        self._stop_workers()
        for line in [
            *describe_failures(status.valid_records),
            *describe_missed_targets(status.valid_records),
            *describe_changes(self.dag, self._previous_index, removed_paths),
        ]:
            self._logger.info(line)
        self._logger.info(format_result_location(self.dag))

    def _stop_workers(self) -> None:
        if self._monitor:
            self._monitor.stop_reporting()
        if self._runner:
            self._runner.workers.stop_workers()

    def _describe_config_files(self) -> str:
        directories = [Path(str(self._workflow.main_snakefile)).parent]
        if self._workflow.overwrite_workdir:  # --directory: PWD is where the command was typed
            directories.append(Path(os.environ.get("PWD", ".")))
        paths = find_config_files(
            self._invocation.config_files, [directory / STUDY_CONFIG for directory in directories]
        )
        return ", then ".join(
            f"the packaged {path}" if path == DEFAULT_CONFIG else str(path.resolve())
            for path in paths
        )

    def _assign_cluster_jobs(self) -> None:
        """Give each new shard a cluster job. A job has whole cells, so that each is drawn once."""
        group_sizes = self._workflow.group_settings.group_components
        max_size = group_sizes.get(CLUSTER_GROUP, DEFAULT_SHARDS_PER_CLUSTER_JOB)
        indices = self._cluster_job_indices
        jobs_by_samples: dict[object, list[ShardJob]] = defaultdict(list)
        for job in self.dag.get_jobs(ShardJob):
            if job.name not in indices:
                cell = job.shard.cell
                samples = cell.matrices_path, cell.seed, job.shard.replicates.start
                jobs_by_samples[samples].append(job)
        index = max(indices.values(), default=-1) + 1
        size = 0
        for jobs in jobs_by_samples.values():
            stale_count = sum(not self._records.is_current(job) for job in jobs)
            if size and size + stale_count > max_size:
                index += 1
                size = 0
            size += stale_count
            indices |= {job.name: index for job in jobs}

    def _get_job(self, job_class: type[StudyJob], name: str) -> StudyJob:
        if (job_class, name) not in self.dag.jobs:
            raise StudyError(f"This config has no {job_class.rule} job for {name}.")
        return self.dag.jobs[job_class, name]

    def _list_scheduled_jobs(self) -> list[StudyJob]:
        needed_jobs = self._workflow.dag.needrun_jobs(exclude_finished=False)
        paths = {str(job.output[0]) for job in needed_jobs if job.output}
        return [job for job in self.dag.jobs.values() if job.outputs[0] in paths]

    def _get_runner(self) -> Runner:
        """Create the runner on first use. Inside a cluster job, `_start_run` is not called."""
        with self._runner_lock:
            if self._runner is None:
                if self._workflow.local_exec:
                    core_count = self._workflow.cores
                else:
                    core_count = self._workflow.resource_settings.local_cores
                self._runner = Runner(self.dag, self._invocation, WorkerPool(core_count or 1))
                self._schedule_jobs(self._runner, self._list_scheduled_jobs())
        return self._runner

    def _should_show_record(self, record: logging.LogRecord) -> bool:
        """Reduce Snakemake's console output, a dozen lines for each job, to progress and errors."""
        event = str(getattr(record, "event", ""))
        message = str(record.msg)
        if message.startswith("Nothing to be done"):
            record.msg = f"{message}\n{format_result_location(self.dag)}"
        if self._error_messages and (event == "job_error" or ReportedJobError.__name__ in message):
            return False
        if not self._is_console_brief:  # a dry run or a verbose run
            return True
        if event == "progress":
            if self._monitor and self._monitor.is_fitting:
                return vars(record)["done"] == vars(record)["total"]
            if time.monotonic() - self._last_progress_time >= PROGRESS_INTERVAL_SECONDS:
                self._last_progress_time = time.monotonic()
                return True
            return vars(record)["done"] == vars(record)["total"]
        return event not in _ROUTINE_EVENTS and not message.startswith(_ROUTINE_MESSAGES)


@contextmanager
def _exit_on_error() -> Iterator[None]:
    """Exit without a traceback. In a job's thread, exiting would hang Snakemake."""
    try:
        yield
    except (StudyError, OSError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED_MESSAGE)


def _call_with_lock(method: Callable[..., None], *arguments: Any, **options: Any) -> None:
    with _exit_on_error(), lock_study_directory():
        method(*arguments, **options)


def _delete_outputs(
    delete_output: Callable[..., None], dag: Dag, only_temp: bool = False, dryrun: bool = False
) -> None:
    """Call `Workflow.delete_output`, with the lock unless it is a dry run. Fits go with shards."""
    with _exit_on_error(), nullcontext() if dryrun else lock_study_directory():
        existing_paths = {path for path in dag.get_outputs(ShardJob) if Path(path).exists()}
        delete_output(only_temp=only_temp, dryrun=dryrun)
        if not dryrun:
            for job in dag.get_jobs(ShardJob):
                if job.path in existing_paths and not Path(job.path).exists():
                    discard_fits(job.shard)
            unregister_missing_files()


def _ignore_repeated_interrupts() -> None:
    """Let Ctrl-C interrupt the run but not its shutdown. A later one ends the process at once."""
    first_interrupt_time: float | None = None

    def handle_interrupt(signal_number: int, frame: object) -> None:
        nonlocal first_interrupt_time
        if first_interrupt_time is None:
            first_interrupt_time = time.monotonic()
            raise KeyboardInterrupt
        if time.monotonic() - first_interrupt_time > SHUTDOWN_GRACE_SECONDS:
            os._exit(128 + signal_number)

    is_main_thread = threading.current_thread() is threading.main_thread()
    if is_main_thread and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, handle_interrupt)


def _get_mtime(path: str) -> float:
    """Return the file's modification time, or 0 if it does not exist."""
    try:
        return Path(path).stat().st_mtime
    except OSError:
        return 0
