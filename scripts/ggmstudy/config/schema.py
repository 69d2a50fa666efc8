"""The schema of config.yaml. The field names are its keys, which `docs/configure.md` explains."""

import re
from collections import Counter
from math import inf
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    model_validator,
)

from ggmstudy.components.measures.specs import Direction
from ggmstudy.components.procedures.specs import ErrorPolicy, ErrorRate
from ggmstudy.components.spec import ComponentKind
from ggmstudy.config import limits
from ggmstudy.errors import suggest_alternatives

PERCENTAGE_PATTERN = re.compile(r"\d+(\.\d+)? ?%")
MIN_N_PATTERN = re.compile(r"(?P<per_variable>\d*) ?p(?: ?\+ ?(?P<offset>\d+))?")


def _wrap_in_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _wrap_optional_in_list(value: Any) -> list[Any]:
    return _wrap_in_list(value or [])


def _require_unique(values: list[Any]) -> list[Any]:
    seen = set()
    for value in values:
        if repr(value) in seen:
            raise ValueError(f"{value} is listed twice. Remove one.")
        seen.add(repr(value))
    return values


def _reject_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("A number is required here, not true or false.")
    return value


def _is_integer_between(value: Any, minimum: int, maximum: int) -> bool:
    return type(value) in (int, float) and minimum <= value <= maximum and value == int(value)


def _validate_name(value: str) -> str:
    if not re.fullmatch(r"\w[^\n\r\t]{0,79}", value):
        raise ValueError(
            "A name must start with a letter or digit, and have at most 80 characters."
        )
    return value


def _validate_entry_point(value: str) -> str:
    if not re.fullmatch(r"(.+\.py|\w+(\.\w+)*):\w+|.+\.[Rr]:[\w.]+", value):
        raise ValueError(
            'Write the function as "file.py:function", "file.R:function" or '
            f'"package.module:function", not {value!r}.'
        )
    return value


def _validate_matrix_count(value: Any) -> int | str:
    if value == "each":
        return value
    if _is_integer_between(value, 1, limits.MAX_MATRICES):
        return int(value)
    raise ValueError(f"The value must be an integer from 1 to {limits.MAX_MATRICES:,}, or `each`.")


def _validate_replicate_count(value: Any) -> int | str:
    if isinstance(value, str) and PERCENTAGE_PATTERN.fullmatch(value):
        return value
    if _is_integer_between(value, 2, limits.MAX_REPLICATES):
        return int(value)
    raise ValueError(
        f"The value must be an integer from 2 to {limits.MAX_REPLICATES:,}, or a percentage such "
        "as 20%."
    )


def _validate_target(value: Any) -> float | str:
    if isinstance(value, str) and PERCENTAGE_PATTERN.fullmatch(value):
        if parse_percentage(value) > 0:
            return value
    elif type(value) in (int, float) and 0 < value < inf:
        return float(value)
    raise ValueError("The value must be a positive number, or a percentage of α such as 5%.")


def parse_percentage(text: str) -> float:
    """Return the fraction that text such as "2.5%" denotes."""
    return float(text.rstrip("%")) / 100


def _validate_min_n(value: Any) -> int | str:
    if isinstance(value, str) and MIN_N_PATTERN.fullmatch(value):
        return value
    if _is_integer_between(value, 1, limits.MAX_N):
        return int(value)
    raise ValueError("The value must be a positive integer, or an expression such as 2p + 4.")


# A non-empty list without duplicates. A single value stands for a list of one.
type OneOrMore[T] = Annotated[
    list[T], BeforeValidator(_wrap_in_list), AfterValidator(_require_unique), Field(min_length=1)
]
type ZeroOrMore[T] = Annotated[list[T], BeforeValidator(_wrap_optional_in_list)]
type Name = Annotated[str, AfterValidator(_validate_name)]
type EntryPoint = Annotated[str, AfterValidator(_validate_entry_point)]
type ReplicateCount = Annotated[int | str, BeforeValidator(_validate_replicate_count)]
# These two are plain aliases, so that pydantic can merge further constraints into them.
Integer = Annotated[int, BeforeValidator(_reject_boolean)]
Number = Annotated[float, BeforeValidator(_reject_boolean), Field(allow_inf_nan=False)]
type Alphas = Annotated[
    OneOrMore[Annotated[Number, Field(gt=0, lt=1)]], Field(max_length=limits.MAX_ALPHAS)
]


class Section(BaseModel):
    """A mapping in the config. An unknown key is an error that suggests the closest valid key."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, value: Any) -> Any:
        if isinstance(value, str) and "kind" in cls.model_fields:
            return {"kind": value}
        if isinstance(value, dict) and cls.model_config["extra"] == "forbid":
            for key in value:
                if key not in cls.model_fields:
                    hint = suggest_alternatives(str(key), cls.model_fields)
                    raise ValueError(f"Unknown key {key!r}. {hint}")
        return value


class ComponentReference(Section):
    """A model or a distribution in an experiment. Further keys are params; a list is a sweep."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, OneOrMore[JsonValue]] = Field(init=False)
    name: Name | None = None

    @property
    def params(self) -> dict[str, list[Any]]:
        return {key: values for key, values in self.__pydantic_extra__.items() if values != [None]}


class ModelConfig(ComponentReference):
    kind: OneOrMore[str]
    p: OneOrMore[Annotated[Integer, Field(ge=2, le=limits.MAX_P)]] | None = None
    q: OneOrMore[Annotated[Number, Field(ge=0, le=1)]] | None = None
    matrices: Annotated[int | str, BeforeValidator(_validate_matrix_count)] | None = None


class DistributionConfig(ComponentReference):
    kind: str
    plus: ZeroOrMore[DistributionConfig] = []


class LossConfig(Section):
    """The losses of a false edge, `a`, and of a missed edge, `b`.

    Each is a number, a list that is recycled over the pairs, or the path of a p × p matrix.
    """

    a: Number | list[Number] | str
    b: Number | list[Number] | str


class ParameterConfig(Section):
    """The type and range of a parameter, as in `components.spec.Parameter`."""

    type: Literal["integer", "number", "string"] = "number"
    minimum: Number | None = None
    maximum: Number | None = None
    exclusive_minimum: Number | None = None
    exclusive_maximum: Number | None = None
    choices: tuple[str, ...] = ()
    required: bool = False

    @model_validator(mode="after")
    def _check_constraints(self) -> Self:
        bounds = self.minimum, self.maximum, self.exclusive_minimum, self.exclusive_maximum
        if self.type == "string" and any(bound is not None for bound in bounds):
            raise ValueError(
                "A parameter of `type: string` takes `choices`, but no numeric bounds."
            )
        if self.type != "string" and self.choices:
            raise ValueError("`choices` requires `type: string`. Add it.")
        return self


class ComponentDefinition(Section):
    """The keys that define a user's component of any kind, as in `ComponentSpec`."""

    name: Name
    params: dict[str, JsonValue] = {}
    parameters: dict[str, ParameterConfig] | None = None
    capabilities: ZeroOrMore[str] | None = None
    min_n: Annotated[int | str, BeforeValidator(_validate_min_n)] | None = None
    label: str | None = None
    description: str | None = None
    citation: str | None = None


class FunctionDefinition(ComponentDefinition):
    use: EntryPoint


class MeasureDefinition(FunctionDefinition):
    better: Direction | None = None
    from_counts: bool = False


class ProcedureDefinition(ComponentDefinition):
    use: EntryPoint | None = None
    adjust: str | None = None
    test: str | None = None
    sweep: dict[str, OneOrMore[JsonValue]] = {}
    timeout: Annotated[Number, Field(gt=0, le=limits.MAX_TIMEOUT_SECONDS)] | None = None
    on_error: ErrorPolicy | None = None
    store_fits: bool | None = None
    controls: ErrorRate | None = None

    @model_validator(mode="after")
    def _check_exclusive_keys(self) -> Self:
        if (self.use is None) == (self.adjust is None):
            raise ValueError(
                "Set either `use` (your own function) or `adjust` (an existing procedure to vary)."
            )
        if self.adjust and (self.parameters is not None or self.capabilities is not None):
            raise ValueError(
                "With `adjust`, `parameters` and `capabilities` are inherited. Remove them."
            )
        if duplicates := self.params.keys() & self.sweep.keys():
            raise ValueError(f"`{min(duplicates)}` is in both `params` and `sweep`. Remove one.")
        return self


class PublishedConfig(Section):
    """Values quoted from a paper.

    Each of `values` identifies a setting, and has a mean or [mean, standard error] for any measure.
    """

    citation: str
    values: OneOrMore[dict[str, JsonValue]]


class ExperimentConfig(Section):
    name: Name
    title: str | None = None
    about: str | None = None
    chapter: Name | None = None
    model: OneOrMore[ModelConfig]
    n: OneOrMore[Annotated[Integer, Field(ge=3, le=limits.MAX_N)]]
    distribution: OneOrMore[DistributionConfig] = [DistributionConfig(kind="gaussian")]
    procedures: OneOrMore[str]
    sweep: dict[str, OneOrMore[JsonValue]] = {}
    measures: OneOrMore[str] | None = None
    highlight: str | None = None
    published: PublishedConfig | None = None
    alpha: Alphas | None = None
    losses: LossConfig | None = None
    replicates: ReplicateCount = "100%"
    replicates_for: dict[str, ReplicateCount] = {}
    target_se: dict[str, Annotated[float | str, BeforeValidator(_validate_target)]] = {}
    max_replicates: ReplicateCount | None = None
    undefined: Literal["zero", "omit"] = "zero"
    curves: bool = False
    edges: bool = False
    timing: bool = False
    guide: bool = False

    @model_validator(mode="after")
    def _check_exclusive_keys(self) -> Self:
        if self.alpha and self.losses:
            raise ValueError("`losses` sets the level to b / (a + b), so remove `alpha`.")
        if self.max_replicates and not self.target_se:
            raise ValueError("`max_replicates` limits `target_se`. Add that, or remove this key.")
        return self


class Config(Section):
    seed: Annotated[Integer, Field(ge=0)] = 2017
    alpha: Alphas = [0.1]
    replicates: Annotated[Integer, Field(ge=2, le=limits.MAX_REPLICATES)] = 10_000
    replicates_per_job: Annotated[Integer, Field(ge=1, le=limits.MAX_REPLICATES_PER_JOB)] = 100_000
    max_fit_gigabytes: Annotated[Number, Field(gt=0)] = 20
    retry_timeouts: bool = False
    only: OneOrMore[str] | None = None
    models: ZeroOrMore[FunctionDefinition] = []
    distributions: ZeroOrMore[FunctionDefinition] = []
    tests: ZeroOrMore[FunctionDefinition] = []
    procedures: ZeroOrMore[ProcedureDefinition] = []
    measures: ZeroOrMore[MeasureDefinition] = []
    experiments: OneOrMore[ExperimentConfig]

    @model_validator(mode="after")
    def _check_unique_names(self) -> Self:
        for key in [*(kind.config_key for kind in ComponentKind), "experiments"]:
            for name, count in Counter(entry.name for entry in getattr(self, key)).items():
                if count > 1:
                    raise ValueError(f"{key}: Two entries are named {name!r}. Rename one.")
        return self
