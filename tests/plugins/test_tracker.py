"""A plug-in's result is valid only while everything that it used is unchanged."""

import json
import os
import py_compile
import shutil
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from textwrap import dedent

import pytest

from ggmstudy.plugins.function_spec import FunctionSpec
from ggmstudy.plugins.heartbeat import HEARTBEAT_PATH_VARIABLE
from ggmstudy.plugins.loader import get_runtime_dependencies, invoke_function
from ggmstudy.provenance.records import decode_dependencies
from helpers import make_config, run_command, run_study, snapshot_files, write_config

pytestmark = pytest.mark.usefixtures("study_directory")

# Does what a worker does, in a new process, because libraries and their versions are loaded once.
# It calls mine.py:f with each set of params, and compares with the records of its previous run.
WORKER_SCRIPT = """
import json, pickle, sys
from pathlib import Path
from ggmstudy.plugins.fingerprint import compute_fingerprint
from ggmstudy.plugins.function_spec import FunctionSpec
from ggmstudy.plugins.loader import get_runtime_dependencies, invoke_function

key = compute_fingerprint("mine.py:f").key
for index, params in enumerate(json.loads(sys.argv[1])):
    record_path = Path(f".record{index}")
    if record_path.exists():
        recorded_key, dependencies = pickle.loads(record_path.read_bytes())
        if recorded_key == key and not any(dependencies.find_changes()):
            print("valid")
            continue
    spec = FunctionSpec("mine.py:f", params)
    print(invoke_function(spec))
    record_path.write_bytes(pickle.dumps((key, get_runtime_dependencies([spec]))))
"""
EXTENSION_SOURCE = """#include <Python.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "native"};
PyMODINIT_FUNC PyInit_native(void) {
    PyObject *module = PyModule_Create(&definition);
    PyModule_AddIntConstant(module, "K", %d);
    return module;
}"""
COMPONENTS_SOURCE = """import numpy as np

def generate_model(p, rng):
    return np.eye(p) + float(open("weight.txt").read())  # model

def draw_data(concentration, n, rng):
    return rng.normal(size=(n, len(concentration)))  # distribution

def test_edges(sample):
    return sample.p_values  # edge test

def adjust_p_values(p_values):
    return p_values  # procedure

def fit_graph(sample):
    return adjust_p_values(sample.p_values)

def count_errors(fit, truth):
    return fit.false_edges  # measure
"""


def run_worker(params_list, python_path="site-packages"):
    """Return, for each set of params, "valid" or the result that had to be recomputed."""
    command = [sys.executable, "-P", "-c", WORKER_SCRIPT, json.dumps(params_list)]
    environment = os.environ | {"PYTHONPATH": str(Path(python_path).absolute())}
    return subprocess.check_output(command, env=environment, text=True).split()


def write_value(path, template, value):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(template.format(value))


def write_module_and_bytecode(value):
    write_value("other.py", "K = {}", value)
    py_compile.compile("other.py")


def compile_extension(value):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    include_option = f"-I{sysconfig.get_path('include')}"
    command = ["cc", "-shared", "-fPIC", include_option, "-xc", "-", "-o", "native.so"]
    subprocess.run(command, input=EXTENSION_SOURCE % value, text=True, check=True)


def install_libraries(value):
    """Install version 1 of `outer`, which imports `inner`, and version `value` of `inner`."""
    site_directory = Path("site-packages")
    shutil.rmtree(site_directory, ignore_errors=True)
    libraries = [("outer", 1, "from inner import K"), ("inner", value, f"K = {value}")]
    for name, version, source in libraries:
        metadata_path = site_directory / f"{name}-{version}.dist-info/METADATA"
        metadata_path.parent.mkdir(parents=True)
        metadata_path.write_text(f"Name: {name}\nVersion: {version}")
        (site_directory / f"{name}.py").write_text(source)


@dataclass
class DependencyCase:
    """A plug-in whose `f` returns a value from outside its file, and how to set that value."""

    body: str
    set_value: Callable[[int], None]
    params: dict = field(default_factory=dict)
    preamble: str = ""


DEPENDENCY_CASES = {
    "sys.path": DependencyCase(
        "sys.path.insert(0, 'lib'); import other; return other.K",
        partial(write_value, "lib/other.py", "K = {}"),
    ),
    "importlib": DependencyCase(
        "return importlib.import_module('oth' + 'er').K", partial(write_value, "other.py", "K = {}")
    ),
    "custom loader": DependencyCase(
        "spec = importlib.util.spec_from_file_location('x', 'oth' + 'er.py'); "
        "module = importlib.util.module_from_spec(spec); spec.loader.exec_module(module); "
        "return module.K",
        write_module_and_bytecode,
    ),
    "extension module": DependencyCase("import native; return native.K", compile_extension),
    "opened file": DependencyCase(
        "return open('k' + '.txt').read()", partial(write_value, "k.txt", "{}")
    ),
    "directory listing": DependencyCase(
        "return len(os.listdir('inputs'))", lambda value: write_value(f"inputs/{value}", "", value)
    ),
    "file in a command": DependencyCase(
        "return os.popen('cat k' + '.txt').read()", partial(write_value, "k.txt", "{}")
    ),
    "directory in params": DependencyCase(
        "return os.popen(f'cat {path}/*/*').read()",
        partial(write_value, "inputs/nested/k", "{}"),
        params={"path": "inputs"},
    ),
    "script in params": DependencyCase(
        "return os.popen(f'cat < {path}').read()",
        partial(write_value, "k.py", "{}"),
        params={"path": "k.py"},
    ),
    "transitive library": DependencyCase("import outer; return outer.K", install_libraries),
    "numba cache": DependencyCase(
        "return call_inner()",
        partial(
            write_value, "inner.py", "import numba\n@numba.njit(cache=True)\ndef k(): return {}"
        ),
        preamble="import numba, inner\n@numba.njit(cache=True)\ndef call_inner(): return inner.k()",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", DEPENDENCY_CASES.values(), ids=DEPENDENCY_CASES)
def test_changed_dependency_invalidates_the_result(case):
    Path("mine.py").write_text(
        f"import importlib.util, os, sys\n{case.preamble}\ndef f(path=None):\n    {case.body}"
    )
    case.set_value(1)
    assert run_worker([case.params]) == ["1"]
    assert run_worker([case.params]) == ["valid"]
    case.set_value(2)
    assert run_worker([case.params]) == ["2"]


@pytest.mark.slow
def test_every_variant_tracks_a_pythonpath_module_and_a_future_dated_file(tmp_path):
    source = """
        import importlib, os
        def f(variant):
            os.system("true")
            return importlib.import_module("oth" + "er").K + int(open("k" + ".txt").read())
    """
    Path("mine.py").write_text(dedent(source))
    Path("k.txt").write_text("0")
    module_path = tmp_path / "elsewhere/other.py"
    write_value(module_path, "K = {}", 1)
    future_time = time.time() + 3600
    for name in ("k.txt", "mine.py"):
        os.utime(name, (future_time, future_time))
    run_variants = partial(run_worker, [{"variant": 1}, {"variant": 2}], module_path.parent)

    assert run_variants() == ["1", "1"]
    module_path.write_text("K = 22")
    assert run_variants() == ["22", "22"]
    Path("k.txt").write_text("1")
    assert run_variants() == ["23", "23"]


def test_written_files_are_not_inputs():
    source = """
        import subprocess, tempfile
        from pathlib import Path
        def f(log):
            with open(log, "a") as file:
                print("called", file=file)
            with tempfile.TemporaryDirectory() as directory:
                subprocess.run(["sh", "-c", f"date +%N > {directory}/out; date +%N > stamp"])
                Path(directory, "out").read_text(), Path("stamp").read_text()
    """
    Path("mine.py").write_text(dedent(source))
    Path("calls.log").touch()
    spec = FunctionSpec("mine.py:f", {"log": "calls.log"})
    invoke_function(spec)
    assert get_runtime_dependencies([spec]).files == {}


@pytest.mark.slow
def test_editing_a_component_reruns_only_the_shards_that_use_it(study_directory):
    def list_rerun_procedures():
        before = snapshot_files(study_directory)
        run_study(study_directory, "tables")
        new_files = snapshot_files(study_directory) - before
        return sorted(path.name.split("-")[0] for path, *_ in new_files)

    def edit_components(*kinds):
        source = Path("mine.py").read_text()
        for kind in kinds:
            source = source.replace(f"  # {kind}", " + 0")
        Path("mine.py").write_text(source)

    Path("weight.txt").write_text("0.1")
    Path("mine.py").write_text(COMPONENTS_SOURCE)
    function_names = {
        "models": "generate_model",
        "distributions": "draw_data",
        "tests": "test_edges",
        "procedures": "fit_graph",
        "measures": "count_errors",
    }
    config = {
        key: {"name": "mine", "use": f"mine.py:{name}"} for key, name in function_names.items()
    }
    designs = [
        {"model": {"kind": "mine", "p": 3}, "procedures": "bh"},
        {"distribution": "mine", "procedures": "by"},
        {"procedures": ["mine+holm", "mine", "holm"]},
        {"measures": "mine", "procedures": "sidak"},
    ]
    config["experiments"] = []
    for index, design in enumerate(designs):
        config["experiments"] += make_config(name=f"e{index}", **design)["experiments"]
    write_config(study_directory, config | {"replicates": 20})

    assert list_rerun_procedures() == ["bh", "by", "holm", "mine", "mine+holm", "sidak"]
    edit_components("model", "edge test", "measure")
    assert list_rerun_procedures() == ["bh", "mine+holm", "sidak"]
    edit_components("distribution", "procedure")
    assert list_rerun_procedures() == ["by", "mine"]
    Path("weight.txt").write_text("0.2")
    assert list_rerun_procedures() == ["bh"]
    assert "all agree" in run_command(study_directory, "ggmstudy", "verify", "--all").stdout


@pytest.mark.parametrize("edit", [("return 1", "return 2"), ("K = 1", "K = 2")])
def test_worker_reports_the_code_that_it_loaded_after_a_reverted_edit(monkeypatch, tmp_path, edit):
    monkeypatch.setenv(HEARTBEAT_PATH_VARIABLE, str(tmp_path / "heartbeat"))
    planned_source = "K = 1\ndef g(): return 1\ndef f(): return K * g()"
    spec = FunctionSpec("mine.py:f")
    Path("mine.py").write_text(planned_source.replace(*edit))
    assert invoke_function(spec) == 2
    Path("mine.py").write_text(planned_source)
    assert list(get_runtime_dependencies([spec]).find_changes()) == ["mine.py"]


def test_library_that_only_a_helper_function_imports_is_tracked():
    source = """
        def load_value():
            try:
                from optional import K
            except ImportError:
                return 1
            return K
        def f(): return load_value()
    """
    Path("mine.py").write_text(dedent(source))
    spec = FunctionSpec("mine.py:f")
    assert invoke_function(spec) == 1
    dependencies = get_runtime_dependencies([spec])
    assert list(dependencies.find_changes()) == []
    Path("optional.py").write_text("K = 2")
    assert list(dependencies.find_changes()) == ["mine.py"]


def test_reads_of_concurrent_threads_are_all_recorded():
    source = """
        from concurrent.futures import ThreadPoolExecutor
        from pathlib import Path
        def f():
            with ThreadPoolExecutor(8) as threads:
                list(threads.map(lambda index: Path(f"{index}.txt").read_text(), range(100)))
    """
    Path("mine.py").write_text(dedent(source))
    names = {f"{index}.txt" for index in range(100)}
    for name in names:
        Path(name).write_text("1")
    spec = FunctionSpec("mine.py:f")
    invoke_function(spec)
    assert get_runtime_dependencies([spec]).files.keys() == names


@pytest.mark.slow
def test_functions_that_share_joblib_workers_both_track_their_reads():
    source = """
        import joblib
        from pathlib import Path
        def f():
            return joblib.Parallel(2)([joblib.delayed(Path("k" + ".txt").absolute().read_text)()])
        def g(): return f()
        def h(): return 1
    """
    Path("mine.py").write_text(dedent(source))
    Path("k.txt").write_text("1")
    script = """
        from ggmstudy.plugins.function_spec import FunctionSpec
        from ggmstudy.plugins.loader import get_runtime_dependencies, invoke_function
        for spec in map(FunctionSpec, ["mine.py:f", "mine.py:g", "mine.py:h"]):
            invoke_function(spec)
            print("k.txt" in get_runtime_dependencies([spec]).files)
    """
    output = run_command(Path(), "python", "-c", dedent(script)).stdout
    assert output.split() == ["True", "True", "False"]


def test_removing_a_temporary_copy_does_not_hide_the_input():
    source = """
        import shutil, tempfile
        def f():
            with tempfile.TemporaryDirectory() as directory:
                shutil.copy("k" + ".txt", directory)
    """
    Path("mine.py").write_text(dedent(source))
    Path("k.txt").write_text("1")
    spec = FunctionSpec("mine.py:f")
    invoke_function(spec)
    dependencies = get_runtime_dependencies([spec])
    Path("k.txt").write_text("2")
    assert list(dependencies.find_changes()) == ["k.txt"]


def test_record_without_the_optional_fields_is_read():
    stored = {"files": {"absent.txt": None}, "libraries": {"numpy": "0.1"}}
    assert list(decode_dependencies(stored).find_changes()) == ["numpy"]
