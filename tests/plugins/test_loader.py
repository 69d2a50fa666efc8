import importlib
import py_compile
import sys
import warnings
from pathlib import Path
from textwrap import dedent
from types import ModuleType

import pytest

from ggmstudy import StudyError
from ggmstudy.errors import InvalidOutputError
from ggmstudy.plugins.function_spec import FunctionSpec
from ggmstudy.plugins.loader import (
    describe_exception,
    get_runtime_dependencies,
    has_attribute,
    invoke_function,
    require_deterministic,
)
from helpers import ROOT, make_config, run_command, simulate_study, write_plugin

pytestmark = pytest.mark.usefixtures("study_directory")


def write_function(source):
    """Save mine.py, and return the spec of its function `f`."""
    Path("mine.py").write_text(dedent(source))
    return FunctionSpec("mine.py:f")


def test_attribute_is_called_with_a_copy_of_the_params():
    write_function("def f(): pass\nf.append = lambda value, items: items.append(value) or items")
    spec = FunctionSpec("mine.py:f", {"items": [1]})
    assert has_attribute(spec, "append")
    assert not has_attribute(spec, "extend")
    assert invoke_function(spec, 2, attribute="append") == [1, 2]
    assert spec.params == {"items": [1]}


@pytest.mark.parametrize(
    ("statement", "error_text"),
    [
        ("raise ValueError('no luck')", "ValueError: no luck"),
        ("import absent", "ModuleNotFoundError: No module named 'absent'"),
        ("import json; json.loads(None)", "TypeError: the JSON object must be"),
    ],
)
def test_exception_is_described_with_the_line_of_the_plugin(statement, error_text):
    spec = write_function(f"def f():\n    pass\n    {statement}")
    with pytest.raises((ValueError, ImportError, TypeError)) as raised:
        invoke_function(spec)
    description = describe_exception(raised.value)
    assert description.startswith(f"It raised {error_text}")
    assert description.endswith(" (mine.py, line 3).")


def test_plugin_with_state_is_not_deterministic():
    spec = write_function("calls = []\ndef f():\n    calls.append(1)\n    return len(calls)")
    invoke_function(spec)
    with pytest.raises(InvalidOutputError, match=r"^mine\.py:f is not deterministic: .*\.$"):
        require_deterministic(spec, lambda: [invoke_function(spec)])


def test_load_failure_names_the_file_and_the_cause():
    with pytest.raises(StudyError, match=r"^Cannot load mine\.py: it raised SystemExit: 3\.$"):
        invoke_function(write_function("raise SystemExit(3)"))


def test_plugin_module_has_a_spec_and_raises_no_warning():
    spec = write_function("""
        import linecache
        def f():
            linecache.lazycache("uncached.py", globals())  # as tracebacks and warnings do
            return __spec__, __loader__, __file__
    """)
    with warnings.catch_warnings(action="error"):
        module_spec, loader, file_name = invoke_function(spec)
    assert module_spec.loader is loader
    assert module_spec.origin == file_name == str(Path("mine.py").absolute())


def test_stale_bytecode_of_the_plugin_is_ignored():
    spec = write_function("def f(): return 1")
    py_compile.compile("mine.py", invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
    write_function("def f(): return 2")
    assert invoke_function(spec) == 2


def test_lazy_import_of_a_plugin_is_private_and_tracked():
    Path("constants.py").write_text("K = 5")
    spec = write_function("lazy import constants\ndef f(): return constants.K")
    assert invoke_function(spec) == 5
    assert "constants" not in sys.modules
    assert list(get_runtime_dependencies([spec]).files) == ["constants.py"]


@pytest.mark.parametrize("plugin_import", ["", "import shadowed"])
@pytest.mark.parametrize(
    "package_source",
    [
        "lazy import shadowed\ndef get_owner(): return shadowed.OWNER",
        "lazy from shadowed import OWNER\ndef get_owner(): return OWNER",
    ],
)
def test_lazy_import_of_ggmstudy_is_resolved_outside_the_running_plugin(
    tmp_path, monkeypatch, package_source, plugin_import
):
    (tmp_path / "shadowed.py").write_text("OWNER = 'ggmstudy'")
    monkeypatch.syspath_prepend(tmp_path)
    package_module = ModuleType("ggmstudy.example")
    exec(package_source, vars(package_module))
    Path("shadowed.py").write_text("OWNER = 'plug-in'")
    spec = write_function(f"{plugin_import}\ndef f(callback): return callback()")

    try:
        assert invoke_function(spec, package_module.get_owner) == "ggmstudy"
        assert sys.modules["shadowed"].OWNER == "ggmstudy"
        expected_files = ["shadowed.py"] if plugin_import else []
        assert list(get_runtime_dependencies([spec]).files) == expected_files
        if plugin_import:
            assert invoke_function(spec, lambda: importlib.import_module("shadowed").OWNER) == (
                "plug-in"
            )
            assert sys.modules["shadowed"].OWNER == "ggmstudy"
    finally:
        sys.modules.pop("shadowed", None)


@pytest.mark.slow
def test_plugin_module_does_not_shadow_a_library_of_the_edge_test(study_directory):
    """In a new process, the plug-in's use of `sample.p_values` is what first imports SciPy."""
    source = """
        def f(sample):
            print("scipy" in sys.modules)
            return sample.p_values
    """
    plugin = write_plugin(source, "procedures", "mine", "plugin/mine.py")
    Path("plugin/scipy.py").write_text("raise ImportError('not the library')")
    script = f"import helpers; helpers.simulate_study({make_config(2, procedures='mine') | plugin})"
    environment = {"PYTHONPATH": str(ROOT / "tests")}
    output = run_command(study_directory, "python", "-c", script, env=environment).stdout
    assert output.split()[:2] == ["False", "True"]


def test_plugins_in_one_process_have_separate_modules_and_working_directories():
    preamble = "import utils\nos.chdir(os.path.dirname(__file__))\n"
    procedure_source = preamble + dedent("""
        def f(sample):
            import utils
            edge_count = utils.K + int(open("extra").read())
            return np.tile(np.arange(21) < edge_count, (len(sample), 1))
    """)
    measure_source = preamble + "def f(fit, truth):\n    return 0 * fit.false_edges + utils.K"
    config = make_config(4, procedures=["a", "b"], measures="c")
    config |= write_plugin(measure_source, "measures", "c", "c/x.py")
    config["procedures"] = []
    for name in ("a", "b"):
        plugin = write_plugin(procedure_source, "procedures", name, f"{name}/x.py")
        config["procedures"] += plugin["procedures"]
    for name, constant, extra in [("a", 0, 0), ("b", 20, 1), ("c", 7, 1)]:
        Path(name, "utils.py").write_text(f"K = {constant}")
        Path(name, "extra").write_text(str(extra))

    estimates = simulate_study(config)["summary"].set_index(["metric", "procedure"]).estimate
    assert estimates["false_edges"].to_dict() == {"a": 0, "b": 12}
    assert set(estimates["c"]) == {7}

    dependencies = {
        name: get_runtime_dependencies([FunctionSpec(f"{name}/x.py:f")]) for name in "abc"
    }
    Path("b/extra").write_text("0")
    changes = {name: list(recorded.find_changes()) for name, recorded in dependencies.items()}
    assert changes == {"a": [], "b": ["b/extra"], "c": []}
