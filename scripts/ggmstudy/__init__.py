"""A reproducible study of Gaussian graphical model selection."""

from importlib import import_module
from typing import Any
lazy from importlib import metadata

from ggmstudy.errors import StudyError
from ggmstudy.fit import Fit

__all__ = ["Fit", "StudyError", "select"]


def __getattr__(name: str) -> Any:
    # Every shard's key covers this file and all that it imports, lazily or not. Resolving these
    # names at run time keeps the selection code and the version number out of those keys.
    if name == "select":
        return import_module("ggmstudy.selection.api").select
    if name == "__version__":
        return metadata.version("ggmstudy")
    raise AttributeError(f"module 'ggmstudy' has no attribute {name!r}")
