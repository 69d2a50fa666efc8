"""The specification of a model, and the built-in models."""

from dataclasses import dataclass, replace

from ggmstudy.components.models.families import FAMILIES, FIXED_DENSITY, count_default_edges
from ggmstudy.components.spec import (
    Capability,
    ComponentKind,
    ComponentSpec,
    Parameter,
    index_by_name,
)
from ggmstudy.stats.pairs import count_pairs


@dataclass(frozen=True, kw_only=True)
class ModelSpec(ComponentSpec):
    """A generator of true concentration matrices.

    Attributes:
        takes_p: False if the matrices have a fixed size.
        family: The graph family, which is passed to the function as the param `family`.
        path_parameter: The parameter that names the files of its matrices, if there is one.
        is_seeded_by_edge_count: Whether its seed depends on `q` only through the number of edges,
            so that q = 1/3 and q = 0.333 are the same model.
    """

    kind = ComponentKind.MODEL
    allowed_capabilities = frozenset({Capability.DETERMINISTIC})

    takes_p: bool = True
    family: str | None = None
    path_parameter: str | None = None
    is_seeded_by_edge_count: bool = False

    def resolve_densities(self, p: int, requested: list[float] | None) -> list[float] | None:
        """Return the values of q. A family has a default one, and a chain or lattice no other."""
        if self.family and (self.family in FIXED_DENSITY or not requested):
            return [count_default_edges(self.family, p) / count_pairs(p)]
        return requested


_PACKAGE = "ggmstudy.components.models"
_DETERMINISTIC = frozenset({Capability.DETERMINISTIC})
_DENSITY = Parameter(minimum=0, maximum=1, required=True)
_STRENGTH = Parameter(exclusive_minimum=0, exclusive_maximum=1)
_FAMILY_GRAPHS = {
    "chain": "A path through all variables",
    "band": "Edges between the variables with the closest indices",
    "hub": "Edges from each variable to a hub, with one hub for every ten variables",
    "cluster": "Edges within blocks of five variables",
    "scale_free": "A preferential-attachment graph",
    "lattice": "A square grid",
    "random": "Edges chosen uniformly at random",
}


def _define_generator(name: str, entry_point: str, description: str) -> ModelSpec:
    return ModelSpec(
        name=name,
        entry_point=entry_point,
        description=description,
        parameters={"q": _DENSITY},
        is_seeded_by_edge_count=True,
    )


def _define_family(name: str) -> ModelSpec:
    return ModelSpec(
        name=name,
        entry_point=f"{_PACKAGE}.families:generate_family_matrix",
        description=f"{_FAMILY_GRAPHS[name]}. All edges have the same strength, with random signs.",
        parameters={"strength": _STRENGTH, "q": replace(_DENSITY, required=False)},
        params={"strength": 0.2},
        family=name,
        is_seeded_by_edge_count=True,
    )


BUILTIN_MODELS = index_by_name(
    ModelSpec(
        name="table1",
        entry_point=f"{_PACKAGE}.generators:generate_table1",
        description="The published matrix of Table 1, with p = 7.",
        citation="Grechikhin (2017)",
        capabilities=_DETERMINISTIC,
        takes_p=False,
    ),
    ModelSpec(
        name="file",
        entry_point=f"{_PACKAGE}.matrix_files:read_matrix_files",
        description="A concentration matrix from a file, or one from each file of a directory.",
        parameters={
            "path": Parameter(type="string", required=True),
            "threshold": Parameter(minimum=0, maximum=0.1),
        },
        capabilities=_DETERMINISTIC,
        takes_p=False,
        path_parameter="path",
    ),
    ModelSpec(
        name="graded",
        entry_point=f"{_PACKAGE}.families:generate_graded",
        description="Disjoint pairs whose partial correlations run from −strength to strength.",
        parameters={"strength": _STRENGTH},
        params={"strength": 0.5},
        capabilities=_DETERMINISTIC,
    ),
    ModelSpec(
        name="common_factor",
        entry_point=f"{_PACKAGE}.families:generate_common_factor",
        description="A star: the first variable has the correlation `loading` with each other one.",
        parameters={"loading": Parameter(exclusive_minimum=0, maximum=0.99)},
        params={"loading": 0.7},
        capabilities=_DETERMINISTIC,
    ),
    _define_generator(
        "sparse_factor",
        f"{_PACKAGE}.generators:generate_sparse_factor",
        "AᵀA, where A is the identity plus uniform entries at random off-diagonal positions.",
    ),
    _define_generator(
        "cholesky",
        f"{_PACKAGE}.generators:generate_cholesky",
        "AᵀA, where A is sparse and triangular with negative uniform entries, as in scikit-learn.",
    ),
    _define_generator(
        "shifted",
        f"{_PACKAGE}.generators:generate_shifted",
        "Random weights, with the diagonal raised until the smallest eigenvalue is 0.1.",
    ),
    _define_generator(
        "dominant",
        f"{_PACKAGE}.generators:generate_dominant",
        "Random weights, with a diagonal that makes the matrix strictly diagonally dominant.",
    ),
    *map(_define_family, FAMILIES),
    ModelSpec(
        name="g_wishart",
        entry_point=f"{_PACKAGE}.g_wishart:generate_g_wishart",
        description="Approximately G-Wishart(df, I), on a graph with the edge probability q.",
        citation="Lenkoski (2013)",
        parameters={"df": Parameter(minimum=1, required=True), "q": _DENSITY},
        is_seeded_by_edge_count=True,
    ),
)
