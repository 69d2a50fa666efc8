"""A small study that the workflow's tests share, and queries of a study's files."""

from pathlib import Path

from ggmstudy.provenance.records import RecordCache
from ggmstudy.workflow.dag import build_dag
from ggmstudy.workflow.output_status import Invocation
from helpers import make_experiment, run_study, snapshot_files

RANDOM_MODEL = {"kind": "dominant", "p": 4, "q": 0.5}


def make_two_experiment_config(**changes):
    """Return the settings of the experiments "a" and "b". `changes` apply to "b"."""
    first = make_experiment(name="a", procedures=["holm", "sidak"], curves=True)
    second = make_experiment(name="b", model=RANDOM_MODEL) | changes
    return {"replicates": 200, "experiments": [first, second]}


def list_result_files(directory):
    paths = (path for path in (directory / "results").rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix() for path in paths}


def snapshot_directory(directory):
    """Return every file under `directory`, with its timestamps."""
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {(path, path.stat().st_mtime_ns, path.stat().st_ctime_ns) for path in paths}


def rerun_study(directory, *arguments, **options):
    """Run Snakemake, and return the paths that it wrote and its console output."""
    snapshot = snapshot_files(directory, "**/*.*")
    output = run_study(directory, *arguments, **options).stdout
    written_files = snapshot_files(directory, "**/*.*") - snapshot
    return {path.relative_to(directory).as_posix() for path, *_ in written_files}, output


def find_stale_outputs(invocation=None):
    """Return the outputs in the working directory that a run would have to write."""
    dag = build_dag((invocation or Invocation()).load_config())
    records = RecordCache(dag.jobs.values())
    return [path for path, job in dag.producers.items() if not records.is_current(job)]


def label_shards(paths):
    """Return a sorted "model/procedure" for each shard among `paths`."""
    shard_paths = [Path(path) for path in paths if Path(path).match("shards/*/*.npz")]
    return sorted(
        f"{path.parent.name.split('_')[0]}/{path.name.split('-')[0]}" for path in shard_paths
    )
