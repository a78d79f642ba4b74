"""A log's rows, laid out for a learner."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from qlearn.logs.judging.evidence import Evidence
from qlearn.logs.reading.decisions import Decisions
from qlearn.logs.reading.episodes import NO_NEXT

NOT_LOGGED = -1  # the index of an action that a log never took
_SAMPLE = 20_000
_MOST_PENALTIES = 250_000


class Layout(NamedTuple):
    """As `Transitions`, with the index of each observation in place of its leaves."""

    observations: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray
    is_step: np.ndarray


@dataclass(frozen=True, eq=False)
class Support:
    """Where the log never takes an action.

    A network would carry that action's value over from elsewhere, and the small weight that suits
    conservative Q-learning on a large log can't hold it down. So it is taught that the action does
    somewhat worse there than what the log did.
    """

    data: Decisions

    @cached_property
    def sample(self) -> Evidence:
        count = len(self.data)
        rows = np.sort(np.random.default_rng(0).choice(count, min(count, _SAMPLE), False))
        return Evidence(self.data, rows, seed=0)

    @cached_property
    def lacking(self) -> tuple[np.ndarray, np.ndarray, int]:
        """Rows of a sample, an action that is hardly ever taken on each, and the sample's size."""
        data, rows = self.data, self.sample.rows
        rare = self.sample.behaviour < min(0.1 / len(data.actions), 20 / len(rows))
        rare[np.arange(len(rows)), data.action[rows]] = False
        places, actions = np.nonzero(rare if data.legal is None else rare & data.legal[rows])
        return rows[places], actions, len(rows)

    def penalties(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Some of these rows again, each with such an action."""
        lacking, actions, sampled = self.lacking
        among = np.flatnonzero(np.isin(lacking, rows))
        count = int(min(len(among) * len(self.data) / sampled, len(rows), 4 * _MOST_PENALTIES) / 4)
        some = np.resize(np.random.default_rng(0).permutation(among), count)
        return lacking[some], actions[some]

    @property
    def penalty(self) -> float:
        reward = self.data.reward
        return max(reward.std(), self.data.returns.std() / 4) or abs(reward).max() or 1.0


def lay_out(
    data: Decisions, rows: np.ndarray, codes: np.ndarray, support: Support | None
) -> Layout:
    """`codes` has the learner's index for each of the log's actions."""
    action, reward = data.action[rows], data.reward[rows]
    if support:
        again, untried = support.penalties(rows)
        rows, action = np.append(rows, again), np.append(action, untried.astype(np.int32))
        reward = np.append(reward, data.reward[again] - support.penalty)
    action, following, terminated = (
        codes[action],
        data.episodes.next[rows],
        data.episodes.terminated[rows],
    )
    is_step = (terminated | (following != NO_NEXT)) & (action != NOT_LOGGED)
    # A next observation that is not the following row gets a place of its own.
    apart = np.flatnonzero(is_step & ~terminated & (following != np.append(rows[1:], NO_NEXT)))
    steps = (action.clip(min=0), reward, terminated, is_step)
    spaced = (np.insert(each, apart + 1, 0) for each in steps)
    return Layout(np.insert(rows, apart + 1, following[apart]), *spaced)
