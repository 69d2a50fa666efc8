"""Each kind of change makes stale the outputs that it affects, and no others.

The first tests query the records directly. The last ones show that Snakemake acts on them.
"""

import json
import os
import shutil
import time
from pathlib import Path

import pytest

from ggmstudy.workflow.output_status import Invocation
from helpers import (
    ROOT,
    make_config,
    read_summary_bytes,
    run_command,
    run_study,
    write_config,
)
from workflow.studies import find_stale_outputs, label_shards, rerun_study

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("invalidation")]

INPUT_FILES = {
    "k.csv": "1,0.3,0\n0.3,1,0\n0,0,1\n",
    "mine.py": (
        "import helper\n"
        "def adjust(sample, power):\n"
        "    return sample.p_values ** (power * helper.K)\n"
    ),
    "helper.py": "K = 1\n",
}
PRINT_STALE_OUTPUTS = (
    "from workflow.studies import find_stale_outputs; print(*find_stale_outputs(), sep='\\n')"
)
REPORT_PATH = "results/report.html"


def make_settings(**changes):
    models = ["table1", {"kind": "file", "path": "k.csv"}]
    experiment = {"model": models, "procedures": ["simultaneous", "holm", "mine"]} | changes
    procedure = {"name": "mine", "use": "mine.py:adjust", "params": {"power": 2}}
    return make_config(**experiment) | {"procedures": [procedure]}


def make_labels(models=("file", "table1"), procedures=("holm", "mine", "simultaneous")):
    return sorted(f"{model}/{procedure}" for model in models for procedure in procedures)


def replace_text(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


def append_text(path, text):
    with Path(path).open("a") as file:
        file.write(text)


def list_stages(paths):
    """Return which of "tables", "figures" and "report.html" contain any of `paths`."""
    return {Path(path).parts[1] for path in paths} & {"tables", "figures", "report.html"}


class Installation:
    """A private copy of the package, whose source and libraries a test may change."""

    def __init__(self, root):
        self.root = root
        self.package = root / "scripts/ggmstudy"
        self.env = {"PYTHONPATH": os.pathsep.join([str(root / "scripts"), str(ROOT / "tests")])}
        for name in ("scripts/ggmstudy", "report", "profiles"):
            shutil.copytree(ROOT / name, root / name)
        shutil.copy(ROOT / "Snakefile", root)

    def upgrade_library(self, name):
        metadata_directory = self.root / f"scripts/{name}-99.dist-info"
        metadata_directory.mkdir()
        (metadata_directory / "METADATA").write_text(f"Name: {name}\nVersion: 99\n")

    def find_stale_outputs(self):
        """Query the records in a new interpreter, because a process reads the package once."""
        process = run_command(Path.cwd(), "python", "-c", PRINT_STALE_OUTPUTS, env=self.env)
        return [line for line in process.stdout.splitlines() if line.startswith("results/")]


@pytest.fixture(scope="module")
def original_study(tmp_path_factory):
    directory = tmp_path_factory.mktemp("original")
    for name, text in INPUT_FILES.items():
        (directory / name).write_text(text)
    write_config(directory, make_settings())
    written_paths, _ = rerun_study(directory)
    assert label_shards(written_paths) == make_labels()
    return directory


@pytest.fixture
def study(original_study, study_directory):
    return shutil.copytree(original_study, study_directory, dirs_exist_ok=True)


@pytest.fixture
def installation(tmp_path):
    return Installation(tmp_path / "installation")


@pytest.fixture(params=[True, False], ids=["with metadata", "without metadata"])
def run_snakemake(request, study, installation):
    """A function that runs the study on `installation`, and returns the paths that it wrote."""

    def run_with_installation(*arguments):
        if not request.param:
            shutil.rmtree(study / ".snakemake")
        written_paths, _ = rerun_study(study, *arguments, env=installation.env)
        return written_paths

    return run_with_installation


def test_moving_study_and_package_makes_nothing_stale(study, installation):
    assert find_stale_outputs() == []
    assert installation.find_stale_outputs() == []


@pytest.mark.parametrize(
    ("changes", "expected_shards"),
    [
        ({"n": [20, 30]}, make_labels()),
        ({"procedures": ["sidak", "holm"]}, make_labels(procedures=["sidak"])),
        ({"procedures": ["holm"]}, []),
        ({"name": "renamed"}, []),
    ],
)
def test_experiment_change_makes_only_new_shards_stale(study, changes, expected_shards):
    write_config(study, make_settings(**changes))
    stale_paths = find_stale_outputs()
    assert label_shards(stale_paths) == expected_shards
    assert {"results/tables/summary.csv", REPORT_PATH} <= set(stale_paths)


@pytest.mark.parametrize(
    "invocation", [Invocation(overrides={"alpha": [0.2]}), Invocation(config_files=["other.yaml"])]
)
def test_command_line_config_makes_all_shards_stale(study, invocation):
    Path("other.yaml").write_text("seed: 1e3\n")
    assert label_shards(find_stale_outputs(invocation)) == make_labels()


@pytest.mark.parametrize(
    ("path", "old", "new", "expected_shards"),
    [
        ("k.csv", "0.3", "0.4", make_labels(models=["file"])),
        ("k.csv", ",", ";", []),
        ("mine.py", "power *", "power +", make_labels(procedures=["mine"])),
        ("helper.py", "1", "2", make_labels(procedures=["mine"])),
        ("config.yaml", '"power": 2', '"power": 3', make_labels(procedures=["mine"])),
        ("config.yaml", '{"replicates"', '# A comment.\n{"replicates"', []),
    ],
)
def test_input_edit_makes_dependent_shards_stale(study, path, old, new, expected_shards):
    replace_text(path, old, new)
    assert label_shards(find_stale_outputs()) == expected_shards


def test_builtin_procedure_edit_makes_only_shards_of_its_module_stale(study, installation):
    append_text(installation.package / "components/procedures/bayesian.py", "# An edit.\n")
    assert label_shards(installation.find_stale_outputs()) == []
    append_text(installation.package / "components/procedures/adjustments.py", "# An edit.\n")
    assert set(make_labels(procedures=["holm"])) <= set(
        label_shards(installation.find_stale_outputs())
    )


def test_sampling_edit_makes_all_shards_stale(study, installation):
    append_text(installation.package / "stats/sampling.py", "# An edit.\n")
    assert label_shards(installation.find_stale_outputs()) == make_labels()


def test_plotting_edit_makes_only_figures_and_report_stale(study, installation):
    append_text(installation.package / "reporting/figures.py", "# An edit.\n")
    stale_paths = installation.find_stale_outputs()
    assert label_shards(stale_paths) == []
    assert list_stages(stale_paths) == {"figures", "report.html"}


@pytest.mark.parametrize(("library", "expected_shards"), [("pandas", []), ("numpy", make_labels())])
def test_library_upgrade_makes_its_users_stale(study, installation, library, expected_shards):
    installation.upgrade_library(library)
    stale_paths = installation.find_stale_outputs()
    assert label_shards(stale_paths) == expected_shards
    assert REPORT_PATH in stale_paths


def test_snakemake_follows_config_changes(study, run_snakemake):
    original_summary = read_summary_bytes(study)
    write_config(study, make_settings(procedures=["sidak", "holm"]))
    Path("other.yaml").write_text("seed: 1e3\n")
    written_paths = run_snakemake("tables", "--configfile", "other.yaml", "--config", "alpha=[0.2]")
    assert label_shards(written_paths) == make_labels(procedures=["holm", "sidak"])
    assert b",0.2,fwer" in read_summary_bytes(study)
    assert b"mine" not in read_summary_bytes(study)

    # A file target is rebuilt for the restored config, even if it is dated in the future.
    write_config(study, make_settings())
    future_time = time.time() + 3600
    for path in study.glob("results/tables/*"):
        os.utime(path, (future_time, future_time))
    assert label_shards(run_snakemake("results/tables/summary.csv")) == []
    assert read_summary_bytes(study) == original_summary


def test_snakemake_reruns_shards_for_edits_but_not_for_timestamps(
    study, installation, run_snakemake
):
    replace_text("helper.py", "1", "2")
    replace_text("k.csv", ",", ";")
    installation.upgrade_library("pandas")
    for path in [
        *study.glob("*.*"),
        *study.rglob("*.npy"),
        *installation.package.rglob("*.py"),
        installation.root / "Snakefile",
    ]:
        path.touch()
    assert label_shards(run_snakemake("tables")) == make_labels(procedures=["mine"])
    provenance = json.loads(Path("results/provenance.json").read_text())
    assert provenance["libraries"]["pandas"] == "99"


def test_snakemake_rewrites_only_report_after_template_edit(study, installation, run_snakemake):
    append_text(installation.root / "report/methods.html.j2", "<p>An appended sentence.</p>")
    written_paths = run_snakemake(REPORT_PATH)
    assert label_shards(written_paths) == []
    assert list_stages(written_paths) == {"report.html"}
    assert "An appended sentence." in Path(REPORT_PATH).read_text()


def test_snakemake_restores_deleted_figure(study):
    figure_path = next(study.glob("results/figures/*.pdf"))
    figure_path.unlink()
    written_paths, _ = rerun_study(study)
    assert figure_path.exists()
    assert label_shards(written_paths) == []
    assert list_stages(written_paths) == {"figures", "report.html"}


def test_forceall_reruns_all_shards(study):
    written_paths, _ = rerun_study(study, "tables", "--forceall")
    assert label_shards(written_paths) == make_labels()
    assert "Nothing to be done" in run_study(study, "tables").stdout
