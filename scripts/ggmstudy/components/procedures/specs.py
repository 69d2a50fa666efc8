"""The specification of a procedure, and the built-in procedures."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

from ggmstudy.components.edge_tests.specs import BUILTIN_EDGE_TESTS, DEFAULT_EDGE_TEST, EdgeTestSpec
from ggmstudy.components.procedures.interface import Method
from ggmstudy.components.spec import (
    ANY_N,
    BATCH_CAPABILITIES,
    N_ABOVE_P,
    Capability,
    ComponentKind,
    ComponentSpec,
    MinSampleSize,
    Parameter,
    index_by_name,
)
from ggmstudy.errors import StudyError

type ErrorRate = Literal["edge", "fwer", "k_fwer", "fdp", "fdr", "none"]
type ErrorPolicy = Literal["stop", "record"]

# These are the values of the column `promise` in the saved tables.
ERROR_RATE_LABELS: dict[ErrorRate, str] = {
    "edge": "error rate per edge",
    "fwer": "FWER",
    "k_fwer": "P(false edges > {k})",
    "fdp": "P(false share > {proportion})",
    "fdr": "FDR",
    "none": "none",
}
# The parameter of a procedure that completes the definition of its error rate.
ERROR_RATE_PARAMETERS: dict[ErrorRate, str] = {"k_fwer": "k", "fdp": "proportion"}


@dataclass(frozen=True, kw_only=True)
class ProcedureSpec(ComponentSpec):
    """A method that selects a graph from a sample.

    Attributes:
        controls: The error rate that it claims to control at the level α.
        edge_test: The test behind `sample.p_values`, or None if it reads no p-values.
        has_explicit_edge_test: Whether the user chose the edge test, so that no default may
            replace it.
        fits_correlations: Whether it fits a correlation matrix, which an edge test may supply.
        input_min_n: The smallest n of the statistic that it reads. An edge test replaces this
            bound, but not `min_n`.
        max_p: The largest p. Beyond it, one data set takes minutes or gigabytes.
        single_step_adjustment: The adjustment, if each pair is tested at a fixed level. Exact
            expected values are then available on Gaussian data.
        timeout: The time limit for one replicate, in seconds.
        on_error: Whether an exception stops the study, or is recorded as a failed fit.
        stores_fits: Whether its output is saved for each replicate. Otherwise it is so cheap that
            it is recomputed for each evaluation.
        sweep: The values of each parameter that is swept.
    """

    kind = ComponentKind.PROCEDURE
    allowed_capabilities = BATCH_CAPABILITIES | {Capability.UNBIASED, Capability.MISSING_VALUES}

    controls: ErrorRate = "none"
    edge_test: EdgeTestSpec | None = DEFAULT_EDGE_TEST
    has_explicit_edge_test: bool = False
    fits_correlations: bool = False
    input_min_n: MinSampleSize = ANY_N
    max_p: int | None = None
    single_step_adjustment: str | None = None
    timeout: float | None = None
    on_error: ErrorPolicy = "stop"
    stores_fits: bool = True
    sweep: dict[str, list[Any]] = field(default_factory=dict)

    @property
    def method(self) -> Method:
        edge_test = self.edge_test or DEFAULT_EDGE_TEST
        bounds = set()
        if not edge_test.has_capability(Capability.MISSING_VALUES):
            bounds.add(self.input_min_n)
            if not self.has_capability(Capability.MISSING_VALUES):
                bounds.add(self.min_n)
        # A plug-in that declares no minimum may handle missing values itself.
        min_complete_n = tuple(sorted(bounds - {ANY_N}))
        records_errors = self.on_error == "record"
        return Method(
            self.function, edge_test.function, self.timeout, min_complete_n, records_errors
        )

    @property
    def error_rate_label(self) -> str:
        return ERROR_RATE_LABELS[self.controls].format(**self.params)

    @property
    def is_unbiased(self) -> bool:
        return self.has_capability(Capability.UNBIASED)

    def compute_min_n(self, p: int) -> int:
        return max(self.min_n.evaluate_at(p), self.input_min_n.evaluate_at(p))

    def require_size(self, p: int, n: int) -> None:
        """Raise a StudyError unless the procedure accepts `p` variables and `n` observations."""
        if self.max_p and p > self.max_p:
            raise StudyError(f"{self.name} is limited to p = {self.max_p}, but p = {p}.")
        if n < self.compute_min_n(p):
            raise StudyError(
                f"{self.name} requires n ≥ {self.compute_min_n(p)} at p = {p}, but n = {n}. "
                f"{_suggest_procedures(p, n)}"
            )

    def with_edge_test(self, edge_test: EdgeTestSpec) -> ProcedureSpec:
        """Return this procedure with its p-values or correlations taken from `edge_test`."""
        if self.edge_test is None and not self.fits_correlations:
            raise StudyError(f"{self.name} reads no p-values, so it takes no edge test.")
        if self.fits_correlations and edge_test.is_pairwise:  # it has no other matrix to supply
            label = f"{self.label} (Pearson, not {edge_test.label})"
            return replace(self, label=label, edge_test=None, has_explicit_edge_test=True)
        combined = replace(
            self,
            capabilities=self.capabilities - (BATCH_CAPABILITIES - edge_test.capabilities),
            input_min_n=edge_test.min_n,
            stores_fits=self.stores_fits or edge_test.is_user_defined,
            has_explicit_edge_test=True,
        )
        if edge_test == (self.edge_test or DEFAULT_EDGE_TEST):
            return combined
        return replace(
            combined,
            label=f"{self.label} ({edge_test.label})",
            citation="; ".join(filter(None, [self.citation, edge_test.citation])),
            capabilities=combined.capabilities - {Capability.UNBIASED},
            edge_test=edge_test,
            single_step_adjustment=None,
        )


def _suggest_procedures(p: int, n: int) -> str:
    usable_names = [
        spec.name
        for spec in BUILTIN_PROCEDURES.values()
        if n >= spec.compute_min_n(p) and not spec.is_unbiased
    ]
    if not usable_names:
        return "Increase n."
    hint = f"These procedures accept that size: {', '.join(usable_names)}."
    if BUILTIN_EDGE_TESTS["desparsified"].min_n.evaluate_at(p) <= n <= p:
        hint += (
            " We recommend desparsified+holm (in `select`, the test desparsified), which controls "
            "the FWER if the graph is sparse."
        )
    return hint


_PACKAGE = "ggmstudy.components.procedures"
_DRTON_2007 = "Drton and Perlman (2007)"
_GAMMA = Parameter(minimum=0)
_SWEEPS = Parameter(type="integer", minimum=20, maximum=10_000_000)
_PROBABILITY = Parameter(exclusive_minimum=0, exclusive_maximum=1)

_define_adjustment = partial(
    ProcedureSpec, capabilities=BATCH_CAPABILITIES, input_min_n=N_ABOVE_P, stores_fits=False
)
_define_max_t = partial(
    _define_adjustment,
    citation=_DRTON_2007,
    parameters={"draws": Parameter(type="integer", minimum=100, maximum=1_000_000)},
    params={"draws": 1000},
    capabilities=frozenset({Capability.CORRELATION_INPUT}),
    controls="fwer",
    max_p=500,
    stores_fits=True,
)
_define_model_fit = partial(
    ProcedureSpec,
    capabilities=frozenset({Capability.CORRELATION_INPUT}),
    edge_test=None,
    fits_correlations=True,
)
_define_unbiased_competitor = partial(
    ProcedureSpec,
    citation="A control for Kalyagin et al. (2017)",
    capabilities=frozenset({Capability.VECTORIZED, Capability.UNBIASED}),
    min_n=MinSampleSize(per_variable=2, offset=2),
    controls="edge",
    edge_test=None,
    stores_fits=False,
)

# In the descriptions, π is a p-value, πₖ the kth smallest, and m the number of pairs.
_HOLM_SIDAK = _define_adjustment(
    name="holm_sidak",
    entry_point=f"{_PACKAGE}.adjustments:select_holm_sidak",
    label="Šidák step-down",
    description="Steps down with Šidák's formula on the m − k + 1 remaining pairs.",
    citation=_DRTON_2007,
    controls="fwer",
)
_BH = _define_adjustment(
    name="bh",
    entry_point=f"{_PACKAGE}.adjustments:select_bh",
    label="BH",
    description="Steps up from the largest p-value: the running minimum of m πₖ / k.",
    citation="Benjamini and Hochberg (1995)",
    controls="fdr",
)
_EBIC_GLASSO = _define_model_fit(
    name="ebic_glasso",
    entry_point=f"{_PACKAGE}.model_selection:select_ebic_glasso",
    label="EBIC glasso",
    description="Fits the graphical lasso at 100 penalties, and selects the fit that minimises "
    "deviance + edges × (log n + 4γ log p). At γ = 0 this criterion is the BIC.",
    citation="Foygel and Drton (2010)",
    parameters={"gamma": _GAMMA},
    params={"gamma": 0.5},
)

BUILTIN_PROCEDURES = index_by_name(
    _define_adjustment(
        name="simultaneous",
        entry_point=f"{_PACKAGE}.adjustments:select_simultaneous",
        label="Simultaneous",
        description="The unadjusted per-edge test: each pair is selected if π is at most α.",
        citation="Kalyagin et al. (2017)",
        capabilities=BATCH_CAPABILITIES | {Capability.UNBIASED},
        controls="edge",
        single_step_adjustment="none",
    ),
    _define_adjustment(
        name="bonferroni",
        entry_point=f"{_PACKAGE}.adjustments:select_bonferroni",
        label="Bonferroni",
        description="Multiplies each p-value by the number of pairs: mπ.",
        citation=_DRTON_2007,
        controls="fwer",
        single_step_adjustment="bonferroni",
    ),
    _define_adjustment(
        name="sidak",
        entry_point=f"{_PACKAGE}.adjustments:select_sidak",
        label="Šidák",
        description="Treats the tests as independent: 1 − (1 − π)ᵐ.",
        citation="Šidák (1967)",
        controls="fwer",
        single_step_adjustment="sidak",
    ),
    _define_adjustment(
        name="holm",
        entry_point=f"{_PACKAGE}.adjustments:select_holm",
        label="Holm",
        description="Steps down from the smallest p-value: the running maximum of (m − k + 1) πₖ.",
        citation="Holm (1979)",
        controls="fwer",
    ),
    _HOLM_SIDAK,
    _define_adjustment(
        name="hochberg",
        entry_point=f"{_PACKAGE}.adjustments:select_hochberg",
        label="Hochberg",
        description="Steps up from the largest p-value: the running minimum of (m − k + 1) πₖ.",
        citation="Hochberg (1988)",
        controls="fwer",
    ),
    replace(
        _HOLM_SIDAK.with_edge_test(BUILTIN_EDGE_TESTS["fisher_z"]),
        name="sin",
        label="SIN",
        citation="Drton and Perlman (2008)",
    ),
    _define_max_t(
        name="max_t",
        entry_point=f"{_PACKAGE}.adjustments:select_max_t",
        label="Max-T",
        description="The probability that the largest of all m statistics exceeds the pair's, "
        "simulated from their joint normal limit.",
    ),
    _define_max_t(
        name="max_t_stepdown",
        entry_point=f"{_PACKAGE}.adjustments:select_max_t_stepdown",
        label="Max-T step-down",
        description="As Max-T, with the maximum taken over only the pairs whose statistics are no "
        "larger than the pair's.",
    ),
    _define_adjustment(
        name="k_fwer",
        entry_point=f"{_PACKAGE}.adjustments:select_k_fwer",
        label="k-FWER",
        description="Selects Holm's R edges and the k pairs with the next smallest p-values.",
        citation=_DRTON_2007,
        parameters={"k": Parameter(type="integer", minimum=0, maximum=1_000_000)},
        params={"k": 1},
        controls="k_fwer",
    ),
    _define_adjustment(
        name="fdp",
        entry_point=f"{_PACKAGE}.adjustments:select_fdp",
        label="FDP",
        description="Selects Holm's R edges and the next ⌊λR / (1 − λ)⌋ pairs, where λ is the "
        "tolerated false discovery proportion.",
        citation=_DRTON_2007,
        parameters={"proportion": Parameter(minimum=0, exclusive_maximum=1)},
        params={"proportion": 0.1},
        controls="fdp",
    ),
    _BH,
    _define_adjustment(
        name="by",
        entry_point=f"{_PACKAGE}.adjustments:select_by",
        label="BY",
        description="Multiplies BH's adjusted p-values by 1 + 1/2 + … + 1/m, which controls the "
        "FDR under any dependence.",
        citation="Benjamini and Yekutieli (2001)",
        controls="fdr",
    ),
    _define_adjustment(
        name="adaptive_bh",
        entry_point=f"{_PACKAGE}.adjustments:select_adaptive_bh",
        label="Adaptive BH",
        description="Runs BH at the level α / (1 + α), which selects R edges, and then again at "
        "m / (m − R) times that level.",
        citation="Benjamini, Krieger and Yekutieli (2006)",
        controls="fdr",
    ),
    replace(
        _BH.with_edge_test(BUILTIN_EDGE_TESTS["shrunk"]),
        name="shrinkage",
        label="Shrinkage",
        citation="This study, after Schäfer and Strimmer (2005b)",
    ),
    _EBIC_GLASSO,
    replace(
        _EBIC_GLASSO,
        name="bic_glasso",
        label="BIC glasso",
        citation="Yuan and Lin (2007)",
        params={"gamma": 0},
    ),
    _define_model_fit(
        name="neighbourhood",
        entry_point=f"{_PACKAGE}.model_selection:select_neighbourhood",
        label="Nodewise lasso",
        description="Regresses each variable on the others by the lasso, at the penalty that "
        "minimises n log σ² + neighbours × (log n + 2γ log(p − 1)). The rule, AND or OR, combines "
        "a pair's two regressions.",
        citation="Meinshausen and Bühlmann (2006)",
        parameters={"gamma": _GAMMA, "rule": Parameter(type="string", choices=("and", "or"))},
        params={"gamma": 0.5, "rule": "and"},
    ),
    _define_model_fit(
        name="bic_search",
        entry_point=f"{_PACKAGE}.model_selection:select_bic_search",
        label="BIC search",
        description="Refits each graph on the lasso path without a penalty, then adds or removes "
        "single edges while deviance + edges × (log n + 4γ log p) decreases.",
        citation="Isvoranu and Epskamp (2023)",
        parameters={"gamma": _GAMMA},
        params={"gamma": 0},
        input_min_n=N_ABOVE_P,
        max_p=200,
    ),
    _define_model_fit(
        name="bayes_lasso",
        entry_point=f"{_PACKAGE}.bayesian:select_bayes_lasso",
        label="Bayesian lasso",
        description="Gibbs sampling under a Laplace prior on K, with a gamma prior on its rate. It "
        "selects the pairs whose 95% credible interval excludes zero.",
        citation="Wang (2012); Khondker et al. (2013)",
        parameters={"sweeps": _SWEEPS},
        params={"sweeps": 2000},
        max_p=200,
    ),
    _define_model_fit(
        name="spike_slab",
        entry_point=f"{_PACKAGE}.bayesian:select_spike_slab",
        label="Spike and slab",
        description="Gibbs sampling under a prior in which each entry of K has the slab's variance "
        "with the inclusion probability, and otherwise the spike's. It selects the pairs whose "
        "posterior inclusion probability exceeds 0.5.",
        citation="Wang (2015)",
        parameters={
            "inclusion": _PROBABILITY,
            "spike": Parameter(minimum=1e-10, maximum=0.1),
            "slab": Parameter(exclusive_minimum=0.1, maximum=1e6),
            "sweeps": _SWEEPS,
        },
        params={"inclusion": 0.2, "spike": 0.0004, "slab": 1, "sweeps": 2000},
        max_p=200,
    ),
    _define_unbiased_competitor(
        name="half_sample",
        entry_point=f"{_PACKAGE}.unbiased:select_half_sample",
        label="Half sample",
        description="The unadjusted t test of each pair, on the first half of the observations.",
    ),
    _define_unbiased_competitor(
        name="nine_tenths",
        entry_point=f"{_PACKAGE}.unbiased:select_nine_tenths",
        label="Nine tenths",
        description="The unadjusted t test of each pair, on the first 90% of the observations.",
    ),
    _define_unbiased_competitor(
        name="coin",
        entry_point=f"{_PACKAGE}.unbiased:select_coin",
        label="Coin",
        description="Selects each pair with probability α, independently of the data.",
        capabilities=BATCH_CAPABILITIES | {Capability.UNBIASED},
        min_n=ANY_N,
    ),
)
