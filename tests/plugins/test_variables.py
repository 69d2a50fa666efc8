from pathlib import Path

import pytest

from ggmstudy.plugins.heartbeat import HEARTBEAT_PATH_VARIABLE
from ggmstudy.plugins.variables import compute_variable_digest, is_ignored_variable
from ggmstudy.workflow.worker_pool import WORKER_ENVIRONMENT

pytestmark = pytest.mark.usefixtures("study_directory")


def test_variables_of_the_worker_pool_are_ignored():
    assert all(map(is_ignored_variable, [*WORKER_ENVIRONMENT, HEARTBEAT_PATH_VARIABLE, "TMPDIR"]))
    assert not is_ignored_variable("THRESHOLD")


def test_digest_depends_on_a_private_key_outside_the_study(monkeypatch, tmp_path):
    monkeypatch.setenv("PIN", "1234")
    digests = []
    for user in ("first", "second", "first"):
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / user))
        digests.append(compute_variable_digest("PIN"))
    assert digests[0] == digests[2] != digests[1]
    assert (tmp_path / "first/ggmstudy/environment.key").stat().st_mode & 0o777 == 0o600
    assert list(Path().iterdir()) == []


def test_key_is_kept_in_the_study_if_the_state_directory_cannot_be_created(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "file"))
    monkeypatch.setenv("PIN", "")
    assert compute_variable_digest("PIN") is not None
    assert Path(".snakemake/ggmstudy/environment.key").is_file()
    monkeypatch.delenv("PIN")
    assert compute_variable_digest("PIN") is None
