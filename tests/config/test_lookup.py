import pytest

from ggmstudy import StudyError, select
from ggmstudy.components.registry import ComponentRegistry
from ggmstudy.config.lookup import load_registry, resolve_procedure
from helpers import ROOT, make_config, write_config

pytestmark = pytest.mark.usefixtures("study_directory")


@pytest.mark.parametrize(
    "content",
    [
        b"database: {host: example}\n",
        b"procedures: [backup, {name: restore}]\ntests: 5\n",
        b"- a list\n",
        b"seed: [1\n",
        b"released: 2020-13-45\n",
        b"? [[1]]\n: 2\n",
        b"enabled: !!bool maybe\n",
        b"\xff\x00\x80",
        b"",
    ],
)
def test_builtin_names_ignore_unrelated_or_invalid_config(study_directory, content):
    (study_directory / "config.yaml").write_bytes(content)
    assert load_registry("tyler+holm", None) == ComponentRegistry()
    assert load_registry("bh", "mcd") == ComponentRegistry()


def test_other_names_report_invalid_config(study_directory):
    write_config(study_directory, {"database": "example"} | make_config())
    with pytest.raises(StudyError, match="Unknown key 'database'"):
        load_registry("mine", None)


@pytest.mark.parametrize(("procedure_name", "test_name"), [("tyler+bh", None), ("bh", "tyler")])
def test_config_shadows_builtin_edge_test(study_directory, procedure_name, test_name):
    write_config(study_directory, make_config() | {"tests": {"name": "tyler", "use": "m.py:f"}})
    assert load_registry(procedure_name, test_name).get_edge_test("tyler").entry_point == "m.py:f"


def test_select_uses_procedure_that_shadows_builtin(study_directory):
    definition = {"name": "spike_slab", "adjust": "bonferroni"}
    write_config(study_directory, make_config() | {"procedures": definition})
    data_path = ROOT / "examples/data.csv"
    actual = select(data_path, procedure="spike_slab").edges.adjusted_p
    assert list(actual) == list(select(data_path, procedure="bonferroni").edges.adjusted_p)


def test_sweep_resolves_only_by_variant_name(study_directory):
    definition = {"name": "path", "adjust": "ebic_glasso", "sweep": {"gamma": [0, 1]}}
    write_config(study_directory, make_config() | {"procedures": definition})
    registry = load_registry("path", None)
    assert resolve_procedure("path(gamma=1)", registry).params == {"gamma": 1}
    with pytest.raises(StudyError, match=r"Choose from 'path\(gamma=0\)', 'path\(gamma=1\)'"):
        resolve_procedure("path", registry)
