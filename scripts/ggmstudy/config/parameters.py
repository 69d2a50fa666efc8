"""Validate a component's params against its declared parameters, and expand sweeps."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from itertools import product
from math import prod
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter

from ggmstudy.components.procedures.specs import ProcedureSpec
from ggmstudy.components.spec import ComponentSpec, Parameter, Params
from ggmstudy.config.limits import MAX_SWEEP_POINTS
from ggmstudy.config.loader import validate_value
from ggmstudy.config.schema import Integer, Number
from ggmstudy.errors import StudyError, suggest_alternatives
from ggmstudy.formatting import format_variant_name

type Sweep = dict[str, list[Any]]


def validate_params(spec: ComponentSpec, params: Params) -> Params:
    """Return `params`, converted to their declared types and checked against their ranges.

    They are returned unchanged if `spec` does not declare its parameters.
    """
    if spec.parameters is None:
        return params
    require_parameter_names(spec, params, spec.parameters)
    return {
        name: validate_value(_create_adapter(spec.parameters[name]), name, value)
        for name, value in params.items()
    }


def validate_sweep(spec: ComponentSpec, sweep: Sweep) -> Sweep:
    return {
        name: [validate_params(spec, {name: value})[name] for value in values]
        for name, values in sweep.items()
    }


def require_parameter_names(
    spec: ComponentSpec, names: Iterable[str], valid_names: Iterable[str]
) -> None:
    """Raise a StudyError for the first of `names` that is not among `valid_names`."""
    valid_names = list(valid_names)
    for name in names:
        if name not in valid_names:
            hint = suggest_alternatives(name, valid_names) if valid_names else "It takes none."
            raise StudyError(f"The {spec.kind.noun} {spec.name} has no parameter {name!r}. {hint}")


def require_values(spec: ComponentSpec, names_with_values: Iterable[str]) -> None:
    """Raise a StudyError if a required parameter of `spec` is not among `names_with_values`."""
    names_with_values = set(names_with_values)
    for name, parameter in (spec.parameters or {}).items():
        if parameter.required and name not in names_with_values:
            raise StudyError(f"The {spec.kind.noun} {spec.name} requires `{name}`. Add it.")


def with_params[Spec: ComponentSpec](spec: Spec, params: Params) -> Spec:
    """Return `spec` with the validated `params` in place of its values for those parameters."""
    return replace(spec, params=spec.params | validate_params(spec, params))


def expand_sweep(sweep: Sweep) -> list[Params]:
    """Return every combination of the values. An empty sweep has one, with no params."""
    point_count = prod(len(values) for values in sweep.values())
    if point_count > MAX_SWEEP_POINTS:
        raise StudyError(
            f"The sweep has {point_count:,} combinations, but the limit is {MAX_SWEEP_POINTS:,}."
        )
    return [dict(zip(sweep, values, strict=True)) for values in product(*sweep.values())]


def expand_procedure(procedure: ProcedureSpec) -> list[tuple[ProcedureSpec, Params]]:
    """Return a variant of `procedure` for each point of its sweep, with that point."""
    variants = []
    for point in expand_sweep(procedure.sweep):
        variant = replace(
            procedure,
            name=format_variant_name(procedure.name, point),
            label=format_variant_name(procedure.label, point),
            params=procedure.params | point,
            sweep={},
        )
        variants.append((variant, point))
    return variants


@cache
def _create_adapter(parameter: Parameter) -> TypeAdapter[Any]:
    if parameter.choices:
        # The config's schema has converted any numbers among the choices to strings.
        choice_type: Any = Annotated[Literal[*parameter.choices], BeforeValidator(str)]
        return TypeAdapter(choice_type)
    if parameter.type == "string":
        return TypeAdapter(str, config=ConfigDict(coerce_numbers_to_str=True))
    number_type = Integer if parameter.type == "integer" else Number
    bounds = Field(
        ge=parameter.minimum,
        le=parameter.maximum,
        gt=parameter.exclusive_minimum,
        lt=parameter.exclusive_maximum,
    )
    bounded_type: Any = Annotated[number_type, bounds]
    return TypeAdapter(bounded_type)
