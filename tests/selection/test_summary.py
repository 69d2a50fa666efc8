import numpy as np

from ggmstudy import select
from ggmstudy.selection.diagnostics import AUTOCORRELATION, OUTLIERS
from selection.helpers import DATA, HEAVY_TAILED_DATA, list_violations, summarize_data


def test_summary_explains_the_choice_of_test():
    assert "is t, because the data are consistent with a Gaussian" in str(select(DATA))
    result = select(HEAVY_TAILED_DATA)
    assert "is tyler, because the data are heavy-tailed" in str(result)
    expected = select(HEAVY_TAILED_DATA, test="tyler").edges.partial_correlation
    np.testing.assert_allclose(result.edges.partial_correlation, expected, atol=1e-5)


def test_summary_warns_once_about_heavy_tails():
    text = str(select(HEAVY_TAILED_DATA, test="t"))
    assert "Expect false edges" in text
    assert text.count("Mardia's kurtosis") == 1


def test_autocorrelation_is_a_warning_unless_the_test_tolerates_it():
    assert "Autocorrelation: " in str(select(DATA.cumsum(), test="t"))
    tolerant = summarize_data(DATA.cumsum())
    assert AUTOCORRELATION in list_violations(tolerant)
    assert AUTOCORRELATION not in [warning.violation for warning in tolerant.warnings]
    phrase = "autocorrelated, so they were prewhitened"
    assert phrase in tolerant.test_description
    independent = summarize_data(DATA)
    assert phrase not in independent.test_description
    assert independent.warnings == []


def test_outlier_is_reported_even_if_the_test_tolerates_it():
    assert OUTLIERS.is_tolerated_by(select(DATA).selection.used_edge_test)
    data = DATA.assign(x4=DATA.x4.mask(DATA.index == 17, 99))
    assert "Gaussian data: row 17." in str(select(data))


def test_diagnostics_and_the_test_agree_on_autocorrelation():
    noise = np.random.default_rng(0).normal(size=(40, 200, 7))
    verdicts = set()
    for data in noise[:, 1:] + 0.08 * noise[:, :-1]:
        summary = summarize_data(data)
        is_detected = AUTOCORRELATION in list_violations(summary)
        assert is_detected == ("are autocorrelated" in summary.test_description)
        verdicts.add(is_detected)
    assert verdicts == {False, True}
