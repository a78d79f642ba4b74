"""Experience from a loop of the user's own, for any learner."""

import pickle
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qlearn.agent.training import driver
from qlearn.agent.training.loop import Training
from qlearn.errors import QlearnError
from qlearn.tasks.stepping import Stepper, random_steps, read_flag, read_reward
from qlearn.tasks.task import Task
from qlearn.tasks.transition import Mask, Transition

_NOTHING = object()
_MOST_WATCHED = 10_000  # episodes that were left open
_SAMPLE_MOVES = 200


@dataclass(slots=True)
class _Episode:
    """What a stream has open."""

    slot: int  # by which the learner knows the stream
    present: Hashable = _NOTHING  # a copy, since the user may reuse an array
    mask: Mask = None
    acted_on: object = _NOTHING  # the very object that `act` was last given
    masked: bool = False  # whether `act` was given a mask
    moved: bool = False  # whether its last step changed the observation
    total: float = 0.0
    length: int = 0
    turn: float = 1.0  # -1 where a game's second player is to move


class _Interleaving:
    """Tells episodes that take turns from steps that are merely unrelated. Either may go on where
    an earlier step left off, but only unrelated ones leave more and more episodes open."""

    def __init__(self, has_memory: bool) -> None:
        self._has_memory = has_memory  # which unrelated steps can't teach
        self._left: Counter[int] = Counter()  # by the hash of the last observation
        self._open = self._most_open = self._resumed = 0

    def note_jump(self, episode: _Episode, to: Hashable) -> None:
        if self._left[key := hash(to)]:
            self._left[key] -= 1
            self._open, self._resumed = self._open - 1, self._resumed + 1
        if episode.moved:
            self._left[hash(episode.present)] += 1
            self._open += 1
        if self._open > self._most_open:
            self._most_open, self._resumed = self._open, 0
        if len(self._left) > _MOST_WATCHED:
            self._left = +self._left if self._open < _MOST_WATCHED / 2 else Counter()
            self._open = self._left.total()
        # Among few observations, unrelated steps fit by chance for as long as a random walk takes
        # to reach a new height: about that height's square.
        by_chance = 0 if self._has_memory else self._most_open / max(len(self._left), 1)
        if self._resumed > 32 + 4 * self._most_open * (1 + by_chance):
            raise QlearnError(
                "Several episodes are taking turns. Keep them apart by giving each its own "
                "stream= in act and update; or, if the steps are unrelated, set truncated."
            )


class OwnLoop:
    """Turns `act` and `update` into the learner's first environment, which is lent to one stream
    after another.

    The learner holds each stream's present observation. Where the user shows another, the open
    episode is truncated and a new one begins, so transitions may also come in any order.
    """

    def __init__(self, task: Task, training: Training) -> None:
        self._task, self._actions, self._training = task, task.actions, training
        self._learner, self._position = training.recorder or training.learner, training.position
        self._streams: dict[Hashable, _Episode] = {None: _Episode(0)}
        self._free_slots: list[int] = []
        self._slot = 0  # of the stream that the learner is with
        self._has_memory = training.learner.policy.has_memory
        self._interleaving = _Interleaving(self._has_memory)
        self._drawn_at = -1  # the step at which `act` last chose
        training.source.end_episodes()
        training.episode_log.exploring_starts = False
        training.start_stopwatch()

    def act(self, observation: object, mask: object, stream: Hashable) -> object:
        legal, episode = self._legal(observation, mask, ended=False), self._episode(stream)
        episode.masked = legal is not None
        if _frozen(observation) != episode.present or not _same_mask(legal, episode.mask):
            self._start(episode, observation, legal)
        if self._drawn_at == self._position.steps:  # a step's random numbers are fixed
            self._learner.redraw()
        episode.acted_on, self._drawn_at = observation, self._position.steps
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
        stream: Hashable,
        turn_passes: bool | None,
    ) -> bool:
        """Returns whether the episode is over."""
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
        if turn_passes is None and not ended:
            turn_passes = self._turn_always_passes
        discount, episode = 0.0 if ended else -1.0 if turn_passes else 1.0, self._episode(stream)
        if episode.masked and legal is None and not ended and next_mask is None:
            raise QlearnError(
                "act was given a mask, so update needs next_mask: without it, the target could "
                "take the value of an illegal action."
            )
        # If the environment wrote the next observation into the same array, `act` saw the old one.
        if observation is not episode.acted_on and _frozen(observation) != episode.present:
            if is_reused and episode.length and not np.isscalar(observation):
                raise QlearnError(
                    "obs and next_obs are one array, so obs was overwritten. Pass a copy of it."
                )
            self._start(episode, observation, self._legal(observation, None, ended=False))
        step = Transition(index, paid, discount, cut_short, next_observation, legal, {})
        self._learner.update([step, *[None] * (self._training.plan.stride - 1)])
        at, after = self._position, _frozen(next_observation)
        at.steps += 1
        episode.total += episode.turn * paid
        episode.length += 1
        episode.turn *= discount
        episode.moved, episode.present = after != episode.present, after
        episode.acted_on, episode.mask = _NOTHING, legal
        if ended or cut_short:
            self._training.episode_log.add(at.steps, episode.total, episode.length, ended, {})
            self.end_episode(stream)
        self._training.review_first_steps()
        if at.steps >= at.evaluate_at:
            driver.answer(self._training.evaluate())
        return ended or cut_short

    def end_episode(self, stream: Hashable = None) -> None:
        if stream is None:
            self._streams[None] = _Episode(0, masked=self._streams[None].masked)
        elif episode := self._streams.pop(stream, None):
            self._free_slots.append(episode.slot)

    def close(self) -> None:
        self._learner.switch(None)

    def _episode(self, stream: Hashable) -> _Episode:
        """The learner turns to this stream. A new one takes the slot of one that has ended."""
        free = self._free_slots
        episode = self._streams.get(stream) or _Episode(free.pop() if free else len(self._streams))
        if episode.slot != self._slot:
            self._learner.switch(episode.slot)
        self._slot, self._streams[stream] = episode.slot, episode
        return episode

    @cached_property
    def _turn_always_passes(self) -> bool:
        """In a game, a spare copy shows whether a player may move twice. The user's own object
        may be in the middle of a game, and is left alone."""
        task = self._task
        if not task.game or task.single:
            return task.game
        stepper = Stepper(task.make(), task.actions)
        signs = {stepper.sign for _, over in random_steps(stepper, _SAMPLE_MOVES) if not over}
        task.release(stepper.env)
        self._position.other_steps += _SAMPLE_MOVES
        if 1 in signs:
            raise QlearnError(
                f"In {task.name} a player may move twice in a row. Tell update whether next_obs "
                "is the opponent's, with turn_passes=True or False."
            )
        return True

    def _start(self, episode: _Episode, observation: object, legal: Mask) -> None:
        present = _frozen(observation)
        is_jump = present != episode.present
        # Without acting or memory, steps may be shuffled ones from a file, and their order is moot.
        if is_jump and not episode.slot and (self._drawn_at >= 0 or self._has_memory):
            self._interleaving.note_jump(episode, present)
        self._learner.start(0, observation, legal)
        if is_jump:
            episode.total, episode.length, episode.turn, episode.moved = 0.0, 0, 1.0, False
        episode.present, episode.mask = present, legal

    def _legal(self, observation: object, mask: object, ended: bool) -> Mask:
        if mask is None and (mask := self._task.mask_in(observation)) is None:
            return self._actions.rows_mask(observation)
        legal = self._actions.read_mask(mask, may_be_empty=ended)
        return legal if not ended or self._actions.is_whole(legal) else None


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
