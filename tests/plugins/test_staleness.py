"""Run one study with a plug-in for each kind of dependency, and change all the dependencies.

Each plug-in selects as many edges as a value that it obtains, so a stale shard shows in the tables.
"""

import base64
import hashlib
import json
import os
import shutil
import subprocess
import tempfile
from contextlib import chdir
from dataclasses import dataclass, field
from pathlib import Path
from textwrap import dedent

import pytest

from helpers import make_config, needs_r, read_table, run_study, snapshot_files, write_config

pytestmark = pytest.mark.slow

TRUE_EDGE_COUNT = 9  # of the model table1
SECRET = "hunter2"
PYTHON_TEMPLATE = """import multiprocessing, os, subprocess, sys
from pathlib import Path
import numpy as np
{definitions}
def read_number(path):
    return int(Path(path).read_text())

def get_value(path):
    {body}

def f(sample, path=None):
    return np.tile(np.arange(21) < int(get_value(path)), (len(sample), 1))
"""
R_TEMPLATE = """f <- function(data, path = NULL) {{
  value <- as.integer({body})
  selected <- matrix(FALSE, 7, 7)
  selected[upper.tri(selected)] <- seq_len(21) <= value
  selected | t(selected)
}}
"""


@dataclass(frozen=True)
class Case:
    """A plug-in whose value is 1 at first. Unless it is unaffected, its value then becomes 2."""

    body: str
    definitions: str = ""
    changed_definitions: str | None = None
    params: dict = field(default_factory=dict)
    is_affected: bool = True


HELPER = "def helper_a(x=0):\n    return 1\n"
EDITED_HELPER = HELPER.replace("1", "2")
THIS_MODULE = "sys.modules[__name__]"
PYTHON_CASES = {
    "package": Case("import own_package; return own_package.K"),
    "identical_package": Case("import same_package; return same_package.K", is_affected=False),
    "changed_variable": Case("return os.environ['CHANGED_' + 'VALUE']"),
    "set_variable": Case("return os.getenv('NEW_VALUE', 1)"),
    "unset_variable": Case("return 1 if 'OLD_SECRET' in os.environ else 2"),
    "variable_default": Case("return os.environ.setdefault('NEW_VALUE', '1')"),
    "variable_in_copy": Case("return dict(os.environ).get('CHANGED_VALUE')"),
    "variable_prefix": Case("return 1 + any(name.startswith('NEW_') for name in os.environ)"),
    "variable_in_shell": Case("return os.popen('echo $CHANGED_VALUE').read()"),
    "inherited_variables": Case(
        "subprocess.run(['true'], env={**os.environ, 'A': 'b'}); import scipy.stats, configured; "
        "os.getenv('SLURM_JOB_ID'), os.getenv('OMP_NUM_THREADS'), os.getenv('TMPDIR'); return 1",
        is_affected=False,
    ),
    "exists": Case("return 1 + os.path.exists('created' + '.txt')"),
    "is_file": Case("return 2 - Path('deleted' + '.txt').is_file()"),
    "try_open": Case(
        "try: return read_number('created' + '.txt')\n    except OSError: return 1",
    ),
    "try_loadtxt": Case(
        "try: return np.loadtxt('created' + '.txt')\n    except OSError: return 1",
    ),
    "own_output": Case(
        "os.makedirs('logs', exist_ok=True); os.path.exists('logs/a') or Path('logs/a').touch(); "
        "return 1",
        is_affected=False,
    ),
    "joblib": Case(
        "import joblib; "
        "return joblib.Parallel(2)([joblib.delayed(read_number)('value' + '.txt')])[0]"
    ),
    **{
        f"pool_{method}".lower(): Case(
            f"with multiprocessing.get_context({method!r}).Pool(1) as pool: "
            "return pool.apply(read_number, ['value' + '.txt'])"
        )
        for method in ("fork", "forkserver", None)
    },
    "shared_memory": Case("return read_number(path)", params={"path": "{shared_memory}/value"}),
    "getattr": Case(f"return getattr({THIS_MODULE}, 'helper_' + 'a')()", HELPER, EDITED_HELPER),
    "getattr_of_import": Case(
        "return getattr(__import__(__name__), 'helper_' + 'a')()", HELPER, EDITED_HELPER
    ),
    "formula": Case("import formulas; return formulas.run('helper_a(0)')", HELPER, EDITED_HELPER),
    "added_function": Case(
        "return getattr(__import__(__name__), 'helper_' + 'a', lambda: 1)()", "", EDITED_HELPER
    ),
    "shadowed_builtin": Case("return abs(1)", "", "def abs(x):\n    return 2\n"),
    "shadowed_in_formula": Case(
        "import formulas; return formulas.run('abs(1)')", "", "def abs(x):\n    return 2\n"
    ),
    "numba": Case("import numba; return numba.njit(helper_a)(0)", HELPER, EDITED_HELPER),
    "function_in_child": Case(
        "with multiprocessing.get_context('fork').Pool(1) as pool: return pool.apply(helper_a)",
        HELPER,
        EDITED_HELPER,
    ),
    "unrelated_function": Case(
        "return 1", HELPER, f"{EDITED_HELPER}def added():\n    import json\n", is_affected=False
    ),
    "formatting": Case(
        "return helper_a()",
        HELPER,
        "\n# A comment.\ndef helper_a(x = 0): return (1)  # another\n",
        is_affected=False,
    ),
}
R_CASES = {
    "r_package": Case("own::value"),
    "r_package_location": Case('loadNamespace("elsewhere", lib.loc = "other_library")$value'),
    "r_identical_package": Case("same::value", is_affected=False),
    "r_changed_variable": Case('Sys.getenv("CHANGED_VALUE")'),
    "r_set_variable": Case('Sys.getenv("NEW_VALUE", "1")'),
    "r_renviron": Case('Sys.getenv("FROM_RENVIRON")'),
    "r_variable_in_argument": Case('readLines(file(Sys.getenv("NEW_PATH", "constant.txt")))'),
    "r_exists": Case('1 + file.exists(paste0("created", ".txt"))'),
    "r_fread": Case('data.table::fread(paste0("value", ".txt"))[[1]]'),
    "r_mclapply": Case(
        'parallel::mclapply(1:2, \\(i) readLines(paste0("value", ".txt")), mc.cores = 2)[[1]]'
    ),
    "r_own_output": Case(
        '{ path <- paste0("out", Sys.getpid()); data.table::fwrite(list(a = 1), path); '
        "data.table::fread(path)$a }",
        is_affected=False,
    ),
}
CASES = PYTHON_CASES | (R_CASES if shutil.which("Rscript") else {})


def install_python_package(name, source):
    """Install version 1.0 of a module as an installer would, with a RECORD of its hash."""
    metadata_directory = Path(f"site-packages/{name}-1.0.dist-info")
    metadata_directory.mkdir(parents=True, exist_ok=True)
    (metadata_directory / "METADATA").write_text(f"Name: {name}\nVersion: 1.0")
    Path(f"site-packages/{name}.py").write_text(source)
    digest = base64.urlsafe_b64encode(hashlib.sha256(source.encode()).digest()).decode()
    (metadata_directory / "RECORD").write_text(
        f"{name}.py,sha256={digest},{len(source)}\n"
        f"{metadata_directory.name}/uv_cache.json,sha256={os.urandom(8).hex()},1\n"
    )
    shutil.rmtree("site-packages/__pycache__", ignore_errors=True)


def install_r_package(name, value, library):
    Path(library).mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "R").mkdir()
        Path(directory, "DESCRIPTION").write_text(f"Package: {name}\nVersion: 1.0\n")
        Path(directory, "NAMESPACE").write_text("export(value)\n")
        Path(directory, "R/a.R").write_text(f"value <- {value}\nidentify <- function(x) x\n")
        command = ["R", "CMD", "INSTALL", "--no-test-load", "-l", library, directory]
        subprocess.run(command, check=True, capture_output=True)


def write_inputs(value, shared_memory):
    """Write every plug-in and input, in the state in which the affected ones have `value`."""
    for name, case in CASES.items():
        if name in R_CASES:
            Path(f"{name}.R").write_text(R_TEMPLATE.format(body=case.body))
        else:
            definitions = case.definitions
            if value == 2 and case.changed_definitions:
                definitions = case.changed_definitions
            source = PYTHON_TEMPLATE.format(body=case.body, definitions=definitions)
            Path(f"case_{name}.py").write_text(source)
    for path in ("value.txt", f"{shared_memory}/value"):
        Path(path).write_text(f"{value}\n")
    Path("constant.txt").write_text("1\n")
    Path(".Renviron").write_text(f"FROM_RENVIRON={value}\n")
    if value == 1:
        Path("deleted.txt").write_text("2\n")
    else:
        Path("deleted.txt").rename("created.txt")
    install_python_package("own_package", f"K = {value}")
    install_python_package("same_package", "K = 1")
    install_python_package("configured", "import os\nSETTING = os.getenv('CHANGED_VALUE')")
    formulas_source = """
        import sys
        def run(formula):
            return eval(formula, sys._getframe(1).f_globals)
    """
    install_python_package("formulas", dedent(formulas_source))
    if shutil.which("Rscript"):
        install_r_package("own", value, "library")
        install_r_package("same", 1, "library")
        install_r_package("elsewhere", value, "other_library")


@dataclass(frozen=True)
class Run:
    rerun_names: set[str]
    values: dict[str, float]
    directory: Path


def run_cases(directory, **variables):
    environment = {
        "PYTHONPATH": str(directory / "site-packages"),
        "R_LIBS": str(directory / "library"),
        "XDG_STATE_HOME": str(directory.parent / "state"),
        "SLURM_JOB_ID": os.urandom(4).hex(),
    }
    before = snapshot_files(directory)
    run_study(directory, "tables", "--cores", "2", env=environment | variables)
    names = {path.name.rpartition("-")[0] for path, *_ in snapshot_files(directory) - before}
    estimates = read_table(directory).set_index(["metric", "procedure"]).estimate
    values = estimates["false_edges"] - estimates["missed_edges"] + TRUE_EDGE_COUNT
    return Run(names, values.to_dict(), directory)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """The first run, a run in a touched copy of its directory, and a run after the changes."""
    directory = tmp_path_factory.mktemp("staleness") / "study"
    directory.mkdir()
    shared_parent = "/dev/shm" if Path("/dev/shm").is_dir() else None
    with tempfile.TemporaryDirectory(dir=shared_parent) as shared_memory, chdir(directory):
        procedures = [
            {
                "name": name,
                "use": f"{name}.R:f" if name in R_CASES else f"case_{name}.py:f",
                "params": {
                    key: text.format(shared_memory=shared_memory)
                    for key, text in case.params.items()
                },
            }
            for name, case in CASES.items()
        ]
        config = make_config(2, procedures=list(CASES)) | {"procedures": procedures}
        write_config(directory, config)
        write_inputs(1, shared_memory)
        first_run = run_cases(directory, CHANGED_VALUE="1", OLD_SECRET=SECRET)

        copy = directory.with_name("copy")
        shutil.copytree(directory, copy, copy_function=shutil.copy)  # with new timestamps
        copied_run = run_cases(copy, CHANGED_VALUE="1", OLD_SECRET=SECRET, UNREAD="1")

        write_inputs(2, shared_memory)
        changed_run = run_cases(directory, CHANGED_VALUE="2", NEW_VALUE="2", NEW_PATH="created.txt")
    return first_run, copied_run, changed_run


@pytest.mark.parametrize(
    "name", [*PYTHON_CASES, *(pytest.param(name, marks=needs_r) for name in R_CASES)]
)
def test_shard_is_rerun_if_and_only_if_its_dependency_changes(runs, name):
    first_run, copied_run, changed_run = runs
    assert first_run.values[name] == 1
    assert name in first_run.rerun_names
    assert name not in copied_run.rerun_names
    assert changed_run.values[name] == (2 if CASES[name].is_affected else 1)
    assert (name in changed_run.rerun_names) == CASES[name].is_affected


def test_provenance_has_versions_and_variable_names_but_no_values(runs):
    _, copied_run, _ = runs
    text = (copied_run.directory / "results/provenance.json").read_text()
    assert json.loads(text)["libraries"]["own_package"] == "1.0"
    assert "OLD_SECRET" in text
    assert SECRET not in text
    assert hashlib.sha256(SECRET.encode()).hexdigest() not in text
