"""The result tables: their paths, columns and CSV text. `results/README.md` describes them.

The fields of each row type are the columns of a stored table, in order, so they are public names.
A table's rows may start with the columns of a `ModelKey` or a `ScenarioKey`.
"""

import csv
import io
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from ggmstudy.formatting import make_unique_slug
from ggmstudy.io.csv_output import format_csv
from ggmstudy.plugins.dependencies import RuntimeDependencies

# The values of the column `verdict`: whether an error rate is controlled at its nominal level.
CONTROLLED = "kept"
EXCEEDED = "broken"
INCONCLUSIVE = "undecided"
MAX_RATE_RATIO = 1.1  # the upper confidence bound of a controlled rate is at most this times α


class CountReason(StrEnum):
    """The values of the column `reason`: why a setting has its number of replicates."""

    FIRST_STAGE = "first stage"
    MORE_REPLICATES = "more replicates"
    MORE_MATRICES = "more matrices"
    REPLICATE_LIMIT = "max_replicates"
    MATRIX_LIMIT = "too few matrices"


class ModelKey(NamedTuple):
    experiment: str
    model: str
    p: int
    q: float


class ScenarioKey(NamedTuple):
    experiment: str
    model: str
    p: int
    q: float
    n: int
    distribution: str


class EstimateRow(NamedTuple):
    procedure: str
    alpha: float | None
    metric: str
    estimate: float
    mcse: float
    matrix_sd: float
    exact: float | None
    replicates: int
    failed: int
    se: float
    replicates_used: int  # those that did not fail and in which the measure is defined


class ErrorControlRow(NamedTuple):
    procedure: str
    alpha: float
    promise: str  # the error rate
    estimate: float
    se: float
    upper: float
    replicates: int
    through: str  # the procedure that served as a control variate, if any
    verdict: str


class DifferenceRow(NamedTuple):
    procedure: str
    versus: str
    alpha: float | None
    metric: str
    estimate: float
    mcse: float
    replicates: int
    se: float


class CurveRow(NamedTuple):
    procedure: str
    alpha: float
    false_positive_rate: float
    false_positive_rate_mcse: float
    false_positive_rate_exact: float
    sensitivity: float
    sensitivity_mcse: float
    sensitivity_exact: float
    risk: float
    risk_mcse: float
    risk_exact: float
    false_positive_rate_se: float
    sensitivity_se: float
    risk_se: float


class RocRow(NamedTuple):
    procedure: str
    false_positive_rate: float
    sensitivity: float
    sensitivity_mcse: float
    sensitivity_se: float
    replicates_used: int


class EdgeRow(NamedTuple):
    procedure: str
    alpha: float | None
    matrix: int
    a: int
    b: int
    partial_correlation: float
    estimate: float
    mcse: float
    exact: float
    replicates: float  # NaN if no fit selected a graph


class TimingRow(NamedTuple):
    procedure: str
    seconds: float


class ShardRow(NamedTuple):
    procedure: str
    shard: str
    matrix_file: str
    matrices: int  # the leading matrices of that file, on which the procedure ran


class FailureRow(NamedTuple):
    procedure: str
    matrix: int
    replicate: int
    message: str
    shard: str


class ReplicateCountRow(NamedTuple):
    first_stage: int
    replicates: int
    matrices: int
    reason: str
    # The estimate of this measure whose final standard error is largest, relative to its target:
    metric: str
    procedure: str
    alpha: float | None
    target_se: float
    se: float
    is_met: bool


class MatrixRow(NamedTuple):
    kind: str
    matrix: int
    edges: int
    density: float
    strength: float
    max_degree: int
    condition: float
    asked_strength: float | None
    drawn: bool
    params: str


class GraphRow(NamedTuple):
    a: int
    b: int
    concentration: float
    partial_correlation: float


class ExperimentRow(NamedTuple):
    experiment: str
    title: str
    chapter: str | None
    guide: bool
    seed: int
    about: str | None
    highlight: str | None


class ProcedureRow(NamedTuple):
    procedure: str
    label: str
    citation: str
    controls: str
    promise: str
    test: str | None
    has_level: bool
    unbiased: bool
    params: str
    timeout: float | None
    use: str
    description: str
    test_description: str | None


class MeasureRow(NamedTuple):
    experiment: str
    metric: str
    label: str
    better: str | None
    chosen: int | None  # its position in the experiment's `measures`, from 1


class SweepRow(NamedTuple):
    experiment: str
    column: str
    name: str
    family: str
    parameter: str
    value: str


class PublishedRow(NamedTuple):
    experiment: str
    model: str
    p: int
    q: float | None
    n: int
    distribution: str
    procedure: str
    alpha: float | None
    metric: str
    published: float
    published_se: float | None
    citation: str


TABLE_COLUMNS: dict[str, tuple[str, ...]] = {
    "summary": ScenarioKey._fields + EstimateRow._fields,
    "secondary": ScenarioKey._fields + EstimateRow._fields,
    "promises": ScenarioKey._fields + ErrorControlRow._fields,
    "differences": ScenarioKey._fields + DifferenceRow._fields,
    "curves": ScenarioKey._fields + CurveRow._fields,
    "roc": ScenarioKey._fields + RocRow._fields,
    "edges": ScenarioKey._fields + EdgeRow._fields,
    "timings": ScenarioKey._fields + TimingRow._fields,
    "models": ModelKey._fields + MatrixRow._fields,
    "graphs": ModelKey._fields + GraphRow._fields,
    "experiments": ExperimentRow._fields,
    "procedures": ProcedureRow._fields,
    "shards": ScenarioKey._fields + ShardRow._fields,
    "failures": ScenarioKey._fields + FailureRow._fields,
    "replicates": ScenarioKey._fields + ReplicateCountRow._fields,
    "measures": MeasureRow._fields,
    "sweeps": SweepRow._fields,
    "published": PublishedRow._fields,
}
HEADERS = {table: ",".join(columns) for table, columns in TABLE_COLUMNS.items()}


@dataclass(frozen=True)
class TableFragments:
    """Rows of an experiment's tables, as CSV text without headers, by table name."""

    texts: dict[str, str]
    dependencies: RuntimeDependencies

    @classmethod
    def from_rows(
        cls,
        rows_by_table: dict[str, Iterable[tuple[object, ...]]],
        key: tuple[object, ...] = (),
        dependencies: RuntimeDependencies | None = None,
    ) -> TableFragments:
        """Format the rows, each preceded by the columns of `key`."""
        texts = {
            table: format_csv(key + row for row in rows) for table, rows in rows_by_table.items()
        }
        return cls(texts, dependencies or RuntimeDependencies())


def get_experiment_table_path(experiment_name: str, table: str) -> str:
    return f"results/experiments/{make_unique_slug(experiment_name)}/{table}.csv"


def get_study_table_path(table: str) -> str:
    return f"results/tables/{table}.csv"


def concatenate_tables(table: str, paths: list[str]) -> dict[str, bytes]:
    """Return the study's `table`, by its path, from that table of each experiment."""
    body = b"".join(Path(path).read_bytes().partition(b"\n")[2] for path in paths)
    if table == "procedures":
        body = _deduplicate_procedures(body.decode()).encode()
    return {get_study_table_path(table): f"{HEADERS[table]}\n".encode() + body}


def _deduplicate_procedures(text: str) -> str:
    """Keep one row for each procedure. Where all its fits failed, `has_level` is unknown."""
    rows: dict[str, dict[str, str]] = {}
    for row in csv.DictReader(io.StringIO(text, newline=""), ProcedureRow._fields):
        name = row["procedure"]
        if name not in rows or (row["has_level"] == "True" and rows[name]["has_level"] != "True"):
            rows[name] = row
    output = io.StringIO()
    csv.DictWriter(output, ProcedureRow._fields, lineterminator="\n").writerows(rows.values())
    return output.getvalue()
