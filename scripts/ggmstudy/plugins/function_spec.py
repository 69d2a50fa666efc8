"""Refer to a component's function by name, so that planning imports no numerical code."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

# A user's file may have the name of the package.
_USER_FILE_PREFIXES = ("ggmstudy.py:", "ggmstudy.R:", "ggmstudy.r:")


@dataclass(frozen=True)
class FunctionSpec:
    """A function and the keyword arguments to call it with.

    Attributes:
        entry_point: "module:function", "file.py:function" or "file.R:function". A file's path is
            relative to the study directory.
        params: The keyword arguments, as JSON values.
    """

    entry_point: str
    params: dict[str, Any] = field(default_factory=dict, hash=False)

    @property
    def source(self) -> str:
        """The module's name or the file's path."""
        return self.entry_point.rpartition(":")[0]

    @property
    def function_name(self) -> str:
        return self.entry_point.rpartition(":")[2]

    @property
    def is_r(self) -> bool:
        return self.source.endswith((".R", ".r"))

    @property
    def is_file(self) -> bool:
        return self.is_r or self.source.endswith(".py")

    @property
    def is_built_in(self) -> bool:
        is_user_file = self.entry_point.startswith(_USER_FILE_PREFIXES)
        return self.entry_point.startswith("ggmstudy.") and not is_user_file

    @property
    def import_directories(self) -> list[Path]:
        """The directories searched first for a plug-in's imports: its file's, then the study's."""
        if self.is_built_in:
            return []
        if self.is_file:
            return [Path(self.source).resolve().parent, Path.cwd()]
        return [Path.cwd()]
