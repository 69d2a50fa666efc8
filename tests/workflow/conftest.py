import shutil

import pytest

from helpers import run_study, write_config
from workflow.studies import make_two_experiment_config


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory):
    """The directory and the console output of a complete run of two experiments."""
    directory = tmp_path_factory.mktemp("finished")
    write_config(directory, make_two_experiment_config())
    return directory, run_study(directory).stdout


@pytest.fixture
def finished_study(finished_run, study_directory):
    """A private copy of that directory, as the working directory."""
    directory, _ = finished_run
    return shutil.copytree(directory, study_directory, dirs_exist_ok=True)
