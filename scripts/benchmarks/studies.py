"""The benchmark's groups that run a study through Snakemake."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from timing import (
    BENCHMARK_DIRECTORY,
    Cost,
    Measurement,
    enter_study_directory,
    has_r_package,
    remove_results,
    run_in_process,
    time_command,
)

PAPER_PROCEDURES = ["simultaneous", "bonferroni", "sidak", "holm", "holm_sidak"]
USER_FUNCTIONS = {
    "models": "generate_ring",
    "distributions": "draw_counts",
    "measures": "compute_hamming_distance",
}
EMPTY_JOBS_SNAKEFILE = """
rule tables:
    input: expand('results/{i}', i=range(3000))
rule empty:
    output: 'results/{i}'
    run: open(output[0], 'w').close()
"""

type Settings = dict[str, Any]


def make_config(replicates: int, model: Settings | str, n: list[int], **keys: object) -> Settings:
    experiment = {"name": "timed", "model": model, "n": n, "procedures": PAPER_PROCEDURES, **keys}
    return {"replicates": replicates, "experiments": [experiment]}


def make_model(
    p: int, q: float | list[float], kind: str = "shifted", matrices: int = 5
) -> Settings:
    return {"kind": kind, "p": p, "q": q, "matrices": matrices}


def make_paper_grid(matrix_count: int) -> Settings:
    model = make_model(25, [0.2, 0.4, 0.6, 0.8, 0.95], "sparse_factor", matrix_count)
    return make_config(10_000, model, [100, 200, 300, 400, 500])


def time_tables(cores: int = 2, repeats: int = 1) -> Cost:
    return time_command(
        "snakemake", "--cores", cores, "tables", setup=remove_results, repeats=repeats
    )


def time_snakemake_startup() -> Cost:
    """Time Snakemake on a workflow of one empty rule."""
    Path("empty").mkdir(exist_ok=True)
    Path("empty/Snakefile").write_text("rule all:\n    input: 'Snakefile'\n")
    return time_command("snakemake", "-c2", "-s", "empty/Snakefile", "-d", "empty", repeats=5)


def compare_with_scipy(task: str, config: Settings, repeats: int = 1) -> Measurement:
    with enter_study_directory(config):
        cost = time_tables(repeats=repeats)
        single_core_cost = time_tables(cores=1)
        baseline_cost = time_command("python", BENCHMARK_DIRECTORY / "baseline.py", repeats=repeats)
    return Measurement(task, cost, "batched SciPy", baseline_cost, single_core_cost)


def benchmark_grid() -> Iterator[Measurement]:
    """The comparison paper's grid, from an empty directory to the tables"""
    for matrix_count in (20, 1000):
        task = f"p = 25, 125 shards, {matrix_count:,} matrices"
        yield compare_with_scipy(task, make_paper_grid(matrix_count), repeats=3)


def benchmark_r_packages() -> Iterator[Measurement]:
    """Compared with R packages"""
    if has_r_package("SimDesign"):
        with enter_study_directory(make_paper_grid(20)):
            cost = time_tables(repeats=3)
            matrix_paths = Path("results/matrices").glob("*.npy")
            baseline_cost = time_command(
                "Rscript", BENCHMARK_DIRECTORY / "simdesign.R", *matrix_paths
            )
        yield Measurement(
            "The grid, with 20 matrices", cost, "SimDesign on two cores", baseline_cost
        )
    if has_r_package("qgraph"):
        yield from run_in_process("qgraph")


def benchmark_sizes() -> Iterator[Measurement]:
    """Five procedures at other sizes, from an empty directory to the tables"""
    for p, sample_sizes, replicates in [
        (3, [4], 100),
        (7, [8, 60, 400], 100_000),
        (7, [60], 1_000_000),
        (25, [100_000], 100_000),
        (25, [150], 500_000),
        (100, [101, 700], 10_000),
        (1000, [1001], 100),
    ]:
        listed_sizes = " and ".join(f"{n:,}" for n in sample_sizes)
        task = f"p = {p}, n = {listed_sizes}, {replicates:,} replicates"
        model = make_model(p, q=0.3 if p < 10 else 0.1)
        yield compare_with_scipy(task, make_config(replicates, model, sample_sizes))


def benchmark_scheduling() -> Iterator[Measurement]:
    """Many shards with almost no work"""
    with enter_study_directory(make_config(2, "table1", list(range(10, 610)))):
        cost = time_tables()
        Path("Snakefile").write_text(EMPTY_JOBS_SNAKEFILE)
        baseline_cost = time_command(
            "snakemake", "-c2", "--max-jobs-per-timespan", "100000/1s", setup=remove_results
        )
    yield Measurement(
        "3,000 shards, and their tables", cost, "3,000 empty Snakemake jobs", baseline_cost
    )


def benchmark_models() -> Iterator[Measurement]:
    """Other models and distributions, with five procedures and 100,000 or 20,000 replicates"""
    for kind in ["cholesky", "scale_free"]:  # the kind has little effect on the time
        yield compare_with_scipy(
            f"{kind}, p = 30", make_config(100_000, make_model(30, 0.15, kind), [90])
        )
    yield compare_with_scipy(
        "table1, ten n", make_config(100_000, "table1", list(range(15, 115, 10)))
    )
    for distribution in [
        {"kind": "t", "df": 6},
        {"kind": "contaminated", "fraction": 0.1, "scale": 4},
    ]:
        for p, sample_sizes in [(6, [20, 60, 180, 540]), (30, [400])]:
            task = f"{distribution['kind']} data, p = {p}, n up to {max(sample_sizes)}"
            config = make_config(
                20_000, make_model(p, 0.2), sample_sizes, distribution=distribution
            )
            yield compare_with_scipy(task, config)


def benchmark_plugins() -> Iterator[Measurement]:
    """User-defined components"""
    if shutil.which("Rscript"):
        yield from run_in_process("r_interface")
    script = BENCHMARK_DIRECTORY / "user_components.py"
    definitions = {
        key: {"name": "user", "use": f"{script.name}:{function}"}
        for key, function in USER_FUNCTIONS.items()
    }
    for p, n, replicates in [(8, 60, 200), (8, 60, 20_000), (40, 300, 5000)]:
        model = {"kind": "user", "p": p, "matrices": "each"}
        config = make_config(replicates, model, [n], distribution="user", measures="user")
        with enter_study_directory(config | definitions):
            shutil.copy(script, ".")
            cost = time_tables()
            single_core_cost = time_tables(cores=1)
            baseline_cost = time_command("python", script, p, n, replicates)
        task = f"A user's model, distribution and measure, p = {p}, {replicates:,} matrices"
        yield Measurement(task, cost, "a loop with SciPy", baseline_cost, single_core_cost)


def benchmark_stages() -> Iterator[Measurement]:
    """The default study, and its later stages alone"""

    def time_study(*arguments: str, **options: Any) -> Cost:
        return time_command("snakemake", "--cores", 2, *arguments, **options)

    with enter_study_directory():
        shutil.copy(BENCHMARK_DIRECTORY.parents[1] / "config.yaml", "config.yaml")
        yield Measurement("The comparison paper alone", time_study("--config", "only=paper"))
        yield Measurement("The whole study", time_study(setup=remove_results))
        yield Measurement("The report, as after a template edit", time_study("-R", "report"))
        yield Measurement("`verify`", time_command("ggmstudy", "verify"))
        yield Measurement(
            "`trace`", time_command("ggmstudy", "trace", "results/tables/table2.csv", repeats=3)
        )
        yield Measurement(
            "Nothing to do", time_study(repeats=3), "Snakemake's start-up", time_snakemake_startup()
        )
