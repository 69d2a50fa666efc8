"""No saved file contains the study's location, the home directory or the user's name."""

import base64
import gzip
import json
import re
from pathlib import Path

import pytest

from ggmstudy.hashing import derive_seed
from ggmstudy.provenance.index import require_index
from ggmstudy.redaction import redact_paths, restore_paths
from helpers import make_config, make_experiment, run_command, run_study, write_config

MARKER = "zqxmarker"
PLUGIN = """
import pathlib

def adjust(sample, table):
    pathlib.Path(table).read_text()
    pathlib.Path("~/notes.txt").expanduser().read_text()
    return sample.p_values

def draw(concentration, n, rng, table):
    return rng.normal(size=(n, len(concentration)))

def fail(sample, table):
    raise ValueError(pathlib.Path(table).read_text())
"""


@pytest.mark.parametrize(
    ("study", "text", "expected"),
    [
        ("/home/ann/p/s", "/home/ann/p/s/mine.py:f", "<study>/mine.py:f"),
        ("/home/ann/p/s", "/home/ann/p/s2/k.csv", "<study-parent-1>/s2/k.csv"),
        ("/home/ann/p/s", "f(a=/home/ann, b=/home/ann/k)", "f(a=<home>, b=<home>/k)"),
        ("/home/ann/p/s", "../../../../scratch/ann/k.csv", "../../../../scratch/<user>/k.csv"),
        ("/data/s", "../../home/ann/k.csv", "<relative-home>/k.csv"),
        ("/home/bob/s", "../../ann/k.csv", "<relative-home>/k.csv"),
        ('/data/a "b" é', '/data/a "b" é/k.csv', "<study>/k.csv"),
        ("/ann", "results/experiments/ann/summary.csv", "results/experiments/ann/summary.csv"),
        ("/data/s", "/usr/lib/k.csv, ../k.csv, TP / P", "/usr/lib/k.csv, ../k.csv, TP / P"),
    ],
)
def test_redaction_is_reversible(monkeypatch, study, text, expected):
    monkeypatch.setenv("HOME", "/home/ann")
    monkeypatch.setattr(Path, "cwd", lambda: Path(study))
    assert redact_paths(text) == expected
    redacted_json = redact_paths(json.dumps(text, ensure_ascii=False))
    assert json.loads(redacted_json) == expected
    assert json.loads(restore_paths(redacted_json)) == text


@pytest.fixture
def private_study(tmp_path, monkeypatch):
    """A study directory and a separate home directory, each with MARKER in its path."""
    study = tmp_path / f"{MARKER} é/study"
    home = tmp_path / f"home/{MARKER}"
    for directory in (study, home):
        directory.mkdir(parents=True)
        (directory / "k.csv").write_text("1,0.3\n0.3,1\n")
    (study.parent / "mine.py").write_text(PLUGIN)
    (home / "notes.txt").write_text("A file that the plug-in reads.")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.chdir(study)
    return study, home


def find_marked_files():
    """Return the result files that have MARKER in their path or their content."""
    return [
        path
        for path in Path("results").rglob("*")
        if MARKER in str(path) or (path.is_file() and MARKER.encode() in path.read_bytes())
    ]


@pytest.mark.slow
def test_results_have_no_private_path_and_can_be_audited(private_study):
    study, home = private_study
    plugin = study.parent / "mine.py"
    tables = [f"{study}/k.csv", f"{home}/k.csv"]
    experiments = [
        make_experiment(
            model={"kind": "file", "path": tables[0]},
            distribution={"kind": "noise", "table": tables[1]},
            procedures=["holm", "mine"],
            about=f"From {tables[1]} and elsewhere.",
        ),
        make_experiment(
            name="loss",
            model={"kind": "file", "path": f"../../home/{MARKER}/k.csv"},
            losses={"a": tables[1], "b": 1},
        ),
    ]
    distributions = [{"name": "noise", "use": f"{plugin}:draw"}]
    procedures = [{"name": "mine", "use": f"{plugin}:adjust", "sweep": {"table": tables}}]
    components = {"distributions": distributions, "procedures": procedures}
    write_config(study, {"experiments": experiments, **components})
    (home / "extra.yaml").write_text("replicates: 20\n")
    override = f"procedures={json.dumps(procedures, ensure_ascii=False)}"
    arguments = ["--configfile", home / "extra.yaml", "--config", override]
    run_study(study, *arguments)

    assert find_marked_files() == []
    payloads = re.findall(r"H4sI[\w+/=]+", Path("results/report.html").read_text())
    embedded_data = b"".join(gzip.decompress(base64.b64decode(payload)) for payload in payloads)
    assert b"<home>/k.csv" in embedded_data
    assert MARKER.encode() not in embedded_data
    artifacts = require_index()["artifacts"]
    shard_path = next(path for path in artifacts if "noise" in path)
    model_seed = derive_seed(2017, [[1.0, 0.3], [0.3, 1.0]])
    expected_seed = derive_seed(model_seed, 20, {"kind": "noise", "table": tables[1]})
    assert artifacts[shard_path]["settings"]["cell"]["seed"] == expected_seed

    assert "Nothing to be done" in run_study(study, *arguments).stdout
    assert "all agree" in run_command(study, "ggmstudy", "verify", "--all").stdout
    assert "Removed 0" in run_command(study, "ggmstudy", "clean").stdout
    assert f"{plugin}:adjust" in run_command(study, "ggmstudy", "trace", "report.html").stdout
    (home / "notes.txt").write_text("Changed.")
    output = run_command(study, "ggmstudy", "verify", expect_success=False).stdout
    assert "notes.txt has changed since the run" in output


@pytest.mark.slow
def test_failure_record_has_no_private_path_and_replays(private_study):
    study, home = private_study
    procedure = {
        "name": "mine",
        "use": f"{study.parent}/mine.py:fail",
        "params": {"table": f"{home}/notes.txt"},
    }
    write_config(study, make_config(procedures="mine") | {"procedures": [procedure]})
    run_study(study, "tables", expect_success=False)
    assert find_marked_files() == []
    replay = ["ggmstudy", "replay", "results/failure.json"]
    output = run_command(study, *replay, expect_success=False).stdout
    assert "ValueError: A file that the plug-in reads." in output
