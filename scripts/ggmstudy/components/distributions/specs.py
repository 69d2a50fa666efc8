"""The specification of a distribution, and the built-in distributions."""

from dataclasses import dataclass, replace
from enum import IntEnum, auto

from ggmstudy.components.spec import ComponentKind, ComponentSpec, Parameter, index_by_name
from ggmstudy.errors import StudyError


class Stage(IntEnum):
    """What a distribution changes. A composition applies its distributions in this order."""

    SOURCE = auto()
    SCALE = auto()
    DEPENDENCE = auto()
    MEANS = auto()
    MARGINALS = auto()
    MISSINGNESS = auto()


@dataclass(frozen=True, kw_only=True)
class DistributionSpec(ComponentSpec):
    """A generator of observations from a true concentration matrix.

    Attributes:
        is_gaussian: Whether the exact distribution of the t test applies. The function then has
            the attributes `scatter` and `rows`, which `interface.py` describes.
        stage: Its position in a composition.
    """

    kind = ComponentKind.DISTRIBUTION

    is_gaussian: bool = False
    stage: Stage = Stage.SOURCE


_PACKAGE = "ggmstudy.components.distributions"
_DF = Parameter(minimum=1)
_FRACTION = Parameter(minimum=0, maximum=1)
_OPEN_FRACTION = Parameter(exclusive_minimum=0, exclusive_maximum=1)
_FREQUENCY = Parameter(exclusive_minimum=0, exclusive_maximum=0.5)
_AMPLITUDE = Parameter(minimum=0, maximum=1000)
_LEVELS = Parameter(type="integer", minimum=2, maximum=1000)
_SKEW = Parameter(minimum=0.01, maximum=10)

# The order of `parameters` is the order of the values in a label such as "skewed_t(5, 0.5)".
# Seeds hash the defaults as JSON, in which 5.0 differs from 5.
BUILTIN_DISTRIBUTIONS = index_by_name(
    DistributionSpec(
        name="gaussian",
        entry_point=f"{_PACKAGE}.elliptical:draw_gaussian",
        description="Independent multivariate normal observations.",
        is_gaussian=True,
    ),
    DistributionSpec(
        name="t",
        stage=Stage.SCALE,
        entry_point=f"{_PACKAGE}.elliptical:draw_t",
        description="Multivariate t observations with `df` degrees of freedom.",
        parameters={"df": replace(_DF, required=True)},
    ),
    DistributionSpec(
        name="contaminated",
        stage=Stage.SCALE,
        entry_point=f"{_PACKAGE}.elliptical:draw_contaminated",
        description="Gaussian observations, a `fraction` of which are multiplied by `scale`.",
        parameters={
            "fraction": replace(_FRACTION, required=True),
            "scale": Parameter(exclusive_minimum=0, maximum=1000, required=True),
        },
    ),
    DistributionSpec(
        name="skewed",
        stage=Stage.MARGINALS,
        entry_point=f"{_PACKAGE}.marginals:draw_skewed",
        description="Lognormal marginals: exp(`skew` × z) of standardised Gaussian variables z.",
        parameters={"skew": _SKEW},
        params={"skew": 1.0},
    ),
    DistributionSpec(
        name="skewed_t",
        stage=Stage.MARGINALS,
        entry_point=f"{_PACKAGE}.marginals:draw_skewed_t",
        description="exp(`skew` × z) of multivariate t variables z.",
        parameters={"df": _DF, "skew": _SKEW},
        params={"df": 5.0, "skew": 0.5},
    ),
    DistributionSpec(
        name="ordinal",
        stage=Stage.MARGINALS,
        entry_point=f"{_PACKAGE}.marginals:draw_ordinal",
        description="A latent normal, thresholded into `levels` categories centred on `shift`.",
        parameters={
            "levels": _LEVELS,
            "shift": Parameter(minimum=-3, maximum=3),
        },
        params={"levels": 5, "shift": 0.0},
    ),
    DistributionSpec(
        name="zero_inflated",
        stage=Stage.MARGINALS,
        entry_point=f"{_PACKAGE}.marginals:draw_zero_inflated",
        description="Lognormal marginals whose lowest `fraction` is set to zero.",
        parameters={"fraction": _FRACTION},
        params={"fraction": 0.5},
    ),
    DistributionSpec(
        name="skewed_errors",
        entry_point=f"{_PACKAGE}.linear:draw_skewed_errors",
        description="A recursive linear model whose gamma errors have the skewness `skew`.",
        parameters={"skew": _SKEW},
        params={"skew": 2.0},
    ),
    DistributionSpec(
        name="binary_cause",
        entry_point=f"{_PACKAGE}.linear:draw_binary_cause",
        description="The variable of highest degree is binary. Given it, the rest are Gaussian.",
        parameters={"fraction": _FRACTION},
        params={"fraction": 0.5},
    ),
    DistributionSpec(
        name="serial",
        stage=Stage.DEPENDENCE,
        entry_point=f"{_PACKAGE}.sampling_designs:draw_serial",
        description="A stationary Gaussian AR(1) series with the autocorrelation `persistence`.",
        parameters={"persistence": Parameter(exclusive_minimum=-1, exclusive_maximum=1)},
        params={"persistence": 0.5},
    ),
    DistributionSpec(
        name="grouped",
        stage=Stage.DEPENDENCE,
        entry_point=f"{_PACKAGE}.sampling_designs:draw_grouped",
        description="Groups of `rows` observations, with the intraclass correlation `fraction`.",
        parameters={
            "rows": Parameter(type="integer", minimum=1, maximum=10_000),
            "fraction": _FRACTION,
        },
        params={"rows": 5, "fraction": 0.5},
    ),
    DistributionSpec(
        name="missing",
        stage=Stage.MISSINGNESS,
        entry_point=f"{_PACKAGE}.sampling_designs:draw_missing",
        description="Gaussian observations with a `fraction` of the values missing at random.",
        parameters={"fraction": _FRACTION, "dependence": Parameter(minimum=-1, maximum=1)},
        params={"fraction": 0.05, "dependence": 0.0},
    ),
    DistributionSpec(
        name="trend",
        stage=Stage.MEANS,
        entry_point=f"{_PACKAGE}.time_order:draw_trend",
        description="Each mean rises or falls linearly, between ±`amplitude` standard deviations.",
        parameters={"amplitude": _AMPLITUDE},
        params={"amplitude": 0.5},
    ),
    DistributionSpec(
        name="cycle",
        stage=Stage.MEANS,
        entry_point=f"{_PACKAGE}.time_order:draw_cycle",
        description="Each mean follows a sinusoid with its own phase.",
        parameters={"period": Parameter(minimum=2), "amplitude": _AMPLITUDE},
        params={"period": 7.0, "amplitude": 0.5},
    ),
    DistributionSpec(
        name="batches",
        stage=Stage.MEANS,
        entry_point=f"{_PACKAGE}.time_order:draw_batches",
        description="`count` consecutive batches, whose means have the standard deviation `scale`.",
        parameters={
            "count": Parameter(type="integer", minimum=1, maximum=10_000),
            "scale": _AMPLITUDE,
        },
        params={"count": 4, "scale": 0.5},
    ),
    DistributionSpec(
        name="drift",
        stage=Stage.MEANS,
        entry_point=f"{_PACKAGE}.time_order:draw_drift",
        description="Each mean follows its own random walk, with the standard deviation `scale`.",
        parameters={"scale": _AMPLITUDE},
        params={"scale": 0.5},
    ),
    DistributionSpec(
        name="band_pass",
        stage=Stage.DEPENDENCE,
        entry_point=f"{_PACKAGE}.sampling_designs:draw_band_pass",
        description="A series that is filtered to the frequencies from `low` to `high`.",
        parameters={
            "low": _FREQUENCY,
            "high": _FREQUENCY,
            "order": Parameter(type="integer", minimum=0, maximum=10),
        },
        params={"low": 0.02, "high": 0.2, "order": 2},
    ),
    DistributionSpec(
        name="floor",
        stage=Stage.MARGINALS,
        entry_point=f"{_PACKAGE}.marginals:draw_floor",
        description="Ordinal items with a `fraction` of the answers in the lowest category.",
        parameters={"fraction": _OPEN_FRACTION, "levels": _LEVELS},
        params={"fraction": 0.65, "levels": 4},
    ),
    DistributionSpec(
        name="binary",
        stage=Stage.MARGINALS,
        entry_point=f"{_PACKAGE}.marginals:draw_binary",
        description="A latent normal, thresholded so that a `fraction` of the values are 1.",
        parameters={"fraction": _OPEN_FRACTION},
        params={"fraction": 0.5},
    ),
    DistributionSpec(
        name="nested",
        stage=Stage.MARGINALS,
        entry_point=f"{_PACKAGE}.marginals:draw_nested",
        description="One edge joins an amount, of which a `fraction` is zero, to its indicator.",
        parameters={"fraction": _OPEN_FRACTION},
        params={"fraction": 0.6},
    ),
    DistributionSpec(
        name="straight_lining",
        stage=Stage.MARGINALS,
        entry_point=f"{_PACKAGE}.marginals:draw_straight_lining",
        description="Ordinal items, to all of which a `fraction` of respondents give one answer.",
        parameters={"fraction": _FRACTION, "levels": _LEVELS},
        params={"fraction": 0.05, "levels": 5},
    ),
)


def compose_distributions(specs: list[DistributionSpec]) -> DistributionSpec:
    """Return the distribution that applies all of `specs`, which have their params, by stage.

    Raises:
        StudyError: One is not built in, or two of them cannot be combined.
    """
    for spec in specs:
        if spec.is_user_defined:
            raise StudyError(
                f"`plus` combines only built-in distributions, but {spec.name} is defined in the "
                "config. Apply the other transformations in its function."
            )
    for stage in (Stage.SOURCE, Stage.MARGINALS):
        names = [spec.name for spec in specs if spec.stage is stage]
        if len(names) > 1:
            raise StudyError(
                f"The distributions {names[0]} and {names[1]} both define the "
                f"{stage.name.lower()}, so `plus` cannot combine them. Remove one."
            )
    ordered = sorted(specs, key=lambda spec: (spec.stage, spec.name))
    return DistributionSpec(
        name="composition",
        entry_point=f"{_PACKAGE}.composition:draw_composition",
        description=" ".join(spec.description for spec in ordered),
        parameters=None,
        params={"stages": [{"kind": spec.name, "params": spec.params} for spec in ordered]},
    )
