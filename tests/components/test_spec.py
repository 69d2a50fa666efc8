"""The built-in specifications agree with the functions that they name."""

import inspect

import pytest

from ggmstudy.components.registry import ComponentRegistry
from ggmstudy.components.spec import ComponentKind
from ggmstudy.config.parameters import validate_params
from ggmstudy.plugins.loader import import_entry_point

# The number of arguments that precede the params. A built-in distribution draws batches.
ARGUMENT_COUNTS = {
    ComponentKind.MODEL: 2,
    ComponentKind.DISTRIBUTION: 4,
    ComponentKind.EDGE_TEST: 1,
    ComponentKind.PROCEDURE: 1,
    ComponentKind.MEASURE: 2,
}
SPECS = [spec for kind in ComponentKind for spec in ComponentRegistry().get_specs(kind).values()]


def format_test_id(spec):
    return f"{spec.kind}-{spec.name}"


def list_internal_params(spec):
    """Return the params that only the package's own code supplies, and that a config cannot set."""
    if spec.kind is ComponentKind.MODEL and spec.family:
        return ["family"]
    if spec.name == "promised_error":
        return ["controls", "k", "proportion"]
    if spec.name == "max_t":
        return ["step_down"]  # set by max_t_stepdown
    return []


@pytest.mark.parametrize("spec", [spec for spec in SPECS if spec.entry_point], ids=format_test_id)
def test_function_signature_matches_declared_parameters(spec):
    function = import_entry_point(spec.entry_point)
    if spec.kind is ComponentKind.DISTRIBUTION:
        function = function.batch
    parameters = list(inspect.signature(function).parameters.values())
    keyword_parameters = parameters[ARGUMENT_COUNTS[spec.kind] :]
    expected_names = {*spec.parameters, *list_internal_params(spec)}
    names = {parameter.name for parameter in keyword_parameters}
    assert names - {"draw_input"} == expected_names  # only a composition passes that


@pytest.mark.parametrize("spec", SPECS, ids=format_test_id)
def test_specification_is_complete_and_valid(spec):
    assert spec.description
    assert spec.capabilities <= spec.allowed_capabilities
    assert validate_params(spec, spec.params) == spec.params
    optional_names = {name for name, parameter in spec.parameters.items() if not parameter.required}
    # The default q depends on p, and an absent threshold enables the check for residue.
    assert optional_names - {"q", "threshold"} == spec.params.keys() - {"threshold"}


def test_only_measures_that_shards_record_have_no_function():
    assert {spec.name for spec in SPECS if not spec.entry_point} == {
        "loss",
        "seconds",
        "auc",
        "level_auc",
    }
