"""A user's model, distribution and measure. As a script, it runs their study as a plain loop."""

import sys
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.random import Generator
lazy from baseline import PROCEDURE_COUNT, select_edges


def generate_ring(p: int, rng: Generator) -> np.ndarray:
    edges = np.roll(np.diag(rng.choice([-0.3, 0.3], p)), 1, axis=1)
    return np.eye(p) + edges + edges.T


def draw_counts(concentration: np.ndarray, n: int, rng: Generator) -> np.ndarray:
    root = np.linalg.cholesky(np.linalg.inv(concentration))
    return rng.poisson(10 * np.exp(rng.standard_normal((n, len(root))) @ root.T / 2))


def compute_hamming_distance(fit: Any, truth: Any) -> np.ndarray:
    return (fit.selected != truth.edges).sum(axis=1)


def main(p: int, n: int, replicate_count: int) -> None:
    rng = np.random.default_rng(0)
    totals = np.zeros(PROCEDURE_COUNT)
    for _ in range(replicate_count):
        concentration = generate_ring(p, rng)
        truth = SimpleNamespace(edges=concentration[np.triu_indices(p, 1)] != 0)
        sample_concentration = np.linalg.inv(np.cov(draw_counts(concentration, n, rng).T))
        fit = SimpleNamespace(selected=np.concatenate(select_edges(sample_concentration[None], n)))
        totals += compute_hamming_distance(fit, truth)
    print(totals / replicate_count)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
