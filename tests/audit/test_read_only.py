"""In a read-only directory, each command works or says why it cannot."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from audit.test_verify import replace_with_checksum
from helpers import ROOT, assert_no_traceback, build_command, make_config, run_command, write_config

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("audit")]


@pytest.fixture
def run_read_only(study_directory):
    """A function that makes the working directory read-only, and runs `ggmstudy` there."""
    prefix = []
    if os.geteuid() == 0:  # in a user namespace, root is subject to permissions too
        prefix = [shutil.which("unshare"), "--user"]
        if not prefix[0] or subprocess.call([*prefix, "true"]):
            pytest.skip("as root, requires permission to create a user namespace")

    def run_ggmstudy(*arguments, expect_success):
        subprocess.check_call(["chmod", "-R", "a-w", study_directory])
        command = [*prefix, *build_command("ggmstudy", *arguments)]
        output = run_command(study_directory, *command, expect_success=expect_success).stdout
        assert_no_traceback(output)
        return output

    yield run_ggmstudy
    subprocess.check_call(["chmod", "-R", "u+w", study_directory])


@pytest.mark.parametrize(
    "arguments",
    [
        ["run"],
        ["run", "--dry-run"],
        ["init", "new"],
        ["select", ROOT / "examples/data.csv", "--out", "graph"],
    ],
)
def test_command_in_new_directory_names_the_cause(study_directory, run_read_only, arguments):
    write_config(study_directory, make_config())
    assert "Permission denied" in run_read_only(*arguments, expect_success=False)


@pytest.mark.parametrize(
    "arguments",
    [["run"], ["run", "--delete-all-output"], ["run", "--report", "workflow.html"], ["clean"]],
)
def test_writing_command_names_the_cause(study, run_read_only, arguments):
    assert "Permission denied" in run_read_only(*arguments, expect_success=False)


@pytest.mark.parametrize(
    "arguments",
    [
        ["run", "--dry-run"],
        ["run", "--summary"],
        ["clean", "--dry-run"],
        ["trace", "results/report.html"],
        ["check", "mine"],
    ],
)
def test_reading_command_succeeds(study, run_read_only, arguments):
    run_read_only(*arguments, expect_success=True)


def test_verify_reports_difference(study, run_read_only):
    path = Path("results/tables/summary.csv")
    replace_with_checksum(path, path.read_bytes() + b" ")
    output = run_read_only("verify", expect_success=False)
    assert "summary.csv: Recomputing it gives different contents" in output
    assert "not marked as stale" in output
