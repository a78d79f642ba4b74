"""Hindsight experience replay (Andrychowicz et al., 2017), as a transform of an episode.

The episode is cut into stretches, and each is copied with a goal that it went on to achieve. The
copies are linked rows like any others, so targets, frames and priorities need no case for them.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from qlearn.deep.config import StaticConfig
from qlearn.deep.learning import replay as replays
from qlearn.deep.learning.replay import Rows
from qlearn.tasks.goals import ACHIEVED, DESIRED, Goals, goal
from qlearn.tasks.observations import Leaf, read_many
from qlearn.tasks.transition import Mask, Transition

COPIES = 4  # of each step
LONGEST = 200  # steps; a longer episode is relabelled in pieces
MOST_UNEXPLAINED = 0.1  # of the episodes


class _Copy(NamedTuple):
    """A row of a stretch. Times count the episode's observations."""

    time: int
    goal_time: int
    is_linked: bool  # to the row before
    is_step: bool = False
    reward: float = 0
    discount: float = 1


class Hindsight:
    def __init__(
        self, config: StaticConfig, leaves: Sequence[Leaf], goals: Goals, seed: int
    ) -> None:
        self._config, self._leaves, self._goals = config, list(leaves), goals
        self._rng = np.random.default_rng(seed)
        # Each environment's steps. The first only holds the observation that they began from.
        self._open: dict[int, list[Transition]] = {}
        self.first_env = 0  # its number, which differs for each stream of a user's loop
        self.ready: list[tuple[Rows, np.ndarray]] = []  # with whether each row is linked
        self._episodes = self._unexplained = 0

    def start(self, env: int, observation: object, mask: Mask) -> None:
        env += self.first_env
        self._relabel(self._open.get(env, []))
        self._open[env] = [Transition(0, 0, 0, False, observation, mask, {}).copy()]

    def update(self, transitions: Sequence[Transition | None]) -> None:
        for env, step in enumerate(transitions, self.first_env):
            if step is not None:
                self._open[env].append(step.copy())
                if step.truncated or not step.discount or len(self._open[env]) > LONGEST:
                    self._relabel(self._open[env])
                    del self._open[env][:-1]

    def notes(self) -> list[str]:
        note = (
            f"In {self._unexplained:,} of {self._episodes:,} episodes, compute_reward didn't give "
            "the real rewards, which held hindsight back. Make it give the whole reward."
        )
        return [note] if self._unexplained else []

    def _relabel(self, steps: list[Transition]) -> None:
        if len(steps) < 2:
            return
        # Where a wrapper changes the rewards, the copies would teach another task.
        is_explained = all(map(self._goals.explains, steps, steps[1:]))
        self._episodes, self._unexplained = self._episodes + 1, self._unexplained + 1 - is_explained
        if not is_explained or self._unexplained > MOST_UNEXPLAINED * self._episodes:
            return
        copies = [row for _ in range(COPIES) for row in self._copy(steps)]
        time, goal_time, is_linked, is_step, reward, discount = map(
            np.array, zip(*copies, strict=True)
        )
        spec, arrays = self._config.spec, [step.next_observation for step in steps]
        paths = [leaf.path for leaf in self._leaves]
        seen = dict(zip(paths, read_many(self._leaves, arrays), strict=True))
        leaves = [
            seen[ACHIEVED, *path[1:]][goal_time] if path[0] == DESIRED else seen[path][time]
            for path in paths
        ]
        rows = replays.empty_rows(spec, len(time))._replace(observation=spec.inputs.encode(leaves))
        legal = np.ones((len(steps), spec.head.width), bool)
        for row, step in zip(legal, steps, strict=True):
            row[:] = True if step.next_mask is None else step.next_mask
        rows.legal[:], rows.is_step[:] = legal[time], is_step
        rows.reward[:], rows.discount[:] = reward, discount
        rows.action[:] = np.array([step.action for step in [*steps[1:], steps[-1]]])[time]
        rows.first[:] = (time == 0) & (steps[0].discount == 0)
        rows.explored[:] = True  # the actions were chosen for another goal
        self.ready.append((rows, is_linked))

    def _copy(self, steps: list[Transition]) -> Iterator[_Copy]:
        time, last, outcome = 0, len(steps) - 1, self._goals.outcome
        # An ending that the real goal didn't cause, such as a crash, comes under any goal.
        crashed = not (steps[-1].discount or outcome(steps[-1], goal(steps[-1], DESIRED))[1])
        while time < last:
            goal_time, ends = int(self._rng.integers(time, last)) + 1, False
            begin = max(time - self._config.lookback, 0)  # a memory reads the rows before
            yield from (_Copy(each, goal_time, each > begin) for each in range(begin, time))
            # Where the goal ends nothing, one more step shows what it takes to stay there.
            while time < min(goal_time + 1, last) and not ends:
                reward, ends = outcome(steps[time + 1], goal(steps[goal_time], ACHIEVED))
                ends |= crashed and time + 1 == last
                yield _Copy(time, goal_time, time > begin, True, reward, not ends)
                time += 1
            if not ends:
                yield _Copy(time, goal_time, True)
