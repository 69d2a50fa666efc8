"""`ggmstudy run`: start Snakemake on the packaged Snakefile."""

import os
import sys
from pathlib import Path

lazy from snakemake import cli as snakemake_cli
lazy from snakemake.exceptions import print_exception

from ggmstudy.errors import StudyError
from ggmstudy.resources import SNAKEFILE


def require_supported_platform() -> None:
    """Raise a StudyError on Windows, which lacks the signals that the workers depend on."""
    if sys.platform == "win32":
        raise StudyError(
            "On Windows, a study needs WSL (https://learn.microsoft.com/windows/wsl/install). "
            "`ggmstudy select` and `ggmstudy plan` work without it."
        )


def run_snakemake(arguments: list[str]) -> bool:
    """Run Snakemake with these command-line arguments, and return True if it succeeds.

    A local run uses all cores unless an argument or a profile sets their number. That default is
    applied after parsing, because a `--cores` argument would override every profile.
    """
    require_supported_platform()
    os.environ["PWD"] = str(Path.cwd())  # searched for a config if --directory has none
    try:
        parser, options = snakemake_cli.parse_args(["--snakefile", str(SNAKEFILE), *arguments])
        if options.executor in (None, "local") and options.cores is None and options.jobs is None:
            options.cores = snakemake_cli.parse_cores("all")
        return bool(snakemake_cli.args_to_api(options, parser))
    except Exception as error:
        print_exception(error)
        return False
