"""The stored formats. Changing a key needs a new format version, and a migration."""

import json

import pytest

from ggmstudy.components.registry import ComponentRegistry
from ggmstudy.simulation.replicates import Batch
from ggmstudy.simulation.serialization import (
    decode_ids,
    decode_shard,
    encode_ids,
    encode_matrix_set,
    encode_shard,
)
from helpers import build_test_dag, make_config, plan_shards, write_plugin

pytestmark = pytest.mark.usefixtures("study_directory")


@pytest.fixture
def settings():
    return make_config(
        7,
        model={"kind": "mine", "p": 3, "matrices": 2},
        distribution={"kind": "t", "df": 5},
        procedures="k_fwer",
        measures="weight_mse",
        losses={"a": 3, "b": 1},
        edges=True,
    ) | write_plugin("def f(p, rng, weight):\n    return np.eye(p)", "models", params={"weight": 1})


def reload_as_json(value):
    return json.loads(json.dumps(value))


def test_shard_format_is_stable(settings):
    (shard,) = plan_shards(settings).values()
    registry = ComponentRegistry()
    assert reload_as_json(encode_shard(shard)) == {
        "name": "k_fwer",
        "cell": {
            "matrices_path": shard.cell.matrices_path,  # it depends on the source code
            "matrix_count": 2,
            "segment_size": 50_000,
            "p": 3,
            "n": 20,
            "distribution": {"use": registry.distributions["t"].entry_point, "params": {"df": 5.0}},
            "label": "t(5)",
            "has_shortcut": False,
            "seed": 2706205885425517,
        },
        "replicates": {"start": 0, "stop": 7},
        "batch_size": 2000,
        "vectorized": True,
        "fits": None,
        "method": {
            "procedure": {"use": registry.procedures["k_fwer"].entry_point, "params": {"k": 1}},
            "test": {"use": registry.edge_tests["t"].entry_point, "params": {}},
            "timeout": None,
            "min_n": [[1, 1]],
            "records_errors": False,
        },
        "scoring": {
            "levels": [0.25],
            "curves": False,
            "edges": 2,
            "losses": [[3.0], [1.0]],
            "measures": [{"use": registry.measures["weight_mse"].entry_point, "params": {}}],
            "scores": False,
            "timed": False,
        },
    }


def test_shard_round_trip(settings):
    other_settings = make_config(procedures="mine", alpha=[0.1, 0.2], curves=True, timing=True)
    other_settings["procedures"] = {"name": "mine", "adjust": "tyler+holm", "timeout": 5}
    for study_settings in settings, other_settings:
        (shard,) = plan_shards(study_settings).values()
        assert decode_shard(reload_as_json(encode_shard(shard))) == shard


def test_matrix_set_format_is_stable(settings):
    (experiment,) = build_test_dag(settings).experiments
    (model,) = experiment.models.values()
    assert encode_matrix_set(model.matrix_set) == {
        "name": "mine",
        "call": {"use": "mine.py:f", "params": {"weight": 1}},
        "p": 3,
        "count": 2,
        "seed": 1110317985394396,
        "checksum": None,
    }


def test_replicate_format_is_stable():
    ids = Batch(first_matrix=1, matrix_count=2, start=3, stop=4).get_ids()
    assert encode_ids(ids) == [[1, 3], [2, 3]]
    assert decode_ids([[1, 3], [2, 3]]).tolist() == ids.tolist() == [2**32 + 3, 2**33 + 3]
