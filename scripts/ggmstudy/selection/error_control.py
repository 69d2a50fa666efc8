"""Decide whether a selection's error rate may be stated, and under which assumption.

A rate is stated only within the edge test's `validity` and `capabilities`, which describe where
the default study has not seen it exceeded.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

import numpy as np

from ggmstudy.components.edge_tests.specs import (
    MIN_DF_TO_DETECT_TAILS,
    EdgeTestSpec,
    ValidityRange,
)
from ggmstudy.components.procedures.specs import ErrorRate
from ggmstudy.formatting import format_list
from ggmstudy.selection.analysis import Selection
from ggmstudy.selection.diagnostics import HEAVY_TAILS, Diagnostic, Violation
from ggmstudy.selection.method import OBSERVATIONS_EDGE_TEST
from ggmstudy.stats.pairs import Array

_ERROR_RATE_DEFINITIONS: dict[ErrorRate, str] = {
    "edge": "The probability of selecting any given absent edge (the error rate per edge)",
    "fwer": "The probability of any false edge (FWER)",
    "k_fwer": "The probability that the number of false edges exceeds {k}",
    "fdp": "The probability that the false discovery proportion exceeds {proportion}",
    "fdr": "The expected proportion of false edges among those selected (FDR)",
}


@dataclass(frozen=True, kw_only=True)
class ErrorControl:
    """What can be said about the error rate of one selection.

    Attributes:
        is_controlled: Whether `statement` says that the error rate is at most α.
        statement: The conclusion and its conditions, in complete sentences.
    """

    is_controlled: bool
    statement: str


def assess_error_control(selection: Selection, diagnostics: list[Diagnostic]) -> ErrorControl:
    """Return the statement about the error rate that `diagnostics` and the sample size allow."""
    procedure, dataset = selection.method.procedure, selection.dataset
    if not selection.fit.depends_on_alpha:
        return ErrorControl(is_controlled=False, statement="It has no significance level.")
    alpha = _format_alpha(selection.alpha)
    if procedure.controls == "none":
        return ErrorControl(is_controlled=False, statement=f"Its significance level is {alpha}.")

    edge_test = selection.used_edge_test
    error_rate = _ERROR_RATE_DEFINITIONS[procedure.controls].format(**procedure.params)
    if edge_test.is_user_defined if edge_test else procedure.is_user_defined:
        statement = (
            f"Its significance level is {alpha}. The p-values come from your own function, so no "
            "error rate is stated."
        )
        return ErrorControl(is_controlled=False, statement=statement)
    violations = [
        diagnostic.violation
        for diagnostic in diagnostics
        if diagnostic.is_detected and not diagnostic.is_advisory
    ]
    if reason := find_invalidity_reason(edge_test, dataset.n, dataset.p, violations):
        statement = (
            f"{error_rate} may exceed the significance level of {alpha}, because {reason}. "
            "Expect false edges."
        )
        is_default_usable = dataset.observations is not None and dataset.n > dataset.p
        if is_default_usable and not find_invalidity_reason(
            OBSERVATIONS_EDGE_TEST, dataset.n, dataset.p, violations
        ):
            statement += " The default test does not have this limitation."
        return ErrorControl(is_controlled=False, statement=statement)

    assumption = find_unverifiable_assumption(edge_test, dataset.n, dataset.p)
    if dataset.observations is None and not get_validity(edge_test).assumes_sparsity:
        assumption = "the observations are Gaussian and independent, which a matrix cannot show"
    statement = f"{error_rate} is at most {alpha}"
    statement += f", assuming that {assumption}." if assumption else "."
    if diagnostics:
        statement += " The diagnostics detected no violation that invalidates this test."
    return ErrorControl(is_controlled=True, statement=statement)


def get_validity(edge_test: EdgeTestSpec | None) -> ValidityRange:
    """Return the test's validity range. A procedure's own test (None) has no known limits."""
    return edge_test.validity if edge_test else ValidityRange()


def find_invalidity_reason(
    edge_test: EdgeTestSpec | None, n: int, p: int, violations: Sequence[Violation]
) -> str | None:
    """Return a clause that says why the error rate may be exceeded, or None if nothing suggests it.

    Args:
        edge_test: The test, or None if the procedure computes its own p-values.
        n: The sample size.
        p: The number of variables.
        violations: Those that the diagnostics detected.
    """
    validity = get_validity(edge_test)
    subject = f"the {edge_test.name} test" if edge_test else "the procedure's own test"
    if validity.min_df == inf:
        return f"{subject} exceeded it in the simulation study, even on Gaussian data"
    labels = [
        violation.label.lower()
        for violation in violations
        if not violation.is_tolerated_by(edge_test)
    ]
    if labels:
        return f"{subject} is not robust to what the diagnostics detected ({format_list(labels)})"
    if n - p < validity.min_df:
        return f"{subject} exceeded it in the simulation study with so few observations"
    if n > validity.max_n_per_variable * p:
        return (
            f"with so many observations the bias of {subject} can appear as edges, whereas the "
            "t test is exact"
        )
    return None


def find_unverifiable_assumption(edge_test: EdgeTestSpec | None, n: int, p: int) -> str | None:
    """Return a clause for the test's assumption that no diagnostic can confirm, if there is one."""
    if get_validity(edge_test).assumes_sparsity:
        return "the graph is sparse and has no strong hub, which these data cannot confirm"
    if n - p < MIN_DF_TO_DETECT_TAILS and not HEAVY_TAILS.is_tolerated_by(edge_test):
        return "the tails are Gaussian, which so few observations cannot confirm"
    return None


def _format_alpha(alpha: float | Array) -> str:
    if np.ptp(alpha):
        return f"{np.min(alpha):.3g} to {np.max(alpha):.3g} (depending on the pair)"
    return f"{np.min(alpha):.3g}"
