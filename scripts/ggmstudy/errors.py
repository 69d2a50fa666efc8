"""Errors that are reported to the user as a message, without a traceback."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches


class StudyError(ValueError):
    """The config, the data or an option is invalid. The message names the cause and the fix.

    The command line and the workflow print it without a traceback.
    """


class InvalidOutputError(StudyError):
    """A component returned a value that its interface does not allow.

    Attributes:
        replicate_index: The index within the batch of the first invalid replicate, if known.
    """

    def __init__(self, message: str, replicate_index: int | None = None) -> None:
        super().__init__(message)
        self.replicate_index = replicate_index


class RError(InvalidOutputError):
    """A plug-in raised an error in R, or ended its process. Any note holds R's traceback."""


def suggest_alternatives(name: str, valid_names: Iterable[str]) -> str:
    """Return a sentence that suggests the valid name closest to `name`, or else lists them all."""
    by_lower_case = {valid_name.lower(): valid_name for valid_name in valid_names}
    if closest := get_close_matches(name.lower(), by_lower_case, n=1):
        return f"Did you mean {by_lower_case[closest[0]]!r}?"
    return f"Choose from {', '.join(by_lower_case.values())}."


def get_by_name[T](name: str, items: Mapping[str, T], noun: str) -> T:
    """Return `items[name]`, or raise a StudyError that calls the missing item a `noun`."""
    if name not in items:
        raise StudyError(f"There is no {noun} {name!r}. {suggest_alternatives(name, items)}")
    return items[name]
