"""The designs and printed values of the comparison paper, Grechikhin (2017).

An experiment is recognised as one of the paper's designs by its settings, not by its name.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from math import sqrt

lazy import pandas as pd

from ggmstudy.reporting.specs import PAPER
from ggmstudy.simulation.experiment import Experiment, Scenario
lazy from ggmstudy.reporting.results import filter_rows, load_paper_values

ALPHA = 0.1
UNADJUSTED = "simultaneous"  # the papers' name for testing each edge at alpha
ADJUSTMENTS = ["bonferroni", "sidak", "holm", "holm_sidak"]
PAPER_PROCEDURES = [UNADJUSTED, *ADJUSTMENTS]
ERROR_RATE_SAMPLE_SIZES = [25, 500]
GRID_SAMPLE_SIZES = [100, 200, 300, 400, 500]
GRID_DENSITIES = [0.2, 0.6, 0.95]
ROC_SAMPLE_SIZES = [10, 20, 50, 150]
RISK_SAMPLE_SIZES = [10, 20, 50, 140]
GENERATOR_SAMPLE_SIZES = [100, 500]
GENERATORS = ["sparse_factor", "cholesky", "shifted", "dominant"]

INFERRED_REPLICATE_COUNT = 1000  # every published mean is a whole number of thousandths
# Suspected misprints, as (table, metric, n). report/corrections.html.j2 gives the reasons.
MISPRINTS = {(4, "missed_edges", 300), *((6, "false_edges", n) for n in GRID_SAMPLE_SIZES)}
TABLES_WITH_SWAPPED_TITLES = (3, 4)

type Setting = dict[str, object]


@dataclass(frozen=True)
class Design:
    """One of the paper's experiments, all of which use Gaussian data and `ALPHA`.

    Attributes:
        fixed: The values that all of its settings share.
        factors: The values of which it needs every combination.
        needs_curves: Whether it needs ROC and risk curves.
    """

    fixed: Setting
    factors: dict[str, list[int] | list[float] | list[str]]
    needs_curves: bool = False


DESIGNS = {
    "error_rate": Design(
        fixed={"kind": "table1"},
        factors={"procedure": ADJUSTMENTS, "n": ERROR_RATE_SAMPLE_SIZES},
    ),
    "grid": Design(
        fixed={"p": 25, "kind": "sparse_factor"},
        factors={"procedure": ADJUSTMENTS, "n": GRID_SAMPLE_SIZES, "q": GRID_DENSITIES},
    ),
    "roc": Design(
        fixed={"kind": "table1"},
        factors={"procedure": PAPER_PROCEDURES, "n": ROC_SAMPLE_SIZES},
        needs_curves=True,
    ),
    "risk": Design(
        fixed={"kind": "table1"},
        factors={"procedure": PAPER_PROCEDURES, "n": RISK_SAMPLE_SIZES},
        needs_curves=True,
    ),
    "generators": Design(
        fixed={"p": 25},
        factors={
            "procedure": ["holm_sidak"],
            "n": GENERATOR_SAMPLE_SIZES,
            "q": GRID_DENSITIES,
            "kind": GENERATORS,
        },
    ),
}


@dataclass(frozen=True)
class DesignMatch:
    """An experiment that contains a design. If `is_exact`, it has no other settings."""

    experiment_name: str
    is_exact: bool


def find_paper_experiments(experiments: list[Experiment]) -> dict[str, DesignMatch]:
    """Return the first experiment that contains each design, by the design's name."""
    candidates = [
        experiment for experiment in experiments if experiment.config.chapter in (None, PAPER)
    ]
    matches = {}
    for design_name, design in DESIGNS.items():
        for experiment in candidates:
            if match := _match_design(experiment, design):
                matches[design_name] = match
                break
    return matches


def filter_design_rows(summary: pd.DataFrame, design_name: str) -> pd.DataFrame:
    """Return the rows of `summary` that belong to the named design."""
    rows = summary[(summary["alpha"] == ALPHA) | (summary["metric"] == "level_auc")]
    return filter_rows(rows, distribution="gaussian", **DESIGNS[design_name].fixed)


def analyze_paper_values() -> dict[str, object]:
    """Return what the printed tables imply about the paper's unstated settings and misprints."""
    paper_values = load_paper_values()

    def get_values_by_n(table: int, metric: str) -> pd.Series:
        return filter_rows(paper_values, table=table, metric=metric).set_index("n")["value"]

    missed_edges = {table: get_values_by_n(table, "missed_edges") for table in (2, 3, 4)}
    gain_ratio = (missed_edges[2] - missed_edges[4]) / (missed_edges[2] - missed_edges[3])
    fwer = get_values_by_n(2, "fwer").mean()
    false_edges = get_values_by_n(2, "false_edges").mean()
    density = filter_rows(paper_values, table=2)["q"].iloc[0]
    return {
        "false_edges": false_edges,
        "implied_alpha": false_edges / (1 - density),
        "replicate_count": INFERRED_REPLICATE_COUNT,
        "fwer_standard_error": sqrt(fwer * (1 - fwer) / INFERRED_REPLICATE_COUNT),
        "gain_ratio": gain_ratio[gain_ratio > 0],
        "missed_edges": missed_edges,
    }


def _match_design(experiment: Experiment, design: Design) -> DesignMatch | None:
    required = {"alpha": ALPHA, "distribution": "gaussian", "is_redefined": False, **design.fixed}
    if design.needs_curves:
        required["has_curves"] = True
    all_settings = list(_iter_settings(experiment))
    settings = [setting for setting in all_settings if required.items() <= setting.items()]
    combinations = {tuple(setting[factor] for factor in design.factors) for setting in settings}
    if not combinations >= set(product(*design.factors.values())):
        return None
    models = {setting["model"] for setting in settings}
    kinds = {setting["kind"] for setting in settings}
    if len(models) != len(kinds):  # with two models of one kind, the paper's is ambiguous
        return None
    return DesignMatch(experiment.name, is_exact=len(settings) == len(all_settings))


def _iter_settings(experiment: Experiment) -> Iterator[Setting]:
    for scenario in experiment.scenarios:
        is_redefined = _uses_redefined_component(scenario)
        for procedure, alpha in product(scenario.procedures, scenario.alphas or [None]):
            yield {
                "model": scenario.model.label,
                "kind": scenario.model.kind,
                "p": scenario.model.p,
                "q": scenario.model.q,
                "n": scenario.cell.n,
                "distribution": scenario.distribution,
                "procedure": procedure.name,
                "alpha": alpha,
                "has_curves": scenario.has_curves,
                "is_redefined": is_redefined,
            }


def _uses_redefined_component(scenario: Scenario) -> bool:
    """Return whether a user's definition replaces a built-in on which the paper's claims rest.

    A redefined procedure that the paper does not compare is harmless: it is only displayed.
    """
    user_procedures = {spec.name for spec in scenario.procedures if spec.is_user_defined}
    if not user_procedures.isdisjoint(PAPER_PROCEDURES):
        return True
    return bool(scenario.shadowed_names - user_procedures)
