"""The bins of each number in a table's Box observations."""

from typing import NamedTuple

import numpy as np

from qlearn.errors import QlearnError
from qlearn.recipe.rows import FIRST_STEPS, Draft
from qlearn.tabular.settings import TabularSettings
from qlearn.tabular.states import bounds, is_binned

_USUAL_BINS = 10
_OUTLIER = 3  # times the width of the middle 90% of readings, beyond either end of that
_RETURNS = 4  # how often a number of few values comes to each, at least, on average
_REACH = 10_000  # its bins between the values that were seen, and to either side, at most


class Bins(NamedTuple):
    number: int
    limits: tuple[float, float]


def decide(draft: Draft[TabularSettings]) -> None:
    settings, task = draft.settings, draft.task
    leaves = [leaf for leaf in task.leaves if is_binned(leaf)]
    whole = [leaf.space.dtype.kind != "f" for leaf in leaves for _ in range(leaf.size)]
    if all(whole) and (settings.bins, settings.limits, settings.tilings) == (None, None, 1):
        return
    _require_fit(settings, len(whole))
    if settings.bins and settings.limits:
        return
    lows, highs = np.concatenate([bounds(leaf) for leaf in leaves], axis=1, dtype=float)
    length = settings.least_length or settings.steps or 4 * FIRST_STEPS  # a quarter of it will do
    seen = np.clip([[-1], [1]], lows, highs)  # until the first steps show better
    if facts := draft.ask(min(FIRST_STEPS, 32 * (length // 128 + 1))):
        both = zip(task.leaves, facts.observations, strict=True)
        seen = np.hstack(
            [x.reshape(len(x), -1) for leaf, x in both if is_binned(leaf)], dtype=float
        )
    chosen = []
    for place, count in enumerate(np.broadcast_to(settings.bins or 0, len(whole)).tolist()):
        readings = seen[:, place], lows[place], highs[place]
        own = _one_for_each_value(*readings, whole[place]) if facts or whole[place] else None
        limits = settings.limits[place] if settings.limits else None
        if not (
            own and settings.tilings == 1 and count in (0, own[0]) and limits in (None, own[1])
        ):
            count = count or _USUAL_BINS
            own = Bins(count, limits or _usual_range(*readings, count, place, bool(facts)))
        chosen.append(own)
    counts, ranges = zip(*chosen, strict=True)
    reason = f"A number of few values has a bin for each, and any other has {_USUAL_BINS}."
    draft.choose(reason, bins=counts if len(set(counts)) > 1 else counts[0])
    draft.choose("They cover the space's bounds, or else what the first steps saw.", limits=ranges)


def _require_fit(settings: TabularSettings, numbers: int) -> None:
    if not numbers:
        raise QlearnError("There is no Box observation to divide. Drop bins, limits and tilings.")
    for name, given in {"bins": settings.bins, "limits": settings.limits}.items():
        if isinstance(given, tuple) and len(given) != numbers:
            raise QlearnError(
                f"{name} has {len(given)} entries, and the observation has {numbers} numbers. "
                "Give one for each."
            )
    if any(low >= high for low, high in settings.limits or ()):
        raise QlearnError("Each of the limits must be (low, high), with low below high.")


def _one_for_each_value(seen: np.ndarray, low: float, high: float, whole: bool) -> Bins | None:
    """For whole numbers, and for others that keep coming back to the same few values. The bins
    are as wide as the least gap between two of those, rounding errors apart."""
    values, span = np.unique(seen), np.ptp(seen)
    gaps = np.diff(values)
    if whole or (span and not (values % 1).any()):
        width = max(1, np.ceil(span / 90 / _REACH))  # wider only past the most bins there can be
    elif _RETURNS * len(values) <= np.count_nonzero(np.diff(seen)):
        width = gaps[gaps >= min(span / _REACH, gaps.max())].min()
    else:
        return None
    below = round(min((values[0] - low) / width, _REACH))
    above = round(min((high - values[0]) / width, span / width + _REACH))
    ends = values[0] + width * np.array([-below - 0.5, above + 0.5])
    return Bins(below + above + 1, tuple(ends.tolist()))


def _usual_range(
    seen: np.ndarray, low: float, high: float, bins: int, place: int, is_real: bool
) -> tuple[float, float]:
    """The space's bounds, unless they are so wide that all readings would fall into half a bin.
    Outliers are left out, since they would squeeze all the others into one bin too."""
    first, last = np.quantile(seen, [0.05, 0.95], method="nearest")
    reach = _OUTLIER * (last - first) or np.inf
    usual = seen[(seen >= first - reach) & (seen <= last + reach)]
    width = np.ptp(usual)
    is_bounded = max(-low, high) < 1e30
    if not is_bounded and is_real and not width:
        raise QlearnError(
            f"Number {place} of the observation has no bounds, and never moved in the first steps. "
            "Say what its bins should cover with limits=[(low, high), ...]."
        )
    if not is_bounded or (is_real and 0 < width * bins < (high - low) / 2):
        low, high = max(low, usual.min() - width / 10), min(high, usual.max() + width / 10)
    return low, high if high > low else low + 1
