"""Rows and rewards that an export has made misleading."""

import numpy as np

from qlearn.errors import QlearnError
from qlearn.logs.reading import statistics
from qlearn.logs.reading.episodes import Episodes
from qlearn.logs.reading.statistics import distinct, explained, numbered

_FEWEST_GROUPS = 50
_BY_LUCK = 1e-9  # how seldom a run of zeros may come about, to be taken for missing rewards


def without_outcomes(dates: np.ndarray, reward: np.ndarray) -> np.ndarray:
    """The latest rows, if their rewards are all 0 as those of earlier ones seldom are."""
    late = dates > dates[reward != 0].max(initial=-np.inf)
    if not 0 < late.sum() < len(late) / 2 or distinct(dates[~late]) < 3:
        return np.zeros(len(late), bool)
    # Rows of one date may share their luck, so the leanest tenth of the dates sets the rate.
    day = statistics.binned(dates[~late], 30)
    rates = np.bincount(day, reward[~late] != 0)[day] / np.bincount(day)[day]
    return late & ((1 - np.quantile(rates, 0.1)) ** late.sum() < _BY_LUCK)


def counted_once(
    name: str, reward: np.ndarray, episodes: Episodes, values: np.ndarray
) -> np.ndarray | None:
    """Where a join has put each episode's outcome on all its rows, the rewards with that outcome
    on the last row alone. A fee that a column accounts for is no such outcome."""
    outcomes = reward[episodes.last]
    if (episodes.lengths > 1).sum() < 20 or (reward != outcomes[episodes.number]).any():
        return None
    first = (episodes.last + 1 - episodes.lengths)[statistics.thinned(episodes.count)]
    groups = [numbered(values[first]), *(statistics.binned(x, 200) for x in values[first].T)]
    if np.ptp(outcomes) == 0 or any(explained(reward[first], each) > 0.99 for each in groups):
        return None
    if distinct(outcomes) > 2:
        raise QlearnError(
            f"The reward {name!r} never changes within an episode. If it is the episode's outcome, "
            "put it on the last row and 0 on the others. If it is earned on every row, add a copy "
            "of it as a column, since it is then known beforehand."
        )
    found = np.zeros_like(reward)
    found[episodes.last] = outcomes
    return found


def repeats(known: np.ndarray, action: np.ndarray, reward: np.ndarray) -> np.ndarray | None:
    """A number for each row that its copies share, if more rows are alike than luck would make
    them. `known` is a hash of all their other cells."""
    row = numbered(known, action, reward)
    count = row.max() + 1
    if not _FEWEST_GROUPS <= count < 0.95 * len(row):
        return None
    # Rows are alike by nature where both states and rewards have few values.
    noisy = count > 1.2 * distinct(known, action) and distinct(reward) > count / 2
    shuffled = distinct(known, action, np.random.default_rng(0).permutation(reward))
    return row if (noisy or distinct(known) > 0.9 * count) and count < 0.97 * shuffled else None


def is_group(codes: np.ndarray, action: np.ndarray, is_input: bool) -> bool:
    """Whether a column names customers who have several episodes each. One that could be an input
    must also show that they keep their action."""
    count = distinct(codes)
    if not max(_FEWEST_GROUPS, len(codes) / 100) <= count < 0.95 * len(codes):
        return False
    usual = 1.0 * (action == np.bincount(action).argmax())
    return not is_input or explained(usual, numbered(codes)) > 0.8
