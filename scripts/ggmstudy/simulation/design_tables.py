"""The tables that describe an experiment: its models, procedures, measures and sweeps."""

import json
from collections.abc import Iterable, Iterator

import numpy as np

from ggmstudy.components.spec import Params
from ggmstudy.formatting import format_value
from ggmstudy.simulation.experiment import Experiment, Scenario
from ggmstudy.simulation.published import build_published_rows
from ggmstudy.simulation.table_schemas import (
    ExperimentRow,
    GraphRow,
    MatrixRow,
    MeasureRow,
    ModelKey,
    ProcedureRow,
    SweepRow,
    TableFragments,
)
from ggmstudy.stats.pairs import Array, compute_partial_correlations, get_pair_indices, to_pairs


def build_model_key(scenario: Scenario, rho: Array) -> ModelKey:
    """Return the columns that identify the model.

    Without a `q`, it has the density of the matrices of the first stage, whose partial correlations
    are the first rows of `rho`.
    """
    model = scenario.model
    q = float(np.mean(rho[: model.matrix_set.count] != 0)) if model.q is None else model.q
    return ModelKey(experiment=scenario.experiment_name, model=model.label, p=model.p, q=q)


def build_model_tables(scenario: Scenario) -> TableFragments:
    """Return the rows of models.csv and graphs.csv for the scenario's model."""
    model = scenario.model
    matrices = np.load(scenario.cell.matrices_path)
    rho = compute_partial_correlations(matrices)
    edge_counts = np.count_nonzero(rho, axis=1)
    strengths = np.abs(rho).sum(axis=1) / np.where(edge_counts, edge_counts, np.nan)
    max_degrees = np.count_nonzero(matrices, axis=1).max(axis=1) - 1
    eigenvalues = np.linalg.eigvalsh(matrices)
    condition_numbers = eigenvalues[:, -1] / eigenvalues[:, 0]
    params = _format_params(model.matrix_set.function.params)
    matrix_rows = (
        MatrixRow(
            kind=model.kind,
            matrix=index,
            edges=edge_counts[index],
            density=edge_counts[index] / rho.shape[1],
            strength=strengths[index],
            max_degree=max_degrees[index],
            condition=float(f"{condition_numbers[index]:.3g}"),
            asked_strength=model.requested_strength,
            drawn=model.matrix_set.seed is not None,
            params=params,
        )
        for index in range(len(matrices))
    )

    first_indices, second_indices = get_pair_indices(model.p)
    concentrations = to_pairs(matrices[0])
    graph_rows = (
        GraphRow(
            a=first_indices[pair] + 1,
            b=second_indices[pair] + 1,
            concentration=concentrations[pair],
            partial_correlation=rho[0, pair],
        )
        for pair in np.flatnonzero(concentrations)
    )
    return TableFragments.from_rows(
        {"models": matrix_rows, "graphs": graph_rows}, build_model_key(scenario, rho)
    )


def build_design_tables(experiment: Experiment) -> TableFragments:
    """Return the rows that describe the experiment as a whole."""
    config = experiment.config
    experiment_row = ExperimentRow(
        experiment=config.name,
        title=config.title or config.name,
        chapter=config.chapter,
        guide=config.guide,
        seed=experiment.seed,
        about=config.about,
        highlight=config.highlight,
    )
    positions = {name: position for position, name in enumerate(config.measures or [], start=1)}
    measure_rows = [
        MeasureRow(
            experiment=config.name,
            metric=measure.name,
            label=measure.label,
            better=measure.better,
            chosen=positions.get(measure.name),
        )
        for measure in experiment.measures
    ]
    sweep_rows = [
        SweepRow(
            experiment=config.name,
            column=column,
            name=name,
            family=variant.family,
            parameter=parameter,
            value=format_value(value),
        )
        for (column, name), variant in experiment.sweeps.items()
        for parameter, value in variant.point.items()
    ]
    return TableFragments.from_rows(
        {
            "experiments": [experiment_row],
            "procedures": _iter_procedure_rows(experiment),
            "measures": measure_rows,
            "sweeps": sweep_rows,
            "published": build_published_rows(experiment),
        }
    )


def _iter_procedure_rows(experiment: Experiment) -> Iterator[ProcedureRow]:
    for index, procedure in enumerate(experiment.procedures):
        shard_paths = (path for scenario in experiment.scenarios for path in scenario.shards[index])
        edge_test = procedure.edge_test
        yield ProcedureRow(
            procedure=procedure.name,
            label=procedure.label,
            citation=procedure.citation,
            controls=procedure.controls,
            promise=procedure.error_rate_label,
            test=edge_test.name if edge_test else None,
            has_level=_has_p_values(shard_paths),
            unbiased=procedure.is_unbiased,
            params=_format_params(procedure.params),
            timeout=procedure.timeout,
            use=procedure.entry_point,
            description=procedure.description,
            test_description=edge_test.description if edge_test else None,
        )


def _has_p_values(shard_paths: Iterable[str]) -> bool:
    """Return True if the first shard that has a successful fit selected by p-values."""
    for path in shard_paths:
        with np.load(path) as arrays:
            if not arrays["failed"].all():
                return bool(arrays["with_level"])
    return False


def _format_params(params: Params) -> str:
    return json.dumps(params, ensure_ascii=False) if params else ""
