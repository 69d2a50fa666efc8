"""The specification of a measure, and the built-in measures."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

from ggmstudy.components.procedures.specs import ERROR_RATE_PARAMETERS, ProcedureSpec
from ggmstudy.components.spec import (
    Capability,
    ComponentKind,
    ComponentSpec,
    Parameter,
    index_by_name,
)
from ggmstudy.plugins.function_spec import FunctionSpec

type Direction = Literal["lower", "higher"]

# Every experiment estimates these: the first in summary.csv, and the second in secondary.csv.
PRIMARY_MEASURES = (
    "fwer",
    "any_missed",
    "false_edges",
    "missed_edges",
    "fdr",
    "sensitivity",
    "specificity",
    "exact_recovery",
    "risk",
)
SECONDARY_MEASURES = ("total_errors", "errors_per_edge", "promised_error")
# These depend on more than a fit and the truth, so a user's function cannot replace them.
ENGINE_MEASURES = ("loss", "promised_error", "seconds", "auc", "level_auc")


@dataclass(frozen=True, kw_only=True)
class MeasureSpec(ComponentSpec):
    """A number that is computed for each replicate, and averaged.

    Its `entry_point` is empty if the shards record it directly, as they do a loss, a time or a
    curve.

    Attributes:
        better: The direction in which it improves, if it has one.
        from_counts: Whether it depends only on the numbers of false and missed edges. It is then
            computed from the saved shards, and is not part of their keys.
    """

    kind = ComponentKind.MEASURE
    allowed_capabilities = frozenset({Capability.IGNORES_SCORES})

    better: Direction | None = None
    from_counts: bool = False

    @property
    def is_computed_in_shard(self) -> bool:
        """Whether its function runs on each batch, with the procedure's whole output."""
        return bool(self.entry_point) and not self.from_counts

    @property
    def reads_scores(self) -> bool:
        return not self.from_counts and not self.has_capability(Capability.IGNORES_SCORES)


def bind_controlled_error(procedure: ProcedureSpec) -> FunctionSpec:
    """Return the function of `promised_error` for the error rate that `procedure` controls."""
    params = {"controls": procedure.controls}
    if parameter := ERROR_RATE_PARAMETERS.get(procedure.controls):
        params[parameter] = procedure.params[parameter]
    return FunctionSpec(BUILTIN_MEASURES["promised_error"].entry_point, params)


_COUNTS = "ggmstudy.components.measures.counts"
_ESTIMATION = "ggmstudy.components.measures.estimation"
_UNDEFINED = {"undefined": Parameter(type="string", choices=("zero", "omit"))}
_define_count_measure = partial(MeasureSpec, from_counts=True, better="lower")
_define_unranked_measure = partial(MeasureSpec, capabilities=frozenset({Capability.IGNORES_SCORES}))

BUILTIN_MEASURES = index_by_name(
    _define_count_measure(
        name="fwer",
        entry_point=f"{_COUNTS}:compute_fwer",
        label="FWER",
        description="Whether at least one selected edge is false.",
    ),
    _define_count_measure(
        name="any_missed",
        entry_point=f"{_COUNTS}:compute_any_missed",
        label="P(any missed edge)",
        description="Whether at least one true edge is not selected.",
    ),
    _define_count_measure(
        name="false_edges",
        entry_point=f"{_COUNTS}:compute_false_edges",
        label="False edges",
        description="The number of selected pairs that are not edges.",
    ),
    _define_count_measure(
        name="missed_edges",
        entry_point=f"{_COUNTS}:compute_missed_edges",
        label="Missed edges",
        description="The number of true edges that are not selected.",
    ),
    _define_count_measure(
        name="fdr",
        entry_point=f"{_COUNTS}:compute_fdr",
        label="FDR",
        description="The proportion of selected pairs that are not edges; 0 if none is selected.",
    ),
    _define_count_measure(
        name="sensitivity",
        entry_point=f"{_COUNTS}:compute_sensitivity",
        label="Sensitivity",
        description="The proportion of true edges that are selected.",
        better="higher",
    ),
    _define_count_measure(
        name="specificity",
        entry_point=f"{_COUNTS}:compute_specificity",
        label="Specificity",
        description="The proportion of non-edges that are not selected.",
        better="higher",
    ),
    _define_count_measure(
        name="exact_recovery",
        entry_point=f"{_COUNTS}:compute_exact_recovery",
        label="Exact recovery",
        description="Whether the selected graph is the true graph.",
        better="higher",
    ),
    _define_count_measure(
        name="risk",
        entry_point=f"{_COUNTS}:compute_risk",
        label="Risk",
        description="(1 − α) × false edges + α × missed edges.",
    ),
    _define_unranked_measure(
        name="loss",
        entry_point="",
        label="Loss",
        description="The sum of the experiment's `losses` over the false and the missed edges.",
        better="lower",
    ),
    _define_count_measure(
        name="total_errors",
        entry_point=f"{_COUNTS}:compute_total_errors",
        label="Total errors",
        description="False edges plus missed edges.",
    ),
    _define_count_measure(
        name="errors_per_edge",
        entry_point=f"{_COUNTS}:compute_errors_per_edge",
        label="Errors per true edge",
        description="Total errors divided by the number of true edges, or by 1 if there is none.",
    ),
    _define_count_measure(
        name="promised_error",
        entry_point=f"{_COUNTS}:compute_controlled_error",
        label="Promised error rate",
        description="The error whose mean the procedure claims to keep at or below α.",
        better=None,
    ),
    _define_count_measure(
        name="precision",
        entry_point=f"{_COUNTS}:compute_precision",
        label="Precision",
        description="The proportion of selected pairs that are edges.",
        better="higher",
    ),
    _define_count_measure(
        name="f1",
        entry_point=f"{_COUNTS}:compute_f1",
        label="F1",
        description="The harmonic mean of precision and sensitivity.",
        parameters=_UNDEFINED,
        params={"undefined": "zero"},
        better="higher",
    ),
    _define_count_measure(
        name="mcc",
        entry_point=f"{_COUNTS}:compute_mcc",
        label="MCC",
        description="The Matthews correlation between the selected graph and the true graph.",
        parameters=_UNDEFINED,
        params={"undefined": "zero"},
        better="higher",
    ),
    MeasureSpec(
        name="average_precision",
        entry_point=f"{_ESTIMATION}:compute_average_precision",
        label="Average precision",
        description="The mean precision at the true edges, down the ranking of the pairs.",
        better="higher",
    ),
    _define_unranked_measure(
        name="weight_correlation",
        entry_point=f"{_ESTIMATION}:compute_weight_correlation",
        label="Correlation of weights",
        description="The correlation of the estimated with the true partial correlations.",
        better="higher",
    ),
    _define_unranked_measure(
        name="weight_mse",
        entry_point=f"{_ESTIMATION}:compute_weight_mse",
        label="MSE of weights",
        description="The mean squared error of the estimated partial correlations.",
        better="lower",
    ),
    _define_unranked_measure(
        name="coverage",
        entry_point=f"{_ESTIMATION}:compute_coverage",
        label="Coverage",
        description="The proportion of 95% intervals that contain the true partial correlation.",
    ),
    _define_unranked_measure(
        name="seconds",
        entry_point="",
        label="Seconds",
        description="The wall-clock time of one fit.",
        better="lower",
    ),
    MeasureSpec(
        name="auc",
        entry_point="",
        label="AUC",
        description="The probability that an edge ranks above a non-edge, with ties as one half.",
        better="higher",
    ),
    _define_unranked_measure(
        name="level_auc",
        entry_point="",
        label="Level-by-level AUC",
        description="The area under the curve of the mean rates at each significance level.",
        better="higher",
    ),
)
