"""The specification of an edge test, and the built-in edge tests."""

from dataclasses import dataclass
from math import inf

from ggmstudy.components.spec import (
    BATCH_CAPABILITIES,
    N_ABOVE_P,
    Capability,
    ComponentKind,
    ComponentSpec,
    MinSampleSize,
    index_by_name,
)

MIN_DF_TO_DETECT_TAILS = 50  # with a smaller n - p, tails heavy enough to matter can go undetected
ROBUSTNESS_CAPABILITIES = frozenset(
    {
        Capability.HEAVY_TAILS,
        Capability.OUTLIERS,
        Capability.SKEWNESS,
        Capability.ORDINAL,
        Capability.AUTOCORRELATION,
    }
)


@dataclass(frozen=True, kw_only=True)
class ValidityRange:
    """The settings in which the default study has not seen a test exceed its error rate.

    `select` states an error rate only within this range. A test compares the ranges with the
    study's promises.csv.

    Attributes:
        min_df: The smallest n - p. Infinity means that the rate was exceeded on Gaussian data.
        max_n_per_variable: The largest n / p.
        assumes_sparsity: Whether the graph must be sparse.
    """

    min_df: float = -inf
    max_n_per_variable: float = inf
    assumes_sparsity: bool = False


@dataclass(frozen=True, kw_only=True)
class EdgeTestSpec(ComponentSpec):
    """A test of each pair's partial correlation, without adjustment for multiplicity.

    Attributes:
        validity: Where `select` may state its error rate.
        is_pairwise: Whether it estimates each pair separately, from Pearson's correlations. Such
            estimates do not form a concentration matrix.
    """

    kind = ComponentKind.EDGE_TEST
    allowed_capabilities = (
        BATCH_CAPABILITIES | ROBUSTNESS_CAPABILITIES | {Capability.MISSING_VALUES}
    )

    validity: ValidityRange = ValidityRange()
    is_pairwise: bool = False


_PACKAGE = "ggmstudy.components.edge_tests"
_NEVER_VALID = ValidityRange(min_df=inf, assumes_sparsity=True)
_RANK_CAPABILITIES = frozenset(
    {
        Capability.VECTORIZED,
        Capability.MISSING_VALUES,
        Capability.SKEWNESS,
        Capability.OUTLIERS,
        Capability.AUTOCORRELATION,
    }
)
_SPARSE_MIN_N = MinSampleSize(per_variable=0, offset=5)

BUILTIN_EDGE_TESTS = index_by_name(
    EdgeTestSpec(
        name="t",
        entry_point=f"{_PACKAGE}.gaussian:run_t_test",
        label="t",
        description="r √((n − p) / (1 − r²)), referred to Student's t on n − p degrees of freedom.",
        citation="Anderson (2003)",
        capabilities=BATCH_CAPABILITIES,
        min_n=N_ABOVE_P,
    ),
    EdgeTestSpec(
        name="fisher_z",
        entry_point=f"{_PACKAGE}.gaussian:run_fisher_z_test",
        label="Fisher z",
        description="√(n − p − 1) atanh r, referred to the standard normal. With Šidák's step-down "
        "adjustment it is the SIN procedure of Drton and Perlman (2008).",
        citation="Drton and Perlman (2008)",
        capabilities=BATCH_CAPABILITIES,
        min_n=MinSampleSize(per_variable=1, offset=2),
        validity=ValidityRange(min_df=400),
    ),
    EdgeTestSpec(
        name="kurtosis",
        entry_point=f"{_PACKAGE}.robust:run_kurtosis_test",
        label="kurtosis",
        description="The t statistic divided by √(1 + κ), where κ is the estimated kurtosis "
        "parameter, after Vogel and Fried (2011).",
        citation="Vogel and Fried (2011)",
        capabilities=frozenset({Capability.VECTORIZED}),
        min_n=N_ABOVE_P,
    ),
    EdgeTestSpec(
        name="tyler",
        entry_point=f"{_PACKAGE}.robust:run_tyler_test",
        label="Tyler",
        description="The t statistic from the scatter matrix of Tyler (1987), which uses only the "
        "direction of each observation, divided by √(1 + 2/p).",
        citation="Tyler (1987)",
        capabilities=frozenset(
            {Capability.VECTORIZED, Capability.HEAVY_TAILS, Capability.OUTLIERS}
        ),
        min_n=MinSampleSize(per_variable=1, offset=3),
        validity=ValidityRange(min_df=MIN_DF_TO_DETECT_TAILS),
    ),
    EdgeTestSpec(
        name="mcd",
        entry_point=f"{_PACKAGE}.robust:run_mcd_test",
        label="MCD",
        description="The t statistic from the reweighted minimum covariance determinant estimator "
        "on 75% of the observations, as Gottard and Pacillo (2010) propose, with a variance "
        "correction that is simulated on Gaussian data.",
        citation="Gottard and Pacillo (2010)",
        capabilities=frozenset({Capability.VECTORIZED}),
        min_n=MinSampleSize(per_variable=2, offset=4),
    ),
    EdgeTestSpec(
        name="spearman",
        entry_point=f"{_PACKAGE}.ranks:run_spearman_test",
        label="Spearman",
        description="The t test on the ranks of each variable. Conditioning on ranks is not "
        "conditioning on the variables, so absent edges are biased, even in Gaussian data.",
        citation="Spearman's correlations in the t test",
        capabilities=frozenset({Capability.VECTORIZED}),
        min_n=N_ABOVE_P,
        validity=ValidityRange(min_df=inf),
    ),
    EdgeTestSpec(
        name="normal_scores",
        entry_point=f"{_PACKAGE}.adaptive:run_normal_scores_test",
        label="scores",
        description="Fisher's z on the normal scores of van der Waerden (1952), with a sandwich "
        "variance.",
        citation="van der Waerden (1952)",
        capabilities=_RANK_CAPABILITIES,
        min_n=N_ABOVE_P,
    ),
    EdgeTestSpec(
        name="latent",
        entry_point=f"{_PACKAGE}.adaptive:run_latent_test",
        label="latent",
        description="Fisher's z on polychoric correlations, with a variance from their influence "
        "functions.",
        citation="Polychoric, by Mehler's formula",
        capabilities=_RANK_CAPABILITIES | {Capability.ORDINAL},
        min_n=N_ABOVE_P,
    ),
    EdgeTestSpec(
        name="auto",
        entry_point=f"{_PACKAGE}.adaptive:run_auto_test",
        label="auto",
        description="Chooses the t test, Tyler's test, normal scores or latent correlations from "
        "diagnostics of each data set. It removes trends, cycles and batch effects, filters "
        "autocorrelated observations, and uses incomplete ones.",
        citation="This study",
        capabilities=ROBUSTNESS_CAPABILITIES | _RANK_CAPABILITIES,
        min_n=N_ABOVE_P,
    ),
    EdgeTestSpec(
        name="shrunk",
        entry_point=f"{_PACKAGE}.high_dimensional:run_shrunk_test",
        label="shrunk",
        description="The partial correlations of (1 − λ)R + λI, with λ = Σ Var(r) / Σ r², as in "
        "Schäfer and Strimmer (2005b). Their null distribution, a t distribution fitted to the "
        "median r², is this study's, and so is the use of BH on it. It is not the empirical Bayes "
        "method of Schäfer and Strimmer (2005a), which the comparison paper cites.",
        citation="This study, after Schäfer and Strimmer (2005b)",
        validity=_NEVER_VALID,
    ),
    EdgeTestSpec(
        name="desparsified",
        entry_point=f"{_PACKAGE}.high_dimensional:run_desparsified_test",
        label="desparsified",
        description="Θ from each variable's scaled lasso at λ = √(log p / n), debiased as "
        "Θ + Θᵀ − ΘRΘᵀ and referred to the standard normal, after Janková and van de Geer (2017).",
        citation="Janková and van de Geer (2017)",
        capabilities=frozenset({Capability.CORRELATION_INPUT}),
        min_n=_SPARSE_MIN_N,
        is_pairwise=True,
        validity=ValidityRange(max_n_per_variable=2, assumes_sparsity=True),
    ),
    EdgeTestSpec(
        name="ant",
        entry_point=f"{_PACKAGE}.high_dimensional:run_ant_test",
        label="ANT",
        description="The correlation of a pair's residuals, each from a scaled lasso that omits "
        "the other variable, after Ren et al. (2015). This study refers it to Student's t on "
        "n − 2 degrees of freedom.",
        citation="Ren et al. (2015)",
        capabilities=frozenset({Capability.CORRELATION_INPUT}),
        min_n=_SPARSE_MIN_N,
        is_pairwise=True,
        validity=_NEVER_VALID,
    ),
    EdgeTestSpec(
        name="psi",
        entry_point=f"{_PACKAGE}.high_dimensional:run_psi_test",
        label="ψ",
        description="Fisher's z of the correlation given the smaller of the pair's two "
        "neighbourhoods, after Liang, Song and Qiu (2015). Neighbourhoods are screened at an FDR "
        "of 0.05, and have at most n / log n members.",
        citation="Liang, Song and Qiu (2015)",
        capabilities=frozenset({Capability.CORRELATION_INPUT}),
        min_n=_SPARSE_MIN_N,
        is_pairwise=True,
        validity=_NEVER_VALID,
    ),
)
DEFAULT_EDGE_TEST = BUILTIN_EDGE_TESTS["t"]
