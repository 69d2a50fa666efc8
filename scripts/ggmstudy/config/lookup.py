"""Resolve the procedure and the edge test that are named outside a study, as in `select`."""

from collections.abc import Iterable

from ggmstudy.components.procedures.specs import ProcedureSpec
from ggmstudy.components.registry import ComponentRegistry, split_procedure_name
from ggmstudy.components.spec import ComponentKind
from ggmstudy.errors import StudyError
lazy from ggmstudy.config.definitions import build_registry, define_entry_point
lazy from ggmstudy.config.loader import STUDY_CONFIG, load_config, read_config_file
lazy from ggmstudy.config.parameters import expand_procedure


def load_registry(procedure_name: str | None, test_name: str | None) -> ComponentRegistry:
    """Return a registry in which to look up the names that the user passed, if any.

    config.yaml is validated only if a name is defined there or is not built in. So the built-ins
    load quickly, and work beside an unrelated or invalid file of that name.
    """
    names = {(ComponentKind.EDGE_TEST, test_name)}
    if procedure_name and not is_entry_point(procedure_name):
        prefix_name, base_name = split_procedure_name(procedure_name)
        names |= {(ComponentKind.EDGE_TEST, prefix_name), (ComponentKind.PROCEDURE, base_name)}
    builtins = ComponentRegistry()
    for kind, name in names:
        if name and (name not in builtins.get_specs(kind) or name in _list_defined_names(kind)):
            return build_registry(load_config())
    return builtins


def resolve_procedure(name: str, registry: ComponentRegistry) -> ProcedureSpec:
    """Return the one procedure that `name` denotes: a registered name, or file:function."""
    if is_entry_point(name):
        return define_entry_point(ComponentKind.PROCEDURE, name)
    procedure = registry.get_procedure(name)
    if procedure.sweep:
        names = ", ".join(repr(variant.name) for variant, _ in expand_procedure(procedure))
        raise StudyError(f"{name} is a sweep over several procedures. Choose from {names}.")
    return procedure


def is_entry_point(name: str) -> bool:
    return ":" in name


def _list_defined_names(kind: ComponentKind) -> Iterable[object]:
    """Return the names that config.yaml gives to components of `kind`, without validating it."""
    try:
        entries = read_config_file(STUDY_CONFIG).get(kind.config_key)
    except StudyError:  # there is no such file, or it is not a study's config
        return []
    entries = entries if isinstance(entries, list) else [entries]
    return [entry.get("name") for entry in entries if isinstance(entry, dict)]
