import pytest

from ggmstudy.reporting.recommendation import GOALS, recommend_procedure
from ggmstudy.reporting.results import Results
from helpers import make_config, simulate_study, write_plugin

pytestmark = pytest.mark.usefixtures("study_directory")
FWER_GOAL, FDR_GOAL, _ = GOALS


def simulate_recommendation(procedures, goal=FWER_GOAL, replicate_count=6000):
    """`procedures` may include "mine", which claims to control the FWER but is liberal."""
    liberal_plugin = write_plugin(
        "def f(sample):\n    return (8 * sample.p_values).clip(max=1)", controls="fwer"
    )
    model = {"kind": "random", "p": 8, "q": [0.2, 0.4], "strength": 0.3}
    config = make_config(replicate_count, model=model, n=100, procedures=procedures)
    simulate_study(config | liberal_plugin)
    results = Results(("e",))
    return recommend_procedure(results, results.summary, goal)


def test_simplest_procedure_wins_over_a_small_gain_and_over_a_liberal_procedure():
    recommendation = simulate_recommendation(["holm", "holm_sidak", "mine"])
    assert recommendation.procedure == "holm"
    assert recommendation.tied == []
    assert recommendation.max_regret_versus == "holm_sidak"
    assert 0 < recommendation.max_regret < 0.02


def test_config_order_defines_the_simplest_procedure():
    assert simulate_recommendation(["holm_sidak", "holm"]).procedure == "holm_sidak"


@pytest.mark.parametrize(("goal", "expected"), [(FWER_GOAL, "holm"), (FDR_GOAL, "bh")])
def test_goal_determines_the_eligible_procedures(goal, expected):
    assert simulate_recommendation(["holm", "bh"], goal).procedure == expected


def test_procedure_with_inconclusive_error_control_is_not_recommended():
    recommendation = simulate_recommendation(["holm", "holm_sidak"], replicate_count=20)
    assert recommendation.procedure is None
    assert recommendation.inconclusive == ["holm", "holm_sidak"]
