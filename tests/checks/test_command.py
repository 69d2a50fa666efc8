import pytest

from ggmstudy.checks import methods
from ggmstudy.checks.command import plan_checks
from ggmstudy.checks.findings import INPUT_TOPIC, OUTPUT_TOPIC, CheckSettings
from ggmstudy.components.registry import ComponentRegistry
from ggmstudy.components.spec import ComponentKind
from ggmstudy.errors import StudyError
from helpers import assert_no_traceback, make_config, run_command, write_config, write_plugin

pytestmark = pytest.mark.usefixtures("study_directory")
SETTINGS = CheckSettings(p=7, n=50, alpha=0.1)
SIGNATURES = {
    "procedures": "sample",
    "tests": "sample",
    "models": "p, rng",
    "distributions": "concentration, n, rng",
    "measures": "fit, truth",
}
CLAIMS = {"procedures": {"controls": "fwer"}, "measures": {"better": "lower"}}
VALID_BODIES = {
    "procedures": "return np.minimum(sample.p_values * 21, 1)",
    "tests": "return sample.p_values",
    "models": "return np.eye(p) + 0.1",
    "distributions": "return rng.poisson(3, (n, 7))",
    "measures": "return fit.false_edges",
}


def define_component(directory, key, body, **definition):
    text = f"CALLS = []\ndef f({SIGNATURES[key]}):\n    {body}"
    settings = write_plugin(text, key, **CLAIMS.get(key, {}), **definition)
    write_config(directory, make_config() | settings)


def list_checks(name, kind=None, param_options=()):
    return list(plan_checks(name, kind, list(param_options), [], SETTINGS))


def list_failed_topics(name, kind=None):
    findings = [finding for check in list_checks(name, kind) for finding in check.findings]
    assert findings
    return [finding.topic for finding in findings if finding.passed is False]


@pytest.mark.parametrize(
    ("key", "body"),
    [
        *VALID_BODIES.items(),
        ("procedures", "return np.random.random(sample.p_values.shape) ** 0.01"),
        ("procedures", "p = sample.p_values; return np.where(p[:, :1] < 0.01, np.nan, p < 0.001)"),
        ("procedures", "return Fit(scores=sample.p_values)"),
    ],
)
def test_valid_plugin_passes(study_directory, key, body):
    define_component(study_directory, key, body)
    assert list_failed_topics("mine") == []


@pytest.mark.parametrize(
    ("key", "body", "topic"),
    [
        ("procedures", "return sample.p_values", "error rate"),
        ("procedures", "return sample.p_values[0]", OUTPUT_TOPIC),
        ("procedures", "return 1.0 * (sample.p_values < 0.001)", OUTPUT_TOPIC),
        ("procedures", "return sample.p_values * np.nan", "failed fits"),
        (
            "procedures",
            "CALLS.append(1); return sample.p_values ** (0.1 / len(CALLS))",
            "determinism",
        ),
        ("procedures", "sample.p_values.sort()", INPUT_TOPIC),
        (
            "procedures",
            "p = sample.p_values; p.flags.writeable = True; p[:] = 1; return p",
            INPUT_TOPIC,
        ),
        ("procedures", "return 1 / 0", "runs"),
        ("tests", "return sample.p_values / 2", "error rate"),
        ("models", "return np.eye(p) - 0.5", OUTPUT_TOPIC),
        ("models", "return np.eye(p) * (1 + np.random.default_rng().random())", "determinism"),
        ("distributions", "return rng.poisson(3, (7, n))", OUTPUT_TOPIC),
        ("distributions", "return np.random.default_rng(0).normal(size=(n, 7))", "randomness"),
        ("measures", "return fit.selected", OUTPUT_TOPIC),
        ("measures", "return -fit.false_edges", "direction"),
    ],
)
def test_invalid_plugin_fails_only_the_relevant_check(study_directory, key, body, topic):
    define_component(study_directory, key, body)
    assert list_failed_topics("mine") == [topic]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (kind.value, name)
        for kind in ComponentKind
        for name in ComponentRegistry().get_specs(kind)
        if name != "file"  # it requires a path
    ],
)
def test_builtin_passes(kind, name, monkeypatch, study_directory):
    monkeypatch.setattr(methods, "MAX_REPLICATES", 500)
    write_config(study_directory, make_config())
    assert list_failed_topics(name, kind) == []


@pytest.mark.parametrize("key", SIGNATURES)
def test_description_and_citation_are_shown(study_directory, key):
    define_component(study_directory, key, "pass", description="Ours.", citation="Doe (2020)")
    (check,) = list_checks("mine")
    details = {finding.topic: finding.detail for finding in check.findings}
    assert (details["description"], details["citation"]) == ("Ours.", "Doe (2020)")


def test_title_marks_only_the_shadowing_definition(study_directory):
    define_component(study_directory, "tests", VALID_BODIES["tests"], name="t")
    assert [check.title for check in list_checks("t")] == [
        "Distribution t(df=5)",
        "Edge test t (the config's definition, which shadows the built-in)",
    ]


def test_required_parameter_needs_value(study_directory):
    define_component(study_directory, "procedures", "pass", parameters={"x": {"required": True}})
    with pytest.raises(StudyError, match="mine requires `x`"):
        list_checks("mine")
    assert [check.title for check in list_checks("mine", None, ["x=1"])] == ["Procedure mine(x=1)"]


def test_unknown_name_gets_suggestion():
    with pytest.raises(StudyError, match="Did you mean 'hub'"):
        list_checks("hubb")


@pytest.mark.slow
def test_command_infers_kind_from_signature(study_directory):
    write_plugin("def f(p, rng, offset):\n    return np.eye(p) + offset")
    command = "ggmstudy", "check", "mine.py:f"
    output = run_command(study_directory, *command, "--param", "offset=0.1", "--p", 4).stdout
    assert "Model mine.py:f(offset=0.1)" in output
    assert "6 of 6 pairs" in output

    output = run_command(study_directory, *command, expect_success=False).stdout
    assert "missing 1 required positional argument: 'offset'" in output
    assert_no_traceback(output)
