"""Expand a validated config into the scenarios, matrix files and shards of its experiments."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import chain, product
from typing import Any

from ggmstudy.components.measures.specs import PRIMARY_MEASURES, SECONDARY_MEASURES, MeasureSpec
from ggmstudy.components.procedures.specs import ProcedureSpec
from ggmstudy.components.registry import ComponentRegistry
from ggmstudy.config.limits import MAX_REPLICATES
from ggmstudy.config.loader import with_key_context
from ggmstudy.config.losses import read_loss
from ggmstudy.config.parameters import expand_procedure, require_values, validate_sweep, with_params
from ggmstudy.config.schema import Config, ExperimentConfig, parse_percentage
from ggmstudy.errors import StudyError, get_by_name, suggest_alternatives
from ggmstudy.simulation import size_checks
from ggmstudy.simulation.expansion import expand_distributions, expand_models
from ggmstudy.simulation.experiment import (
    Distribution,
    Experiment,
    Model,
    Scenario,
    Target,
    Variant,
)
from ggmstudy.simulation.planner import Planner
from ggmstudy.simulation.published import build_published_rows
from ggmstudy.simulation.seeds import derive_cell_seed
from ggmstudy.simulation.shard import Cell, EvaluationSpec
from ggmstudy.stats.decision_theory import compute_optimal_alpha
from ggmstudy.stats.pairs import count_pairs

DEFAULT_MAX_GROWTH = 100  # the default `max_replicates`, as a multiple of the first stage
UNTARGETABLE_MEASURES = {
    "seconds": "times differ between runs",
    "level_auc": "it is not a mean over replicates",
}
MAX_COUNTED_PAIRS = 125_000  # for `edges`, over all matrices; the first matrix is always counted

type ProcedureVariants = list[tuple[ProcedureSpec, Variant]]


def select_experiments(config: Config) -> list[ExperimentConfig]:
    """Return the experiments that `only` names, by their name or their chapter; by default all."""
    if config.only is None:
        return config.experiments
    names = [name for entry in config.experiments for name in (entry.name, entry.chapter) if name]
    for name in config.only:
        if name not in names:
            hint = suggest_alternatives(name, names)
            raise StudyError(f"only: There is no experiment or chapter {name!r}. {hint}")
    return [
        entry
        for entry in config.experiments
        if entry.name in config.only or entry.chapter in config.only
    ]


def plan_experiment(planner: Planner, config: ExperimentConfig) -> Experiment:
    """Return the scenarios, matrix files and shards of one experiment, or of its first stage.

    Raises:
        StudyError: If the experiment is invalid or too large. It names the config key.
    """
    key = f"experiments[{config.name}]"
    registry = planner.registry
    master_seed = planner.config.seed
    with with_key_context(f"{key}.procedures"):
        procedures = _resolve_procedures(config, registry)
    with with_key_context(f"{key}.measures"):
        measures = _resolve_measures(config, registry)
    with with_key_context(f"{key}.replicates"):
        replicate_count = _resolve_replicate_count(config.replicates, planner.config.replicates)
    with with_key_context(f"{key}.max_replicates"):
        max_count = _resolve_max_replicate_count(config, replicate_count, planner.config.replicates)
    with with_key_context(f"{key}.model"):
        models = _collect_unique(
            (
                expand_models(entry, registry, master_seed, replicate_count)
                for entry in config.model
            ),
            "models",
            lambda model: (model.label, model.p, model.q),
        )
    with with_key_context(f"{key}.distribution"):
        distributions = _collect_unique(
            (expand_distributions(entry, registry) for entry in config.distribution),
            "distributions",
            lambda distribution: (distribution.label,),
        )

    variants = {
        **{("model", model.label): model.variant for model in models},
        **{("distribution", entry.label): entry.variant for entry in distributions},
        **{("procedure", procedure.name): variant for procedure, variant in procedures},
    }
    experiment = Experiment(
        config=config,
        seed=master_seed,
        procedures=[procedure for procedure, _ in procedures],
        measures=measures,
        max_replicate_count=max_count,
        sweeps={name: variant for name, variant in variants.items() if variant.point},
    )
    with with_key_context(key):
        cell_count = len(models) * len(distributions) * len(config.n)
        size_checks.require_shard_limit(cell_count * len(procedures))
        fixed_counts = _resolve_fixed_counts(config, procedures, replicate_count)
        with with_key_context("target_se"):
            targets = _resolve_targets(config, measures)
            if targets and len(fixed_counts) == len(procedures):
                raise StudyError(
                    "`replicates_for` fixes the count of every procedure, so no target applies."
                )
        with with_key_context("highlight"):
            highlighted = (
                _match_procedures(config.highlight, procedures) if config.highlight else []
            )
        for model in models:
            _add_scenarios(
                planner,
                experiment,
                model,
                distributions,
                replicate_count,
                fixed_counts,
                highlighted,
                targets,
            )
        size_checks.require_edge_row_limit(experiment.scenarios)
        build_published_rows(experiment)  # so that an unmatched value stops the run before any job
    return experiment


def _resolve_procedures(config: ExperimentConfig, registry: ComponentRegistry) -> ProcedureVariants:
    """Expand each listed procedure over its own sweep and over the experiment's."""
    variant_groups = []
    unused_names = set(config.sweep)
    for name in config.procedures:
        procedure = registry.get_procedure(name)
        parameter_names = procedure.params | (procedure.parameters or {})
        sweep = {key: values for key, values in config.sweep.items() if key in parameter_names}
        unused_names -= sweep.keys()
        procedure = replace(procedure, sweep=procedure.sweep | validate_sweep(procedure, sweep))
        require_values(procedure, procedure.params | procedure.sweep)
        variant_groups.append(
            [(variant, Variant(name, point)) for variant, point in expand_procedure(procedure)]
        )
    if unused_names:
        raise StudyError(
            f"No listed procedure has the parameter {min(unused_names)!r} of `sweep`. Remove it."
        )
    return _collect_unique(variant_groups, "procedures", lambda entry: (entry[0].name,))


def _resolve_measures(config: ExperimentConfig, registry: ComponentRegistry) -> list[MeasureSpec]:
    requested_names = config.measures or []
    if "loss" in requested_names and not config.losses:
        raise StudyError("The measure `loss` requires the experiment's `losses`. Add them.")
    names = list(PRIMARY_MEASURES)
    if config.losses:
        names.append("loss")
    names += [*SECONDARY_MEASURES, *requested_names]
    if config.curves or not {"auc", "level_auc"}.isdisjoint(requested_names):
        names += ["auc", "level_auc"]
    if config.timing:
        names.append("seconds")
    measures = []
    for name in dict.fromkeys(names):
        measure = get_by_name(name, registry.measures, "measure")
        if "undefined" in (measure.parameters or {}):
            measure = with_params(measure, {"undefined": config.undefined})
        measures.append(measure)
    return measures


def _resolve_replicate_count(value: int | str, base_count: int) -> int:
    """Return `value`, which is a count or a percentage of `base_count`, as a count."""
    if isinstance(value, int):
        return value
    count = max(2, round(base_count * parse_percentage(value)))
    if count > MAX_REPLICATES:
        raise StudyError(f"The limit is {MAX_REPLICATES:,} replicates, but {value} is {count:,}.")
    return count


def _resolve_fixed_counts(
    config: ExperimentConfig, procedures: ProcedureVariants, replicate_count: int
) -> dict[str, int]:
    """Return the number of replicates of each procedure that `replicates_for` names."""
    counts = {}
    with with_key_context("replicates_for"):
        for name, value in config.replicates_for.items():
            for procedure_name in _match_procedures(name, procedures):
                counts[procedure_name] = _resolve_replicate_count(value, replicate_count)
    return counts


def _match_procedures(name: str, procedures: ProcedureVariants) -> list[str]:
    """Return the procedures that `name` denotes. The name of a sweep denotes all its variants."""
    matches = [spec.name for spec, variant in procedures if name in (spec.name, variant.family)]
    if not matches:
        hint = suggest_alternatives(name, [variant.family for _, variant in procedures])
        raise StudyError(f"The procedure {name!r} is not in this experiment. {hint}")
    return matches


def _collect_unique[T](
    groups: Iterable[Iterable[T]], noun: str, get_key: Callable[[T], tuple[Any, ...]]
) -> list[T]:
    """Return the items of all groups. Their keys, which start with a name, must be distinct."""
    items: dict[tuple[Any, ...], T] = {}
    for item in chain.from_iterable(groups):
        key = get_key(item)
        if key in items:
            name, *_ = key
            raise StudyError(f"Two {noun} are both named {name}. Give each a different `name`.")
        items[key] = item
        size_checks.require_shard_limit(len(items))
    return list(items.values())


def _resolve_targets(config: ExperimentConfig, measures: list[MeasureSpec]) -> list[Target]:
    measures_by_name = {measure.name: measure for measure in measures}
    targets = []
    for name, value in config.target_se.items():
        if name in UNTARGETABLE_MEASURES:
            raise StudyError(f"{name} cannot have a target, because {UNTARGETABLE_MEASURES[name]}.")
        get_by_name(name, measures_by_name, "measure in this experiment named")
        if isinstance(value, str) and (config.losses or name == "auc"):
            raise StudyError(f"{name} has no single α here, so its target must be a number.")
        targets.append(
            Target(
                measure_name=name,
                value=parse_percentage(value) if isinstance(value, str) else value,
                is_relative=isinstance(value, str),
            )
        )
    return targets


def _resolve_max_replicate_count(
    config: ExperimentConfig, first_count: int, base_count: int
) -> int:
    if config.max_replicates is None:
        return min(DEFAULT_MAX_GROWTH * first_count, MAX_REPLICATES)
    count = _resolve_replicate_count(config.max_replicates, base_count)
    if count < first_count:
        raise StudyError(
            f"{count:,} is less than the {first_count:,} replicates of the first stage. Increase "
            "it, or reduce `replicates`."
        )
    return count


def _add_scenarios(
    planner: Planner,
    experiment: Experiment,
    model: Model,
    distributions: list[Distribution],
    replicate_count: int,
    fixed_counts: dict[str, int],
    highlighted: list[str],
    targets: list[Target],
) -> None:
    """Add the model's matrix file to `experiment`, and a scenario for each distribution and n."""
    matrices_path = planner.get_matrices_path(model)
    experiment.models[matrices_path] = model

    evaluation = _plan_evaluation(experiment, planner.config.alpha, model)
    shadowed = {(spec.kind, spec.name) for spec in planner.registry.shadowed}
    names = [procedure.name for procedure in experiment.procedures]
    for distribution, n in product(distributions, experiment.config.n):
        spec = distribution.spec
        cell = Cell(
            matrices_path=matrices_path,
            matrix_count=model.matrix_set.count,
            segment_size=model.segment_size,
            p=model.p,
            n=n,
            distribution=spec.function,
            distribution_label=distribution.label,
            draws_scatter=spec.is_gaussian and n > model.p,
            seed=derive_cell_seed(model.seed, n, spec.name, spec.params),
        )
        other_specs = [planner.registry.models[model.kind], spec, *experiment.measures]
        for other_spec in other_specs:
            size_checks.require_min_n(other_spec, cell)
        shards_by_procedure = []
        for procedure in experiment.procedures:
            size_checks.require_procedure_size(procedure, cell)
            ordinals = range(fixed_counts.get(procedure.name, replicate_count))
            shards = planner.plan_shards(model, cell, procedure, evaluation, ordinals)
            experiment.shards.update(shards)
            size_checks.require_shard_limit(len(experiment.shards))
            shards_by_procedure.append(shards)
        used = {(entry.kind, entry.name) for entry in [*other_specs, *experiment.procedures]}
        scenario = Scenario(
            experiment_name=experiment.name,
            model=model,
            cell=cell,
            evaluation=evaluation,
            procedures=experiment.procedures,
            shards=shards_by_procedure,
            measures=experiment.measures,
            requested_measures=experiment.config.measures or [],
            highlighted=highlighted,
            shadowed_names=frozenset(name for _, name in used & shadowed),
            targets=targets,
            targeted_procedures=[name for name in names if name not in fixed_counts],
            first_stage_count=replicate_count,
        )
        experiment.scenarios.append(scenario)


def _plan_evaluation(
    experiment: Experiment, default_alphas: list[float], model: Model
) -> EvaluationSpec:
    config = experiment.config
    measures = experiment.measures
    measure_names = {measure.name for measure in measures}
    # Sorted and deduplicated, so that reordering or renaming the measures changes no shard.
    functions = {
        repr(measure.function): measure.function
        for measure in measures
        if measure.is_computed_in_shard
    }
    edge_matrix_count = 0
    if config.edges:
        max_matrix_count = max(1, MAX_COUNTED_PAIRS // count_pairs(model.p))
        edge_matrix_count = min(model.matrix_set.count, max_matrix_count)
    evaluation = EvaluationSpec(
        alphas=tuple(sorted(config.alpha or default_alphas)),
        has_curves="auc" in measure_names,
        edge_matrix_count=edge_matrix_count,
        measures=tuple(functions[key] for key in sorted(functions)),
        needs_scores=any(measure.reads_scores for measure in measures),
        is_timed="seconds" in measure_names,
    )
    if evaluation.has_curves:
        size_checks.require_curve_limit(model.matrix_set.count)
    if config.losses is None:
        return evaluation

    false_edge_losses = read_loss(config.losses.a, model.p)
    missed_edge_losses = read_loss(config.losses.b, model.p)
    alphas = compute_optimal_alpha(false_edge_losses, missed_edge_losses)
    return replace(
        evaluation,
        alphas=(float(alphas[0]),) if len(alphas) == 1 else (),
        losses=(tuple(false_edge_losses.tolist()), tuple(missed_edge_losses.tolist())),
    )
