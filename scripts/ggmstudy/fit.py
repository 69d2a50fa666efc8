"""The return type of a procedure that has more than one kind of output."""

from dataclasses import dataclass

from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Fit:
    """A procedure's output. Each field has shape (replicates, pairs), or is None.

    A row that is entirely NaN marks a failed fit.

    Attributes:
        p_values: Adjusted p-values in [0, 1]. A pair is selected if its value is at most α.
        selected: Booleans, for a method that has no significance level. If `p_values` is also
            set, `selected` is the selected graph and `p_values` only ranks the pairs.
        scores: Numbers that rank the pairs, with larger values first. They determine the ROC
            curve, `auc` and `average_precision`. Without them, the p-values rank the pairs.
        weights: Estimated partial correlations, for `weight_correlation` and `weight_mse`.
    """

    p_values: ArrayLike | None = None
    selected: ArrayLike | None = None
    scores: ArrayLike | None = None
    weights: ArrayLike | None = None
