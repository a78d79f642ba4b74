"""Experience from a loop of the user's own, for any learner."""

import pickle
from collections.abc import Hashable, Mapping

import numpy as np

from qlearn.agent.training import driver
from qlearn.agent.training.loop import Training
from qlearn.errors import QlearnError
from qlearn.tasks.stepping import read_flag, read_reward
from qlearn.tasks.task import Task
from qlearn.tasks.transition import Mask, Transition

_NOTHING = object()


class OwnLoop:
    """Turns `act` and `update` into the learner's first environment.

    The learner holds the present observation. Where the user shows another, the open episode is
    truncated and a new one begins, so transitions may also come in any order.
    """

    def __init__(self, task: Task, training: Training) -> None:
        self._task, self._actions, self._training = task, task.actions, training
        self._learner, self._position = training.recorder or training.learner, training.position
        self._idle = [None] * (training.plan.stride - 1)
        self._present: Hashable = _NOTHING  # a copy, since the user may reuse an array
        self._mask: Mask = None
        self._acted_on: object = _NOTHING  # the very object that `act` was last given
        self._return, self._length = 0.0, 0
        self._masked = False  # whether `act` was given a mask
        self._drawn_at = -1  # the step at which `act` last chose
        training.source.end_episodes()
        training.episode_log.exploring_starts = False
        training.start_stopwatch()

    def act(self, observation: object, mask: object) -> object:
        legal = self._legal(observation, mask, ended=False)
        self._masked = legal is not None
        if _frozen(observation) != self._present or not _same_mask(legal, self._mask):
            self._start(observation, legal)
        if self._drawn_at == self._position.steps:  # a step's random numbers are fixed
            self._learner.redraw()
        self._acted_on, self._drawn_at = observation, self._position.steps
        return self._actions.value(self._learner.act()[0])

    def update(
        self,
        observation: object,
        action: object,
        reward: object,
        next_observation: object,
        terminated: object,
        truncated: object,
        next_mask: object,
    ) -> None:
        if truncated is not False and isinstance(truncated, Mapping):
            raise QlearnError("update takes no info. After terminated, give truncated or nothing.")
        index, paid = self._actions.index(action), read_reward(reward)
        ended, cut_short = read_flag(terminated, "terminated"), read_flag(truncated, "truncated")
        is_reused = observation is next_observation
        if ended and next_observation is None:  # a usual way to say so, and the target ignores it
            next_observation = observation
        try:
            legal = self._legal(next_observation, next_mask, ended or cut_short)
        except QlearnError:  # where no action is legal the episode ends; other faults come again
            legal, ended = self._legal(next_observation, next_mask, ended=True), True
        if self._masked and legal is None and not ended:
            raise QlearnError(
                "act was given a mask, so update needs next_mask: without it, the target could "
                "take the value of an illegal action."
            )
        # If the environment wrote the next observation into the same array, `act` saw the old one.
        if observation is not self._acted_on and _frozen(observation) != self._present:
            if is_reused and self._length and not np.isscalar(observation):
                raise QlearnError(
                    "obs and next_obs are one array, so obs was overwritten. Pass a copy of it."
                )
            self._start(observation, self._legal(observation, None, ended=False))
        step = Transition(index, paid, float(not ended), cut_short, next_observation, legal, {})
        self._learner.update([step, *self._idle])
        at = self._position
        at.steps += 1
        self._return += paid
        self._length += 1
        self._acted_on, self._present, self._mask = _NOTHING, _frozen(next_observation), legal
        if ended or cut_short:
            self._training.episode_log.add(at.steps, self._return, self._length, ended, {})
            self.end_episode()
        self._training.review_first_steps()
        if at.steps >= at.evaluate_at:
            driver.answer(self._training.evaluate())

    def end_episode(self) -> None:
        self._present = self._acted_on = _NOTHING
        self._return, self._length = 0.0, 0

    def _start(self, observation: object, legal: Mask) -> None:
        present = _frozen(observation)
        self._learner.start(0, observation, legal)
        if present != self._present:
            self._return, self._length = 0.0, 0
        self._present, self._mask = present, legal

    def _legal(self, observation: object, mask: object, ended: bool) -> Mask:
        if mask is None and (mask := self._task.mask_in(observation)) is None:
            return self._actions.rows_mask(observation)
        legal = self._actions.read_mask(mask, may_be_empty=ended)
        return legal if not ended or legal.any() else None


def _frozen(observation: object) -> Hashable:
    """Equal for equal observations, and quick for the usual ones."""
    if isinstance(observation, np.ndarray):
        return observation.tobytes()
    if isinstance(observation, dict):
        return frozenset((key, _frozen(value)) for key, value in observation.items())
    if isinstance(observation, tuple | list):
        return tuple(map(_frozen, observation))
    return observation if isinstance(observation, Hashable) else pickle.dumps(observation)


def _same_mask(given: Mask, held: Mask) -> bool:
    """With no mask given, the one that came with the last update stands."""
    return given is None or (held is not None and given.tobytes() == held.tobytes())
