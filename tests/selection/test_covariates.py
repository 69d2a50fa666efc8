import numpy as np
import pytest
import statsmodels.formula.api as smf

from ggmstudy import StudyError, select
from helpers import draw_gaussian_data
from selection.helpers import DATA

SUBJECTS = np.arange(200) // 5
SUBJECT_EFFECTS = 2 * draw_gaussian_data(np.eye(7) - 0.13, 40, seed=1)
CLUSTERED_DATA = (DATA + SUBJECT_EFFECTS[SUBJECTS]).assign(person=[f"s{i}" for i in SUBJECTS])


@pytest.mark.parametrize("test", ["t", "auto"])
def test_p_values_match_a_regression_on_the_covariates(test):
    rng = np.random.default_rng(0)
    data = CLUSTERED_DATA.assign(site=rng.integers(1, 4, 200), age=rng.normal(size=200))
    data["x1"] += data.site**2 + data.age
    result = select(data, given="person,site,age", test=test)
    predictors = DATA.columns[1:]
    regression = smf.ols(f"x1 ~ {'+'.join(predictors)} + C(person) + C(site) + age", data).fit()
    np.testing.assert_allclose(result.edges.p_value[:6], regression.pvalues[predictors], rtol=1e-6)
    assert "person (a factor with 40 levels), site (a factor with 3 levels) and age" in str(result)


def test_cluster_column_must_be_given_or_excluded():
    with pytest.raises(StudyError, match=r"`given=\['person'\]`.*`exclude=\['person'\]`"):
        select(CLUSTERED_DATA)
    select(CLUSTERED_DATA, given="person").save("out")
    select(CLUSTERED_DATA, exclude="person")


def test_groups_without_intraclass_correlation_are_accepted():
    select(DATA.assign(person=CLUSTERED_DATA.person))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (DATA.assign(person=[f"s{i}" for i in range(200)]), "leaves too few"),
        (CLUSTERED_DATA.assign(x3=SUBJECTS % 7 / 3), "'x3' has zero residual variance"),
    ],
)
def test_saturating_covariate_is_rejected(data, message):
    with pytest.raises(StudyError, match=message):
        select(data, given="person")
