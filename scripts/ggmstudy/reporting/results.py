"""Read and filter the saved result tables, which are the only input of reporting."""

import io
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from ggmstudy.reporting.style import Style, assign_styles
from ggmstudy.resources import TEMPLATE_DIRECTORY
from ggmstudy.simulation.table_schemas import HEADERS, get_experiment_table_path

# The columns that identify a model, a source of samples, and that source at one alpha.
MODEL_COLUMNS = ["experiment", "model", "p", "q"]
SCENARIO_COLUMNS = [*MODEL_COLUMNS, "n", "distribution"]
SETTING_COLUMNS = [*SCENARIO_COLUMNS, "alpha"]

_FREE_TEXT_COLUMNS = [
    "title",
    "about",
    "label",
    "citation",
    "value",
    "description",
    "test_description",
]
_TEXT_COLUMNS = [
    *_FREE_TEXT_COLUMNS,
    "chapter",
    "distribution",
    "experiment",
    "family",
    "highlight",
    "kind",
    "metric",
    "model",
    "name",
    "parameter",
    "params",
    "procedure",
    "promise",
    "test",
    "through",
    "use",
    "verdict",
    "versus",
]


@dataclass(frozen=True)
class Results:
    """The tables of some experiments, each read on first use. results/README.md describes them.

    Tables of estimates gain the model's `kind`, its number of `matrices`, and the metric's label
    as `measure`. All have the columns `replicates_used` and `replicates_attempted`.

    Attributes:
        experiment_names: The experiments whose tables are concatenated.
        change_times: Of their summary files, so that a cache keyed by this object expires.
    """

    experiment_names: tuple[str, ...]
    change_times: tuple[int, ...] = ()

    @cached_property
    def summary(self) -> pd.DataFrame:
        """summary.csv together with secondary.csv."""
        tables = [self._read_table("summary"), self._read_table("secondary")]
        rows = pd.concat(tables, ignore_index=True)
        rows = rows.assign(replicates_attempted=rows["replicates"])
        return self._annotate_rows(rows.drop_duplicates([*SETTING_COLUMNS, "procedure", "metric"]))

    @cached_property
    def differences(self) -> pd.DataFrame:
        rows = self._read_table("differences")
        first, second = (self._get_fit_counts(rows, name) for name in ("procedure", "versus"))
        attempted = np.minimum(first["attempted"], second["attempted"])
        # The saved count includes failed fits for `level_auc`, and is of batches for `seconds`.
        used = np.minimum(rows["replicates"], np.minimum(first["succeeded"], second["succeeded"]))
        rows["replicates_used"] = np.where(rows["metric"] == "seconds", attempted, used)
        return self._annotate_rows(rows.assign(replicates_attempted=attempted))

    @cached_property
    def roc(self) -> pd.DataFrame:
        """roc.csv: the mean ROC curve of each procedure's ranking. Its area is the metric `auc`."""
        rows = self._read_table("roc")
        rows["replicates_attempted"] = self._get_fit_counts(rows)["attempted"]
        return self._annotate_rows(rows)

    @cached_property
    def curves(self) -> pd.DataFrame:
        """curves.csv: the mean rates and risk at each alpha. Its area is the metric `level_auc`."""
        rows = self._read_table("curves")
        rows[["replicates_used", "replicates_attempted"]] = self._get_fit_counts(rows)[
            ["succeeded", "attempted"]
        ]
        return self._annotate_rows(rows)

    @cached_property
    def error_control(self) -> pd.DataFrame:
        """promises.csv: each nominally controlled error rate, with its verdict."""
        rows = self._read_table("promises")
        rows["replicates_used"] = rows["replicates"]
        rows["replicates_attempted"] = self._get_fit_counts(rows)["attempted"]
        return self._annotate_rows(rows)

    @cached_property
    def experiments(self) -> pd.DataFrame:
        """experiments.csv, indexed by name."""
        return self._read_table("experiments").set_index("experiment")

    @cached_property
    def procedures(self) -> pd.DataFrame:
        """procedures.csv, with one row for each procedure and indexed by its name."""
        rows = self._read_table("procedures")
        has_level = rows.groupby("procedure")["has_level"].transform("any")
        rows = rows.assign(has_level=has_level).drop_duplicates("procedure")
        return rows.set_index("procedure").fillna({"citation": ""})

    @cached_property
    def edges(self) -> pd.DataFrame:
        """edges.csv. Each row describes one matrix, so `se` is the Monte Carlo error alone."""
        rows = self._read_table("edges")
        counts = self._get_fit_counts(rows)
        # The first matrices receive the remainder.
        min_count, remainder = divmod(counts["attempted"], counts["matrices"])
        return rows.assign(
            se=rows["mcse"],
            replicates_used=rows["replicates"].fillna(0).astype(int),
            replicates_attempted=min_count + (rows["matrix"] < remainder),
        )

    @cached_property
    def models(self) -> pd.DataFrame:
        return self._read_table("models")

    @cached_property
    def graphs(self) -> pd.DataFrame:
        return self._read_table("graphs")

    @cached_property
    def shards(self) -> pd.DataFrame:
        return self._read_table("shards")

    @cached_property
    def replicate_counts(self) -> pd.DataFrame:
        """replicates.csv: the counts that `target_se` gave each setting."""
        return self._read_table("replicates")

    @cached_property
    def timings(self) -> pd.DataFrame:
        return self._read_table("timings")

    @cached_property
    def measures(self) -> pd.DataFrame:
        return self._read_table("measures")

    @cached_property
    def sweeps(self) -> pd.DataFrame:
        return self._read_table("sweeps")

    @cached_property
    def published(self) -> pd.DataFrame:
        return self._read_table("published")

    @property
    def experiment_name(self) -> str:
        """The name of the only experiment. Raises ValueError if there are several."""
        (name,) = self.experiment_names
        return name

    @property
    def title(self) -> str:
        """The title of the only experiment."""
        return self.experiments.loc[self.experiment_name, "title"]

    @cached_property
    def procedure_labels(self) -> dict[str, str]:
        return self.procedures["label"].to_dict()

    @cached_property
    def measure_labels(self) -> dict[str, str]:
        return self.measures.set_index("metric")["label"].to_dict()

    @property
    def cost_metric(self) -> str:
        """The weighted sum of errors: "loss" if the config gives losses, and otherwise "risk"."""
        return "loss" if "loss" in self.measure_labels else "risk"

    @cached_property
    def highlighted_procedures(self) -> list[str]:
        """The procedures that the only experiment highlights; a sweep counts as its variants."""
        if len(self.experiment_names) != 1:
            return []
        requested = list(self.experiments["highlight"].dropna())
        if not requested:
            return []
        variants = filter_rows(self.sweeps, column="procedure", family=requested)["name"]
        return [name for name in self.procedure_labels if name in {*requested, *variants}]

    @property
    def styles(self) -> dict[str, Style]:
        return assign_styles(self.procedure_labels, self.highlighted_procedures)

    def get_differences(self, **conditions: object) -> pd.DataFrame:
        """Return paired differences, `procedure` minus `versus`, for both orders of each pair.

        Args:
            **conditions: As for `filter_rows`.
        """
        pair_conditions = {
            column: conditions.pop(column)
            for column in ("procedure", "versus")
            if column in conditions
        }
        rows = filter_rows(self.differences, **conditions)
        reversed_rows = rows.rename(columns={"procedure": "versus", "versus": "procedure"})
        reversed_rows = reversed_rows.assign(estimate=-rows["estimate"])
        return filter_rows(pd.concat([rows, reversed_rows], ignore_index=True), **pair_conditions)

    def _get_fit_counts(
        self, rows: pd.DataFrame, procedure_column: str = "procedure"
    ) -> pd.DataFrame:
        """Return the fits `attempted` and `succeeded`, and the `matrices`, for each of `rows`."""
        key_columns = [*SCENARIO_COLUMNS, "procedure"]
        runs = self.summary.drop_duplicates(key_columns).set_index(key_columns)
        runs = runs.reindex(pd.MultiIndex.from_frame(rows[[*SCENARIO_COLUMNS, procedure_column]]))
        counts = {
            "attempted": runs["replicates"],
            "succeeded": runs["replicates"] - runs["failed"],
            "matrices": runs["matrices"],
        }
        return pd.DataFrame(counts).set_axis(rows.index)

    def _annotate_rows(self, rows: pd.DataFrame) -> pd.DataFrame:
        if rows.empty:
            rows = rows.assign(kind="", matrices=1)
        else:
            kinds = self.models.groupby(MODEL_COLUMNS)["kind"].first()
            key_columns = [*SCENARIO_COLUMNS, "procedure"]
            matrix_counts = self.shards.groupby(key_columns)["matrices"].first()
            rows = rows.join(kinds, on=MODEL_COLUMNS).join(matrix_counts, on=key_columns)
        if "metric" in rows:
            rows = rows.assign(measure=rows["metric"].map(self.measure_labels))
        return rows

    def _read_table(self, table_name: str) -> pd.DataFrame:
        chunks = [f"{HEADERS[table_name]}\n".encode()]
        for experiment_name in self.experiment_names:
            content = Path(get_experiment_table_path(experiment_name, table_name)).read_bytes()
            _, _, body = content.partition(b"\n")
            chunks.append(body)
        table = pd.read_csv(
            io.BytesIO(b"".join(chunks)),
            dtype=dict.fromkeys(_TEXT_COLUMNS, str),
            keep_default_na=False,  # "null" is a valid name for an experiment
            na_values=[""],
        )
        for column in table.columns.intersection(_FREE_TEXT_COLUMNS):
            # Remove the quote that stops a spreadsheet from evaluating the text as a formula.
            table[column] = table[column].str.replace(r"^'(?=[=+@-])", "", regex=True)
        return table


_get_cached_results = lru_cache(maxsize=4)(Results)


def load_results(experiment_names: list[str]) -> Results:
    """Return the results of the named experiments, reusing tables whose files are unchanged."""
    unique_names = tuple(dict.fromkeys(experiment_names))
    summary_paths = [Path(get_experiment_table_path(name, "summary")) for name in unique_names]
    return _get_cached_results(
        unique_names, tuple(path.stat().st_ctime_ns for path in summary_paths)
    )


def load_paper_values() -> pd.DataFrame:
    """Return the values printed in Tables 2 to 7 of the comparison paper."""
    return pd.read_csv(TEMPLATE_DIRECTORY / "published.csv", comment="#")


def filter_rows(table: pd.DataFrame, /, **conditions: object) -> pd.DataFrame:
    """Return the rows in which each named column equals a value, or is in a list of values."""
    for column, expected in conditions.items():
        if isinstance(expected, list):
            table = table[table[column].isin(expected)]
        else:
            table = table[table[column] == expected]
    return table


def get_single_row(table: pd.DataFrame, /, **conditions: object) -> pd.Series:
    """Return the row that meets `conditions`. Raises ValueError unless there is exactly one."""
    (index,) = filter_rows(table, **conditions).index
    return table.loc[index]


def stack_metrics(rows: pd.DataFrame, metrics: list[str]) -> pd.DataFrame:
    """Return the rows of `metrics`, in the order of that list."""
    return pd.concat([filter_rows(rows, metric=metric) for metric in metrics])
