"""Choose the procedure and the edge test, from the user's options and the shape of the data."""

from dataclasses import dataclass, replace

from ggmstudy.components.edge_tests.specs import (
    BUILTIN_EDGE_TESTS,
    DEFAULT_EDGE_TEST,
    EdgeTestSpec,
)
from ggmstudy.components.procedures.specs import BUILTIN_PROCEDURES, ProcedureSpec
from ggmstudy.components.registry import ComponentRegistry, split_procedure_name
from ggmstudy.components.spec import Capability, ComponentKind, Params
from ggmstudy.config.lookup import load_registry, resolve_procedure
from ggmstudy.errors import StudyError
from ggmstudy.selection.dataset import Dataset
lazy from ggmstudy.config.parameters import with_params

MONTE_CARLO_DRAWS = 10_000  # one data set can afford more draws than each replicate of a study
NO_ADJUSTMENT = "none"

# The defaults are always these built-ins, even if config.yaml shadows their names.
DEFAULT_PROCEDURE = BUILTIN_PROCEDURES["holm"]
UNADJUSTED_PROCEDURE = BUILTIN_PROCEDURES["simultaneous"]
OBSERVATIONS_EDGE_TEST = BUILTIN_EDGE_TESTS["auto"]
MATRIX_EDGE_TEST = BUILTIN_EDGE_TESTS["t"]
HIGH_DIMENSIONAL_EDGE_TEST = BUILTIN_EDGE_TESTS["shrunk"]


@dataclass(frozen=True, kw_only=True)
class MethodRequest:
    """The components that the options name. They are resolved before any data are read.

    Attributes:
        procedure: The named or default procedure, with its params.
        edge_test: The test that the option `test` names, if any.
        registry: The registry in which the names were looked up.
    """

    procedure: ProcedureSpec
    edge_test: EdgeTestSpec | None
    registry: ComponentRegistry


@dataclass(frozen=True, kw_only=True)
class SelectionMethod:
    """The components to run on one data set.

    Attributes:
        procedure: The procedure, combined with `edge_test` if it uses that test.
        edge_test: The test that supplies the estimates and p-values of edges.csv.
        notices: A sentence for each of the two that shadows a built-in.
    """

    procedure: ProcedureSpec
    edge_test: EdgeTestSpec
    notices: list[str]


def resolve_request(
    procedure_name: str | None, test_name: str | None, params: Params, has_losses: bool
) -> MethodRequest:
    """Look up the names that the user passed. With losses, the default is no adjustment.

    Raises:
        StudyError: A name is unknown, or `params` are invalid for the procedure.
    """
    if procedure_name is None or procedure_name == NO_ADJUSTMENT:
        registry = load_registry(None, test_name)
        is_unadjusted = has_losses or procedure_name == NO_ADJUSTMENT
        procedure = UNADJUSTED_PROCEDURE if is_unadjusted else DEFAULT_PROCEDURE
    else:
        registry = load_registry(procedure_name, test_name)
        procedure = resolve_procedure(procedure_name, registry)
    if "draws" in procedure.params and not procedure.is_user_defined:
        procedure = replace(procedure, params=procedure.params | {"draws": MONTE_CARLO_DRAWS})
    return MethodRequest(
        procedure=with_params(procedure, params) if params else procedure,
        edge_test=registry.get_edge_test(test_name) if test_name else None,
        registry=registry,
    )


def choose_method(request: MethodRequest, dataset: Dataset) -> SelectionMethod:
    """Complete `request` with the default edge test for `dataset`.

    Raises:
        StudyError: The method does not accept the size or the missing values of `dataset`.
    """
    procedure = request.procedure
    explicit_test = request.edge_test or _get_explicit_edge_test(procedure)
    edge_test = explicit_test or _get_default_edge_test(dataset)

    accepts_edge_test = procedure.edge_test is not None or procedure.fits_correlations
    uses_incomplete = accepts_edge_test and edge_test.has_capability(Capability.MISSING_VALUES)
    if dataset.complete_case_error and not uses_incomplete:
        raise StudyError(dataset.complete_case_error)

    # The high-dimensional default controls no error rate, so it is never implied for p-values.
    is_default_suitable = explicit_test is None and edge_test != HIGH_DIMENSIONAL_EDGE_TEST
    # Pearson's correlations would drop the incomplete observations that the estimates include.
    needs_test_correlations = uses_incomplete and bool(dataset.incomplete_rows)
    if procedure.fits_correlations and (request.edge_test or needs_test_correlations):
        procedure = procedure.with_edge_test(edge_test)
    elif procedure.edge_test is None:  # the test still runs, to fill edges.csv
        UNADJUSTED_PROCEDURE.with_edge_test(edge_test).require_size(dataset.p, dataset.n)
    elif request.edge_test or is_default_suitable:
        procedure = procedure.with_edge_test(edge_test)
    procedure.require_size(dataset.p, dataset.n)
    return SelectionMethod(
        procedure=procedure,
        edge_test=edge_test,
        notices=_format_shadowing_notices(request.registry, procedure, edge_test),
    )


def _get_explicit_edge_test(procedure: ProcedureSpec) -> EdgeTestSpec | None:
    """Return the test that the procedure's name or definition fixes, as "tyler+holm" does."""
    if procedure.has_explicit_edge_test or procedure.edge_test != DEFAULT_EDGE_TEST:
        return procedure.edge_test
    return None


def _get_default_edge_test(dataset: Dataset) -> EdgeTestSpec:
    if dataset.observations is None:
        return MATRIX_EDGE_TEST
    return OBSERVATIONS_EDGE_TEST if dataset.n > dataset.p else HIGH_DIMENSIONAL_EDGE_TEST


def _format_shadowing_notices(
    registry: ComponentRegistry, procedure: ProcedureSpec, edge_test: EdgeTestSpec
) -> list[str]:
    """Return the registry's notices, restricted to the user's components that are run."""
    if not registry.shadowed:
        return []
    used_names = {}
    if procedure.is_user_defined:
        _, used_names[ComponentKind.PROCEDURE] = split_procedure_name(procedure.name)
    if edge_test.is_user_defined:
        used_names[ComponentKind.EDGE_TEST] = edge_test.name
    shadowed = [spec for spec in registry.shadowed if used_names.get(spec.kind) == spec.name]
    return replace(registry, shadowed=shadowed).format_notices()
