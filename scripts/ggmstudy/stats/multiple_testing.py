"""Single-step, step-down, step-up, augmented and max-T adjustments of p-values.

Unless stated otherwise, `p_values` has shape (replicate_count, pair_count) and values in [0, 1].
Each row is adjusted as one family of hypotheses, and the result has the same shape. A row of NaN,
from a failed edge test, stays NaN. Equation numbers are those of Grechikhin (2017).
"""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.random import Generator
from scipy import special

from ggmstudy.stats.pairs import (
    Array,
    count_pairs,
    get_pair_indices,
    is_positive_definite,
    to_matrix,
)

# From this value of p_value × test_count, 1 - (1 - p_value)^test_count rounds to 1.
SIDAK_SATURATION = 40
MAX_T_CHUNK_SIZE = 100_000  # array elements, which fit in the processor's cache
MIN_DRAWS_PER_CHUNK = 32


def adjust_bonferroni(p_values: Array) -> Array:
    """Apply Bonferroni's single-step adjustment (eq. 8)."""
    return _apply_bonferroni(p_values, p_values.shape[1])


def adjust_sidak(p_values: Array, max_alpha: float = 1) -> Array:
    """Apply Šidák's single-step adjustment (eq. 9). See `adjust_holm` for the arguments."""
    pair_count = p_values.shape[1]
    adjusted = np.ones(p_values.shape)
    # The negated comparison also includes NaN.
    indices = np.flatnonzero(~(p_values >= _compute_cutoff(max_alpha) / pair_count))
    adjusted.ravel()[indices] = _apply_sidak(p_values.take(indices), pair_count)
    return adjusted


def adjust_holm(p_values: Array, sort_keys: Array | None = None, max_alpha: float = 1) -> Array:
    """Apply Holm's step-down adjustment (eq. 10).

    Args:
        p_values: Unadjusted p-values, of shape (replicate_count, pair_count).
        sort_keys: The result of `compute_sort_keys(p_values)`, if it is already available.
        max_alpha: The largest significance level of interest, in (0, 1]. An adjusted p-value above
            it may be returned as 1, which saves most of the work.

    Returns:
        Adjusted p-values, of the shape of `p_values`.
    """
    cutoff = min(1, _compute_cutoff(max_alpha))
    return _adjust_step_down(p_values, sort_keys, _apply_bonferroni, cutoff)


def adjust_holm_sidak(
    p_values: Array, sort_keys: Array | None = None, max_alpha: float = 1
) -> Array:
    """Apply Šidák's step-down adjustment (eq. 11). See `adjust_holm` for the arguments."""
    return _adjust_step_down(p_values, sort_keys, _apply_sidak, _compute_cutoff(max_alpha))


def adjust_hochberg(p_values: Array) -> Array:
    """Apply the step-up adjustment of Hochberg (1988), which controls the FWER."""
    test_counts = _get_ranks(p_values)[::-1]
    return adjust_by_rank(p_values, lambda ascending: _accumulate_step_up(ascending * test_counts))


def adjust_bh(p_values: Array) -> Array:
    """Apply the step-up adjustment of Benjamini and Hochberg (1995), which controls the FDR."""
    return adjust_by_rank(p_values, _adjust_sorted_bh)


def adjust_by(p_values: Array) -> Array:
    """Apply Benjamini and Yekutieli (2001), which controls the FDR under any dependence."""
    return np.minimum(adjust_bh(p_values) * np.sum(1 / _get_ranks(p_values)), 1)


def adjust_adaptive_bh(p_values: Array) -> Array:
    """Return the smallest alpha at which Benjamini, Krieger and Yekutieli (2006) select each pair.

    Of m pairs, the first stage selects k by BH at a = alpha / (1 + alpha). If k > 0, the second
    stage runs BH at a m / (m - k). A pair with the BH-adjusted p-value b is therefore selected when
    a ≥ min over k of max(b_(k), b (m - k) / m).
    """

    def adjust_sorted(ascending: Array) -> Array:
        m = ascending.shape[1]
        bh_values = _adjust_sorted_bh(ascending)
        # The first term of the maximum rises with k and the second falls: find where they cross.
        crossings = bh_values[:, :-1] * m / (m - _get_ranks(bh_values)[:-1])
        k = np.array([row.searchsorted(b) for row, b in zip(crossings, bh_values, strict=True)])
        a = np.minimum(np.take_along_axis(bh_values, k, 1), bh_values * (m - k) / m)
        return a / np.maximum(1 - a, a)

    return adjust_by_rank(p_values, adjust_sorted)


def adjust_k_fwer(p_values: Array, k: int) -> Array:
    """Control P(more than `k` false edges), by adding the next `k` ≥ 0 edges to Holm's selection.

    This is the augmentation procedure of Drton and Perlman (2007).
    """
    ranks = np.arange(1, p_values.shape[1] + 1)
    return _augment_holm(p_values, np.maximum(ranks - k, 0))


def adjust_fdp(p_values: Array, proportion: float) -> Array:
    """Control P(false discovery proportion > `proportion`), for a `proportion` λ in [0, 1).

    The augmentation procedure of Drton and Perlman (2007) adds floor(λR / (1 - λ)) edges to Holm's
    R edges, so the edge of rank j is selected when R ≥ (1 - λ) j.
    """
    required_counts = (1 - proportion) * np.arange(1, p_values.shape[1] + 1)
    # The factor keeps rounding error from raising a whole number to the next one.
    return _augment_holm(p_values, np.ceil(required_counts * (1 - 1e-12)).astype(int))


def adjust_max_t(
    p_values: Array,
    partial_correlations: Array,
    p: int,
    draw_count: int,
    step_down: bool,
    rng: Generator,
) -> Array:
    """Adjust one replicate by the simulated maximum of its statistics (Drton and Perlman, 2007).

    Args:
        p_values: Unadjusted p-values, of shape (pair_count,).
        partial_correlations: Estimates of shape (pair_count,), which determine the correlations
            between the test statistics.
        p: The number of variables.
        draw_count: The number of draws from the joint null distribution, at least 1.
        step_down: If True, each pair is compared with the maximum over itself and the less
            significant pairs. If False, with the maximum over all pairs.
        rng: The generator of the draws.

    Returns:
        Adjusted p-values, of shape (pair_count,).
    """
    if not is_positive_definite(to_matrix(-partial_correlations, p, 1)):
        # Pairwise estimates need not define a joint distribution. Šidák's bound holds for any.
        adjust = adjust_holm_sidak if step_down else adjust_sidak
        return adjust(p_values[None])[0]
    order = np.argsort(-p_values)
    descending = p_values[order]
    z = -special.ndtri(descending[:, None] / 2).astype(np.float32)
    exceedance_counts = np.zeros(len(order))
    for statistics in iter_null_statistics(partial_correlations, p, draw_count, rng):
        magnitudes = np.abs(statistics, out=statistics)
        maxima = np.maximum.accumulate(magnitudes[order]) if step_down else magnitudes.max(axis=0)
        exceedance_counts += np.count_nonzero(maxima >= z, axis=1)
    simulated = np.maximum((exceedance_counts + 1) / (draw_count + 1), descending)
    # Beyond the largest draw, Šidák's inequality gives a tighter bound than the simulation.
    bounded = np.minimum(simulated, adjust_sidak(descending[None])[0])
    values = np.where(exceedance_counts, simulated, bounded)
    adjusted = np.empty_like(values)
    adjusted[order] = np.maximum.accumulate(values[::-1])[::-1]
    return adjusted


def iter_null_statistics(
    partial_correlations: Array, p: int, draw_count: int, rng: Generator
) -> Iterator[Array]:
    """Draw from the joint normal limit of the centred Fisher z statistics.

    Let C = LLᵀ be the concentration matrix scaled to a unit diagonal, G a symmetric normal matrix
    and W = L G Lᵀ. Then Z_ij = (W_ij - C_ij (W_ii + W_jj) / 2) / (1 - C_ij²).

    Yields:
        Single-precision arrays of shape (pair_count, chunk_size), with `draw_count` columns in all.
    """
    cholesky = np.linalg.cholesky(to_matrix(-partial_correlations, p, 1)).astype(np.float32)
    c = -partial_correlations[:, None].astype(np.float32)
    i, j = get_pair_indices(p)
    # For each entry of G, the index of its normal variate. The diagonal takes the first p.
    variate_indices = to_matrix(p + np.arange(count_pairs(p)), p) + np.diag(np.arange(p))
    draws_per_chunk = max(MIN_DRAWS_PER_CHUNK, MAX_T_CHUNK_SIZE // p**2)
    for start in range(0, draw_count, draws_per_chunk):
        chunk_size = min(draws_per_chunk, draw_count - start)
        variates = rng.standard_normal((p + len(c), chunk_size), dtype=np.float32)
        variates[:p] *= np.sqrt(2)
        w = cholesky @ (cholesky @ variates[variate_indices].reshape(p, -1)).reshape(p, p, -1)
        half_diagonal = w[range(p), range(p)] / 2
        yield (w[i, j] - c * (half_diagonal[i] + half_diagonal[j])) / (1 - c * c)


def compute_sort_keys(p_values: Array) -> Array:
    """Sort each row as 64-bit integers whose lowest bits are replaced by the pair's index.

    Non-negative floats sort as their bit patterns do. This takes a third of the time of `argsort`.
    """
    pair_count = p_values.shape[1]
    sort_keys = np.asarray(p_values, np.float64).view(np.int64) & ~_get_index_mask(pair_count)
    sort_keys |= np.arange(pair_count)
    sort_keys.sort(axis=1)
    return sort_keys


def adjust_by_rank(
    p_values: Array,
    adjust_sorted: Callable[[Array], Array],
    cutoffs: Array | None = None,
    sort_keys: Array | None = None,
) -> Array:
    """Sort each row, apply a stepwise adjustment, and restore the order of the pairs.

    Args:
        p_values: Unadjusted p-values, of shape (replicate_count, pair_count).
        adjust_sorted: Adjusts rows of p-values that are in ascending order.
        cutoffs: A p-value for each rank, of shape (pair_count,). From the first rank at which every
            row has reached its cutoff, the result is 1, and `adjust_sorted` is not given the rest.
        sort_keys: The result of `compute_sort_keys(p_values)`, if it is already available.

    Returns:
        Adjusted p-values, of the shape of `p_values`.
    """
    replicate_count, pair_count = p_values.shape
    if sort_keys is None:
        sort_keys = compute_sort_keys(p_values)
    index_mask = _get_index_mask(pair_count)
    rank_count = pair_count
    if cutoffs is not None:
        min_p_values = (sort_keys.min(axis=0) & ~index_mask).view(np.float64)
        rank_count = int(np.append(min_p_values >= cutoffs, True).argmax())
    # Flat indices are faster than `take_along_axis`.
    row_offsets = pair_count * np.arange(replicate_count)[:, None]
    order = (sort_keys[:, :rank_count] & index_mask) + row_offsets
    ascending = p_values.take(order)
    if (ascending[:, 1:] < ascending[:, :-1]).any():
        # Two p-values differ only in the bits that the sort keys discard.
        order = p_values.argsort(axis=1)[:, :rank_count] + row_offsets
        ascending = p_values.take(order)
    adjusted = np.ones(p_values.shape)
    adjusted.ravel()[order] = adjust_sorted(ascending)
    adjusted[np.isnan(p_values[:, 0])] = np.nan
    return adjusted


def _get_index_mask(pair_count: int) -> int:
    return (1 << pair_count.bit_length()) - 1


def _compute_cutoff(alpha: float) -> float:
    """Return the p_value × test_count from which Bonferroni's and Šidák's values exceed `alpha`."""
    if alpha < 1:
        return -1.001 * np.log1p(-alpha)  # with a margin for rounding error
    return SIDAK_SATURATION


def _apply_bonferroni(p_values: Array, test_count: int | Array) -> Array:
    products = p_values * test_count
    return products.clip(0.0, 1.0, out=products)


def _apply_sidak(p_values: Array, test_count: int | Array) -> Array:
    with np.errstate(divide="ignore"):
        return -np.expm1(test_count * np.log1p(-p_values))


def _adjust_step_down(
    p_values: Array,
    sort_keys: Array | None,
    single_step: Callable[[Array, Array], Array],
    cutoff: float,
) -> Array:
    """Return the running maximum of `single_step`, or 1 once p_value × test_count ≥ `cutoff`."""
    test_counts = np.arange(p_values.shape[1], 0.0, -1)

    def adjust_sorted(ascending: Array) -> Array:
        steps = single_step(ascending, test_counts[: ascending.shape[1]])
        return np.fmax.accumulate(steps, axis=1, out=steps)

    return adjust_by_rank(p_values, adjust_sorted, cutoff / test_counts, sort_keys)


def _augment_holm(p_values: Array, required_counts: Array) -> Array:
    """Select the edge of rank j once Holm's procedure selects `required_counts[j]` edges."""

    def adjust_sorted(ascending: Array) -> Array:
        # Column R is the smallest alpha at which Holm's procedure selects R edges.
        alpha_by_count = np.pad(adjust_holm(ascending), [(0, 0), (1, 0)])
        return alpha_by_count[:, required_counts]

    return adjust_by_rank(p_values, adjust_sorted)


def _adjust_sorted_bh(ascending: Array) -> Array:
    return _accumulate_step_up(ascending * (ascending.shape[1] / _get_ranks(ascending)))


def _get_ranks(p_values: Array) -> Array:
    return np.arange(1.0, p_values.shape[1] + 1)


def _accumulate_step_up(values: Array) -> Array:
    """Return each row's running minimum, from the largest rank to the smallest."""
    return np.minimum.accumulate(values[:, ::-1], axis=1)[:, ::-1]
