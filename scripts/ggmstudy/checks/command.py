"""Resolve the name on the command line to components, and choose the checks for each."""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from ggmstudy.checks.findings import CheckSettings, Finding, capture_errors
from ggmstudy.checks.methods import check_edge_test, check_procedure
from ggmstudy.checks.study_components import check_distribution, check_measure, check_model
from ggmstudy.components.distributions.specs import DistributionSpec
from ggmstudy.components.edge_tests.specs import EdgeTestSpec
from ggmstudy.components.measures.specs import MeasureSpec
from ggmstudy.components.models.specs import ModelSpec
from ggmstudy.components.procedures.specs import ProcedureSpec
from ggmstudy.components.registry import ComponentRegistry, split_procedure_name
from ggmstudy.components.spec import ComponentKind, ComponentSpec, Params
from ggmstudy.config.definitions import build_registry, define_entry_point
from ggmstudy.config.loader import load_config, parse_params, validate_section
from ggmstudy.config.lookup import is_entry_point
from ggmstudy.config.parameters import expand_procedure, require_values, with_params
from ggmstudy.config.schema import Config, DistributionConfig, ModelConfig
from ggmstudy.errors import StudyError, get_by_name, suggest_alternatives
from ggmstudy.formatting import format_variant_name
from ggmstudy.plugins.function_spec import FunctionSpec
from ggmstudy.plugins.loader import get_python_function
from ggmstudy.simulation.expansion import expand_distributions, expand_models

_KIND_BY_FIRST_PARAMETER = {
    "p": ComponentKind.MODEL,
    "concentration": ComponentKind.DISTRIBUTION,
    "fit": ComponentKind.MEASURE,
}
# Values for the required parameters of the built-ins, if no experiment supplies them.
_EXAMPLE_PARAMS = {"q": 0.2, "df": 5, "fraction": 0.05, "scale": 3}


@dataclass(frozen=True)
class ComponentCheck:
    """The checks of one component. Iterating over `findings` runs them."""

    title: str
    findings: Iterator[Finding]


def plan_checks(
    name: str,
    kind_name: str | None,
    param_options: list[str],
    config_files: list[Path],
    settings: CheckSettings,
) -> Iterator[ComponentCheck]:
    """Yield a check for each component called `name`, and for each variant of a sweep.

    Args:
        name: A registered name, "test+procedure", or file:function.
        kind_name: The value of `--kind`. By default, components of every kind match.
        param_options: The values of `--param`, as KEY=VALUE.
        config_files: The files that are read after config.yaml.
        settings: The size of the data, and the level.
    """
    kinds = list(ComponentKind)
    if kind_name is not None:
        kinds = [get_by_name(kind_name, {kind.value: kind for kind in kinds}, "kind of component")]
    params = parse_params(param_options)
    config = load_config(config_files)
    registry = build_registry(config)
    if is_entry_point(name):
        kind = kinds[0] if kind_name else _infer_kind(FunctionSpec(name))
        specs = [define_entry_point(kind, name)]
        registry.register_spec(specs[0])
    else:
        specs = _find_specs(name, kinds, registry)

    for spec in specs:
        for shown_params, findings in _plan_spec_checks(spec, params, config, registry, settings):
            title = f"{spec.kind.noun.capitalize()} {format_variant_name(name, shown_params)}"
            if any(
                builtin.kind is spec.kind and builtin.name == name for builtin in registry.shadowed
            ):
                title += " (the config's definition, which shadows the built-in)"
            yield ComponentCheck(title, chain(_describe_definition(spec), capture_errors(findings)))


def _describe_definition(spec: ComponentSpec) -> Iterator[Finding]:
    """Yield the description and the citation of a user's component, if it has them."""
    for topic, text in ("description", spec.description), ("citation", spec.citation):
        if spec.is_user_defined and text:
            yield Finding(topic, None, text)


def _find_specs(
    name: str, kinds: list[ComponentKind], registry: ComponentRegistry
) -> list[ComponentSpec]:
    candidates = [spec for kind in kinds for spec in registry.get_specs(kind).values()]
    if matches := [spec for spec in candidates if spec.name == name]:
        return matches
    test_name, _ = split_procedure_name(name)
    if test_name is not None:
        return [registry.get_procedure(name)]
    noun = kinds[0].noun if len(kinds) == 1 else "component"
    hint = suggest_alternatives(name, [spec.name for spec in candidates])
    raise StudyError(f"There is no {noun} {name!r}. {hint}")


def _infer_kind(function_spec: FunctionSpec) -> ComponentKind:
    """Infer the kind from the parameter names that the manual gives for each signature."""
    function = get_python_function(function_spec) if function_spec.is_file else None
    match list(inspect.signature(function).parameters) if function else []:
        case [_, _, "rng", *_]:
            return ComponentKind.DISTRIBUTION
        case [first_name, *_] if first_name in _KIND_BY_FIRST_PARAMETER:
            return _KIND_BY_FIRST_PARAMETER[first_name]
    return ComponentKind.PROCEDURE


def _plan_spec_checks(
    spec: ComponentSpec,
    params: Params,
    config: Config,
    registry: ComponentRegistry,
    settings: CheckSettings,
) -> Iterator[tuple[Params, Iterator[Finding]]]:
    """Yield the params to show in the title, and the findings, for each variant of `spec`."""
    match spec:
        case ProcedureSpec():
            sweep = {name: values for name, values in spec.sweep.items() if name not in params}
            for variant, point in expand_procedure(replace(with_params(spec, params), sweep=sweep)):
                require_values(variant, variant.params)
                yield params | point, check_procedure(variant, settings)
        case EdgeTestSpec():
            yield params, check_edge_test(with_params(spec, params), settings)
        case MeasureSpec():
            yield params, check_measure(with_params(spec, params), settings)
        case DistributionSpec():
            params = _get_default_params(spec, config) | params
            entry = validate_section(DistributionConfig, _build_experiment_entry(spec, params))
            (distribution,) = expand_distributions(entry, registry)
            yield params, check_distribution(distribution.spec.function, settings)
        case ModelSpec():
            params = _get_default_params(spec, config) | params
            keys = _build_experiment_entry(spec, params) | {
                "p": settings.p if spec.takes_p else None
            }
            (model,) = expand_models(
                validate_section(ModelConfig, keys), registry, master_seed=0, replicate_count=1
            )
            yield params, check_model(model.matrix_set)


def _build_experiment_entry(spec: ComponentSpec, params: Params) -> Params:
    """Return the config entry of a model or distribution. The lists keep list values unswept."""
    return {"kind": spec.name} | {name: [value] for name, value in params.items()}


def _get_default_params(spec: ComponentSpec, config: Config) -> Params:
    """Return the first params that an experiment gives to `spec`, with any required ones added."""
    params = {
        name: _EXAMPLE_PARAMS[name]
        for name, parameter in (spec.parameters or {}).items()
        if parameter.required and name in _EXAMPLE_PARAMS and name not in spec.params
    }
    for experiment in config.experiments:
        if isinstance(spec, ModelSpec):
            sweeps = [
                entry.params | ({"q": entry.q} if entry.q else {})
                for entry in experiment.model
                if spec.name in entry.kind
            ]
        else:
            sweeps = [entry.params for entry in experiment.distribution if entry.kind == spec.name]
        if sweeps:
            return params | {name: values[0] for name, values in sweeps[0].items()}
    return params
