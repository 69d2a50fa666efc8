"""Keep the study's location, the home directory and the user's name out of saved files.

Each is replaced with a placeholder, such as `<study>`, when text is saved. Values in memory stay as
the user wrote them, so no seed or key depends on the replacement. Reading a record reverses it.
"""

import json
import os
import re
from functools import cache
from pathlib import Path

USER_PLACEHOLDER = "<user>"
# The start of an absolute path, or the slash after the leading ".." of a relative one.
_PATH_START = re.compile(r"/(?<![\w>-]/)")
_PLACEHOLDER = re.compile(r"<(?:study(?:-parent-\d+)?|(?:real-|relative-)*home|user)>")


def redact_paths(text: str) -> str:
    """Return `text`, which may be JSON, with placeholders for the private parts of its paths."""
    if not _PATH_START.search(text):
        return text
    for literal, pattern, replacement in _compile_substitutions(Path.cwd(), _get_home()):
        if literal in text:
            text = pattern.sub(replacement, text)
    return text


def restore_paths(json_text: str) -> str:
    """Invert `redact_paths` on JSON text, for the current study directory and user."""
    if "<" not in json_text:
        return json_text
    home = _get_home()
    values = _get_directories(Path.cwd(), home) | {USER_PLACEHOLDER: home.name}
    return _PLACEHOLDER.sub(lambda match: _escape_json(values.get(match[0], match[0])), json_text)


def _get_home() -> Path:
    return Path(os.path.expanduser("~"))  # noqa: PTH111  (Path.home raises if it is unknown)


@cache
def _get_directories(study_directory: Path, home: Path) -> dict[str, str]:
    """Return the directory of each placeholder. Of those with one value, the first is saved."""
    directories = {"<study>": str(study_directory)}
    for name, directory in (("home", home), ("real-home", home.resolve())):
        directories[f"<{name}>"] = str(directory)
        if directory.drive == study_directory.drive:
            directories[f"<relative-{name}>"] = os.path.relpath(directory, study_directory)
    # The root and a top-level directory, such as /home, identify nobody.
    for depth, parent in enumerate(study_directory.parents[:-2], start=1):
        directories[f"<study-parent-{depth}>"] = str(parent)
    return directories


@cache
def _compile_substitutions(
    study_directory: Path, home: Path
) -> list[tuple[str, re.Pattern[str], str]]:
    """Return the text that each substitution requires, its pattern and its replacement."""
    placeholders: dict[str, str] = {}
    for placeholder, directory in _get_directories(study_directory, home).items():
        if directory.startswith(("/", "../")) and directory.strip("./"):
            placeholders.setdefault(directory, placeholder)
            placeholders.setdefault(_escape_json(directory), placeholder)
    substitutions = []
    for directory in sorted(placeholders, key=len, reverse=True):
        escaped = re.escape(directory)
        # The lookbehind follows the literal, so that the regex engine can search for that first.
        pattern = re.compile(rf"{escaped}(?<![\w>-]{escaped})(?![\w-]|\.\w)")
        substitutions.append((directory, pattern, placeholders[directory]))
    if home.name:  # the user's other directories, such as /scratch/name
        pattern = re.compile(rf"({_PATH_START.pattern}(?:[\w.-]+/)+?){re.escape(home.name)}(?=/)")
        substitutions.append((f"/{home.name}/", pattern, rf"\1{USER_PLACEHOLDER}"))
    return substitutions


def _escape_json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]
