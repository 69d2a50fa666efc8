"""Time whole commands. It imports nothing large: a child's peak memory starts at its parent's."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BENCHMARK_DIRECTORY = Path(__file__).resolve().parent
SINGLE_THREAD_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float | None = None  # the peak of the largest process


@dataclass(frozen=True)
class Measurement:
    """One task's cost in ggmstudy, in a baseline if it has one, and in ggmstudy on one core."""

    task: str
    cost: Cost
    baseline: str = ""
    baseline_cost: Cost | None = None
    single_core_cost: Cost | None = None


def time_command(
    program: str, *arguments: object, repeats: int = 1, setup: Callable[[], None] = lambda: None
) -> Cost:
    """Return the median cost of a program of this environment. `setup` precedes each run."""
    executable = shutil.which(program, path=Path(sys.executable).parent) or program
    command = [executable, *map(str, arguments)]
    costs = []
    for _ in range(repeats):
        setup()
        with tempfile.TemporaryFile() as log:
            start_time = time.perf_counter()
            process = subprocess.Popen(command, stdout=log, stderr=log)
            _, status, usage = os.wait4(process.pid, 0)
            costs.append(Cost(time.perf_counter() - start_time, usage.ru_maxrss / 1024))
            if status:
                log.seek(0)
                sys.exit(f"{command} failed:\n{log.read().decode()}")
    return sorted(costs, key=lambda cost: cost.seconds)[repeats // 2]


def has_r_package(name: str) -> bool:
    command = ["Rscript", "-e", f"quit(status = !requireNamespace('{name}', quietly = TRUE))"]
    return bool(shutil.which("Rscript")) and subprocess.call(command) == 0


def run_in_process(task: str, *arguments: str) -> list[Measurement]:
    """Run a task of in_process.py on one thread, and return the measurements that it prints."""
    command = [sys.executable, str(BENCHMARK_DIRECTORY / "in_process.py"), task, *arguments]
    output = subprocess.check_output(command, env=os.environ | SINGLE_THREAD_ENVIRONMENT)
    return [
        Measurement(row["task"], Cost(**row["cost"]), row["baseline"], Cost(**row["baseline_cost"]))
        for row in map(json.loads, output.splitlines())
    ]


@contextmanager
def enter_study_directory(config: dict[str, Any] | None = None) -> Iterator[None]:
    """Change to a temporary directory from `ggmstudy init`, with `config` if it is given."""
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        time_command("ggmstudy", "init", ".")
        if config:
            Path("config.yaml").write_text(json.dumps(config))
        yield


def remove_results() -> None:
    for directory in ("results", ".snakemake"):
        shutil.rmtree(directory, ignore_errors=True)
