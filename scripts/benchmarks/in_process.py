"""Measurements inside one Python process. It prints them as JSON for `timing.run_in_process`."""

import gc
import json
import resource
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import chdir
from dataclasses import asdict
from functools import partial
from pathlib import Path
from statistics import median

import libraries
import numpy as np
import pandas as pd
from sklearn.covariance import GraphicalLassoCV, MinCovDet, ledoit_wolf
from statsmodels.robust.covariance import cov_tyler
from timing import Cost, Measurement

import ggmstudy
from ggmstudy.components.models.generators import generate_shifted
from ggmstudy.components.procedures.interface import run_procedure
from ggmstudy.components.registry import ComponentRegistry
from ggmstudy.components.sample import SampleBatch
from ggmstudy.config.lookup import resolve_procedure

MIN_TIMED_SECONDS = 0.5
R_BATCH_SIZE = 50
R_CONSTANT = "f <- function(data) list(selected = diag(ncol(data)) > 0, weights = diag(ncol(data)))"
R_THROUGH_FILES = """source("constant.R")
for (name in Sys.glob("*.csv")) write.csv(f(as.matrix(read.csv(name)))$weights, paste0(name, "~"))
"""


def estimate_tyler_scatter(data: np.ndarray) -> np.ndarray:
    return cov_tyler(data - np.median(data, axis=0), eps=1e-6).cov


_run_holm = partial(libraries.run_adjusted_t_test, method="holm")
_run_bh = partial(libraries.run_adjusted_t_test, method="fdr_bh")
# One procedure of each kind, with its baseline's name and function. The others cost as these do.
BASELINES: dict[str, tuple[str, Callable[[np.ndarray], object]]] = {
    "bonferroni": ("statsmodels", partial(libraries.run_adjusted_t_test, method="bonferroni")),
    "holm": ("statsmodels", _run_holm),
    "bh": ("statsmodels", _run_bh),
    "max_t": ("NumPy", libraries.run_max_t),
    "shrinkage": ("Ledoit-Wolf", partial(_run_bh, estimate_scatter=lambda x: ledoit_wolf(x)[0])),
    "ebic_glasso": ("GraphicalLassoCV", GraphicalLassoCV().fit),
    "neighbourhood": ("lasso_path", libraries.fit_lasso_paths),
    "bic_search": ("GraphicalLassoCV", GraphicalLassoCV().fit),
    "kurtosis+holm": ("statsmodels", _run_holm),
    "tyler+holm": ("cov_tyler", partial(_run_holm, estimate_scatter=estimate_tyler_scatter)),
    "mcd+holm": (
        "MinCovDet",
        partial(_run_holm, estimate_scatter=lambda x: MinCovDet().fit(x).covariance_),
    ),
}


def draw_data(p: int, *shape: int) -> np.ndarray:
    """Return Gaussian data of shape (*shape, p), from a graph with p edges."""
    rng = np.random.default_rng(p)
    root = np.linalg.cholesky(np.linalg.inv(generate_shifted(p, rng, 2 / (p - 1))))
    return rng.standard_normal((*shape, p)) @ root.T


def draw_frame(n: int, p: int) -> pd.DataFrame:
    return pd.DataFrame(draw_data(p, n)).add_prefix("x")


def time_function(function: Callable[[], object]) -> float:
    """Return the median seconds over MIN_TIMED_SECONDS of calls, after one call to warm up."""
    function()
    durations: list[float] = []
    while sum(durations) < MIN_TIMED_SECONDS:
        start_time = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start_time)
    return median(durations)


def time_r_expression(expression: str, frame: pd.DataFrame) -> float:
    """Return the median seconds of a warm call in R, in which `frame` is the variable `x`."""
    script = (
        f"x <- read.csv('stdin'); f <- function() suppressWarnings(suppressMessages({expression}))"
        "; invisible(f()); cat(median(replicate(3, system.time(f())[['elapsed']])))"
    )
    csv_text = frame.to_csv(index=False)
    return float(subprocess.check_output(["Rscript", "-e", script], input=csv_text, text=True))


def measure_peak_megabytes(function: Callable[[], object]) -> float:
    tracemalloc.start()
    function()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak_bytes / 2**20


def bind_procedure(name: str, datasets: np.ndarray) -> Callable[[], object]:
    """Return a function that runs the procedure `name` on `datasets`, with an empty cache."""
    method = resolve_procedure(name, ComponentRegistry()).method
    return lambda: run_procedure(method, SampleBatch.from_data(datasets), np.random.default_rng)


def bind_select(frame: pd.DataFrame, test: str | None = None) -> Callable[[], object]:
    return lambda: ggmstudy.select(frame, test=test).edges


def measure_procedures() -> Iterator[Measurement]:
    for name, (baseline, run_baseline) in BASELINES.items():
        for p, n, dataset_count in [(7, 50, 50), (25, 200, 20), (100, 500, 2)]:
            datasets = draw_data(p, dataset_count, n)
            seconds = time_function(bind_procedure(name, datasets)) / dataset_count
            baseline_seconds = time_function(partial(run_baseline, datasets[0]))
            yield Measurement(name, Cost(seconds), baseline, Cost(baseline_seconds))


def measure_high_dimensional() -> Iterator[Measurement]:
    for test in ("desparsified", "ant", "psi"):
        for n, p in [(100, 200), (200, 500), (300, 1000)]:
            datasets = draw_data(p, 1, n)
            function = bind_procedure(f"{test}+simultaneous", datasets)
            yield Measurement(
                f"{test}, 100 × 200 / 200 × 500 / 300 × 1,000",
                Cost(time_function(function), measure_peak_megabytes(function)),
                "a lasso for each node",
                Cost(time_function(partial(libraries.fit_nodewise_lasso, datasets[0]))),
            )
    for n, p in [(200, 10), (30, 40)]:
        datasets = draw_data(p, 1, n)
        # The baseline runs a tenth of the default 2,000 sweeps.
        baseline_seconds = 10 * time_function(
            partial(libraries.sample_spike_slab, datasets[0], 200)
        )
        yield Measurement(
            "spike_slab, 200 × 10 / 30 × 40",
            Cost(time_function(bind_procedure("spike_slab", datasets))),
            "the same sweeps in NumPy",
            Cost(baseline_seconds),
        )


def measure_qgraph() -> Iterator[Measurement]:
    for p, n in [(25, 200), (100, 500)]:
        datasets = draw_data(p, 1, n)
        yield Measurement(
            "ebic_glasso, p = 25 / 100",
            Cost(time_function(bind_procedure("ebic_glasso", datasets))),
            "qgraph's EBICglasso",
            Cost(
                time_r_expression("qgraph::EBICglasso(cor(x), nrow(x))", pd.DataFrame(datasets[0]))
            ),
        )


def measure_select() -> Iterator[Measurement]:
    for n, p in [(100, 3), (10_000, 25), (100_000, 25), (5000, 500), (50_000, 500)]:
        frame = draw_frame(n, p)
        function = bind_select(frame, test="t")
        yield Measurement(
            f"`ggmstudy.select`, {n:,} × {p}",
            Cost(time_function(function), measure_peak_megabytes(function)),
            "pingouin",
            Cost(time_function(partial(libraries.select_with_pingouin, frame))),
        )


def measure_ordinal() -> Iterator[Measurement]:
    frame = pd.DataFrame(np.searchsorted([-1, 0, 0.7, 1.5], draw_data(25, 2500))).add_prefix("x")
    yield Measurement(
        "2,500 × 25, five ordinal categories",
        Cost(time_function(bind_select(frame))),
        "qgraph's cor_auto alone",
        Cost(time_r_expression("qgraph::cor_auto(x, verbose = FALSE)", frame)),
    )


def measure_missing() -> Iterator[Measurement]:
    frame = draw_frame(n=10_000, p=500)
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.05)
    seconds = time_function(bind_select(frame))
    yield Measurement(
        "10,000 × 500, 5% missing",
        Cost(seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024),
        "pandas' pairwise correlations alone",
        Cost(time_function(frame.corr)),
    )


def run_r_through_files(datasets: np.ndarray) -> None:
    for index, data in enumerate(datasets):
        np.savetxt(f"{index}.csv", data, delimiter=",")
    subprocess.run(["Rscript", "-e", R_THROUGH_FILES], check=True)
    for index, data in enumerate(datasets):
        np.loadtxt(f"{index}.csv~", delimiter=",", skiprows=1, usecols=range(1, data.shape[1] + 1))


def measure_r_interface() -> Iterator[Measurement]:
    """Time an R function that returns a constant, which leaves only the cost of calling R."""
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        Path("constant.R").write_text(R_CONSTANT)
        for p, n in [(25, 200), (25, 2000), (100, 500)]:
            datasets = draw_data(p, R_BATCH_SIZE, n)
            yield Measurement(
                f"Calling R, for a replicate at p = {p}, n = {n:,}",
                Cost(time_function(bind_procedure("constant.R:f", datasets)) / R_BATCH_SIZE),
                "Rscript and CSV files",
                Cost(time_function(partial(run_r_through_files, datasets)) / R_BATCH_SIZE),
            )


def write_dataset(path: str, n: str, p: str) -> list[Measurement]:
    draw_frame(int(n), int(p)).round(5).to_csv(path, index=False)
    return []


TASKS: dict[str, Callable[..., Iterable[Measurement]]] = {
    "procedures": measure_procedures,
    "high_dimensional": measure_high_dimensional,
    "qgraph": measure_qgraph,
    "select": measure_select,
    "ordinal": measure_ordinal,
    "missing": measure_missing,
    "r_interface": measure_r_interface,
    "write": write_dataset,
}


def main(task: str, *arguments: str) -> None:
    warnings.simplefilter("ignore")
    # statsmodels' Holm collects garbage on every call, which would take longer than its real work.
    gc.collect = lambda generation=2: 0
    for measurement in TASKS[task](*arguments):
        print(json.dumps(asdict(measurement)))


if __name__ == "__main__":
    main(*sys.argv[1:])
