"""Dealing a log's episodes into folds, and the sample of its rows that estimates use."""

import math

import numpy as np

from qlearn.logs.reading.decisions import Decisions
from qlearn.logs.reading.episodes import NO_NEXT
from qlearn.logs.reading.statistics import binned, explained, numbered

COUNT = 4
MOST_ROWS = 120_000  # that an estimate uses
_MOST_CELLS = 40_000_000  # of those rows by the actions
_LONGEST_PIECE, _FEWEST_EPISODES = 2000, 8


class Sample:
    """Each cluster of rows is a unit, and lies in one fold. A log of only a few episodes, or of
    very long ones, is dealt in consecutive pieces instead. A large log gives the same share of
    each fold. `here`, `after` and `starts` are places in `observations`, to which `fold` and
    `unit` belong; the other arrays have an entry for each of the `rows`."""

    def __init__(self, data: Decisions) -> None:
        self.data, episodes = data, data.episodes
        few = episodes.count < _FEWEST_EPISODES
        longest = min(_LONGEST_PIECE, max(1, len(data) // 40)) if few else _LONGEST_PIECE
        self.in_pieces = episodes.lengths.max() > longest and not data.roles.group
        self._units = data.cluster
        if self.in_pieces:
            self._units = (episodes.step % longest == 0).cumsum(dtype=np.int32) - 1
        count = int(self._units.max()) + 1
        self._places = np.random.default_rng(0).permutation(count) / count
        # Single decisions cost little to score, and their rewards are often rare.
        most = MOST_ROWS * (5 if episodes.count == len(data) else 1)
        self._width = min(len(data), most, _MOST_CELLS / len(data.actions)) / len(data) / COUNT
        self.rows = rows = np.flatnonzero((self._places % (1 / COUNT) < self._width)[self._units])
        self.action, self.reward = data.action[rows], data.reward[rows]
        self.step = episodes.step[rows]
        self.ended, self.goes_on = episodes.terminated[rows], episodes.next[rows] != NO_NEXT
        self.sequential = len(episodes.horizon) > 1 or bool(self.goes_on.any())
        starts = rows[self.step == 0]
        starts = np.flatnonzero(episodes.step == 0)[:100] if self.in_pieces else starts
        after = np.where(self.goes_on, episodes.next[rows], rows)
        self.observations, places = np.unique(np.r_[rows, after, starts], return_inverse=True)
        self.here, self.after, self.starts = np.split(places, [len(rows), 2 * len(rows)])
        units = self._units[data.row_of(self.observations)]
        self.unit = np.unique(units, return_inverse=True)[1]
        self.fold = (self._places[units] * COUNT).astype(int)
        # Where all end at one step, the horizon says so, and that is no risk of the other steps.
        at_limit = episodes.timed & (self.step == len(episodes.horizon) - 1)
        #: Each row's weight in a fit of what follows.
        self.kept = 1.0 * self.goes_on + (self.ended & ~at_limit)
        if data.roles.terminated and (stopped := ~self.goes_on[~self.ended]).any():
            # A censored row drops out, so a like share of the endings at its step or date must.
            dates = [binned(x[rows], 200) for c, x in data.context.items() if c.kind == "date"]
            time = max([self.step, *dates], key=lambda x: explained(1.0 * stopped, x[~self.ended]))
            censored, alive = (np.bincount(time, x & ~self.ended) for x in (~self.goes_on, True))
            self.kept[self.ended] *= 1 - (censored / alive.clip(min=1))[time[self.ended]]
        self.known = self.kept > 0
        self.endings = 1.0 * (self.ended & self.known & self.sequential)
        #: The rows that show all that matters of what their action did.
        self.shown = self.known | self.ended & (episodes.timed or not self.sequential)

    def outside(self, fold: int, most: float = math.inf) -> np.ndarray:
        """The log's rows that are not in a fold's sample, or about `most` of them."""
        beyond = (self._places - fold / COUNT) % 1 - self._width
        return np.flatnonzero(((beyond >= 0) & (beyond < most / len(self.data)))[self._units])

    def by_unit(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.unit[self.here], values, self.unit.max() + 1)

    def unshared(self, observed: np.ndarray) -> float:
        """The share of rows whose state no other unit has. What never changes about a customer
        repeats in that customer's own rows, and counting there would learn them by heart."""
        states = numbered(observed[self.here])
        firsts = np.unique(numbered(states, self.unit[self.here]), return_index=True)[1]
        return float((np.bincount(states[firsts])[states] == 1).mean())

    def so_far(self, values: np.ndarray, decay: float) -> np.ndarray:
        """For each observation, the fading sum of the values of its episode's earlier rows."""
        found = np.zeros(len(self.observations))
        found[self.after[self.goes_on]] = self._sums(values, decay, 1)[self.goes_on]
        return found

    def onward(self, values: np.ndarray, decay: float) -> np.ndarray:
        """For each row, the fading sum of the values of its episode's later rows."""
        return self._sums(values, decay, -1) - values

    def _sums(self, values: np.ndarray, decay: float, way: int) -> np.ndarray:
        found, episode = values[::way].astype(float), self.data.episodes.number[self.rows][::way]
        for lag in 2 ** np.arange(int(min(self.step.max(), 255)).bit_length()):
            found[lag:] += decay**lag * found[:-lag] * (episode[lag:] == episode[:-lag])
        return found[::way]
