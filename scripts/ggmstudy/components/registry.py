"""The registry: every component that a study can refer to by name."""

from dataclasses import dataclass, field, replace
from typing import Any

from ggmstudy.components.distributions.specs import BUILTIN_DISTRIBUTIONS, DistributionSpec
from ggmstudy.components.edge_tests.specs import BUILTIN_EDGE_TESTS, EdgeTestSpec
from ggmstudy.components.measures.specs import BUILTIN_MEASURES, ENGINE_MEASURES, MeasureSpec
from ggmstudy.components.models.specs import BUILTIN_MODELS, ModelSpec
from ggmstudy.components.procedures.specs import BUILTIN_PROCEDURES, ProcedureSpec
from ggmstudy.components.spec import ComponentKind, ComponentSpec
from ggmstudy.errors import StudyError, get_by_name

EDGE_TEST_SEPARATOR = "+"


@dataclass(frozen=True)
class ComponentRegistry:
    """The components of each kind, by name. A new registry holds the built-ins.

    Attributes:
        shadowed: The built-ins that a user's definition of the same name has replaced.
    """

    models: dict[str, ModelSpec] = field(default_factory=BUILTIN_MODELS.copy)
    distributions: dict[str, DistributionSpec] = field(default_factory=BUILTIN_DISTRIBUTIONS.copy)
    edge_tests: dict[str, EdgeTestSpec] = field(default_factory=BUILTIN_EDGE_TESTS.copy)
    procedures: dict[str, ProcedureSpec] = field(default_factory=BUILTIN_PROCEDURES.copy)
    measures: dict[str, MeasureSpec] = field(default_factory=BUILTIN_MEASURES.copy)
    shadowed: list[ComponentSpec] = field(default_factory=list)

    def get_specs(self, kind: ComponentKind) -> dict[str, Any]:
        """Return the specifications of one kind, by name."""
        specs_by_kind: dict[ComponentKind, dict[str, Any]] = {
            ComponentKind.MODEL: self.models,
            ComponentKind.DISTRIBUTION: self.distributions,
            ComponentKind.EDGE_TEST: self.edge_tests,
            ComponentKind.PROCEDURE: self.procedures,
            ComponentKind.MEASURE: self.measures,
        }
        return specs_by_kind[kind]

    def register_spec(self, spec: ComponentSpec) -> None:
        """Add a user's component. It shadows any built-in of the same kind and name."""
        if spec.kind is ComponentKind.MEASURE and spec.name in ENGINE_MEASURES:
            raise StudyError(
                f"The engine computes the measure {spec.name!r} itself, so a function cannot "
                "replace it. Choose another `name`."
            )
        specs = self.get_specs(spec.kind)
        if spec.name in specs and not specs[spec.name].is_user_defined:
            self.shadowed.append(specs[spec.name])
        specs[spec.name] = spec

    def get_edge_test(self, name: str) -> EdgeTestSpec:
        return get_by_name(name, self.edge_tests, "edge test")

    def get_procedure(self, name: str) -> ProcedureSpec:
        """Return the procedure `name`. "tyler+holm" is holm on the edge test tyler."""
        if name in self.procedures:
            return self.procedures[name]
        test_name, procedure_name = split_procedure_name(name)
        procedure = get_by_name(procedure_name, self.procedures, "procedure")
        return replace(procedure.with_edge_test(self.get_edge_test(test_name or "")), name=name)

    def format_notices(self) -> list[str]:
        """Return a sentence for each shadowed built-in."""
        return [
            f"Note: The config defines the {spec.kind.noun} {spec.name!r}, which is used in place "
            "of the built-in of that name."
            for spec in self.shadowed
        ]


def split_procedure_name(name: str) -> tuple[str | None, str]:
    """Split "test+procedure" into its two names. The first is None if there is no "+"."""
    test_name, separator, procedure_name = name.partition(EDGE_TEST_SEPARATOR)
    return (test_name, procedure_name) if separator else (None, name)
