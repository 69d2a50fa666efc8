import pytest

from ggmstudy.reporting.chapters.claims import evaluate_claims
from ggmstudy.reporting.results import Results

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("report")]


@pytest.fixture(autouse=True)
def in_default_study(default_study, monkeypatch):
    monkeypatch.chdir(default_study)


def get_verdicts(results, design_name):
    claims = evaluate_claims(results, {design_name: results.experiment_name})
    return {claim.id: claim.verdict for claim in claims}


def test_verdicts_follow_the_estimates():
    results = Results(("risk",))
    verdicts = get_verdicts(results, "risk")
    assert (verdicts["risks_rise"], verdicts["risks_fall"]) == ("fails", "holds")

    results.summary.loc[results.summary.metric == "risk", "estimate"] *= -1
    verdicts = get_verdicts(results, "risk")
    assert (verdicts["risks_rise"], verdicts["risks_fall"]) == ("holds", "fails")

    results.summary["se"] *= 1000
    assert get_verdicts(results, "risk")["risks_rise"] == "inconclusive"


def test_claims_are_inconclusive_with_few_matrices():
    results = Results(("density",))
    assert "holds" in get_verdicts(results, "grid").values()
    results.summary["matrices"] = 3
    assert set(get_verdicts(results, "grid").values()) == {"inconclusive"}
