"""The benchmark's groups that analyse one data set."""

import shutil
from collections.abc import Iterator

from timing import (
    BENCHMARK_DIRECTORY,
    Measurement,
    enter_study_directory,
    run_in_process,
    time_command,
)

BASELINE_SCRIPT = BENCHMARK_DIRECTORY / "libraries.py"


def benchmark_procedures() -> list[Measurement]:
    """One data set at p = 7 / 25 / 100 and n = 50 / 200 / 500, on one thread"""
    return run_in_process("procedures")


def benchmark_high_dimensional() -> Iterator[Measurement]:
    """The tests for n ≤ p, and the Bayesian procedures"""
    yield from run_in_process("high_dimensional")
    with enter_study_directory():
        path = write_dataset(n=150, p=300)
        yield Measurement(
            "`select --test desparsified`, 150 × 300",
            time_command("ggmstudy", "select", path, "--test", "desparsified", repeats=3),
            "a lasso for each node",
            time_command("python", BASELINE_SCRIPT, "lassos", path, repeats=3),
        )


def benchmark_auto() -> Iterator[Measurement]:
    """`ggmstudy.select` with its default test, on one thread"""
    if shutil.which("Rscript"):
        yield from run_in_process("ordinal")
    yield from run_in_process("missing")


def benchmark_select() -> Iterator[Measurement]:
    """Selection with the t test, and sample size"""
    yield from run_in_process("select")
    with enter_study_directory():
        for n, p in [(100, 5), (10_000, 25), (100_000, 25), (5000, 500)]:
            path = write_dataset(n, p)
            options = ["--out", f"{n}x{p}", "--test", "t"]
            yield Measurement(
                f"`select` command, {n:,} × {p}",
                time_command("ggmstudy", "select", path, *options, repeats=3),
                "pandas and pingouin, no report",
                time_command("python", BASELINE_SCRIPT, "select", path, repeats=3),
            )
        for p, rho in [(3, 0.9), (300, 0.01)]:
            yield Measurement(
                f"`plan`, p = {p}, ρ = {rho}",
                time_command("ggmstudy", "plan", "--p", p, "--rho", rho, repeats=3),
                "SciPy's noncentral F",
                time_command("python", BASELINE_SCRIPT, "plan", p, rho, repeats=3),
            )


def write_dataset(n: int, p: int) -> str:
    """Write an n × p CSV file from a child process, and return its path."""
    path = f"{n}x{p}.csv"
    run_in_process("write", path, str(n), str(p))
    return path
