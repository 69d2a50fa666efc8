import pytest

from ggmstudy.reporting.chapters.optimality import compare_unbiased_competitors
from ggmstudy.reporting.results import Results
from helpers import make_config, simulate_study, write_plugin

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("study_directory")]


def compare_as_if_optimal(procedure):
    """Run the theorem's check with `procedure` in place of the optimal one."""
    results = Results(("e",))
    results.differences.replace(
        {"simultaneous": "original", procedure: "simultaneous"}, inplace=True
    )
    return compare_unbiased_competitors(results)


def test_theorem_3_check_passes_only_at_the_optimal_level(study_directory):
    (study_directory / "wrong.py").write_text(
        "def adjust(sample, exponent):\n    return sample.p_values**exponent\n"
    )
    exponents = {"too_liberal": 1.3, "too_conservative": 0.3}
    config = make_config(
        2000,
        model={"kind": "shifted", "p": 8, "q": [0.1, 0.9]},
        n=[20, 100],
        alpha=[0.1, 0.5],
        procedures=["simultaneous", "half_sample", "coin", *exponents],
    )
    config["procedures"] = [
        {"name": name, "use": "wrong.py:adjust", "params": {"exponent": exponent}}
        for name, exponent in exponents.items()
    ]
    simulate_study(config)
    differences = compare_unbiased_competitors(Results(("e",)))
    assert len(differences) == 16
    assert not differences.wins.any()
    for name in exponents:
        assert compare_as_if_optimal(name).wins.any()


def test_theorem_2_check_passes_only_with_a_level_for_each_pair(render_findings):
    config = make_config(
        30_000,
        model={"kind": "shifted", "p": 6, "q": 0.5},
        n=30,
        chapter="optimality",
        losses={"a": [1, 9], "b": [0.1, 1, 5]},
        procedures=["simultaneous", "nine_tenths", "common_level"],
    )
    config |= write_plugin("def f(sample):\n    return sample.p_values <= 0.3", name="common_level")
    simulate_study(config)
    finding = render_findings(config)["theorem"]
    assert "Theorem 2, with a loss for each pair: the simulation supports it." in finding
    differences = compare_as_if_optimal("common_level")
    assert len(differences) > 0
    assert differences.wins.all()
