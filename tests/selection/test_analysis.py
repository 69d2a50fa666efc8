import numpy as np
import pytest

from ggmstudy import StudyError, select
from ggmstudy.components.models.generators import generate_table1
from ggmstudy.stats.pairs import compute_partial_correlations
from helpers import draw_gaussian_data
from selection.helpers import DATA, get_selected_pairs


@pytest.mark.parametrize(("test", "df"), [("t", 1e6), ("auto", 4)])
def test_confidence_intervals_have_nominal_coverage(test, df):
    radii = np.sqrt(df / np.random.default_rng(1).chisquare(df, (200, 150, 1)))
    datasets = draw_gaussian_data(generate_table1(), 200, 150) * radii
    tables = [select(data, test=test).edges for data in datasets]
    truth = compute_partial_correlations(generate_table1())
    coverage = np.mean([(edges.lower < truth) & (truth < edges.upper) for edges in tables])
    assert coverage == pytest.approx(0.95, abs=0.015)


@pytest.mark.parametrize("seed", range(8))
def test_interval_excludes_zero_when_p_value_is_significant(seed):
    scale = np.random.default_rng(seed).uniform(0.2, 1)
    data = np.exp(draw_gaussian_data(generate_table1(), 150, seed=seed) * scale)
    binary_count = seed % 4
    data[:, :binary_count] = data[:, :binary_count] > 1.3
    edges = select(data).edges
    excludes_zero = edges.lower * edges.upper > 0
    is_borderline = (edges.p_value - 0.05).abs() <= 0.003
    assert (excludes_zero == (edges.p_value < 0.05))[~is_borderline].all()
    assert edges.partial_correlation.between(edges.lower, edges.upper, inclusive="neither").all()


@pytest.mark.parametrize("decimals", [0, 8])
def test_variable_is_adjacent_to_its_monotone_transform(decimals):
    data = DATA.round(decimals)
    result = select(data.assign(exponential=np.exp(data.x1 / 2)))
    assert ("x1", "exponential") in get_selected_pairs(result)


def test_robust_test_failure_names_the_tied_column():
    data = DATA.assign(rare=np.arange(200) % 70 == 5).astype(float)
    with pytest.raises(StudyError, match=r"observations are tied.*'rare'"):
        select(data, test="tyler")


def test_test_that_reads_observations_rejects_a_matrix():
    with pytest.raises(StudyError, match="needs the observations"):
        select(DATA.corr(), n=200, test="tyler")
