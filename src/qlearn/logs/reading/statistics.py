"""Hashes of rows, and quick tests of whether one thing tells of another."""

import numpy as np

_SAMPLE = 100_000


def mixed(bits: np.ndarray) -> np.ndarray:
    """SplitMix64's mixing of unsigned 64-bit integers."""
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> 31)


def hashes(*parts: np.ndarray) -> np.ndarray:
    """64 bits for each row of some columns or matrices. These sort far quicker than rows do."""
    found = np.zeros(len(parts[0]), np.uint64)
    for column in (each for part in parts for each in np.atleast_2d(part.T)):
        if column.dtype.kind == "f":  # adding zero makes 0 and -0 alike
            column = (np.nan_to_num(column.astype("f4"), nan=np.inf) + np.float32(0)).view("u4")
        found = mixed(found + column.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15))
    return found


def numbered(*parts: np.ndarray) -> np.ndarray:
    """A number for each row, from 0, which equal rows share."""
    return np.unique(hashes(*parts), return_inverse=True)[1]


def distinct(*parts: np.ndarray) -> int:
    return len(np.unique(hashes(*parts)))


def novelty(*parts: np.ndarray) -> float:
    """Good and Turing's estimate of how often a further row would be a new one."""
    return float((np.bincount(numbered(*parts)) == 1).sum() / max(len(parts[0]), 1))


def thinned(count: int, most: int = _SAMPLE) -> np.ndarray:
    """The places of at most so many rows, in order. Every nth would miss some steps of episodes."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def binned(values: np.ndarray, most: int) -> np.ndarray:
    """A bin for each value, or else for each quantile. Some bins may be empty."""
    levels, codes = np.unique(values, return_inverse=True)
    if len(levels) <= most:
        return codes
    counts = np.bincount(codes)
    middles = (counts.cumsum() - counts / 2) * most // len(values)
    return np.where(np.isnan(levels), most, middles).astype(int)[codes]


def standardised(cells: np.ndarray, most: float = 6) -> np.ndarray:
    """With a missing value at the mean, and bounded, since one outlier must not decide a slope."""
    present = (cells := cells.astype(float))[~np.isnan(cells)]
    if not len(present) or present.std() <= 1e-6 * abs(present).max():
        return np.zeros(len(cells), np.float32)
    cells = np.nan_to_num(cells - present.mean())
    return (cells / cells.std()).clip(-most, most).astype(np.float32)


def residuals(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return values - (np.bincount(groups, values) / np.maximum(np.bincount(groups), 1))[groups]


def explained(values: np.ndarray, groups: np.ndarray) -> float:
    """The share of the variance that the groups explain, adjusted for their number."""
    freedom = len(values) - np.count_nonzero(np.bincount(groups))
    if freedom < 10 or values.var() == 0:
        return 0.0
    return float(1 - np.square(residuals(values, groups)).sum() / freedom / values.var())


def p_value(errors: np.ndarray, groups: np.ndarray, scale: float = 0) -> float:
    """Of a chi-squared test that the errors average zero in every group. It holds for heavy tails
    and for rare events. Errors that are tiny beside the `scale` are only rounding."""
    from scipy.special import chdtrc

    counts, squares = np.bincount(groups), np.square(errors)
    if not len(errors) or squares.mean() <= (1e-6 * scale) ** 2:
        return 1.0
    noise = np.maximum(np.bincount(groups, squares), np.maximum(counts, 1) * squares.mean())
    total = (np.bincount(groups, errors) ** 2 / noise).sum()
    return float(chdtrc(np.count_nonzero(counts), total))


def moves(action: np.ndarray, before: np.ndarray, after: np.ndarray) -> bool:
    """Whether the action bears on a column's next value, among rows with like values before."""
    before, after = (np.nan_to_num(each.astype(float)) for each in (before, after))
    if (before == after).all():
        return False
    bins = binned(before, 20)
    # Within a bin, the value before still tells a little of one of these two, but not of both.
    changes = after - before, after
    return all(p_value(residuals(x, bins), numbered(bins, action)) < 1e-4 for x in changes)


def goes_with(bins: np.ndarray, action: np.ndarray) -> bool:
    """Whether the log's choices clearly differ from one bin of a column to another."""
    taken = (1.0 * (action == each) for each in np.argsort(-np.bincount(action))[:4])
    return min(p_value(x - x.mean(), bins) for x in taken) < 2e-4
