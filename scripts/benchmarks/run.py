"""Print the benchmark as Markdown. To run only some groups: `make benchmark ROWS=grid`."""

import sys
from collections.abc import Callable, Iterable
from itertools import groupby

import single_datasets
import studies
from timing import Measurement

from ggmstudy.formatting import format_duration

# The docstring of each function is the title of its table.
GROUPS: dict[str, Callable[[], Iterable[Measurement]]] = {
    "grid": studies.benchmark_grid,
    "peers": studies.benchmark_r_packages,
    "sizes": studies.benchmark_sizes,
    "models": studies.benchmark_models,
    "scheduling": studies.benchmark_scheduling,
    "extending": studies.benchmark_plugins,
    "stages": studies.benchmark_stages,
    "procedures": single_datasets.benchmark_procedures,
    "few_rows": single_datasets.benchmark_high_dimensional,
    "own_data": single_datasets.benchmark_select,
    "real_data": single_datasets.benchmark_auto,
}
HEADER = (
    "| Task | Time | Peak MB | Second core | Baseline | Its time | Speed ratio |\n"
    "|---|--:|--:|--:|---|--:|--:|"
)
SIGNIFICANT_DIGITS = 3


def format_cells(measurement: Measurement) -> list[str]:
    cost = measurement.cost
    memory = core_ratio = baseline_time = speed_ratio = ""
    if cost.megabytes:
        memory = f"{cost.megabytes:.1f}" if cost.megabytes < 10 else f"{cost.megabytes:.0f}"
    if measurement.single_core_cost:
        core_ratio = f"{measurement.single_core_cost.seconds / cost.seconds:.2f}×"
    if measurement.baseline_cost:
        baseline_time = format_duration(measurement.baseline_cost.seconds, SIGNIFICANT_DIGITS)
        speed_ratio = format_ratio(measurement.baseline_cost.seconds / cost.seconds)
    time = format_duration(cost.seconds, SIGNIFICANT_DIGITS)
    return [
        measurement.task,
        time,
        memory,
        core_ratio,
        measurement.baseline,
        baseline_time,
        speed_ratio,
    ]


def format_ratio(ratio: float) -> str:
    if ratio >= 10:
        return f"{ratio:,.0f}×"
    return f"{ratio:.1f}×" if ratio >= 1 else f"{ratio:.2f}×"


def print_table(name: str) -> None:
    """Run one group. Consecutive measurements of the same task share a row."""
    print(f"\n### {GROUPS[name].__doc__} (`{name}`)\n\n{HEADER}")
    for _, measurements in groupby(GROUPS[name](), lambda measurement: measurement.task):
        columns = zip(*map(format_cells, measurements), strict=True)
        cells = [" / ".join(values) if len(set(values)) > 1 else values[0] for values in columns]
        print(f"| {' | '.join(cells)} |", flush=True)


def main(names: list[str]) -> None:
    if unknown_names := set(names) - GROUPS.keys():
        sys.exit(f"There is no group {min(unknown_names)}. Choose from {', '.join(GROUPS)}.")
    for name in names or GROUPS:
        print_table(name)


if __name__ == "__main__":
    main(sys.argv[1:])
