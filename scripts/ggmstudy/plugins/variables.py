"""Detect a change to an environment variable without storing anything that reveals its value.

A record holds an HMAC of the value. Its key is kept outside the study directory, so a reader of the
results cannot test guesses against it, as they could against a plain or salted hash.
"""

import fnmatch
import hmac
import json
import os
import re
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from ggmstudy.errors import StudyError

# Records store these two strings, so they must not change.
R_VARIABLE_PREFIX = "R:"  # the variable was read in R, which also reads .Renviron
WILDCARD_SUFFIX = "*"  # a dependency on every variable whose name has the preceding prefix

_KEY_BYTES = 32
_KEY_NAME = "ggmstudy/environment.key"
_IGNORED_PATTERNS = (
    # Set by the worker pool, by Snakemake or by the libraries in a worker.
    "*_NUM_THREADS VECLIB_MAXIMUM_THREADS MALLOC_*_ LOKY_* KMP_* GGMSTUDY_* NUMBA_CACHE_DIR "
    "PYTHONHASHSEED PYTHONSAFEPATH MPLBACKEND SNAKEMAKE_* TMPDIR TMP TEMP TEMPDIR "
    # Set by a cluster's scheduler, for each job.
    "SLURM_* SLURMD_* SRUN_* PBS_* LSB_* LSF_* SGE_* JOB_ID NSLOTS PMI_* PMIX_* OMPI_* "
    "CUDA_VISIBLE_DEVICES HOSTNAME "
    # Set by the shell or the terminal, for each session.
    "_ PWD OLDPWD SHLVL TERM COLUMNS LINES DISPLAY SSH_* XDG_RUNTIME_DIR XDG_SESSION_*"
)
_IGNORED_NAME = re.compile("|".join(map(fnmatch.translate, _IGNORED_PATTERNS.split())))

_overwritten_values: dict[str, str | None] = {}


def is_ignored_variable(name: str) -> bool:
    """Return True if the variable describes where a job runs, and so differs between runs."""
    return _IGNORED_NAME.match(name) is not None


def save_inherited_value(name: str) -> None:
    """Call this before a plug-in sets or deletes a variable. Its own value is not an input."""
    _overwritten_values.setdefault(name, os.environ.get(name))


def compute_variable_digest(name: str) -> str | None:
    """Return the HMAC of the value that this process inherited, or None if it is not set.

    Args:
        name: The variable, optionally with `R_VARIABLE_PREFIX` and `WILDCARD_SUFFIX`.
    """
    pattern = name.removeprefix(R_VARIABLE_PREFIX)
    definitions = list((dict(os.environ) | _overwritten_values).items())
    if name.startswith(R_VARIABLE_PREFIX):
        definitions += _read_renviron_definitions()
    values = sorted(
        (variable, value)
        for variable, value in definitions
        if value is not None
        and fnmatch.fnmatchcase(variable, pattern)
        and not is_ignored_variable(variable)
    )
    if not values:
        return None
    return hmac.new(_load_key(), json.dumps(values).encode(), "sha256").hexdigest()


def _read_renviron_definitions() -> list[tuple[str, str]]:
    """Return the names and values in the file of variables that R reads as it starts."""
    for file_name in (os.environ.get("R_ENVIRON_USER", ""), ".Renviron", "~/.Renviron"):
        with suppress(OSError, RuntimeError):
            lines = Path(file_name).expanduser().read_text(encoding="latin-1").splitlines()
            assignments = (line.partition("=") for line in lines)
            return [(name.strip(), value.strip()) for name, _, value in assignments]
    return []


def _load_key() -> bytes:
    """Return the user's key, which is created at its first use."""
    state_directory = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")  # noqa: PTH111
    # The second path serves a user who has no writable home directory.
    paths = [Path(state_directory, _KEY_NAME), Path(".snakemake", _KEY_NAME)]
    for path in paths:
        with suppress(OSError):
            return path.read_bytes()
    for path in paths:
        with suppress(OSError):
            _create_key(path)
            return path.read_bytes()
    raise StudyError(
        f"Cannot write {paths[0]}, which is needed to track the environment variables that a "
        "plug-in reads. Set XDG_STATE_HOME to a writable directory."
    )


def _create_key(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent) as file:  # only its owner can read it
        file.write(secrets.token_bytes(_KEY_BYTES))
        file.flush()
        with suppress(FileExistsError):  # another worker has created it
            path.hardlink_to(file.name)
