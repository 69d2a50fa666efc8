import shutil
from contextlib import chdir

import pytest

from helpers import make_config, make_experiment, run_study, write_config, write_plugin


@pytest.fixture(scope="session")
def original_study(tmp_path_factory):
    """A finished study with a built-in model, a matrix file, a random model and a plug-in."""
    directory = tmp_path_factory.mktemp("original")
    (directory / "k.csv").write_text("1,0.3\n0.3,1\n")
    (directory / "named.py").write_text("# A parameter of the plug-in names this file.\n")
    with chdir(directory):
        plugin = write_plugin(
            "def f(sample, script):\n    return sample.p_values", params={"script": "named.py"}
        )
    settings = make_config(procedures=["holm", "sidak"]) | plugin | {"seed": 41}
    settings["experiments"] += [
        make_experiment(name="file", model={"kind": "file", "path": "k.csv"}, procedures="mine"),
        make_experiment(name="random", model={"kind": "dominant", "p": 4, "q": 0.5}),
    ]
    write_config(directory, settings)
    run_study(directory)
    return directory


@pytest.fixture
def study(original_study, study_directory):
    """A private copy of that study, as the working directory."""
    return shutil.copytree(original_study, study_directory, dirs_exist_ok=True)
