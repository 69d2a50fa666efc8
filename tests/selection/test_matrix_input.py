import numpy as np
import pandas as pd
import pytest

from ggmstudy import StudyError, select
from selection.helpers import DATA, assert_same_edges, write_text

NAMES = ["Pain", "Rest", "N", "Drive"]
CORRELATIONS = pd.DataFrame(
    [[1, 0.5, -0.2, 0.1], [0.5, 1, -0.4, 0.3], [-0.2, -0.4, 1, 0.25], [0.1, 0.3, 0.25, 1]],
    index=NAMES,
    columns=NAMES,
)
PRINTED_TABLES = {
    "stars": "Table 2\nVariable,M,SD,1,2,3,4\n1. Pain,3,1.2,—,,,\n2. Rest,4,.9,.50***,—,,\n"
    "3. N,2,1,−.20*,−.40**,—,\n4. Drive,3,1,.10,.30**,.25†,—\nNote. *p < .05, **p < .01",
    "no last column": "Variable,1.,2.,3.\n1. Pain,,,\n2. Rest,.5,,\n3. N,-.2,-.4,\n"
    "4. Drive,.1,.3,.25",
    "no diagonal": ",Pain,Rest,N\nRest,.5,,\nN,-.2,-.4,\nDrive,.1,.3,.25",
    "upper": ";(2);(3);(4)\n(1) Pain;0,5;-0,2;0,1\n(2) Rest;-;-0,4;0,3\n(3) N;;-;0,25\n"
    "(4) Drive;;;-",
    "alphas in brackets": ",Pain,Rest,N,Drive\nPain,(.81),,,\nRest,.5,(.9),,\nN,-.2,-.4,(.77),\n"
    "Drive,.1,.3,.25,(.8)",
    "means below": ",Pain,Rest,N,Drive\nPain,.81,,,\nRest,.5,.9,,\nN,-.2,-.4,.77,\n"
    "Drive,.1,.3,.25,.8\nMean,3,4,2,3\nSD,1,.9,1,1",
    "mean and SD in one": ",M (SD),1,2,3,4\nPain,3 (1),--,,,\nRest,4 (1),.5,--,,\n"
    "N,2 (1),-.2,-.4,--,\nDrive,3 (1),.10 ns,.3,.25,--",
    "intervals below": "Variable,M,SD,1,2,3\n1. Pain,3,1,,,\n2. Rest,4,1,.50**,,\n"
    ',,,"[.33, .64]",,\n3. N,2,1,-.20+,-.40**,\n,,,"[-.39, .01]","[-.56, -.21]",\n'
    '4. Drive,3,1,.10,.30**,.25*\n,,,"[-.11, .30]","[.10, .48]","[.05, .43]"',
    "from a PDF": ";1;2;3;4\nPain;[.81];;;\nRest;.50 [.33, .64];[.90];;\nN;− .20;− .40**;[.77];\n"
    "Drive;.10;.30;.25;[.80]",
    "number column": ",,1,2,3,4\n1,Pain,1,,,\n2,Rest,.5,1,,\n3,N,-.2,-.4,1,\n4,Drive,.1,.3,.25,1",
    "spss matrix": "ROWTYPE_,VARNAME_,Pain,Rest,N,Drive\nMEAN,,3,4,2,3\nN,,90,90,90,90\n"
    + "".join(f"CORR,{line}\n" for line in CORRELATIONS.to_csv(header=False).split()),
    "spss output": ",,Pain,Rest,N,Drive\n"
    + "".join(
        f"{line.replace(',', ',Pearson Correlation,', 1)}\n,Sig. (2-tailed),.01,.01,.01,.01\n"
        ",N,90,90,90,90\n"
        for line in CORRELATIONS.to_csv(header=False).split()
    ),
}


@pytest.mark.parametrize("layout", PRINTED_TABLES)
def test_printed_correlation_table_is_parsed(layout):
    path = write_text(PRINTED_TABLES[layout])
    result = select(path, n=90)
    assert_same_edges(result, select(CORRELATIONS, n=90))
    assert "read as correlations" in str(result)
    with pytest.raises(StudyError, match="matrix, not observations"):
        select(path)


def test_ambiguous_diagonal_requires_the_matrix_option():
    path = write_text(PRINTED_TABLES["alphas in brackets"].replace("(", "").replace(")", ""))
    with pytest.raises(StudyError, match="reliabilities or variances"):
        select(path, n=90)
    assert select(path, n=90, matrix="correlations").edges.equals(select(CORRELATIONS, n=90).edges)
    covariances = CORRELATIONS - np.diag(1 - np.array([0.81, 0.9, 0.77, 0.8]))
    result = select(path, n=90, matrix="covariances")
    assert_same_edges(result, select(10 * covariances, n=90))
    assert "read as covariances" in str(result)


def test_standard_deviations_on_the_diagonal_are_not_read_as_variances():
    path = write_text((CORRELATIONS + np.diag([0.2, 1, 0.5, 0.1])).assign(Mean=3).to_csv())
    with pytest.raises(StudyError, match="standard deviations or variances"):
        select(path, n=90)
    assert select(path, n=90, matrix="correlations").edges.equals(select(CORRELATIONS, n=90).edges)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [(DATA.head(5).corr(), "weighted sum"), (2.1 * np.eye(3) - 1, "not positive definite")],
)
def test_singular_or_indefinite_matrix_is_rejected(matrix, message):
    with pytest.raises(StudyError, match=message):
        select(matrix, n=99)
