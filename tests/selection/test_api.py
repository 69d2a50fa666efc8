import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from ggmstudy import StudyError, select
from selection.helpers import DATA, assert_same_edges, get_selected_pairs, write_text


def test_p_values_match_one_regression_for_each_pair():
    df = len(DATA) - len(DATA.columns)
    for edge in select(DATA, test="t").edges.itertuples():
        design = DATA.drop(columns=[edge.a, edge.b]).assign(constant=1).to_numpy()
        responses = DATA[[edge.a, edge.b]].to_numpy()
        residuals = responses - design @ np.linalg.lstsq(design, responses)[0]
        r = np.corrcoef(residuals.T)[0, 1]
        p_value = 2 * stats.t.sf(abs(r) * np.sqrt(df / (1 - r * r)), df)
        assert (edge.partial_correlation, edge.p_value) == pytest.approx((r, p_value), rel=1e-9)
        assert edge.log10_p == pytest.approx(np.log10(p_value))


@given(st.lists(st.integers(-100, 100), min_size=7, max_size=7))
def test_edges_are_invariant_to_location_and_scale(exponents):
    assert_same_edges(select((DATA + 20) * 10.0 ** np.array(exponents)), select(DATA))


def test_losses_set_the_significance_level_of_each_pair():
    assert select(DATA, losses=(4, 1)).edges.selected.equals(select(DATA).edges.p_value <= 0.2)
    missed_losses = pd.DataFrame(1e-40, DATA.columns[::-1], DATA.columns[::-1])
    missed_losses.loc["x1", "x3"] = missed_losses.loc["x3", "x1"] = 1e9
    for loss in (missed_losses, write_text(missed_losses.to_csv())):
        assert get_selected_pairs(select(DATA, losses=(1, loss))) == {("x1", "x3")}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"adjust": "hollm"}, "Did you mean 'holm'"),
        ({"adjust": "bh", "procedure": "holm"}, "either `adjust` or `procedure`"),
        ({"alpha": 5}, "`alpha` must be between 0 and 1"),
        ({"alpha": 0.1, "losses": (1, 2)}, "omit `alpha`"),
        ({"losses": (1, 0)}, "above 0"),
        ({"losses": (1,)}, "`losses` takes two values"),
        ({"n": 2.5}, "`n` must be an integer"),
        ({"n": 200, "matrix": "ranks"}, "`matrix` must be correlations or covariances"),
        ({"matrix": "correlations"}, "requires the sample size"),
        ({"sheet": 1}, "`sheet` applies only to a workbook"),
        ({"procedure": "ebic_glasso", "params": {"gama": 0}}, r"'gama'\. Did you mean 'gamma'"),
    ],
)
def test_invalid_option_is_rejected(options, message):
    with pytest.raises(StudyError, match=message):
        select(DATA, **options)
