"""The rule by which a warning, in Python or in R, marks a fit as failed."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_NEGATED_CONVERGENCE = re.compile(
    r"""
    (\b(not|no|never|cannot|without|unable|before|lack|fail\w*)|n['’]t)\s+(\w+\s+){0,3}converg
    | \b(non|un)-?converg
    | convergence\s+((\w+\s+){0,5}not\s+(reached|achieved|attained)|fail|problem|issue|error)
    """,
    re.IGNORECASE | re.VERBOSE,
)


class ConvergenceWarning(UserWarning):
    """The category under which a Python plug-in's report of non-convergence is passed on."""


def is_convergence_failure(class_name: str, message: str) -> bool:
    """Return True if a warning of this class, with this English message, marks a failed fit."""
    return "convergence" in class_name.lower() or _NEGATED_CONVERGENCE.search(message) is not None


@contextmanager
def classify_warnings() -> Iterator[None]:
    """Give the category `ConvergenceWarning` to each warning of the block that marks a failure."""
    show_warning = warnings.showwarning

    def show_classified_warning(
        message: Warning | str, category: type[Warning], *arguments: Any, **options: Any
    ) -> None:
        if is_convergence_failure(category.__name__, str(message)):
            category = ConvergenceWarning
        show_warning(message, category, *arguments, **options)

    warnings.showwarning = show_classified_warning
    try:
        yield
    finally:
        warnings.showwarning = show_warning
