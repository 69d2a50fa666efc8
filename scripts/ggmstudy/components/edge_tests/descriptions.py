"""Tell the user what the steps of an adaptive edge test found and did."""

from ggmstudy.components.edge_tests.discrete import CORRECTED_SCORES
from ggmstudy.components.edge_tests.group import ReplicateGroup
from ggmstudy.components.edge_tests.pipeline import compute_kurtosis_allowance
from ggmstudy.formatting import format_list
from ggmstudy.stats.mean_structure import Term, TermKind


def describe_treatment(group: ReplicateGroup) -> str:
    """Return sentences that complete "The edge test is ..."."""
    choice, data = group.get_choice(), group.analysed
    reason = f", because {choice.reason} (auto)" if choice.reason else ""
    sentences = [f"{choice.test_name}{reason}."]
    if choice.estimator is CORRECTED_SCORES.estimator:
        sentences.append("The estimates are nearer to zero than those of the latent variables.")
    if group.straight_liner_count:
        sentences.append(
            "Observations with one answer to every item are more frequent than the items explain, "
            f"so the excess ({group.straight_liner_count:,}) was omitted."
        )
    if group.order.is_sorted:
        sentences.append("The observations are sorted, so their order is ignored.")
    if group.terms:
        sentences.append(
            f"In the order of the observations, the means show {describe_terms(group.terms)}"
            ". That structure was regressed out."
        )
    if data.is_filtered:
        sentences.append(
            "The observations are autocorrelated, so they were prewhitened with an "
            f"AR({data.autoregression_order}) filter."
        )
    elif data.autoregression_order:
        sentences.append(
            "The observations are autocorrelated, so the effective sample size is reduced."
        )
    if data.is_missing is not None:
        sentences.append("Observations with missing values are included by maximum likelihood.")
    if allowance := compute_kurtosis_allowance(group):
        sentences.append(
            "Heavy tails can go undetected in a sample this small, so the variance is "
            f"increased by {allowance:.1%}."
        )
    return " ".join(sentences)


def describe_terms(terms: tuple[Term, ...]) -> str:
    """Return a phrase such as "a linear trend and 3 shifts"."""
    kinds = [term.kind for term in terms]
    phrases = []
    if TermKind.TREND in kinds:
        phrases.append("a linear trend")
    if TermKind.DRIFT in kinds:
        phrases.append("a slow drift")
    periods = sorted(1 / term.parameter for term in terms if term.kind is TermKind.CYCLE)
    if periods:
        noun = "a cycle of period" if len(periods) == 1 else "cycles of periods"
        phrases.append(f"{noun} {format_list([f'{period:.1f}' for period in periods])}")
    if shift_count := kinds.count(TermKind.SHIFT):
        phrases.append("a shift" if shift_count == 1 else f"{shift_count} shifts")
    return format_list(phrases)
