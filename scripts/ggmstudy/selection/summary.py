"""Describe a selection in sentences, for both the terminal and the HTML page."""

from dataclasses import dataclass

import numpy as np

from ggmstudy.components.registry import split_procedure_name
from ggmstudy.components.spec import Capability
from ggmstudy.formatting import format_list, format_percent
from ggmstudy.option_syntax import format_option
from ggmstudy.selection.analysis import Selection
from ggmstudy.selection.columns import describe_exclusions, format_names
from ggmstudy.selection.dataset import Dataset
from ggmstudy.selection.diagnostics import OUTLIERS, Diagnostic, run_diagnostics
from ggmstudy.selection.error_control import ErrorControl, assess_error_control, get_validity
from ggmstudy.selection.sample_size import (
    SINGLE_STEP_BOUNDS,
    compute_pair_alpha,
    find_detectable_correlation,
)
from ggmstudy.stats.p_values import deflate_correlation
from ggmstudy.stats.pairs import Array

TARGET_POWER = 0.8
MAX_PRINTED_EDGES = 10


@dataclass(frozen=True, kw_only=True)
class SelectionSummary:
    """The prose that accompanies a selection.

    Attributes:
        notices: A sentence for each component of the method that shadows a built-in.
        data_description: The size of the data, and how they were read and prepared.
        test_description: The edge test. It is empty if the procedure used none.
        result_description: The number of edges, followed by the statement of `error_control`.
        error_control: What can be said about the error rate.
        edge_lines: The strongest edges, one on each line.
        power_description: The caveat on pairs that are not selected.
        diagnostics: Every diagnostic that was run.
        warnings: The diagnostics that need the user's attention.
    """

    notices: list[str]
    data_description: str
    test_description: str
    result_description: str
    error_control: ErrorControl
    edge_lines: list[str]
    power_description: str
    diagnostics: list[Diagnostic]
    warnings: list[Diagnostic]

    def format_text(self) -> str:
        """Return the summary that is printed in a terminal."""
        lines = [
            *self.notices,
            self.data_description,
            self.test_description,
            self.result_description,
            *(f"  {line}" for line in self.edge_lines),
            self.power_description,
            *(f"{warning.violation.label}: {warning.description}" for warning in self.warnings),
        ]
        return "\n".join(line for line in lines if line)


def summarize_selection(selection: Selection) -> SelectionSummary:
    """Run the diagnostics, and describe `selection`."""
    edge_test = selection.used_edge_test
    diagnostics = run_diagnostics(selection.dataset, get_validity(edge_test).assumes_sparsity)
    error_control = assess_error_control(selection, diagnostics)
    # An outlier may be a data entry error, so it is reported even if the test tolerates it.
    warnings = [
        diagnostic
        for diagnostic in diagnostics
        if diagnostic.is_detected
        and (
            diagnostic.violation == OUTLIERS or not diagnostic.violation.is_tolerated_by(edge_test)
        )
    ]
    is_selected = selection.is_selected
    return SelectionSummary(
        notices=selection.method.notices,
        data_description=_describe_data(selection),
        test_description=_describe_edge_test(selection),
        result_description=(
            f"{selection.method.procedure.label} selects {is_selected.sum():,} of "
            f"{len(is_selected):,} pairs as edges. {error_control.statement}"
        ),
        error_control=error_control,
        edge_lines=_format_strongest_edges(selection),
        power_description=_describe_power(selection),
        diagnostics=diagnostics,
        warnings=warnings,
    )


def _describe_data(selection: Selection) -> str:
    dataset, edge_test = selection.dataset, selection.used_edge_test
    observations = dataset.observations
    if edge_test and edge_test.has_capability(Capability.MISSING_VALUES):
        observations = dataset.raw_observations
    if observations is None:
        size = f"a matrix of {dataset.p} variables (n = {dataset.n:,})"
    else:
        size = f"{len(observations):,} observations of {dataset.p} variables"
    sentences = [
        f"The analysis uses {size} from {dataset.title}.",
        *dataset.notes,
        f"The variables are {format_names(dataset.names)}.",
    ]
    if dataset.skewed_names:
        sentences.append(
            "All were transformed to normal scores, because some are skewed "
            f"({format_names(dataset.skewed_names)}). To prevent that, pass "
            f"{format_option('scores', False)}."
        )
    if dataset.covariate_descriptions:
        sentences.append(f"They are adjusted for {format_list(dataset.covariate_descriptions)}.")
    if dataset.incomplete_rows and observations is not None:
        sentences += _describe_missing_values(dataset, observations)
    if dataset.exclusions:
        excluded = format_names(describe_exclusions(dataset.exclusions))
        sentences.append(f"Excluded columns: {excluded}.")
    return " ".join(sentences)


def _describe_missing_values(dataset: Dataset, used_observations: Array) -> list[str]:
    complete_count = int(np.count_nonzero(~np.isnan(used_observations).any(axis=1)))
    total_count = complete_count + len(dataset.incomplete_rows)
    dropped_count = total_count - len(used_observations)
    included_count = len(used_observations) - complete_count
    sentences = []
    if dropped_count:
        sentence = f"Missing values excluded {dropped_count:,} of {total_count:,} observations"
        if not included_count:
            sentence += f" ({format_names(dataset.incomplete_rows)})"
        sentences.append(f"{sentence}.")
    if included_count:
        noun = "observation" if included_count == 1 else "observations"
        sentences.append(f"The analysis includes {included_count:,} {noun} with missing values.")
    return sentences


def _describe_edge_test(selection: Selection) -> str:
    if selection.used_edge_test is None:
        return ""
    choice = selection.tests.description or f"{selection.used_edge_test.name}."
    if selection.has_weights:
        return f"The correlation estimator is {choice}"
    return f"The edge test is {choice}"


def _format_strongest_edges(selection: Selection) -> list[str]:
    names, estimates = selection.dataset.names, selection.estimates
    a, b = selection.pair_indices
    edges = selection.rank_edges()
    lines = []
    for pair in edges[:MAX_PRINTED_EDGES]:
        estimate = "" if np.isnan(estimates[pair]) else f"{estimates[pair]:+.3f}  "
        lines.append(f"{estimate}{names[a[pair]]} -- {names[b[pair]]}")
    if len(edges) > MAX_PRINTED_EDGES:
        lines.append(f"and {len(edges) - MAX_PRINTED_EDGES:,} more")
    return lines


def _describe_power(selection: Selection) -> str:
    caveat = "A pair that is not selected may still be an edge."
    tests, procedure = selection.tests, selection.method.procedure
    is_test_based = selection.fit.uses_edge_test and selection.fit.depends_on_alpha
    if not is_test_based or np.isnan(tests.median_inflation):
        return caveat
    _, adjustment = split_procedure_name(procedure.name)
    if procedure.is_user_defined or adjustment not in SINGLE_STEP_BOUNDS:
        adjustment = "bonferroni"
    pair_alpha = compute_pair_alpha(adjustment, np.min(selection.alpha), selection.dataset.p)
    rho = find_detectable_correlation(tests.df, pair_alpha, TARGET_POWER)
    if rho is None:
        return f"{caveat} With so few observations, even the strongest edge is likely to be missed."
    rho = float(deflate_correlation(np.array(rho), 1 / tests.median_inflation))
    decimals = 2 if rho > 0.1 else 3
    return (
        f"{caveat} At this sample size, a test at the per-pair significance level {pair_alpha:.2g} "
        f"has {format_percent(TARGET_POWER)} power only for partial correlations of at least "
        f"{rho:.{decimals}f} in absolute value."
    )
