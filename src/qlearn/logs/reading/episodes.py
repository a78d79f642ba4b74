"""Putting a log's rows in order, and finding what follows each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qlearn.logs.reading import screening
from qlearn.logs.reading.cells import Cells, clean
from qlearn.logs.reading.roles import Roles
from qlearn.logs.reading.statistics import hashes
from qlearn.logs.reading.tables import Table

NO_NEXT = -1
_SHORTEST_TIME_LIMIT = 10  # a few decisions of one length are the stages of a problem


@dataclass(frozen=True, eq=False)
class Episodes:
    """An entry for each row, in the order of the episodes."""

    number: np.ndarray
    next: np.ndarray  # the observation that follows, or NO_NEXT after an ending or if unknown
    terminated: np.ndarray
    timed: bool  # they end at a fixed length, so a row's place in its episode matters

    @property
    def count(self) -> int:
        return int(self.number[-1]) + 1

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.bincount(self.number)

    @cached_property
    def last(self) -> np.ndarray:
        """Each episode's last row."""
        return self.lengths.cumsum() - 1

    @cached_property
    def step(self) -> np.ndarray:
        """Each row's place in its episode, from 0."""
        first = (self.last + 1 - self.lengths).astype(np.int32)
        return np.arange(len(self.number), dtype=np.int32) - first[self.number]

    @cached_property
    def horizon(self) -> np.ndarray:
        """For each step, the probability that the log would record an episode that got so far.

        Records may stop at different lengths, and an episode that ends hides where its record
        would have stopped, so this is Kaplan and Meier's estimate.
        """
        stops = np.bincount(self.lengths, ~self.terminated[self.last])[1:]
        going_on = self.count - np.bincount(self.lengths).cumsum()[1:]
        return np.cumprod([1.0, *(going_on / np.maximum(going_on + stops, 1))[:-1]])

    @cached_property
    def is_censored(self) -> bool:
        """Whether some episodes really end, and many of the others' records stop early."""
        return bool(self.terminated.any() and self.horizon[-1] < 0.9)


def ordered(
    whose: Sequence[Cells], when: Sequence[Cells], count: int
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """The rows' order, and in that order whether each is its episode's first, and its times."""
    groups, times = [identities(cells, "an episode") for cells in whose], list(map(_times, when))
    order = np.lexsort([*times[::-1], *groups[::-1]]) if groups or times else np.arange(count)
    first = np.arange(count) == 0
    for group in groups:
        first[1:] |= np.diff(group[order]) != 0
    return order, first, [time[order] for time in times]


def sort(table: Table, roles: Roles) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The order of the rows, and in that order a number for each row's `episode` columns, and the
    value of its first `time` column."""
    groups, when = ([table[name] for name in names] for names in (roles.episode, roles.time))
    order, changes, times = ordered(groups, when, table.rows)
    if groups and not times:
        table.notes.append("With no time column, each episode's rows keep their order in the log.")
    elif groups:
        ties = ~changes[1:] & np.all([np.diff(time) == 0 for time in times], axis=0)
        if ties.any():
            rows, before = order[1:][ties], order[:-1][ties]
            named = [name for name in table.fetchers if name not in roles.ignore]
            columns = (table[name].values for name in named)
            same = np.all([hashes(x[rows]) == hashes(x[before]) for x in columns], axis=0)
            repeats = same.mean() > 0.9  # a few may be alike by luck
            fate = "and all their other cells, so were left out"
            table.notes.append(
                f"{same.sum() if repeats else ties.sum():,} rows have the time of the row before "
                f"in their episode, {fate if repeats else 'and keep their order in the log'}."
            )
            copies = 1 + np.flatnonzero(ties)[same & repeats]
            order, changes, *times = (np.delete(x, copies) for x in (order, changes, *times))
    return order, changes.cumsum(dtype=np.int32) - 1, times[0] if times else None


def link(
    table: Table,
    roles: Roles,
    order: np.ndarray,
    group: np.ndarray,
    time: np.ndarray | None,
    values: np.ndarray,
    after: np.ndarray | None,
    reward: np.ndarray,
) -> Episodes:
    """`values` and `after` are the observations and any named next ones, in order. A next
    observation that is not the following row's gets an index past the rows."""
    count, flagged = len(order), bool(roles.terminated or roles.truncated)
    terminated, truncated = (
        _flags(table[names[0]])[order] if names else np.zeros(count, bool)
        for names in (roles.terminated, roles.truncated)
    )
    follows, same = np.append(np.diff(group) == 0, False), np.ones(count, bool)
    if after is not None:
        equal = (after[:-1] == values[1:]) | (np.isnan(after[:-1]) & np.isnan(values[1:]))
        same = np.append(equal.all(axis=1), False)
    if not roles.episode:
        follows &= same & (flagged or after is not None)
    elif early := np.count_nonzero(follows & (terminated | truncated)):
        table.notes.append(f"{early:,} rows end an episode whose rows go on, so another begins.")
    last = ~follows | terminated | truncated
    number = (last.cumsum() - last).astype(np.int32)
    following = np.where(last, NO_NEXT, np.arange(1, count + 1, dtype=np.int32))
    if last.all() and after is None:
        table.notes.append("Each row stands alone, as one decision and its reward.")
        return Episodes(number, following, terminated=last, timed=False)

    if not roles.episode:
        table.notes.append(
            f"With no episode column, the rows were linked in their order into {number[-1] + 1:,} "
            "episodes. Returns are of those, so give --episode if the rows are shuffled."
        )
    lengths = np.bincount(number)
    longest = np.flatnonzero(last)[lengths == lengths.max()]  # the last rows of those episodes
    piled_up = len(longest) > max(1, 2 * int((lengths == lengths.max() - 1).sum()))
    if roles.truncated and not roles.terminated:
        terminated = last & ~truncated
    at_limit = (piled_up or len(lengths) == 1) and lengths.max() >= _SHORTEST_TIME_LIMIT
    if after is not None:
        if not flagged:
            terminated = last & _is_never_left(after, values, last, 1 if roles.episode else 3)
            if at_limit:
                terminated[longest] = _is_never_left(after, values, last, 3)[longest]
        apart = ~terminated & (last | ~same)
        following[apart] = count + np.arange(apart.sum())
    elif not flagged:
        terminated = last.copy()
        exported = np.zeros(0, int) if time is None else _stopped_by_the_export(time, last)
        if at_limit:
            terminated[longest] = _pay_otherwise(longest, reward) or _announced(longest, values)
        if len(exported) and not _pay_otherwise(exported, reward):
            terminated[exported] = False
    elif _pay_otherwise(stopped := longest[~terminated[longest]], reward):
        terminated[stopped] = True
        table.notes.append("The longest episodes end with a final reward, so as real endings.")
    cut_off = np.count_nonzero(last & ~terminated)
    if not flagged:
        table.notes.append(
            f"With no end flag, {terminated.sum():,} last rows were read as real endings, and "
            f"{cut_off:,} as cut off by a time limit or by the log's last date. To say which, "
            "give --terminated."
        )
    if cut_off and after is None:
        table.notes.append(
            f"{cut_off:,} last rows were cut off with no next observation. Their rewards count in "
            "returns and estimates, and a learner uses only their observations."
        )
    timed = piled_up and terminated[longest].all() and lengths.max() > 1
    return Episodes(number, following, terminated, bool(timed))


def _is_never_left(
    after: np.ndarray, values: np.ndarray, last: np.ndarray, fewest: int
) -> np.ndarray:
    """Whether each next observation is missing, or is no row's and ends so many episodes."""
    _, state, counts = np.unique(ends := hashes(after[last]), False, True, True)
    found = np.isnan(after).all(axis=1)
    found[last] |= (counts[state] >= fewest) & ~np.isin(ends, hashes(values))
    return found


def _stopped_by_the_export(time: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Where episodes begin at different times, the last rows that pile up at the log's end."""
    gaps, begins = np.diff(time)[~last[:-1]], time[np.roll(last, 1)]
    period = np.quantile(gaps, 0.95) if len(gaps) else 0
    if not 0 < period < np.ptp(begins):
        return np.zeros(0, int)
    periods_left = (time.max() - time[last]) / period + 0.1  # months differ in length
    final, earlier = periods_left < 1, np.count_nonzero(periods_left // 1 == 1)
    return np.flatnonzero(last)[final & (final.sum() > 2 * earlier + 5)]


def _pay_otherwise(last: np.ndarray, reward: np.ndarray) -> bool:
    """Whether these last rows pay otherwise than the rows before them, as a final outcome does."""
    if len(last) < 10:
        return False
    now, before = reward[last], reward[last - 1]
    return any(
        abs(gaps.mean()) > max(abs(now).mean() / 4, 4 * gaps.std() / len(last) ** 0.5)
        for gaps in (now - before, abs(now) - abs(before))
    )


def _announced(last: np.ndarray, values: np.ndarray) -> bool:
    """Whether a column tells these last rows from those before, as a countdown does."""
    last = last[:50_000]
    is_last, both = np.repeat([1.0, 0.0], len(last)), values[np.concatenate([last, last - 1])]
    return any(screening.gives_away(x, is_last, np.zeros(len(x), int)) for x in both.T)


def _flags(cells: Cells) -> np.ndarray:
    return cells.flags() == 1  # people leave a flag's cell empty where it is false


def identities(cells: Cells, role: str) -> np.ndarray:
    """A number for each row's episode or group. Unlike categories, a7 and A7 are two."""
    if cells.words is None:
        if cells.values.dtype.kind in "fM":
            cells.complete(np.where(np.isnan(cells.values), np.nan, 0), role)
        return np.unique(cells.values, return_inverse=True)[1]
    words = [clean(word) for word in cells.words]
    # The shorter come first, so that whole numbers come in the order that they have as numbers.
    place = {word: i for i, word in enumerate(sorted(set(words), key=lambda w: (len(w), w)))}
    found = np.array([place[word] if word else np.nan for word in words])[cells.values]
    return cells.complete(found, role)


def _times(cells: Cells) -> np.ndarray:
    if cells.words is None and cells.values.dtype.kind in "iu":
        return cells.values
    found = cells.numbers() if cells.kind == "number" else cells.days(order_only=True)
    return cells.complete(found, "a time")
