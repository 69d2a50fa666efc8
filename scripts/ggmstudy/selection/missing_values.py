"""Detect undeclared missing-value codes, and patterns of missing values that no test can use."""

import re
from collections import Counter, defaultdict

import numpy as np

from ggmstudy.errors import StudyError
from ggmstudy.option_syntax import format_option
from ggmstudy.stats.pairs import Array

_MIN_JOINT_OBSERVATIONS = 3  # to estimate a pair's correlation
_MAX_CODES_PER_END = 4  # as in 96, 97, 98, 99
_MIN_VALID_FRACTION = 0.1  # of a column's values, after the codes are removed
_MIN_GAP_STANDARD_DEVIATIONS = 2
_MIN_COUNT_BESIDE_GAP = 7  # with fewer values on either side, a gap could be due to chance
_MAX_SCALE_GAP = 2  # a rating scale may skip a step or two by chance
_MAX_SCALE_LEVELS = 12
_MAX_PLAUSIBLE_COUNT = 9  # a count may well reach 8 or 9
_CODE_PATTERN = re.compile(
    r"-\d+|-?(9+\d?|8+|7+|66+|9+\.9+|999+\.\d+|32767|65535|[\d.]+e\+[2-9]\d+)"
)


def diagnose_complete_cases(values: Array, names: list[str], complete_count: int) -> str | None:
    """Check whether the complete observations suffice for a test.

    Args:
        values: All observations, of shape (n, p), with NaN for missing values.
        names: The variable names.
        complete_count: The number of observations without a missing value.

    Returns:
        None if they suffice. Otherwise, the error message for a method that uses only them.

    Raises:
        StudyError: Too many values are missing for any method.
    """
    n, p = values.shape
    if complete_count > min(p, n // 2) + 2:
        return None
    problem = f"Only {complete_count} of {n} observations are complete, with {p} variables."
    is_observed = (~np.isnan(values)).astype(float)
    observed_counts = is_observed.sum(axis=0)
    if observed_counts.min() <= p + 2:
        raise StudyError(
            f"{problem} Column {names[observed_counts.argmin()]!r} has the most missing values "
            f"({n - observed_counts.min():.0f}). Add it to {format_option('exclude')}."
        )
    unobserved_pairs = np.argwhere(is_observed.T @ is_observed < _MIN_JOINT_OBSERVATIONS)
    if len(unobserved_pairs):
        a, b = unobserved_pairs[0]
        raise StudyError(
            f"Columns {names[a]!r} and {names[b]!r} are observed together fewer than "
            f"{_MIN_JOINT_OBSERVATIONS} times, so their correlation cannot be estimated. Add one "
            f"of them to {format_option('exclude')}."
        )
    return f"{problem} Use the default test, which includes the incomplete observations."


def reject_missing_codes(values: Array, names: list[str], trusted_names: set[str]) -> None:
    """Raise a StudyError if a repeated extreme value, such as -99, looks like a code.

    Codes that are analysed as data produce the strongest edges of the graph.

    Args:
        values: The observations, of shape (n, p), with NaN for missing values.
        names: The variable names.
        trusted_names: The variables that are not checked.
    """
    minima = np.fmin.reduce(values).tolist()
    maxima = np.fmax.reduce(values).tolist()
    code_counts = Counter[float]()
    names_by_code = defaultdict[float, list[str]](list)
    for column, (name, minimum, maximum) in enumerate(zip(names, minima, maxima, strict=True)):
        if name not in trusted_names and (_is_code_like(minimum) or _is_code_like(maximum)):
            for code, count in _find_outlying_codes(values[:, column]).items():
                code_counts[code] += count
                names_by_code[code].append(name)
    codes = [code for code, count in code_counts.most_common() if count > 1]
    if not codes:
        return

    first_name, *other_names = names_by_code[codes[0]]
    location = f"column {first_name!r}"
    if other_names:
        location = f"{len(other_names) + 1} columns, starting with {first_name!r}"
    declaration = format_option("missing", [_round_code(code) for code in codes])
    raise StudyError(
        f"The value {_round_code(codes[0])} occurs {code_counts[codes[0]]:,} times in {location}. "
        "It is far from the other values, so it is probably a code for a missing value. Declare it "
        f"with {declaration}, or accept the column with {format_option('keep', [first_name])}."
    )


def _is_exact_integer(value: float) -> bool:
    return value.is_integer() and abs(value) < 1e15


def _format_code(value: float) -> str:
    """Return `value` as it was typed. Single precision stores -99.99 to only seven digits."""
    return f"{value:.15g}" if _is_exact_integer(value) else f"{value:.7g}"


def _round_code(value: float) -> float:
    return int(value) if _is_exact_integer(value) else float(_format_code(value))


def _is_code_like(value: float) -> bool:
    return bool(_CODE_PATTERN.fullmatch(_format_code(value)))


def _find_outlying_codes(column: Array) -> dict[float, int]:
    """Return the frequency of each code-like value that is separated from the other values."""
    levels, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    low_count = _count_leading_codes(levels)
    high_count = _count_leading_codes(levels[::-1])
    # Every split is tried, the largest set of codes first. So codes at one end cannot mask those
    # at the other, and a scale's own end points are not mistaken for codes.
    for low_valid_count, high_valid_count in np.ndindex(low_count + 1, high_count + 1):
        valid = slice(low_count - low_valid_count, len(levels) - high_count + high_valid_count)
        valid_levels, valid_counts = levels[valid], counts[valid]
        if len(valid_levels) < 2 or valid_counts.sum() < _MIN_VALID_FRACTION * counts.sum():
            continue
        with np.errstate(over="ignore"):
            standard_deviation = float(np.cov(valid_levels, fweights=valid_counts)) ** 0.5
        codes, code_counts = np.delete(levels, valid), np.delete(counts, valid)
        are_outlying = all(_is_outlying(code, valid_levels, standard_deviation) for code in codes)
        if are_outlying or _is_separated_by_gap(codes, code_counts, valid_levels, valid_counts):
            return dict(zip(codes.tolist(), code_counts.tolist(), strict=True))
    return {}


def _count_leading_codes(levels: Array) -> int:
    candidates = levels[:_MAX_CODES_PER_END]
    for index, value in enumerate(candidates):
        if not _is_code_like(value):
            return index
    return len(candidates)


def _is_outlying(code: float, valid_levels: Array, standard_deviation: float) -> bool:
    minimum, maximum = valid_levels[0], valid_levels[-1]
    gap = max(minimum - code, code - maximum)
    if code < 0 <= minimum:
        # An amount is never negative, and a scale does not skip zero. But -1 may belong to a
        # binary variable, or to a short scale that contains zero.
        max_level_count = _MAX_SCALE_LEVELS if minimum == 0 else 2
        if gap > _MAX_SCALE_GAP or len(valid_levels) > max_level_count:
            return True
    if not gap > _MIN_GAP_STANDARD_DEVIATIONS * standard_deviation:
        return False
    return abs(code) > _MAX_PLAUSIBLE_COUNT or gap > max(_MAX_SCALE_GAP, 0.5 * (maximum - minimum))


def _is_separated_by_gap(
    codes: Array, code_counts: Array, valid_levels: Array, valid_counts: Array
) -> bool:
    """Detect 9 on a scale up to 7, or 99 among ages: a wide gap with many values on each side."""
    maximum = valid_levels[-1]
    if not (len(codes) and codes[0] > maximum and set(_format_code(codes[-1])) == {"9"}):
        return False
    max_step = np.diff(valid_levels).max()
    excess_gap = codes[0] - maximum - max_step
    if excess_gap < max(max_step, np.ptp(valid_levels) / 10):
        return False
    count_below_gap = valid_counts[valid_levels > maximum - excess_gap].sum()
    return min(code_counts[-1], count_below_gap) >= _MIN_COUNT_BESIDE_GAP
