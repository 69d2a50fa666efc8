"""The specification that every component has, whether it is built in or defined in a config."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, ClassVar, Literal

from ggmstudy.plugins.function_spec import FunctionSpec

type Params = dict[str, Any]  # JSON values by parameter name


class ComponentKind(StrEnum):
    """The five kinds of component. The values are those of `ggmstudy check --kind`."""

    MODEL = "model"
    DISTRIBUTION = "distribution"
    EDGE_TEST = "test"
    PROCEDURE = "procedure"
    MEASURE = "measure"

    @property
    def noun(self) -> str:
        """The kind's name in a message."""
        return "edge test" if self is ComponentKind.EDGE_TEST else self.value

    @property
    def config_key(self) -> str:
        """The top-level config key that lists the user's components of this kind."""
        return f"{self.value}s"


class Capability(StrEnum):
    """A property that the engine may rely on. Declaring none is always safe.

    The values are those of the config key `capabilities`.
    """

    DETERMINISTIC = "deterministic"  # a model that draws nothing, and is called once
    CORRELATION_INPUT = "correlation_input"  # never reads the observations, `sample.data`
    VECTORIZED = "vectorized"  # fast enough to be given thousands of replicates in one call
    UNBIASED = "unbiased"  # in the sense of Kalyagin et al. (2017)
    IGNORES_SCORES = "ignores_scores"  # a measure that never reads `fit.scores`
    MISSING_VALUES = "missing_values"  # uses incomplete observations, which count toward `min_n`
    # An edge test that keeps its error rate under this violation of the Gaussian assumptions:
    HEAVY_TAILS = "heavy_tails"
    OUTLIERS = "outliers"
    SKEWNESS = "skewness"
    ORDINAL = "ordinal"
    AUTOCORRELATION = "autocorrelation"


# The capabilities that decide the batch size. A procedure has one only if its edge test has too.
BATCH_CAPABILITIES = frozenset({Capability.CORRELATION_INPUT, Capability.VECTORIZED})


@dataclass(frozen=True, kw_only=True)
class Parameter:
    """The type and range of one parameter. The field names are config keys."""

    type: Literal["integer", "number", "string"] = "number"
    minimum: float | None = None
    maximum: float | None = None
    exclusive_minimum: float | None = None
    exclusive_maximum: float | None = None
    choices: tuple[str, ...] = ()
    required: bool = False


@dataclass(frozen=True, order=True)
class MinSampleSize:
    """The smallest usable n, as `per_variable` × p + `offset`."""

    per_variable: int
    offset: int

    def evaluate_at(self, p: int) -> int:
        return self.per_variable * p + self.offset

    def __str__(self) -> str:
        if self.per_variable == 0:
            return str(self.offset)
        coefficient = "" if self.per_variable == 1 else self.per_variable
        return f"{coefficient}p + {self.offset}"


ANY_N = MinSampleSize(per_variable=0, offset=3)
N_ABOVE_P = MinSampleSize(per_variable=1, offset=1)


@dataclass(frozen=True, kw_only=True)
class ComponentSpec:
    """What the engine knows about a component without importing its code.

    Attributes:
        name: The name by which a config refers to it.
        entry_point: Its function, as "module:function", "file.py:function" or "file.R:function".
        label: Its name in tables and figures.
        description: Its definition in a sentence or two, for the report.
        citation: Its source in the literature.
        parameters: The type and range of each parameter. None means that they are not declared,
            and that any params are passed to the function unchecked.
        params: The values of the parameters, unless an experiment overrides them.
        capabilities: The properties that the engine may rely on.
        min_n: The smallest sample size that it accepts.
        is_user_defined: Whether it comes from a config or a command line.
    """

    kind: ClassVar[ComponentKind]
    allowed_capabilities: ClassVar[frozenset[Capability]] = frozenset()

    name: str
    entry_point: str
    label: str = ""
    description: str = ""
    citation: str = ""
    parameters: dict[str, Parameter] | None = field(default_factory=dict)
    params: Params = field(default_factory=dict)
    capabilities: frozenset[Capability] = frozenset()
    min_n: MinSampleSize = ANY_N
    is_user_defined: bool = False

    @property
    def function(self) -> FunctionSpec:
        """The entry point, bound to `params`."""
        return FunctionSpec(self.entry_point, self.params)

    def has_capability(self, capability: Capability) -> bool:
        return capability in self.capabilities

    def supports_parameter(self, name: str) -> bool:
        return self.parameters is None or name in self.parameters


def index_by_name[Spec: ComponentSpec](*specs: Spec) -> dict[str, Spec]:
    return {spec.name: spec for spec in specs}
