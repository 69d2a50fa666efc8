"""Encode every estimate for the report's explorer, which report/report.js displays."""

import pandas as pd

from ggmstudy.reporting.results import SETTING_COLUMNS, Results, filter_rows
from ggmstudy.reporting.text import SETTING_FORMATS, VERDICT_LABELS, format_settings
from ggmstudy.reporting.views import ERROR_RATE_METRICS

MAX_ESTIMATES_PER_EXPERIMENT = 100_000


def build_explorer_data(results: Results) -> list[dict[str, object]]:
    """Return a JSON value for each experiment, with its estimates stored by column.

    To keep the page small, the measure, setting and procedure columns index lists of labels.
    """
    rows = results.summary.dropna(subset="estimate")
    # `auc` ranks the procedures. The comparison paper's variant is listed only on request.
    measures = results.measures.set_index(["experiment", "metric"])
    is_requested = rows.join(measures["chosen"], on=["experiment", "metric"])["chosen"].notna()
    rows = rows[is_requested | (rows["metric"] != "level_auc")]
    verdicts = results.error_control[[*SETTING_COLUMNS, "procedure", "verdict"]]
    if verdicts.empty:
        rows = rows.assign(verdict="")
    else:
        rows = rows.merge(verdicts, how="left").fillna({"verdict": ""})
    return [
        _encode_experiment(results, name, experiment_rows)
        for name, experiment_rows in rows.groupby("experiment", sort=False)
    ]


def _encode_experiment(results: Results, name: str, all_rows: pd.DataFrame) -> dict[str, object]:
    rows = all_rows.head(MAX_ESTIMATES_PER_EXPERIMENT)
    directions = filter_rows(results.measures, experiment=name).set_index("metric")["better"]
    directions = directions.fillna("lower")
    setting_indices, settings = pd.factorize(pd.Series(format_settings(rows, SETTING_FORMATS)))
    metric_indices, metrics = pd.factorize(rows["metric"])
    procedure_indices, procedures = pd.factorize(rows["procedure"])
    return {
        "title": results.experiments.loc[name, "title"],
        "name": name,
        "isTruncated": len(rows) < len(all_rows),
        "measures": [
            {
                "label": results.measure_labels[metric],
                "isHigherBetter": directions[metric] == "higher",
                "isErrorRate": metric in ERROR_RATE_METRICS,
            }
            for metric in metrics
        ],
        "settings": list(settings),
        "procedures": [results.procedure_labels[procedure] for procedure in procedures],
        "verdictLabels": VERDICT_LABELS,
        "columns": {
            "measure": metric_indices.tolist(),
            "setting": setting_indices.tolist(),
            "procedure": procedure_indices.tolist(),
            "estimate": _round_values(rows["estimate"], significant_digits=6),
            "se": _round_values(rows["se"], significant_digits=3),
            "alpha": _round_values(rows["alpha"], significant_digits=4),
            "replicates": rows["replicates"].tolist(),
            "replicatesUsed": rows["replicates_used"].tolist(),
            "verdict": rows["verdict"].tolist(),
        },
    }


def _round_values(values: pd.Series, significant_digits: int) -> list[float | None]:
    return [
        None if pd.isna(value) else float(f"{value:.{significant_digits}g}") for value in values
    ]
