"""The study as one careful SciPy script: batches of 1,000, `t.sf`, five adjustments, one level.

Run it in a study directory. It reads the true matrices that the study drew, so drawing them is not
part of its time.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

ALPHA = 0.1
PROCEDURE_COUNT = 5
MAX_BATCH_SIZE = 1000
MAX_VALUES_PER_BATCH = 20_000_000

rng = np.random.default_rng(0)


def draw_concentrations(
    truth: np.ndarray, n: int, size: int, distribution: dict[str, Any]
) -> np.ndarray:
    """Return the inverse scatter matrices of `size` samples."""
    p = len(truth)
    if distribution["kind"] == "gaussian":
        return stats.invwishart.rvs(n - 1, truth, size, rng).reshape(size, p, p)
    covariance = np.linalg.inv(truth)
    if distribution["kind"] == "t":
        data = stats.multivariate_t(shape=covariance, df=distribution["df"]).rvs((size, n), rng)
    else:
        data = rng.multivariate_normal(np.zeros(p), covariance, (size, n))
        data[rng.random((size, n)) < distribution["fraction"]] *= distribution["scale"]
    data = data.reshape(size, n, p)
    data -= data.mean(axis=1, keepdims=True)
    return np.linalg.inv(data.mT @ data)


def select_edges(concentrations: np.ndarray, n: int) -> list[np.ndarray]:
    """Return the selections of the unadjusted test, Bonferroni, Šidák, Holm and Holm-Šidák."""
    p = concentrations.shape[-1]
    i, j = np.triu_indices(p, 1)
    pair_count = len(i)
    r = -concentrations[:, i, j] / np.sqrt(concentrations[:, i, i] * concentrations[:, j, j])
    p_values = 2 * stats.t.sf(np.abs(r) * np.sqrt((n - p) / (1 - r * r)), n - p)
    adjusted = [p_values, p_values * pair_count, -np.expm1(pair_count * np.log1p(-p_values))]

    order = p_values.argsort(axis=1)
    ascending = np.take_along_axis(p_values, order, axis=1)
    remaining_counts = np.arange(pair_count, 0, -1)
    for by_rank in (
        ascending * remaining_counts,
        -np.expm1(remaining_counts * np.log1p(-ascending)),
    ):
        step_down = np.empty_like(p_values)
        np.put_along_axis(step_down, order, np.maximum.accumulate(by_rank, axis=1), axis=1)
        adjusted.append(step_down)
    return [values <= ALPHA for values in adjusted]


def count_errors(
    matrices: np.ndarray, n: int, replicates_per_matrix: int, distribution: dict[str, Any]
) -> np.ndarray:
    """Return each procedure's totals of familywise errors, false edges and missed edges."""
    p = matrices.shape[1]
    values_per_replicate = p * p if distribution["kind"] == "gaussian" else n * p
    batch_size = min(MAX_BATCH_SIZE, MAX_VALUES_PER_BATCH // values_per_replicate)
    totals = np.zeros((PROCEDURE_COUNT, 3))
    for truth in matrices:
        edges = truth[np.triu_indices(p, 1)] != 0
        for start in range(0, replicates_per_matrix, batch_size):
            size = min(batch_size, replicates_per_matrix - start)
            concentrations = draw_concentrations(truth, n, size, distribution)
            for total, selected in zip(totals, select_edges(concentrations, n), strict=True):
                false_edges = (selected & ~edges).sum(axis=1)
                total += (false_edges > 0).sum(), false_edges.sum(), (~selected & edges).sum()
    return totals


def main() -> None:
    config = json.loads(Path("config.yaml").read_text())
    (experiment,) = config["experiments"]
    distribution = experiment.get("distribution", {"kind": "gaussian"})
    for path in Path("results/matrices").glob("*.npy"):
        matrices = np.load(path)
        for n in experiment["n"]:
            totals = count_errors(matrices, n, config["replicates"] // len(matrices), distribution)
            print(path.stem, n, totals / config["replicates"])


if __name__ == "__main__":
    main()
