"""The jobs that a config plans, and the dependencies between them."""

import subprocess
import sys

import pytest

from ggmstudy.workflow.jobs import ShardJob
from helpers import (
    build_test_dag,
    make_config,
    plan_shards,
    read_summary_bytes,
    simulate_study,
    write_config,
)
from workflow.studies import RANDOM_MODEL, label_shards, make_two_experiment_config, rerun_study

PLAN_DEFAULT_STUDY = """
import sys
import ggmstudy.workflow.snakemake_adapter
from ggmstudy.config.loader import load_config
from ggmstudy.workflow.dag import build_dag
build_dag(load_config())
print(*sys.modules)
"""


def find_ancestors(dag, path):
    ancestors = set()
    for input_path in dag.producers[path].inputs:
        ancestors |= {input_path, *find_ancestors(dag, input_path)}
    return ancestors


def test_each_job_follows_the_producers_of_its_inputs(study_directory):
    available_paths = set()
    for job in build_test_dag(make_two_experiment_config()).jobs.values():
        assert available_paths.issuperset(job.inputs)
        available_paths.update(job.outputs)


def test_experiments_share_identical_shards(study_directory):
    dag = build_test_dag(make_two_experiment_config(model="table1", curves=True))
    assert label_shards(dag.get_outputs(ShardJob)) == ["table1/holm", "table1/sidak"]


@pytest.mark.parametrize(
    "target", ["figures/experiment-b-errors.svg", "tables/experiment-b-estimates.tex"]
)
def test_report_item_depends_only_on_its_experiment(study_directory, target):
    dag = build_test_dag(make_two_experiment_config())
    assert label_shards(find_ancestors(dag, f"results/{target}")) == ["dominant/holm"]


@pytest.mark.parametrize(
    "model", ["table1", RANDOM_MODEL | {"p": 10}, RANDOM_MODEL | {"matrices": 1000}]
)
def test_more_replicates_keep_every_full_shard(study_directory, model):
    initial_paths = plan_shards(make_config(200_000, model=model)).keys()
    extended_paths = plan_shards(make_config(300_000, model=model)).keys()
    assert len(initial_paths) == 2
    assert len(extended_paths) == 3
    assert initial_paths < extended_paths


@pytest.mark.slow
def test_extended_study_matches_fresh_study(study_directory, tmp_path, monkeypatch):
    settings = make_config(200_000)
    write_config(study_directory, settings)
    simulate_study(settings)
    written_paths, _ = rerun_study(study_directory, "tables", "--config", "replicates=300000")
    assert label_shards(written_paths) == ["table1/holm"]

    monkeypatch.chdir(tmp_path)
    simulate_study(settings | {"replicates": 300_000, "replicates_per_job": 10**6})
    assert read_summary_bytes(study_directory) == read_summary_bytes(tmp_path)


@pytest.mark.slow
def test_planning_imports_no_slow_library(study_directory):
    output = subprocess.check_output([sys.executable, "-c", PLAN_DEFAULT_STUDY], text=True)
    modules = set(output.split())
    assert "numpy" in modules
    assert not modules & {"scipy", "pandas", "numba", "matplotlib", "loky"}
