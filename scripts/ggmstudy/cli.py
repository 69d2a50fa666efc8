"""The `ggmstudy` command. Its imports are lazy, so that no subcommand loads another's libraries."""

import gc
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

import ggmstudy
from ggmstudy.config.limits import MAX_P
from ggmstudy.errors import StudyError
from ggmstudy.formatting import format_list
from ggmstudy.option_syntax import use_command_line_syntax
lazy from ggmstudy.audit.clean import remove_unused_files
lazy from ggmstudy.audit.replay import replay_failure
lazy from ggmstudy.audit.trace import trace_file
lazy from ggmstudy.audit.verify import verify_results
lazy from ggmstudy.checks.command import plan_checks
lazy from ggmstudy.checks.findings import CheckSettings
lazy from ggmstudy.components.listing import format_builtin_tables
lazy from ggmstudy.config.loader import parse_params
lazy from ggmstudy.config.scaffold import create_study_directory
lazy from ggmstudy.provenance.index import require_index
lazy from ggmstudy.selection.api import select as select_graph
lazy from ggmstudy.selection.sample_size import plan_sample_size
lazy from ggmstudy.workflow.launcher import run_snakemake

app = typer.Typer(
    help="A reproducible study of Gaussian graphical model selection.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def main() -> None:
    try:
        app()
    except StudyError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        location = f"{error.filename}: " if error.filename else ""
        sys.exit(f"Error: {location}{error.strerror or error}.")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"ggmstudy {ggmstudy.__version__}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")
    ] = False,
) -> None:
    """Declare the options that precede a subcommand."""


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def run(context: typer.Context) -> None:
    """Run the study in this directory, by default on all cores. Arguments go to Snakemake."""
    raise typer.Exit(0 if run_snakemake(context.args) else 1)


@app.command()
def init(directory: Path) -> None:
    """Create a study directory in which `snakemake --cores all` works."""
    _print_lines(f"Wrote {path}" for path in create_study_directory(directory))
    print(f"Edit config.yaml in {directory}, then run `snakemake --cores all` there.")


@app.command()
def procedures() -> None:
    """List the built-in procedures and edge tests."""
    _print_lines(format_builtin_tables())


@app.command()
def check(
    name: Annotated[str, typer.Argument(help="A component's name, or file:function.")],
    p: Annotated[int, typer.Option(min=2, max=MAX_P, help="The number of variables.")] = 7,
    n: Annotated[int, typer.Option(min=3, max=100_000, help="The sample size.")] = 50,
    alpha: Annotated[float, typer.Option(min=0, max=1, help="The significance level.")] = 0.1,
    kind: Annotated[
        str | None, typer.Option(help="model, distribution, test, procedure or measure.")
    ] = None,
    param: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="A parameter of the component.")
    ] = None,
    configfile: Annotated[
        Path | None, typer.Option(help="A config to read after config.yaml.")
    ] = None,
) -> None:
    """Test a model, distribution, edge test, procedure or measure in seconds."""
    config_files = [configfile] if configfile else []
    has_failure = False
    for component in plan_checks(name, kind, param or [], config_files, CheckSettings(p, n, alpha)):
        print(component.title)
        for finding in component.findings:
            print(finding)
            has_failure |= finding.passed is False
    raise typer.Exit(int(has_failure))


@app.command()
def trace(
    file: Path,
    show_all: Annotated[bool, typer.Option("--all", help="List every file, in detail.")] = False,
) -> None:
    """Print a result's lineage, down to its seeds and matrices."""
    _print_lines(trace_file(require_index(), file, show_all))


@app.command()
def verify(
    recompute_all: Annotated[bool, typer.Option("--all", help="Recompute every file.")] = False,
) -> None:
    """Check the results against the current inputs, and recompute the tables and some shards."""
    verification = verify_results(recompute_all)
    _print_lines([*verification.problems, verification.summary])
    raise typer.Exit(1 if verification.problems else 0)


@app.command()
def clean(
    dry_run: Annotated[
        bool, typer.Option("--dry-run", "-n", help="List the files, and remove nothing.")
    ] = False,
) -> None:
    """Remove the shards and matrices that neither the config nor the last run refers to."""
    cleanup = remove_unused_files(dry_run)
    _print_lines(map(str, cleanup.removed_paths))
    verb = "Would remove" if dry_run else "Removed"
    print(f"{verb} {len(cleanup.removed_paths)} superseded files.")
    if cleanup.shared_paths:
        print(
            f"Kept {len(cleanup.shared_paths)} files that this study does not need, because "
            "another study that shares their directory may use them."
        )


@app.command()
def replay(
    failure: Annotated[Path, typer.Argument(help="results/failure.json, or a failures.csv.")],
    row: Annotated[
        int | None, typer.Option(help="The row of failures.csv, from 1 and without the header.")
    ] = None,
) -> None:
    """Rerun a failed fit in this process, and show its traceback."""
    print(replay_failure(failure, row))


@app.command()
def select(
    file: Annotated[Path, typer.Argument(help="A CSV, TSV, workbook, SPSS or Stata file.")],
    out: Annotated[
        Path | None, typer.Option(help="The directory for the edges, the graph and the report.")
    ] = None,
    n: Annotated[int | None, typer.Option(help="The sample size, if FILE is a matrix.")] = None,
    test: Annotated[
        str | None, typer.Option(help="The edge test: auto (the default), t, tyler, mcd, ...")
    ] = None,
    adjust: Annotated[
        str | None,
        typer.Option(help="The multiplicity adjustment: holm (the default), bh, none, ..."),
    ] = None,
    procedure: Annotated[
        str | None, typer.Option(help="A built-in or configured procedure, or file.py:function.")
    ] = None,
    param: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="A parameter of the procedure: gamma=0.25."),
    ] = None,
    alpha: Annotated[
        float | None, typer.Option(help="The significance level, 0.05 by default.")
    ] = None,
    losses: Annotated[
        tuple[str, str] | None,
        typer.Option(
            metavar="A B", help="The losses of a false and a missed edge: numbers or matrix files."
        ),
    ] = None,
    columns: Annotated[
        list[str] | None, typer.Option(help="The only columns to use: a,b,c.")
    ] = None,
    exclude: Annotated[list[str] | None, typer.Option(help="Columns to exclude.")] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(help="Columns to use even if they look like identifiers, sums or codes."),
    ] = None,
    given: Annotated[
        list[str] | None, typer.Option(help="Covariates to condition on: site,age.")
    ] = None,
    order: Annotated[
        str | None,
        typer.Option(help="What the order of the rows means: time or arbitrary."),
    ] = None,
    missing: Annotated[
        list[str] | None, typer.Option(help="Codes for a missing value: -99,999.")
    ] = None,
    header: Annotated[
        bool | None, typer.Option(help="Whether a first row of numbers holds the column names.")
    ] = None,
    sheet: Annotated[
        str | None, typer.Option(help="The sheet of a workbook, by name or position.")
    ] = None,
    transpose: Annotated[
        bool, typer.Option("--transpose", help="Read each row as a variable.")
    ] = False,
    matrix: Annotated[
        str | None, typer.Option(help="What a matrix holds: correlations or covariances.")
    ] = None,
    scores: Annotated[
        bool, typer.Option(help="With n ≤ p, transform skewed data to normal scores.")
    ] = True,
) -> None:
    """Select the conditional-independence graph of your own data."""
    gc.disable()  # it would repeatedly traverse a large file's rows, which form no cycles
    with use_command_line_syntax():
        result = select_graph(
            file,
            n=n,
            test=test,
            adjust=adjust,
            procedure=procedure,
            params=parse_params(param) if param else None,
            alpha=alpha,
            losses=losses,
            columns=_join_values(columns),
            exclude=_join_values(exclude),
            keep=_join_values(keep),
            given=_join_values(given),
            order=order,
            missing=_join_values(missing),
            header=header,
            sheet=sheet,
            transpose=transpose,
            matrix=matrix,
            scores=scores,
        )
        paths = result.save(out) if out else []
        print(result)
    print(f"Wrote {format_list(paths)}." if paths else "Add --out DIR to save the results.")


@app.command()
def plan(
    p: Annotated[int, typer.Option(min=2, max=100_000, help="The number of variables.")],
    rho: Annotated[float, typer.Option(help="The smallest partial correlation of interest.")],
    power: Annotated[float, typer.Option(help="The probability of detecting that edge.")] = 0.8,
    alpha: Annotated[float, typer.Option(help="The significance level.")] = 0.05,
    adjust: Annotated[
        str, typer.Option(help="The multiplicity adjustment: bonferroni, sidak, holm or none.")
    ] = "bonferroni",
) -> None:
    """Find the smallest sufficient sample size, from the exact distribution of the t test."""
    with use_command_line_syntax():
        _print_lines(plan_sample_size(p, rho, power, alpha, adjust))


def _join_values(values: list[str] | None) -> str:
    """Merge the values of a repeated flag, each of which may be a comma-separated list."""
    return ",".join(values or [])


def _print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(line)
