"""Plug-ins that log each data set that they fit, in Python and in R."""

from collections import Counter
from pathlib import Path

from helpers import write_plugin

LOG_NAME = "calls.log"
PYTHON_SOURCE = r"""
def f(sample, cutoff=0.3):
    keys = sample.data[:, 0, 0]
    with open("calls.log", "a") as log:
        log.writelines(f"{key!r}\n" for key in keys.tolist())
    BODY
    weights = sample.partial_correlations
    return Fit(selected=abs(weights) > cutoff, weights=weights * (abs(weights) > cutoff))
"""
R_SOURCE = """
f <- function(data, cutoff = 0.3) {
  cat(sprintf("%.17g\\n", data[1, 1]), file = "calls.log", append = TRUE)
  BODY
  weights <- -cov2cor(solve(cov(data)))
  list(selected = abs(weights) > cutoff, weights = weights * (abs(weights) > cutoff))
}
"""


def write_counting_plugin(language="python", body="", **definition):
    """Define the procedure "mine", which runs the one-line `body` after logging its call."""
    if language == "r":
        return write_plugin(R_SOURCE.replace("BODY", body), file="mine.R", **definition)
    return write_plugin(PYTHON_SOURCE.replace("BODY", body), **definition)


def take_calls(directory=Path()):
    """Return how often each data set was fitted since the previous call of this function."""
    log = directory / LOG_NAME
    calls = Counter(log.read_text().split()) if log.exists() else Counter()
    log.unlink(missing_ok=True)
    return calls
