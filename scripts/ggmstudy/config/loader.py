"""Read config files and command-line overrides into a validated Config."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import DuplicateKeyError, SafeConstructor
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode
lazy from pydantic import TypeAdapter, ValidationError

from ggmstudy.config.limits import MAX_CONFIG_BYTES, MAX_CONFIG_VALUES
from ggmstudy.errors import StudyError
from ggmstudy.resources import DEFAULT_CONFIG
lazy from ggmstudy.config.schema import Config, Section

STUDY_CONFIG = Path("config.yaml")
CHARACTERS_PER_VALUE = 100  # a long string counts as several values against the limit
# The parser raises built-in errors for some invalid values, such as `!!bool maybe`.
_READ_ERRORS = (OSError, YAMLError, ValueError, TypeError, KeyError)
_MISNAMED_CONFIG = re.compile(r"(?i)conf(ig)?(\.(ya?ml|json|txt))+")


def load_config(
    extra_files: Iterable[str | Path] = (), overrides: Mapping[str, Any] | None = None
) -> Config:
    """Return the study's config. Each later source replaces the top-level keys of earlier ones.

    Args:
        extra_files: The files of `--configfile`, which are read after config.yaml.
        overrides: The values of `--config`, which are applied last.

    Raises:
        StudyError: If a file cannot be read or a value is invalid. It names the key.
    """
    settings: dict[str, Any] = {}
    for path in find_config_files(extra_files):
        settings |= read_config_file(path)
    return validate_section(Config, settings | parse_scalars(dict(overrides or {})))


def find_config_files(
    extra_files: Iterable[str | Path] = (), other_candidates: Iterable[Path] = ()
) -> list[Path]:
    """Return the study directory's config.yaml, or else the packaged one, then `extra_files`.

    Raises:
        StudyError: If the packaged study would run although the user probably meant another
            file: one with a similar name, or one of `other_candidates`.
    """
    extra_paths = [Path(file) for file in extra_files]
    if STUDY_CONFIG.exists(follow_symlinks=False):
        return [STUDY_CONFIG, *extra_paths]
    paths = [DEFAULT_CONFIG, *extra_paths]
    if any("experiments" in read_config_file(path) for path in extra_paths):
        return paths
    nearby_paths = sorted([*Path().iterdir(), *Path().glob("config/*")])
    misnamed_paths = [path for path in nearby_paths if _MISNAMED_CONFIG.fullmatch(path.name)]
    for candidate in [*misnamed_paths, *other_candidates]:
        if candidate.is_file() and not any(candidate.samefile(path) for path in paths):
            raise StudyError(
                f"There is no config.yaml in {Path.cwd()}, but there is {candidate}. "
                f"Save it there as config.yaml, or pass --configfile {candidate}."
            )
    return paths


def read_config_file(path: Path) -> dict[str, Any]:
    """Return the top-level mapping of a YAML file, without validating its keys."""
    yaml = _create_parser()
    try:
        if path.stat().st_size > MAX_CONFIG_BYTES:
            raise StudyError(
                f"{path} exceeds the limit of {MAX_CONFIG_BYTES:,} bytes for a config."
            )
        root = yaml.compose(path.read_bytes())
        if root and _count_values(root, {}) > MAX_CONFIG_VALUES:
            raise StudyError(
                f"{path} has more than {MAX_CONFIG_VALUES:,} values after its aliases (*name) are "
                "expanded. Use fewer aliases."
            )
        settings = root and yaml.constructor.construct_document(root)
    except RecursionError:
        raise StudyError(f"{path} is nested too deeply, or an alias refers to itself.") from None
    except DuplicateKeyError as error:
        problem = error.problem.split(" with value")[0].removeprefix("found ")
        line_number = error.problem_mark.line + 1
        raise StudyError(f"{path}, line {line_number}: {problem}. Remove one.") from None
    except StudyError:
        raise
    except _READ_ERRORS as error:
        raise StudyError(f"{path} cannot be read as YAML: {error}") from None
    if not isinstance(settings, dict):
        raise StudyError(f"{path} must contain keys and values, such as `experiments:`.")
    return settings


def validate_section[S: Section](section: type[S], settings: dict[str, Any]) -> S:
    """Return `settings` as a `section`, or raise a StudyError that names the invalid key."""
    try:
        return section.model_validate(settings)
    except ValidationError as error:
        key = _format_key(error.errors()[0]["loc"], settings)
        raise StudyError(f"{key}: {_format_problem(error)}") from None


def validate_value(adapter: TypeAdapter[Any], key: str, value: Any) -> Any:
    """Return `value` converted by `adapter`, or raise a StudyError that names `key`."""
    try:
        return adapter.validate_python(value)
    except ValidationError as error:
        raise StudyError(f"{key}: {_format_problem(error)}") from None


@contextmanager
def with_key_context(key: str) -> Iterator[None]:
    """Prefix the message of any StudyError with the config key that caused it."""
    try:
        yield
    except StudyError as error:
        raise StudyError(f"{key}: {error}") from None


def parse_params(options: list[str]) -> dict[str, Any]:
    """Return the values of a command line's `--param KEY=VALUE` options, by key."""
    params = {}
    for option in options:
        key, separator, value = option.partition("=")
        if not separator:
            raise StudyError(f"Write --param as KEY=VALUE, not {option!r}.")
        params[key] = parse_scalars(value)
    return params


def parse_scalars(value: Any) -> Any:
    """Convert the numbers and booleans that a command line passes as strings, at any depth."""
    if isinstance(value, dict):
        return {key: parse_scalars(item) for key, item in value.items()}
    if isinstance(value, list):
        return [parse_scalars(item) for item in value]
    if isinstance(value, str) and "*" not in value:  # "*" could expand a YAML alias
        with suppress(*_READ_ERRORS):
            scalar = _create_parser().load(value)
            if isinstance(scalar, int | float):
                return scalar
    return value


class _ConfigConstructor(SafeConstructor):
    """Reads a date as text. No key takes a date, but a title or a label may look like one."""


_ConfigConstructor.add_constructor(
    "tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str
)


def _create_parser() -> YAML:
    """Return a parser of YAML 1.2, in which 1e5 is a number and a duplicate key is an error."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _ConfigConstructor
    return yaml


def _count_values(node: Node, counts_by_id: dict[int, int]) -> int:
    """Count the values under `node` as if aliases were expanded, but visit each node once."""
    if isinstance(node, ScalarNode):
        return 1 + len(node.value) // CHARACTERS_PER_VALUE
    if id(node) not in counts_by_id:
        children = node.value
        if isinstance(node, MappingNode):
            children = [child for key_and_value in node.value for child in key_and_value]
        counts_by_id[id(node)] = 1 + sum(_count_values(child, counts_by_id) for child in children)
    return counts_by_id[id(node)]


def _format_problem(error: ValidationError) -> str:
    """Describe the first of pydantic's errors in a sentence."""
    details = error.errors()[0]
    match details["type"]:
        case "value_error":
            return details["msg"].removeprefix("Value error, ")
        case "missing":
            return "This key is required. Add it."
        case "model_type":
            return f"Keys and values are required here, not {details['input']!r}."
    return f"{details['msg'].replace('Input', 'The value')}, but it is {details['input']!r}."


def _format_key(location: tuple[int | str, ...], settings: dict[str, Any]) -> str:
    """Format pydantic's ("experiments", 1, "model", 0, "q") as experiments[density].model.q."""
    key = ""
    value: Any = settings
    for step in location:
        if isinstance(step, str) and isinstance(value, dict):
            key += f".{step}"
            value = value.get(step)
        elif isinstance(step, int) and isinstance(value, list):
            value = value[step]
            if isinstance(value, dict):
                key += f"[{value.get('name', step)}]"
    return key.lstrip(".") or "config"
