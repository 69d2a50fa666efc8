"""The measures that need no simulation: those of a single-step procedure on Gaussian data."""

from functools import cached_property

import numpy as np

from ggmstudy.components.procedures.specs import ProcedureSpec
from ggmstudy.simulation.shard import Cell
from ggmstudy.stats.decision_theory import compute_weighted_errors
from ggmstudy.stats.exact_power import (
    compute_edge_alpha,
    compute_miss_probability,
    condense_correlations,
)
from ggmstudy.stats.pairs import Array, count_pairs

EDGE_CHUNK_SIZE = 20_000


class ExactValues:
    """Exact expectations over the true matrices of one cell.

    Args:
        cell: The cell.
        rho: Its true partial correlations, of shape (matrix_count, pair_count).
    """

    def __init__(self, cell: Cell, rho: Array) -> None:
        self._cell = cell
        self._rho = rho
        self._df = cell.n - cell.p
        self._edge_counts = np.count_nonzero(rho, axis=1)

    def compute_measures(self, procedure: ProcedureSpec, alphas: Array) -> dict[str, Array]:
        """Return each exact measure at `alphas`, by name. Most procedures have none."""
        edge_alphas = self._compute_edge_alphas(procedure, alphas)
        if edge_alphas is None:
            return {}
        rho, weights = self._weighted_edges
        chunks = np.array_split(np.arange(len(rho)), 1 + len(rho) // EDGE_CHUNK_SIZE)
        chunk_sums = [
            weights[:, chunk] @ compute_miss_probability(rho[chunk], self._df, edge_alphas)
            for chunk in chunks
        ]
        missed_edges, missed_fraction = np.sum(chunk_sums, axis=0)
        non_edge_counts = self._rho.shape[1] - self._edge_counts
        false_edges = non_edge_counts.mean() * edge_alphas
        undefined = np.full(len(alphas), np.nan)
        return {
            "false_edges": false_edges,
            "missed_edges": missed_edges,
            "sensitivity": 1 - missed_fraction if self._edge_counts.any() else undefined,
            "specificity": 1 - edge_alphas if non_edge_counts.any() else undefined,
            "risk": compute_weighted_errors(false_edges, missed_edges, alphas),
            "total_errors": false_edges + missed_edges,
        }

    def compute_power(
        self, procedure: ProcedureSpec, alphas: Array, matrix_index: int
    ) -> Array | None:
        """Return each pair's selection probability, of shape (levels, pair_count), if known."""
        edge_alphas = self._compute_edge_alphas(procedure, alphas)
        if edge_alphas is None:
            return None
        magnitudes, inverse = np.unique(np.abs(self._rho[matrix_index]), return_inverse=True)
        return 1 - compute_miss_probability(magnitudes, self._df, edge_alphas).T[:, inverse]

    def _compute_edge_alphas(self, procedure: ProcedureSpec, alphas: Array) -> Array | None:
        """Return the level at which each pair is tested, if it is fixed and the test is exact."""
        adjustment = procedure.single_step_adjustment
        if adjustment and self._cell.draws_scatter and len(alphas):
            return compute_edge_alpha(adjustment, alphas, count_pairs(self._cell.p))
        return None

    @cached_property
    def _weighted_edges(self) -> tuple[Array, Array]:
        """The edges' ρ, and their weights in the mean number and mean fraction of missed edges."""
        counts = self._edge_counts
        number_weights = np.full(counts.sum(), 1 / len(counts))
        fraction_weights = 1 / counts.repeat(counts) / (counts > 0).sum()
        weights = np.array([number_weights, fraction_weights])
        return condense_correlations(self._rho[self._rho != 0], weights, self._df)
