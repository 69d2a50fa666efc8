"""List the procedures and edge tests that were run, for the report's tables of definitions."""

import json
from dataclasses import dataclass

import pandas as pd

from ggmstudy.formatting import format_list, format_value
from ggmstudy.reporting.results import Results
from ggmstudy.reporting.text import strip_sweep_parameters

DEFAULT_EDGE_TEST = "t"  # the text defines it, so the tables do not


@dataclass(frozen=True, kw_only=True)
class ProcedureFamily:
    """A procedure together with its variants: those of a sweep, and those on other edge tests.

    Attributes:
        label: Its label, without swept parameters or an edge test.
        entry_point: The function that implements it.
        description: Its definition, or "" if its specification has none.
        edge_test: The edge test that is part of its definition, unless that is the default.
        tuning: All values of each of its parameters, as text.
        error_rates: The error rates that it claims to control, as text.
        citation: Its source.
    """

    label: str
    entry_point: str
    description: str
    edge_test: str | None
    tuning: str
    error_rates: str
    citation: str


def list_procedure_families(results: Results) -> list[ProcedureFamily]:
    """Return the families of all procedures in `results`, in order of first use."""
    rows = results.procedures.reset_index().fillna({"description": ""})
    # A name such as "auto+holm" has a label such as "Holm (auto)".
    has_test_prefix = rows["procedure"].str.contains("+", regex=False)
    labels = rows["label"].map(strip_sweep_parameters)
    labels = labels.mask(has_test_prefix, labels.str.replace(r" \([^()]*\)$", "", regex=True))
    families = []
    for (label, entry_point), variants in rows.groupby([labels, "use"], sort=False):
        base_variants = variants[~has_test_prefix[variants.index]]
        if len(base_variants):
            representative = base_variants.iloc[0]
            citation = representative["citation"]
        else:
            representative = variants.iloc[0]
            citation, _, _ = representative["citation"].partition("; ")  # drop the edge test's
        edge_tests = [name for name in base_variants["test"].dropna() if name != DEFAULT_EDGE_TEST]
        families.append(
            ProcedureFamily(
                label=label,
                entry_point=entry_point,
                description=representative["description"],
                edge_test=edge_tests[0] if edge_tests else None,
                tuning=_format_tuning(variants["params"].dropna()),
                error_rates=format_list(variants["promise"].unique()),
                citation=citation,
            )
        )
    return families


def list_edge_tests(results: Results) -> dict[str, str]:
    """Return the description of each edge test that has one, by name, except the default test."""
    rows = results.procedures.dropna(subset="test_description")
    rows = rows[rows["test"] != DEFAULT_EDGE_TEST]
    return rows.set_index("test")["test_description"].to_dict()


def _format_tuning(params_column: pd.Series) -> str:
    """Return text such as "gamma = 0, 0.5; rule = or", given each variant's params as JSON."""
    values_by_name: dict[str, list[str]] = {}
    for params_json in params_column:
        for name, value in json.loads(params_json).items():
            values_by_name.setdefault(name, []).append(format_value(value))
    return "; ".join(
        f"{name} = {', '.join(dict.fromkeys(values))}" for name, values in values_by_name.items()
    )
