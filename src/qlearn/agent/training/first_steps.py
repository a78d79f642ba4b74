"""A run's first steps, which show what kind of task it is.

The run learns from them as from any others, under a provisional recipe. If they change the recipe,
a new learner is shown the same steps again, so none is lost. A checkpoint holds them until then.
"""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qlearn.agent import packing
from qlearn.agent.arrays import Arrays
from qlearn.agent.parts import Stepped
from qlearn.agent.seeds import Stream, derive
from qlearn.tasks.observations import Leaf, read_many
from qlearn.tasks.stepping import Stepper
from qlearn.tasks.task import Task
from qlearn.tasks.team import TeamState
from qlearn.tasks.transition import Action, Advice, Mask, Transition

_Episode = list[tuple[object, Transition]]  # each step after its observation
_CALLS = ("start", "act", "redraw", "switch", "update")


class Facts(NamedTuple):
    """A row for each step. An episode's steps stand together, in their order."""

    observations: list[np.ndarray]  # an array for each leaf
    actions: np.ndarray  # with a column for each dimension
    rewards: np.ndarray
    next_observations: list[np.ndarray]
    terminated: np.ndarray
    ages: np.ndarray  # how many steps of its episode came before
    time_limit: int = 0  # the length of the longest truncated episode, if there was one
    shares_reward: bool = False  # whether a team's agents were paid, and always alike


class _Start(NamedTuple):
    env: int
    observation: object
    mask: Mask


class _Switch(NamedTuple):
    stream: int | None


_RECORDS = _Start, _Switch, Transition, Advice, TeamState


class Recorder:
    """Stands between a source and its learner, and keeps what passes."""

    def __init__(self, learner: Stepped) -> None:
        self.learner = learner
        self._calls: list[_Start | _Switch | list[Transition | None]] = []

    def arrays(self, with_info: bool) -> Arrays:
        """An `info` may hold anything, so it is saved only for a learner that reads it."""
        calls = [
            [step and step._replace(info={}) for step in call]
            if isinstance(call, list) and not with_info
            else call
            for call in self._calls
        ]
        return packing.pack(calls, _RECORDS)

    def restore(self, arrays: Arrays) -> None:
        # A learner that is restored is with its first stream, whichever the last step had.
        self._calls = packing.unpack(arrays, _RECORDS)
        if any(isinstance(call, _Switch) for call in self._calls):
            self._calls.append(_Switch(None))

    def forget(self) -> None:
        self._calls = []

    def stop(self) -> None:
        """From now on its source reaches its learner directly."""
        vars(self).update({name: getattr(self.learner, name) for name in _CALLS}, _calls=[])

    def start(self, env: int, observation: object, mask: Mask) -> None:
        self.learner.start(env, observation, mask)
        self._calls.append(copy.deepcopy(_Start(env, observation, mask)))

    def act(self) -> Sequence[Action]:
        return self.learner.act()

    def redraw(self) -> None:
        self.learner.redraw()

    def switch(self, stream: int | None) -> None:
        self.learner.switch(stream)
        self._calls.append(_Switch(stream))

    def update(self, transitions: Sequence[Transition | None]) -> None:
        self.learner.update(transitions)
        # An environment may write its next observation into the same array.
        self._calls.append([each and each.copy() for each in transitions])

    def replay(self, learner: Stepped, envs: int) -> None:
        """Show the same steps to a learner that has at least as many environments."""
        for call in self._calls:
            if isinstance(call, _Start):
                learner.start(*call)
            elif isinstance(call, _Switch):
                learner.switch(*call)
            else:
                learner.update([*call, *[None] * (envs - len(call))])

    def facts(self, leaves: Sequence[Leaf]) -> Facts | None:
        """None if there was no step."""
        episodes: list[_Episode] = []
        present: dict[tuple[int, int], tuple[object, _Episode]] = {}  # by stream and environment
        stream = 0
        for call in self._calls:
            if isinstance(call, _Switch):
                stream = call.stream or 0
            elif isinstance(call, _Start):
                episodes.append([])
                present[stream, call.env] = call.observation, episodes[-1]
            else:
                for env, step in enumerate(call):
                    if step is not None:
                        observation, episode = present[stream, env]
                        episode.append((observation, step))
                        present[stream, env] = step.next_observation, episode
        return _facts(leaves, episodes)


def play_at_random(task: Task, steps: int, seed: int) -> Facts | None:
    """In an environment of its own, and so only for a task whose steps cost nothing."""
    seed, env = derive(seed, Stream.PROBE), task.make()
    rng, stepper = np.random.default_rng(seed), Stepper(env, task.actions)
    episodes: list[_Episode] = []
    observation, is_over = None, True
    for _ in range(steps):
        if is_over:
            observation = stepper.reset(None if episodes else seed)
            episodes.append([])
        action = task.actions.random(rng, stepper.mask)
        after, reward, terminated, truncated = stepper.step(action)
        step = Transition(action, reward, float(not terminated), truncated, after, None, {})
        episodes[-1].append((observation, step))
        observation, is_over = after, terminated or truncated
    task.release(env)
    return _facts(task.leaves, episodes)


def _was_truncated(episode: _Episode) -> bool:
    return any(step.truncated and step.discount for _, step in episode[-1:])


def _facts(leaves: Sequence[Leaf], episodes: list[_Episode]) -> Facts | None:
    steps = [step for episode in episodes for _, step in episode]
    if not steps:
        return None
    return Facts(
        observations=read_many(leaves, [seen for episode in episodes for seen, _ in episode]),
        actions=np.reshape([step.action for step in steps], (len(steps), -1)),
        rewards=np.array([step.reward for step in steps]),
        next_observations=read_many(leaves, [step.next_observation for step in steps]),
        terminated=np.array([step.discount == 0 for step in steps]),
        ages=np.concatenate([np.arange(len(episode)) for episode in episodes]),
        time_limit=max((len(each) for each in episodes if _was_truncated(each)), default=0),
    )
