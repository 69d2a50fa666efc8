import numpy as np
import pandas as pd
from scipy import stats

from ggmstudy import select
from selection.helpers import LIKERT_DATA


def test_spearman_test_inverts_the_rank_correlation_matrix():
    n, p = LIKERT_DATA.shape
    concentration = np.linalg.inv(LIKERT_DATA.corr(method="spearman"))
    scale = np.sqrt(concentration.diagonal())
    expected = (-concentration / np.outer(scale, scale))[np.triu_indices(p, 1)]
    t = expected * np.sqrt((n - p) / (1 - expected**2))
    incomplete_row = LIKERT_DATA.head(1).assign(x1=np.nan)
    result = select(pd.concat([LIKERT_DATA, incomplete_row]), test="spearman")
    np.testing.assert_allclose(result.edges.partial_correlation, expected)
    np.testing.assert_allclose(result.edges.p_value, 2 * stats.t.sf(np.abs(t), n - p))
    assert "Expect false edges" in str(result)
