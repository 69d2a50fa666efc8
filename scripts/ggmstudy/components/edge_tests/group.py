"""The state that the steps of the adaptive tests pass on: replicates that are treated alike."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ggmstudy.components.edge_tests.estimators import Estimate, LatentFit, fit_latent_model
from ggmstudy.components.edge_tests.preprocessing import PreprocessedData, preprocess_data
from ggmstudy.components.sample import OrderFindings, RowOrder
from ggmstudy.components.spec import Capability
from ggmstudy.stats.covariates import Covariates
from ggmstudy.stats.mean_structure import Term
from ggmstudy.stats.normal_scores import NormalScores, compute_normal_scores
from ggmstudy.stats.pairs import Array

# A step splits a group into the subgroups that need different treatment, and updates each.
type Step = Callable[[ReplicateGroup], Iterator[ReplicateGroup]]


@dataclass(frozen=True, kw_only=True)
class EstimatorChoice:
    """The estimator for a group, and the findings that led to it.

    Attributes:
        test_name: Its name, as shown to the user.
        estimator: Applies it to the group.
        uses_scores: Whether it is applied to the normal scores, and not to the original scale.
        reason: A clause that completes "<test_name>, because ...". It is empty if the user chose.
        violations: The capabilities that the distribution of these data requires of a test.
    """

    test_name: str
    estimator: Callable[[ReplicateGroup], Estimate]
    uses_scores: bool
    reason: str = ""
    violations: tuple[Capability, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ReplicateGroup:
    """Replicates for which every step so far has made the same decision.

    Attributes:
        indices: Their indices in the sample.
        data: Their observations, of shape (replicate_count, n, p), with NaN for missing values.
        covariates: The variables to condition on, including the regressors of `terms`.
        row_order: What the user says that the order of the observations means.
        straight_liner_count: The number of observations that were omitted as careless.
        order: The findings on the order. A series is always alone in its group.
        terms: The structure in the means of a series.
        choice: The estimator, once it is chosen.
        estimate: Its result, once it is applied.
        cache: The derived data, which a subgroup inherits.
    """

    indices: Array
    data: Array
    covariates: Covariates | None = None
    row_order: RowOrder | None = None
    straight_liner_count: int = 0
    order: OrderFindings = field(default_factory=OrderFindings)
    terms: tuple[Term, ...] = ()
    choice: EstimatorChoice | None = None
    estimate: Estimate | None = None
    cache: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def scores(self) -> NormalScores:
        return self._get_cached("scores", lambda: compute_normal_scores(self.data))

    @property
    def is_discrete(self) -> Array:
        """That of `scores`. Without ties, it is found by a sort that is much faster than theirs."""

        def mark_discrete_variables() -> Array:
            ascending = np.sort(self.data.mT)
            has_ties = (ascending[..., 1:] == ascending[..., :-1]).any(axis=2)
            return self.scores.is_discrete if has_ties.any() else has_ties

        return self._get_cached("is_discrete", mark_discrete_variables)

    @property
    def raw(self) -> PreprocessedData:
        """The preprocessed data on their original scale."""
        return self._get_cached(
            "raw", lambda: preprocess_data(self.data, self.covariates, self.order.is_series)
        )

    @property
    def ranked(self) -> PreprocessedData:
        """The preprocessed normal scores. Filtering would destroy a discrete variable's model."""

        def preprocess_scores() -> PreprocessedData:
            allow_filtering = not self.is_discrete.any()
            return preprocess_data(
                self.scores.values, self.covariates, self.order.is_series, allow_filtering
            )

        return self._get_cached("ranked", preprocess_scores)

    @property
    def latent(self) -> LatentFit:
        return self._get_cached(
            "latent", lambda: fit_latent_model(self.ranked, self.scores.hermite_coefficients)
        )

    @property
    def analysed(self) -> PreprocessedData:
        """The data on the scale of the chosen estimator."""
        return self.ranked if self.get_choice().uses_scores else self.raw

    def get_choice(self) -> EstimatorChoice:
        assert self.choice is not None, "No step has chosen an estimator."
        return self.choice

    def select_replicates(self, mask: Array) -> ReplicateGroup:
        """Return the subgroup that the booleans `mask` mark."""
        if mask.all():
            return self
        cache = {key: _index_arrays(value, mask) for key, value in self.cache.items()}
        return replace(self, indices=self.indices[mask], data=self.data[mask], cache=cache)

    def split_by(self, keys: Array) -> Iterator[tuple[Any, ReplicateGroup]]:
        """Yield each distinct value of `keys`, with the subgroup of the replicates that have it."""
        for key in sorted(set(keys.tolist())):
            yield key, self.select_replicates(keys == key)

    def iter_replicates(self) -> Iterator[ReplicateGroup]:
        """Yield each replicate as a group of its own."""
        for _, group in self.split_by(self.indices):
            yield group

    def _get_cached[T](self, key: str, compute: Callable[[], T]) -> T:
        if key not in self.cache:
            self.cache[key] = compute()
        return self.cache[key]


def _index_arrays(
    record: NormalScores | PreprocessedData | LatentFit | Array, mask: Array
) -> object:
    if isinstance(record, np.ndarray):
        return record[mask]
    arrays: dict[str, Any] = {
        name: value[mask] for name, value in vars(record).items() if isinstance(value, np.ndarray)
    }
    return replace(record, **arrays)
