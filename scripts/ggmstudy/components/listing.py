"""The built-in procedures and edge tests as Markdown, for `ggmstudy procedures` and the manual."""

from collections.abc import Iterator

from ggmstudy.components.edge_tests.specs import BUILTIN_EDGE_TESTS
from ggmstudy.components.procedures.specs import BUILTIN_PROCEDURES


def format_builtin_tables() -> Iterator[str]:
    """Yield the lines of a table of the procedures and of a table of the edge tests."""
    procedure_rows = [
        {
            "Procedure": f"`{spec.name}`",
            "Controls": spec.error_rate_label,
            "Parameters": ", ".join(f"{name}: {value}" for name, value in spec.params.items()),
            # The larger of the two bounds, as it is for any p that occurs in practice.
            "Minimum n": str(max(spec.min_n, spec.input_min_n)),
            "Source": spec.citation,
        }
        for spec in BUILTIN_PROCEDURES.values()
    ]
    test_rows = [
        {"Edge test": f"`{spec.name}`", "Minimum n": str(spec.min_n), "Source": spec.citation}
        for spec in BUILTIN_EDGE_TESTS.values()
    ]
    yield from _format_table(procedure_rows)
    yield ""
    yield from _format_table(test_rows)


def _format_table(rows: list[dict[str, str]]) -> Iterator[str]:
    widths = {column: max(len(column), *(len(row[column]) for row in rows)) for column in rows[0]}
    header = {column: column for column in widths}
    separator = {column: "-" * width for column, width in widths.items()}
    for row in [header, separator, *rows]:
        cells = [row[column].ljust(width) for column, width in widths.items()]
        yield f"| {' | '.join(cells)} |"
