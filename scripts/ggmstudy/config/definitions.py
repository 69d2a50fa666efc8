"""Turn the components that a config defines into specifications, and register them."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from ggmstudy.components.distributions.specs import DistributionSpec
from ggmstudy.components.edge_tests.specs import EdgeTestSpec
from ggmstudy.components.measures.specs import MeasureSpec
from ggmstudy.components.models.specs import ModelSpec
from ggmstudy.components.procedures.specs import ERROR_RATE_PARAMETERS, ProcedureSpec
from ggmstudy.components.registry import ComponentRegistry
from ggmstudy.components.spec import (
    ANY_N,
    Capability,
    ComponentKind,
    ComponentSpec,
    MinSampleSize,
    Parameter,
)
from ggmstudy.config.loader import validate_section, with_key_context
from ggmstudy.config.parameters import (
    expand_procedure,
    require_parameter_names,
    require_values,
    validate_params,
    validate_sweep,
)
from ggmstudy.config.schema import (
    MIN_N_PATTERN,
    ComponentDefinition,
    Config,
    FunctionDefinition,
    MeasureDefinition,
    ProcedureDefinition,
)
from ggmstudy.errors import StudyError, get_by_name

SPEC_CLASSES: dict[ComponentKind, type[ComponentSpec]] = {
    ComponentKind.MODEL: ModelSpec,
    ComponentKind.DISTRIBUTION: DistributionSpec,
    ComponentKind.EDGE_TEST: EdgeTestSpec,
    ComponentKind.PROCEDURE: ProcedureSpec,
    ComponentKind.MEASURE: MeasureSpec,
}
R_KINDS = (ComponentKind.EDGE_TEST, ComponentKind.PROCEDURE)
# In an experiment, these keys stand beside the params but are not params themselves.
RESERVED_PARAMETER_NAMES = {
    ComponentKind.MODEL: ("kind", "name", "p", "matrices"),
    ComponentKind.DISTRIBUTION: ("kind", "name"),
}


def build_registry(config: Config) -> ComponentRegistry:
    """Return the built-in components, and those of `config`, which shadow built-ins by name."""
    registry = ComponentRegistry()
    for kind in ComponentKind:  # edge tests come before the procedures that refer to them
        for definition in getattr(config, kind.config_key):
            with with_key_context(f"{kind.config_key}[{definition.name}]"):
                for spec in _define_specs(kind, definition, registry):
                    registry.register_spec(spec)
    return registry


def define_entry_point(kind: ComponentKind, entry_point: str) -> Any:
    """Return the specification of a function that a command line names as file:function."""
    definition = validate_section(FunctionDefinition, {"name": kind.value, "use": entry_point})
    spec = _define_function(SPEC_CLASSES[kind], definition, entry_point)
    return replace(spec, name=entry_point, label=entry_point)


def _define_specs(
    kind: ComponentKind,
    definition: FunctionDefinition | ProcedureDefinition,
    registry: ComponentRegistry,
) -> list[ComponentSpec]:
    """Return the specification of `definition`, and of each variant if it is a sweep."""
    if isinstance(definition, ProcedureDefinition):
        procedure = _define_procedure(definition, registry)
        return [procedure, *(variant for variant, _ in expand_procedure(procedure))]
    spec = _define_function(SPEC_CLASSES[kind], definition, definition.use)
    if isinstance(spec, MeasureSpec) and isinstance(definition, MeasureDefinition):
        spec = replace(spec, better=definition.better, from_counts=definition.from_counts)
    if kind in (ComponentKind.EDGE_TEST, ComponentKind.MEASURE):  # no experiment adds params
        require_values(spec, spec.params)
    return [spec]


def _define_function[Spec: ComponentSpec](
    spec_class: type[Spec], definition: ComponentDefinition, entry_point: str
) -> Spec:
    parameters = None
    if definition.parameters is not None:
        for name in RESERVED_PARAMETER_NAMES.get(spec_class.kind, ()):
            if name in definition.parameters:
                raise StudyError(
                    f"`{name}` is a key of an experiment's `{spec_class.kind}`, so it cannot be "
                    "one of the `parameters`. Rename the parameter."
                )
        parameters = {
            name: Parameter(**parameter.model_dump())
            for name, parameter in definition.parameters.items()
        }
    spec = spec_class(
        name=definition.name,
        entry_point=entry_point,
        label=definition.label or definition.name,
        description=definition.description or "",
        citation=definition.citation or "",
        parameters=parameters,
        capabilities=_parse_capabilities(definition.capabilities or [], spec_class),
        min_n=_parse_min_n(definition.min_n) if definition.min_n else ANY_N,
        is_user_defined=True,
    )
    if spec.function.is_r and spec.kind not in R_KINDS:
        raise StudyError(
            f"Only a procedure or an edge test can be in R. Write this {spec.kind.noun} in Python."
        )
    return replace(spec, params=validate_params(spec, definition.params))


def _define_procedure(
    definition: ProcedureDefinition, registry: ComponentRegistry
) -> ProcedureSpec:
    if definition.use:
        base = _define_function(ProcedureSpec, definition, definition.use)
    else:
        base = registry.get_procedure(definition.adjust or "")
        valid_names = base.params | base.sweep | (base.parameters or {})
        require_parameter_names(base, [*definition.params, *definition.sweep], valid_names)
    params = validate_params(base, definition.params)
    inherited_sweep = {name: values for name, values in base.sweep.items() if name not in params}
    if definition.test:
        base = base.with_edge_test(registry.get_edge_test(definition.test))
    procedure = replace(
        base,
        name=definition.name,
        label=definition.label or definition.name,
        description=definition.description or base.description,
        citation=definition.citation or base.citation,
        params=base.params | params,
        min_n=_parse_min_n(definition.min_n) if definition.min_n else base.min_n,
        is_user_defined=True,
        controls=definition.controls or base.controls,
        timeout=definition.timeout or base.timeout,
        on_error=definition.on_error or base.on_error,
        stores_fits=base.stores_fits if definition.store_fits is None else definition.store_fits,
        sweep=inherited_sweep | validate_sweep(base, definition.sweep),
    )
    if procedure.timeout or procedure.on_error == "record":
        if definition.store_fits is False:
            raise StudyError(
                "`timeout` and `on_error: record` require stored fits. Remove `store_fits: false`."
            )
        procedure = replace(procedure, stores_fits=True)
    rate_parameter = ERROR_RATE_PARAMETERS.get(procedure.controls)
    if rate_parameter and rate_parameter not in procedure.params | procedure.sweep:
        raise StudyError(
            f"`controls: {procedure.controls}` requires `{rate_parameter}` in `params`. Add it."
        )
    return procedure


def _parse_capabilities(
    names: Collection[str], spec_class: type[ComponentSpec]
) -> frozenset[Capability]:
    allowed = {
        capability.value: capability for capability in sorted(spec_class.allowed_capabilities)
    }
    if names and not allowed:
        raise StudyError(f"A {spec_class.kind.noun} has no `capabilities`. Remove the key.")
    noun = f"{spec_class.kind.noun} capability"
    return frozenset(get_by_name(name, allowed, noun) for name in names)


def _parse_min_n(value: int | str) -> MinSampleSize:
    if match := MIN_N_PATTERN.fullmatch(str(value)):
        return MinSampleSize(int(match["per_variable"] or 1), int(match["offset"] or 0))
    return MinSampleSize(per_variable=0, offset=int(value))
