"""Expand an experiment's `model` and `distribution` entries into every combination they list."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from math import ceil

import numpy as np

from ggmstudy.components.distributions.specs import compose_distributions
from ggmstudy.components.models.interface import (
    MatrixSet,
    compute_edge_count,
    compute_matrix_checksum,
    load_fixed_matrices,
)
from ggmstudy.components.models.matrix_files import list_matrix_files
from ggmstudy.components.models.specs import ModelSpec
from ggmstudy.components.registry import ComponentRegistry
from ggmstudy.components.spec import Capability, ComponentSpec, Params
from ggmstudy.config.limits import MAX_ARRAY_SIZE, MAX_MATRICES, MAX_P
from ggmstudy.config.parameters import (
    expand_sweep,
    require_parameter_names,
    require_values,
    validate_params,
)
from ggmstudy.config.schema import ComponentReference, DistributionConfig, ModelConfig
from ggmstudy.errors import StudyError, get_by_name
from ggmstudy.formatting import format_value, format_variant_name
from ggmstudy.plugins.function_spec import FunctionSpec
from ggmstudy.plugins.loader import describe_exception, require_deterministic
from ggmstudy.simulation.experiment import Distribution, Model, Variant
from ggmstudy.simulation.seeds import derive_fixed_model_seed, derive_random_model_seed
from ggmstudy.simulation.shard import SEGMENT_SIZE
from ggmstudy.stats.pairs import to_pairs

DEFAULT_MATRIX_COUNT = 20


def expand_models(
    config: ModelConfig, registry: ComponentRegistry, master_seed: int, replicate_count: int
) -> Iterator[Model]:
    """Yield a model for each kind, point of the sweep, p and q."""
    for kind in config.kind:
        spec = get_by_name(kind, registry.models, "model")
        _validate_model_keys(config, spec)
        for params, variant in _expand_params(config, spec):
            for p in config.p or [0]:  # a model without `p` has a fixed size
                densities = spec.resolve_densities(p, config.q) or []
                for density_params in [validate_params(spec, {"q": q}) for q in densities] or [{}]:
                    bound_spec = replace(spec, params=params | density_params)
                    require_values(bound_spec, bound_spec.params)
                    if spec.has_capability(Capability.DETERMINISTIC):
                        yield _plan_fixed_model(bound_spec, p, variant, master_seed)
                    else:
                        yield _plan_random_model(
                            config, bound_spec, p, replicate_count, variant, master_seed
                        )


def expand_distributions(
    config: DistributionConfig, registry: ComponentRegistry
) -> Iterator[Distribution]:
    """Yield a distribution for each point of the sweep."""
    if config.plus:
        yield from _expand_composition(config, registry)
        return
    spec = get_by_name(config.kind, registry.distributions, "distribution")
    for params, variant in _expand_params(config, spec):
        require_values(spec, params)
        if config.name:
            label = format_variant_name(config.name, variant.point)
        elif spec.is_user_defined or not params:
            label = format_variant_name(
                variant.family, {name: params[name] for name in config.params}
            )
        else:  # the manual gives the order of a built-in's parameters
            values = (format_value(params[name]) for name in spec.parameters or {})
            label = f"{spec.name}({', '.join(values)})"
        yield Distribution(spec=replace(spec, params=params), label=label, variant=variant)


def _expand_composition(
    config: DistributionConfig, registry: ComponentRegistry
) -> Iterator[Distribution]:
    """Yield a composition for each combination of the sweeps of `config` and `config.plus`."""
    if any(entry.plus for entry in config.plus):
        raise StudyError("An entry of `plus` has a `plus` of its own. Put them all in one list.")
    entries = [config.model_copy(update={"plus": [], "name": None}), *config.plus]
    for stages in product(*(expand_distributions(entry, registry) for entry in entries)):
        point = {
            f"{stage.spec.name}.{name}": value
            for stage in stages
            for name, value in stage.variant.point.items()
        }
        label = " + ".join(stage.label for stage in stages)
        family = config.name or " + ".join(stage.variant.family for stage in stages)
        yield Distribution(
            spec=compose_distributions([stage.spec for stage in stages]),
            label=format_variant_name(config.name, point) if config.name else label,
            variant=Variant(family, point),
        )


def _expand_params(
    config: ComponentReference, spec: ComponentSpec
) -> Iterator[tuple[Params, Variant]]:
    """Yield all params at each point of the sweep, with the variant that names that point."""
    if spec.parameters is not None:
        require_parameter_names(spec, config.params, [*spec.parameters, *type(config).model_fields])
    for point in expand_sweep(config.params):
        params = spec.params | validate_params(spec, point)
        swept_params = {name: params[name] for name in point if len(config.params[name]) > 1}
        yield params, Variant(config.name or spec.label or spec.name, swept_params)


def _validate_model_keys(config: ModelConfig, spec: ModelSpec) -> None:
    is_allowed_by_key = {
        "p": spec.takes_p,
        "q": spec.supports_parameter("q"),
        "matrices": not spec.has_capability(Capability.DETERMINISTIC),
    }
    for key, is_allowed in is_allowed_by_key.items():
        if getattr(config, key) is not None and not is_allowed:
            raise StudyError(f"The model {spec.name} takes no `{key}`. Remove it.")
    if spec.takes_p and not config.p:
        raise StudyError(f"The model {spec.name} requires `p`. Add it.")


def get_max_matrix_count(p: int) -> int:
    """Return the largest number of matrices that a random model may have."""
    return min(MAX_MATRICES, MAX_ARRAY_SIZE // p**2)


def _plan_random_model(
    config: ModelConfig,
    spec: ModelSpec,
    p: int,
    replicate_count: int,
    variant: Variant,
    master_seed: int,
) -> Model:
    if config.matrices == "each":
        requested_count = replicate_count
        segment_size = 1
    else:
        requested_count = int(config.matrices or DEFAULT_MATRIX_COUNT)
        segment_size = ceil(SEGMENT_SIZE / requested_count)
    if requested_count > get_max_matrix_count(p):
        raise StudyError(
            f"At p = {p} the limit is {get_max_matrix_count(p):,} matrices. Reduce `matrices`."
        )
    matrix_count = min(requested_count, replicate_count)

    params = dict(spec.params)
    if spec.family:
        params["family"] = spec.family
    q = params.get("q")
    edge_count = compute_edge_count(p, params["q"]) if spec.is_seeded_by_edge_count else None
    seed = derive_random_model_seed(master_seed, spec.name, p, params, edge_count)
    function = FunctionSpec(spec.entry_point, params)
    return Model(
        kind=spec.name,
        label=format_variant_name(variant.family, variant.point),
        q=float(q) if isinstance(q, int | float) else None,
        matrix_set=MatrixSet(name=spec.name, function=function, p=p, count=matrix_count, seed=seed),
        seed=seed,
        segment_size=segment_size,
        variant=variant,
        requested_strength=params["strength"] if spec.family else None,
    )


def _plan_fixed_model(spec: ModelSpec, p: int, variant: Variant, master_seed: int) -> Model:
    """Load the matrices at once, because their values determine the model's key and seed."""
    try:
        matrices = load_fixed_matrices(spec.function, p or None)
        require_deterministic(spec.function, lambda: [load_fixed_matrices(spec.function, p)])
    except (Exception, SystemExit) as error:
        raise StudyError(f"Model {spec.name} failed: {describe_exception(error)}") from error
    matrix_count, p, _ = matrices.shape
    if p > MAX_P or matrices.size > MAX_ARRAY_SIZE:
        raise StudyError(
            f"There are {matrix_count:,} matrices of {p} variables. The limits are {MAX_P} "
            f"variables, and {MAX_ARRAY_SIZE:,} entries in total."
        )
    files = list_matrix_files(spec.params[spec.path_parameter]) if spec.path_parameter else []
    return Model(
        kind=spec.name,
        label=format_variant_name(variant.family, variant.point),
        q=float(np.mean(to_pairs(matrices) != 0)),
        matrix_set=MatrixSet(
            name=spec.name,
            function=spec.function,
            p=p,
            count=matrix_count,
            seed=None,
            checksum=compute_matrix_checksum(matrices),
        ),
        seed=derive_fixed_model_seed(master_seed, matrices),
        segment_size=ceil(SEGMENT_SIZE / matrix_count),
        variant=variant,
        source_files=tuple(str(file) for file in files),
    )
