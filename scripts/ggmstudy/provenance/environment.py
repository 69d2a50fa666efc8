"""Describe the machine and software of a run, without paths or host names."""

import importlib.metadata
import platform
import re
import subprocess
from functools import cache
from typing import Any

lazy import scipy.linalg
lazy from threadpoolctl import threadpool_info


@cache
def describe_platform() -> dict[str, Any]:
    return {
        "platform": platform.platform(),
        "python": platform.python_version(),
        "git": _get_git_state(),
    }


def describe_environment() -> dict[str, Any]:
    """Return the platform, the versions of the required libraries, and the BLAS builds."""
    names = ["ggmstudy"]
    for requirement in importlib.metadata.requires("ggmstudy") or []:
        if "extra" not in requirement:
            names.append(re.split(r"[^\w.-]", requirement)[0])
    scipy.linalg.get_blas_funcs("gemm")  # loads SciPy's BLAS, so that threadpool_info lists it
    blas_builds = [
        {key: library.get(key) for key in ("internal_api", "version", "architecture")}
        for library in threadpool_info()
        if library["user_api"] == "blas"
    ]
    return {
        **describe_platform(),
        "libraries": {name: importlib.metadata.version(name) for name in names},
        "blas": sorted(blas_builds, key=str),
    }


def _get_git_state() -> dict[str, Any] | None:
    """Return the study directory's commit and whether it has changes; None outside a repository."""
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch"]
    paths = [".", ":(exclude)results", ":(exclude).snakemake"]
    try:
        status = subprocess.check_output([*command, "--", *paths], stderr=subprocess.DEVNULL)
    except OSError, subprocess.CalledProcessError:
        return None
    lines = status.splitlines()
    commit = lines[0].split()[-1].decode()  # the line is "# branch.oid <commit>"
    is_dirty = any(not line.startswith(b"#") for line in lines)
    return {"commit": None if commit == "(initial)" else commit, "dirty": is_dirty}
