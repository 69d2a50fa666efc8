"""Test each claim of the comparison paper against the results, by an explicit rule.

A claim is omitted if the config has no experiment that can test it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from operator import attrgetter

lazy import pandas as pd

from ggmstudy.reporting.paper import (
    ADJUSTMENTS,
    ALPHA,
    ERROR_RATE_SAMPLE_SIZES,
    PAPER_PROCEDURES,
    RISK_SAMPLE_SIZES,
    ROC_SAMPLE_SIZES,
    UNADJUSTED,
    filter_design_rows,
)
from ggmstudy.reporting.specs import Prose, SectionSpec
lazy from ggmstudy.reporting.evidence import (
    INCONCLUSIVE,
    Estimate,
    combine_verdicts,
    has_enough_replicates,
)
lazy from ggmstudy.reporting.items import Section, Table
lazy from ggmstudy.reporting.results import Results, filter_rows, get_single_row

CLAIMS_TABLE = "claims"
# Smaller differences are taken as practically irrelevant.
FWER_MARGIN = ALPHA / 10
RELATIVE_MARGIN = 0.1
NEGLIGIBLE_EDGE_COUNT = 0.1

_STEP_DOWN = ["holm", "holm_sidak"]
_SINGLE_STEP = ["bonferroni", "sidak"]
_DRTON_PERLMAN_LOCATION = "Sections 1 and 4, where it reports Drton and Perlman (2007)"
_ROC_LOCATION = "Section 4, on Figures 2 and 3"
_RISK_LOCATION = "Section 4, on Figures 4 and 5"
_get_value = attrgetter("value")


@dataclass(frozen=True, kw_only=True)
class Claim:
    """A claim with its verdict.

    Attributes:
        id: Identifies it in claims.csv.
        statement: What the paper claims.
        location: Where the paper claims it.
        verdict: HOLDS, FAILS or INCONCLUSIVE.
        evidence: The estimates behind the verdict, as text.
        rule: How the verdict follows from the estimates.
        item_anchor: The anchor of the table or figure that shows those estimates.
        experiment: The experiment that produced them.
    """

    id: str
    statement: str
    location: str
    verdict: str
    evidence: str
    rule: str
    item_anchor: str
    experiment: str = ""


# The columns of claims.csv, each with the attribute that it holds.
_CSV_COLUMNS = {
    "id": "id",
    "claim": "statement",
    "verdict": "verdict",
    "evidence": "evidence",
    "rule": "rule",
    "experiment": "experiment",
    "place": "location",
    "exhibit": "item_anchor",
}


def build_section(results: Results, **experiment_by_design: str) -> Section:
    """Build the table of claims from the experiments that contain the paper's designs."""
    claims = evaluate_claims(results, experiment_by_design)
    get_csv_row = attrgetter(*_CSV_COLUMNS.values())
    data = pd.DataFrame([get_csv_row(claim) for claim in claims], columns=list(_CSV_COLUMNS))
    design_rows = [
        _get_design_rows(results, design_name, experiment_name)
        for design_name, experiment_name in experiment_by_design.items()
    ]
    table = Table(
        name=CLAIMS_TABLE,
        number="Claims",
        caption="What the comparison paper states, and what these results say.",
        data=data,
        input_rows=pd.concat(design_rows) if design_rows else None,
        sources=("summary", "secondary", "differences"),
        cells=data[["claim", "place", "verdict", "evidence", "rule"]].rename(
            columns=str.capitalize
        ),
        label_column_count=5,
        is_saved_when_empty=True,
    )
    return Section("Claims", [table], {"claims": claims})


SECTION = SectionSpec(
    name="claims",
    builder=build_section,
    prose=Prose(
        "chapters/claims.html.j2", "render_claims", replication_macro="render_claims_summary"
    ),
    tables=[CLAIMS_TABLE],
    is_per_experiment=False,
)


def evaluate_claims(results: Results, experiment_by_design: dict[str, str]) -> list[Claim]:
    """Return the claims on the given designs. With too few replicates, all are inconclusive."""
    claims = []
    for design_name, experiment_name in experiment_by_design.items():
        rows = _get_design_rows(results, design_name, experiment_name)
        is_decidable = has_enough_replicates(filter_rows(rows, procedure=PAPER_PROCEDURES))
        for claim in CLAIM_TESTS[design_name](results, rows):
            verdict = claim.verdict if is_decidable else INCONCLUSIVE
            claims.append(replace(claim, verdict=verdict, experiment=experiment_name))
    return claims


def _get_design_rows(results: Results, design_name: str, experiment_name: str) -> pd.DataFrame:
    return filter_design_rows(filter_rows(results.summary, experiment=experiment_name), design_name)


def _get_estimate(rows: pd.DataFrame, metric: str, procedure: str, n: int) -> Estimate:
    return Estimate.from_row(get_single_row(rows, metric=metric, procedure=procedure, n=n))


def _compute_increase(
    rows: pd.DataFrame, metric: str, procedure: str, from_n: int, to_n: int
) -> Estimate:
    start = _get_estimate(rows, metric, procedure, from_n)
    return _get_estimate(rows, metric, procedure, to_n) - start


def _get_differences_by_n(
    results: Results, rows: pd.DataFrame, metric: str, procedure: str, versus: str
) -> dict[int, Estimate]:
    conditions = {name: rows[name].iloc[0] for name in ("experiment", "model", "distribution")}
    if metric != "level_auc":
        conditions["alpha"] = ALPHA
    differences = results.get_differences(
        procedure=procedure, versus=versus, metric=metric, **conditions
    )
    return {row["n"]: Estimate.from_row(row) for _, row in differences.iterrows()}


def _describe_change(
    results: Results, rows: pd.DataFrame, metric: str, procedures: list[str], sizes: list[int]
) -> str:
    """Return each procedure's estimates at the first and the last of the sample `sizes`."""
    sentences = []
    for procedure in procedures:
        first = _get_estimate(rows, metric, procedure, sizes[0])
        last = _get_estimate(rows, metric, procedure, sizes[-1])
        label = results.procedure_labels[procedure]
        sentences.append(f"{label}: {first} at n = {sizes[0]}, {last} at n = {sizes[-1]}.")
    return " ".join(sentences)


def _test_error_rate_claims(results: Results, rows: pd.DataFrame) -> Iterator[Claim]:
    small_n, large_n = ERROR_RATE_SAMPLE_SIZES

    def compute_gap_increase(procedure: str) -> Estimate:
        """Return the increase with n of the distance between FWER and alpha."""
        small_n_gap = abs(Estimate(ALPHA) - _get_estimate(rows, "fwer", procedure, small_n))
        large_n_gap = abs(Estimate(ALPHA) - _get_estimate(rows, "fwer", procedure, large_n))
        return large_n_gap - small_n_gap

    def describe_rule(direction: str) -> str:
        return (
            f"From n = {small_n} to {large_n} the distance from α {direction} for both. "
            f"It fails if the change is below {FWER_MARGIN:g}."
        )

    item_anchor = "figure-fwer-against-n"
    yield Claim(
        id="step_down_fwer",
        statement="At p = 7 the step-down procedures' FWER approaches α as n grows",
        location=_DRTON_PERLMAN_LOCATION,
        verdict=combine_verdicts(
            (-compute_gap_increase(name)).check_positive(FWER_MARGIN) for name in _STEP_DOWN
        ),
        evidence=_describe_change(results, rows, "fwer", _STEP_DOWN, ERROR_RATE_SAMPLE_SIZES),
        rule=describe_rule("narrows"),
        item_anchor=item_anchor,
    )
    yield Claim(
        id="single_step_fwer",
        statement="The single-step procedures' FWER moves further from α as n grows",
        location=_DRTON_PERLMAN_LOCATION,
        verdict=combine_verdicts(
            compute_gap_increase(name).check_positive(FWER_MARGIN) for name in _SINGLE_STEP
        ),
        evidence=_describe_change(results, rows, "fwer", _SINGLE_STEP, ERROR_RATE_SAMPLE_SIZES),
        rule=describe_rule("widens"),
        item_anchor=item_anchor,
    )
    single_step_rows = filter_rows(rows, metric="fwer", procedure=_SINGLE_STEP)
    max_fwer = max(
        (Estimate.from_row(row) for _, row in single_step_rows.iterrows()), key=_get_value
    )
    yield Claim(
        id="single_step_low",
        statement="The single-step procedures' FWER is much lower than α",
        location=_DRTON_PERLMAN_LOCATION,
        verdict=max_fwer.check_below(ALPHA - FWER_MARGIN),
        evidence=f"At any n it is at most {max_fwer}.",
        rule=f"For both and at every n, it is below α by more than {FWER_MARGIN:g}.",
        item_anchor=item_anchor,
    )
    max_missed = max(
        (_get_estimate(rows, "missed_edges", name, large_n) for name in ADJUSTMENTS), key=_get_value
    )
    yield Claim(
        id="missed_vanish",
        statement=f"At p = 7 and n = {large_n} hardly any edge is missed",
        location="Section 4, second bullet",
        verdict=max_missed.check_below(NEGLIGIBLE_EDGE_COUNT),
        evidence=f"The worst adjustment misses {max_missed} edges.",
        rule=f"Every adjustment misses under {NEGLIGIBLE_EDGE_COUNT:g} edges on average.",
        item_anchor=item_anchor,
    )


def _test_grid_claims(results: Results, rows: pd.DataFrame) -> Iterator[Claim]:
    min_q = rows["q"].min()
    max_q = rows["q"].max()

    def compute_mean_fwer(procedure: str, q: float) -> Estimate:
        return Estimate.from_mean(filter_rows(rows, metric="fwer", procedure=procedure, q=q))

    fwer_changes = [
        abs(compute_mean_fwer(name, min_q) - compute_mean_fwer(name, max_q)) for name in ADJUSTMENTS
    ]
    yield Claim(
        id="fwer_density",
        statement="The achieved FWER depends on the density",
        location="Section 4, first bullet",
        verdict=combine_verdicts(change.check_positive(FWER_MARGIN) for change in fwer_changes),
        evidence=f"Holm, averaged over n: {compute_mean_fwer('holm', min_q)} at q = {min_q:g}, "
        f"{compute_mean_fwer('holm', max_q)} at q = {max_q:g}.",
        rule="For every adjustment, FWER differs between the lowest and the highest density. "
        f"It fails if the difference is below {FWER_MARGIN:g}.",
        item_anchor="figure-grid-fwer",
    )
    sensitivity = filter_rows(rows, metric="sensitivity", procedure=ADJUSTMENTS, n=500)
    sensitivity = sensitivity.dropna(subset="estimate")
    max_sensitivity = Estimate.from_row(sensitivity.loc[sensitivity["estimate"].idxmax()])
    yield Claim(
        id="missed_high",
        statement="At p = 25 many edges are still missed at n = 500",
        location="Section 4, second bullet",
        verdict=max_sensitivity.check_below(1 - RELATIVE_MARGIN),
        evidence=f"The best sensitivity of any adjustment at any density is {max_sensitivity}.",
        rule=f"Every adjustment misses over {RELATIVE_MARGIN:.0%} of the true edges at every "
        "density.",
        item_anchor="figure-grid-missed_edges",
    )
    yield _test_step_down_trade_off(results, rows)


def _test_step_down_trade_off(results: Results, rows: pd.DataFrame) -> Claim:
    conditions = {
        name: list(rows[name].unique()) for name in ("experiment", "model", "p", "distribution")
    }
    total_errors = Estimate.from_mean(
        filter_rows(rows, metric="total_errors", procedure="bonferroni")
    )
    labels = results.procedure_labels
    verdicts = []
    sentences = []
    for step_down, single_step in zip(_STEP_DOWN, _SINGLE_STEP, strict=True):
        differences = results.get_differences(
            procedure=step_down, versus=single_step, alpha=ALPHA, **conditions
        )
        recovered_edges = -Estimate.from_mean(filter_rows(differences, metric="missed_edges"))
        added_false_edges = Estimate.from_mean(filter_rows(differences, metric="false_edges"))
        verdicts += [
            recovered_edges.check_positive(),
            added_false_edges.check_positive(),
            recovered_edges.check_below(RELATIVE_MARGIN * total_errors.value),
        ]
        sentences.append(
            f"{labels[step_down]} misses {recovered_edges} fewer edges and selects "
            f"{added_false_edges} more false edges than {labels[single_step]}."
        )
    return Claim(
        id="step_down_trade",
        statement="Step-down procedures miss slightly fewer edges and add slightly more false ones",
        location="Section 4, third bullet",
        verdict=combine_verdicts(verdicts),
        evidence=" ".join([*sentences, f"Bonferroni makes {total_errors} total errors."]),
        rule="Over the grid both paired differences have the stated sign, and the gain is under "
        f"{RELATIVE_MARGIN:.0%} of all errors.",
        item_anchor="table-grid-paired",
    )


def _test_auc_claims(results: Results, rows: pd.DataFrame) -> Iterator[Claim]:
    def get_leads(procedure: str) -> list[Estimate]:
        """Return `level_auc` of `procedure` minus those of Bonferroni and Holm, at every n."""
        return [
            lead
            for versus in ("bonferroni", "holm")
            for lead in _get_differences_by_n(
                results, rows, "level_auc", procedure, versus
            ).values()
        ]

    item_anchor = "table-auc"
    yield Claim(
        id="auc_grows",
        statement="AUC grows with n",
        location=_ROC_LOCATION,
        verdict=combine_verdicts(
            _compute_increase(rows, "level_auc", name, from_n, to_n).check_positive()
            for name in PAPER_PROCEDURES
            for from_n, to_n in pairwise(ROC_SAMPLE_SIZES)
        ),
        evidence=_describe_change(
            results, rows, "level_auc", [UNADJUSTED, "bonferroni"], ROC_SAMPLE_SIZES
        ),
        rule="For every procedure, the level-by-level AUC rises at each step in n.",
        item_anchor=item_anchor,
    )
    leads = get_leads(UNADJUSTED) + get_leads("sidak")
    yield Claim(
        id="auc_best",
        statement="Šidák and the unadjusted test have the best AUC",
        location=_ROC_LOCATION,
        verdict=combine_verdicts(lead.check_positive() for lead in leads),
        evidence=f"They exceed Bonferroni and Holm by {min(leads, key=_get_value)} to "
        f"{max(leads, key=_get_value)}.",
        rule="At every n both exceed those two in level-by-level AUC, on paired samples. The next "
        "claim covers the step-down procedure.",
        item_anchor=item_anchor,
    )
    deficits = _get_differences_by_n(results, rows, "level_auc", UNADJUSTED, "holm_sidak")
    worst_n = max(deficits, key=lambda n: abs(deficits[n].value))
    from_n, to_n = ROC_SAMPLE_SIZES[:2]
    first_increase = _compute_increase(rows, "level_auc", UNADJUSTED, from_n, to_n)
    verdicts = [lead.check_positive() for lead in get_leads("holm_sidak")]
    verdicts.append(abs(deficits[worst_n]).check_below(first_increase.value))
    yield Claim(
        id="auc_step_down",
        statement="Šidák step-down's AUC is “almost equal” to theirs",
        location="Section 5",
        verdict=combine_verdicts(verdicts),
        evidence=f"It is below that of the unadjusted test by at most {deficits[worst_n]}, at "
        f"n = {worst_n}. Going from n = {from_n} to {to_n} gains {first_increase}.",
        rule="The paper gives no margin, so we set none: the difference is less than that gain, "
        "and at every n its level-by-level AUC exceeds those of Bonferroni and Holm.",
        item_anchor=item_anchor,
    )


def _test_risk_claims(results: Results, rows: pd.DataFrame) -> Iterator[Claim]:
    small_n, *_, large_n = RISK_SAMPLE_SIZES

    def compute_risk_increase(procedure: str) -> Estimate:
        return _compute_increase(rows, "risk", procedure, small_n, large_n)

    def describe_rule(direction: str) -> str:
        return (
            f"At α = {ALPHA:g}, each one's risk is {direction} at n = {large_n} than at "
            f"n = {small_n}."
        )

    item_anchor = "table-risk"
    differences = _get_differences_by_n(results, rows, "risk", UNADJUSTED, "holm_sidak")
    yield Claim(
        id="risks_coincide",
        statement="The risks of the unadjusted test and Šidák step-down coincide",
        location=_RISK_LOCATION,
        verdict=combine_verdicts(
            abs(difference).check_below(
                RELATIVE_MARGIN * _get_estimate(rows, "risk", UNADJUSTED, n).value
            )
            for n, difference in differences.items()
        ),
        evidence=f"At n = {large_n} they are {_get_estimate(rows, 'risk', UNADJUSTED, large_n)} "
        f"and {_get_estimate(rows, 'risk', 'holm_sidak', large_n)}.",
        rule=f"At α = {ALPHA:g} and every n, they differ by under {RELATIVE_MARGIN:.0%} of the "
        "first.",
        item_anchor=item_anchor,
    )
    rising = [UNADJUSTED, "holm_sidak"]
    yield Claim(
        id="risks_rise",
        statement="Those two risks rise with n",
        location=_RISK_LOCATION,
        verdict=combine_verdicts(compute_risk_increase(name).check_positive() for name in rising),
        evidence=_describe_change(results, rows, "risk", rising, RISK_SAMPLE_SIZES),
        rule=describe_rule("higher"),
        item_anchor=item_anchor,
    )
    falling = ["bonferroni", "sidak", "holm"]
    yield Claim(
        id="risks_fall",
        statement="The risks of Bonferroni, Šidák and Holm fall with n",
        location=_RISK_LOCATION,
        verdict=combine_verdicts(
            (-compute_risk_increase(name)).check_positive() for name in falling
        ),
        evidence=_describe_change(results, rows, "risk", falling, RISK_SAMPLE_SIZES),
        rule=describe_rule("lower"),
        item_anchor=item_anchor,
    )


# By the name of the design in `paper.DESIGNS` that the claims concern.
CLAIM_TESTS = {
    "error_rate": _test_error_rate_claims,
    "grid": _test_grid_claims,
    "roc": _test_auc_claims,
    "risk": _test_risk_claims,
}
