import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ggmstudy import StudyError, select
from ggmstudy.components.models.generators import generate_table1
from ggmstudy.selection.missing_values import reject_missing_codes
from helpers import draw_gaussian_data
from selection.helpers import (
    DATA,
    IS_MISSING,
    LIKERT_DATA,
    ROUNDED_DATA,
    assert_reads_as,
    assert_same_edges,
    write_text,
)


@pytest.mark.parametrize(
    ("data", "code"),
    [
        (LIKERT_DATA, -99),
        (LIKERT_DATA, 9),
        (LIKERT_DATA, -9),
        (LIKERT_DATA, 999),
        (LIKERT_DATA, -1),
        (ROUNDED_DATA, 99999999),
        (ROUNDED_DATA * 7, -99.99),
        (ROUNDED_DATA + 50, -1),
    ],
)
def test_code_is_rejected_unless_declared_or_kept(data, code):
    coded, expected = data.mask(IS_MISSING, code), data.mask(IS_MISSING)
    count = IS_MISSING.sum().sum()
    with pytest.raises(StudyError, match=rf"{code} occurs {count} .*`missing=\[{code}\]`"):
        select(coded)
    assert_reads_as(coded, expected, missing=code)
    assert_reads_as(coded, expected, missing=[code])
    assert_reads_as(write_text(coded.to_csv(index=False)), expected, missing=str(code))
    assert "200 observations of 7" in str(select(coded, keep=list(coded), test="t"))


@pytest.mark.parametrize(("minimum", "level_count", "code"), [(1, 7, 9), (0, 7, 9), (18, 66, 99)])
def test_code_just_above_a_scale_is_detected_by_the_gap(minimum, level_count, code):
    scale = minimum + (ROUNDED_DATA.x1.rank() - 1) * level_count // len(DATA)
    with pytest.raises(StudyError, match=f"{code} occurs 8 times in column 'x1'"):
        select(ROUNDED_DATA.assign(x1=scale.mask(DATA.index < 8, code)))


def test_message_lists_every_code():
    coded = LIKERT_DATA.assign(x1=[98, 99, -8] * 5 + list(LIKERT_DATA.x1[15:]))
    with pytest.raises(StudyError, match=r"`missing=\[-8, 98, 99\]`"):
        select(coded)


@given(st.integers(0, 10**6))
def test_valid_values_are_not_mistaken_for_codes(seed):
    rng = np.random.default_rng(seed)
    data = {
        "scale": rng.integers(1, 10, 150),
        "signed": rng.integers(-3, 4, 150),
        "count": rng.poisson(4, 150),
        "percent": rng.integers(60, 100, 150),
        "vote": rng.choice([-1, 1], 150),
        "change": rng.normal(0, 3, 150).round(),
    }
    assert "150 observations of 6" in str(select(data, test="t"))


def test_chance_gap_in_a_small_sample_is_not_a_code():
    items = np.random.default_rng(0).integers(1, 10, (30, 500)).astype(float)
    has_gap = (items != 8).all(axis=0) & (items == 9).any(axis=0)
    assert has_gap.sum() > 5
    reject_missing_codes(items, [str(column) for column in range(500)], trusted_names=set())


@pytest.mark.parametrize("marker", [".a", ".z", "._", ".", "?", "#NULL!", "#DIV/0!", "#N/A", r"\N"])
def test_standard_markers_are_missing_values(marker):
    data = ROUNDED_DATA.mask(IS_MISSING)
    assert_reads_as(write_text(data.to_csv(index=False, na_rep=marker)), data)


def test_word_can_be_declared_missing():
    data = ROUNDED_DATA.mask(IS_MISSING)
    path = write_text(data.to_csv(index=False, na_rep="refused"))
    with pytest.raises(StudyError, match=r"'refused' is not a number.*`missing=\['refused'\]`"):
        select(path)
    assert_reads_as(path, data, missing="Refused")


def test_t_test_drops_and_reports_incomplete_observations():
    data = DATA.copy()
    data.iloc[3, 0] = data.iloc[9, 4] = np.nan
    result = select(write_text(data.to_csv(index=False, na_rep="NA")), test="t")
    assert_same_edges(result, select(DATA.drop([3, 9]), test="t"))
    assert "Missing values excluded 2 of 200 observations (line 5 and line 11)" in str(result)


def test_mostly_missing_column_is_rejected():
    with pytest.raises(StudyError, match=r"Only 5 of 200 observations.*'x2'"):
        select(DATA.assign(x2=DATA.x2.head(5)))


@pytest.mark.parametrize("procedure", ["holm", "ebic_glasso"])
def test_default_test_needs_no_complete_observation(procedure):
    data = draw_gaussian_data(generate_table1(), 3500)
    data[np.arange(3500), np.arange(3500) % 7] = np.nan
    result = select(data, procedure=procedure)
    result.save("out")
    is_true_edge = generate_table1()[np.triu_indices(7, 1)] != 0
    assert result.edges.selected[is_true_edge].all()
    assert "includes 3,500 observations with missing values" in str(result)
    with pytest.raises(StudyError, match="Only 0 of 3500 observations are complete"):
        select(data, test="t", procedure=procedure)
    data[::2, 0] = data[1::2, 1] = np.nan
    with pytest.raises(StudyError, match="observed together fewer than 3 times"):
        select(data)
