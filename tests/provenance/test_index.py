import hashlib
import json
import subprocess
from pathlib import Path

import pytest

from ggmstudy.errors import StudyError
from ggmstudy.io.files import write_atomically
from ggmstudy.provenance.index import FORMAT_VERSION, INDEX_PATH, read_index, require_index
from helpers import make_config, run_study, write_config, write_plugin


def run_git(*arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    return subprocess.check_output(["git", *identity, *arguments], text=True).strip()


@pytest.mark.slow
def test_index_records_every_output_and_no_absolute_path(study_directory):
    Path("k.csv").write_text("1,0.3\n0.3,1\n")
    models = [{"kind": "file", "path": "k.csv"}, {"kind": "dominant", "p": 4, "q": 0.5}]
    plugin = write_plugin("def f(sample):\n    return sample.p_values")
    settings = make_config(model=models, procedures=["holm", "mine"]) | plugin | {"seed": 41}
    write_config(study_directory, settings)
    run_git("init")
    run_git("add", ".")
    run_git("commit", "--message", "Add the config")
    run_study(study_directory)

    provenance = json.loads(Path(INDEX_PATH).read_text())
    assert provenance["format_version"] == 3
    assert provenance["config"]["seed"] == 41
    assert provenance["git"] == {"commit": run_git("rev-parse", "HEAD"), "dirty": False}
    assert provenance["blas"]
    assert provenance["platform"]
    assert provenance["libraries"]["numpy"]
    artifacts = provenance["artifacts"]
    # Stored fits and usage lists are not outputs. A shard's settings name its fits.
    result_files = (
        path
        for path in Path("results").rglob("*")
        if path.is_file() and path.parts[1] != "fits" and not path.name.startswith("used-by-")
    )
    fit_directories = {entry.get("settings", {}).get("fits") for entry in artifacts.values()}
    assert fit_directories - {None} == {path.as_posix() for path in Path("results/fits").glob("*/")}
    assert {path.as_posix() for path in result_files if path.suffix != ".json"} == set(artifacts)
    for path, artifact in artifacts.items():
        assert artifact["sha256"] == hashlib.sha256(Path(path).read_bytes()).hexdigest()
        assert set(artifact["inputs"]) <= {*artifacts, "k.csv"}
    assert str(study_directory.parent) not in json.dumps(provenance)


@pytest.mark.parametrize("content", [b"", b"[]", b"{}"])
def test_corrupt_index_counts_as_missing(study_directory, content):
    write_atomically(INDEX_PATH, content)
    assert read_index() is None
    with pytest.raises(StudyError, match="missing or corrupt"):
        require_index()


def test_index_of_newer_release_is_rejected(study_directory):
    write_atomically(INDEX_PATH, json.dumps({"format_version": FORMAT_VERSION + 1}).encode())
    with pytest.raises(StudyError, match="newer ggmstudy"):
        read_index()
