"""The `parameters` that a plug-in declares."""

import pytest

from ggmstudy.errors import StudyError
from helpers import build_test_dag, make_config, plan_shards, simulate_study, write_plugin

pytestmark = pytest.mark.usefixtures("study_directory")
PROCEDURE = "def f(sample, **params):\n    return sample.p_values"
INTEGER = {"type": "integer"}
STRING = {"type": "string"}


def plan_params(parameters, params):
    """Return the params with which a procedure that declares `parameters` is called."""
    definition = write_plugin(PROCEDURE, parameters=parameters, params=params)
    (shard,) = plan_shards(make_config(procedures="mine") | definition).values()
    return shard.method.procedure.params


@pytest.mark.parametrize(
    ("parameter", "value", "expected"),
    [
        ({}, 2, 2.0),
        ({"minimum": 0, "maximum": 1}, 1, 1.0),
        (INTEGER, 2.0, 2),
        (INTEGER | {"minimum": 1.0, "maximum": 1e30}, 1, 1),
        (INTEGER | {"minimum": 0.5, "maximum": 1.5}, 1, 1),
        (INTEGER | {"exclusive_minimum": 0.5, "exclusive_maximum": 1.5}, 1, 1),
        (STRING, 2, "2"),
        (STRING | {"choices": ["and", "or"]}, "or", "or"),
        (STRING | {"choices": [1, 2]}, 2, "2"),
    ],
)
def test_valid_value_is_converted_to_declared_type(parameter, value, expected):
    actual = plan_params({"x": parameter}, {"x": value})["x"]
    assert actual == expected
    assert type(actual) is type(expected)


@pytest.mark.parametrize(
    ("parameter", "value", "message"),
    [
        ({}, "high", "valid number"),
        ({}, True, "A number is required"),
        ({"minimum": 0.5}, 0.4, "greater than or equal to 0.5"),
        ({"maximum": 0.5}, 0.6, "less than or equal to 0.5"),
        ({"exclusive_minimum": 0.5}, 0.5, "greater than 0.5"),
        ({"exclusive_maximum": 0.5}, 0.5, "less than 0.5"),
        (INTEGER, 1.5, "valid integer"),
        (INTEGER | {"minimum": 1.0}, 0, "greater than or equal to 1,"),
        (INTEGER | {"minimum": 0.5}, 0, "greater than or equal to 0.5"),
        (INTEGER | {"maximum": 1.5}, 2, "less than or equal to 1.5"),
        (INTEGER | {"exclusive_minimum": 0.5}, 0, "greater than 0.5"),
        (INTEGER | {"exclusive_maximum": 1.5}, 2, "less than 1.5"),
        (STRING, [1], "valid string"),
        (STRING | {"choices": ["and", "or"]}, "xor", "'and' or 'or'"),
    ],
)
def test_invalid_value_is_rejected(parameter, value, message):
    with pytest.raises(StudyError, match=rf"procedures\[mine\]: x: .*{message}"):
        plan_params({"x": parameter}, {"x": value})


@pytest.mark.parametrize(
    ("parameter", "message"),
    [
        ({"type": "float"}, "'integer', 'number' or 'string'"),
        ({"min": 0}, "Unknown key 'min'. Did you mean 'minimum'"),
        (STRING | {"minimum": 0}, "no numeric bounds"),
        ({"choices": ["a"]}, "`choices` requires `type: string`"),
        ("integer", "Keys and values are required"),
    ],
)
def test_invalid_declaration_is_rejected(parameter, message):
    with pytest.raises(StudyError, match=rf"procedures\[mine\].parameters.x.*{message}"):
        plan_params({"x": parameter}, {})


def test_undeclared_parameter_is_rejected():
    with pytest.raises(StudyError, match=r"has no parameter 'gama'\. Did you mean 'gamma'"):
        plan_params({"gamma": {}}, {"gama": 1})


def test_params_are_unchecked_without_declaration():
    assert plan_params(None, {"x": [True, None]}) == {"x": [True, None]}


@pytest.mark.parametrize(
    "name", ["lambda", "γ", "two words", "_x", "model_config", "copy", "name", "attribute", "{x}"]
)
def test_parameter_name_need_not_be_an_identifier(name):
    text = f"def f(sample, **params):\n    return sample.p_values ** params[{name!r}]"
    definition = write_plugin(text, parameters={name: INTEGER}, params={name: 1})
    tables = simulate_study(make_config(20, procedures=["simultaneous", "mine"]) | definition)
    assert set(tables["differences"].estimate) == {0}


@pytest.mark.parametrize(
    ("key", "name"), [("models", "p"), ("models", "matrices"), ("distributions", "name")]
)
def test_parameter_cannot_have_name_of_experiment_key(key, name):
    with pytest.raises(StudyError, match=f"`{name}` is a key of an experiment's"):
        build_test_dag(make_config() | write_plugin("", key, parameters={name: {}}))


@pytest.mark.parametrize(
    ("key", "experiment"),
    [
        ("models", {"model": {"kind": "mine", "p": 4}}),
        ("distributions", {"distribution": "mine"}),
        ("tests", {"procedures": "mine+holm"}),
        ("procedures", {"procedures": "mine"}),
        ("measures", {"measures": "mine"}),
    ],
)
def test_required_parameter_needs_value(key, experiment):
    text = "def f(*arguments, x):\n    pass"
    settings = make_config(**experiment)
    parameters = {"x": {"required": True}}
    with pytest.raises(StudyError, match="mine requires `x`"):
        build_test_dag(settings | write_plugin(text, key, parameters=parameters))
    assert plan_shards(settings | write_plugin(text, key, parameters=parameters, params={"x": 1}))


def test_experiment_sweep_supplies_and_validates_declared_parameter():
    definition = write_plugin(PROCEDURE, parameters={"x": {"maximum": 2, "required": True}})
    shards = plan_shards(make_config(procedures="mine", sweep={"x": [1, 2]}) | definition)
    assert [shard.procedure_name for shard in shards.values()] == ["mine(x=1)", "mine(x=2)"]
    with pytest.raises(StudyError, match=r"x: .*less than or equal to 2"):
        build_test_dag(make_config(procedures="mine", sweep={"x": [1, 3]}) | definition)
