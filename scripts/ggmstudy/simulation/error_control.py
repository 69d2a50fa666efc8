"""Decide whether each procedure controls its nominal error rate: the rows of promises.csv."""

from collections.abc import Iterator
from math import hypot, sqrt
from typing import NamedTuple

from scipy import special

from ggmstudy.simulation.aggregation import ScenarioSummary
from ggmstudy.simulation.experiment import Scenario
from ggmstudy.simulation.table_schemas import (
    CONTROLLED,
    EXCEEDED,
    INCONCLUSIVE,
    MAX_RATE_RATIO,
    ErrorControlRow,
)

EXCEEDED_Z = 3  # a rate is exceeded if its estimate is this many standard errors above α
# The upper limit of a 95% interval: its probability, its normal quantile, and its value times the
# number of replicates when no event occurred.
UPPER_PROBABILITY = 0.975
UPPER_Z = 1.96
UPPER_COUNT_WITHOUT_EVENTS = 3.69


class RateEstimate(NamedTuple):
    """An estimate of an error rate. Instances sort by their standard error."""

    se: float
    rate: float
    control_variate: str = ""


def classify_error_control(
    rate: float, se: float, replicate_count: float, alpha: float
) -> tuple[float, str]:
    """Return the rate's upper 95% confidence limit, and the verdict on whether it is at most α.

    Both remain valid if `se` is zero because no replicate had an error.
    """
    upper = rate + max(UPPER_Z * se, UPPER_COUNT_WITHOUT_EVENTS / replicate_count)
    if se > 0 and 0 < rate < 1:
        # The Clopper-Pearson limit, at the binomial sample size that has this standard error.
        size = rate * (1 - rate) / se**2
        upper = max(
            upper, special.betaincinv(rate * size + 1, (1 - rate) * size, UPPER_PROBABILITY)
        )
    nonzero_se = se or sqrt(alpha * (1 - alpha) / replicate_count)
    if rate - EXCEEDED_Z * nonzero_se > alpha:
        return upper, EXCEEDED
    return upper, CONTROLLED if upper <= MAX_RATE_RATIO * alpha else INCONCLUSIVE


def iter_error_control_rows(
    scenario: Scenario, summary: ScenarioSummary
) -> Iterator[ErrorControlRow]:
    """Yield a row for each level and each procedure that controls an error rate."""
    estimates = summary.estimates
    measure_index = [measure.name for measure in summary.measures].index("promised_error")
    for alpha_index, alpha in enumerate(scenario.alphas):
        counts = estimates.replicates[alpha_index, measure_index].tolist()
        best_estimates = _choose_estimates(
            scenario,
            summary.procedure_pairs,
            rates=estimates.estimate[alpha_index, measure_index].tolist(),
            errors=estimates.se[alpha_index, measure_index].tolist(),
            counts=counts,
        )
        for index, procedure in enumerate(scenario.procedures):
            if counts[index] == 0:
                continue
            best = best_estimates[index]
            upper, verdict = classify_error_control(best.rate, best.se, counts[index], alpha)
            yield ErrorControlRow(
                procedure=procedure.name,
                alpha=alpha,
                promise=procedure.error_rate_label,
                estimate=best.rate,
                se=best.se,
                upper=min(upper, 1),
                replicates=int(counts[index]),
                through=best.control_variate,
                verdict=verdict,
            )


def _choose_estimates(
    scenario: Scenario,
    procedure_pairs: list[tuple[int, int]],
    rates: list[float],
    errors: list[float],
    counts: list[float],
) -> list[RateEstimate]:
    """Return the most precise estimate of each procedure's error rate.

    A procedure with few replicates may use one with over twice as many as a control variate: its
    rate is then the other's rate plus their paired difference. The three lists have a value for
    each procedure, and then for each pair's difference.
    """
    procedures = scenario.procedures
    best = [RateEstimate(errors[index], rates[index]) for index in range(len(procedures))]
    for pair_index, (first, second) in enumerate(procedure_pairs, start=len(procedures)):
        if counts[first] < counts[second]:
            target, control, difference = first, second, rates[pair_index]
        else:
            target, control, difference = second, first, -rates[pair_index]
        has_same_rate = procedures[first].error_rate_label == procedures[second].error_rate_label
        if not has_same_rate or not 0 < 2 * counts[target] < counts[control]:
            continue
        min_difference_se = UPPER_COUNT_WITHOUT_EVENTS / UPPER_Z / counts[target]
        se = hypot(errors[control], max(errors[pair_index], min_difference_se))
        rate = rates[control] + difference
        if 0 <= rate <= 1 and se < errors[target]:
            best[target] = min(best[target], RateEstimate(se, rate, procedures[control].name))
    return best
