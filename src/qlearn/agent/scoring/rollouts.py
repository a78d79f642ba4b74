"""Playing out a fixed set of episodes in Python environments."""

import math
import numbers
import pickle
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from qlearn.agent import interrupts, progress
from qlearn.agent.evaluation import CAP, Ending, Evaluation
from qlearn.agent.parts import Actor, Choice, Policy
from qlearn.agent.scoring import games
from qlearn.agent.seeds import derive
from qlearn.errors import QlearnError
from qlearn.tasks.actions import Actions
from qlearn.tasks.adapters.games import waiting_info
from qlearn.tasks.adapters.vector import FirstOfVector, Lockstep
from qlearn.tasks.environments.group import Group
from qlearn.tasks.stepping import Stepper
from qlearn.tasks.task import Task
from qlearn.tasks.transition import Action, Mask

# A video game's own time limit is half an hour, all of which a policy may spend standing still.
# So where the limit is that long, an episode is cut off after this many steps in a row that
# bring no reward and no new picture.
STALL_STEPS = 300
_SMALLEST_PICTURE = 100  # numbers


@dataclass(slots=True)
class Stall:
    """Watches one episode."""

    since_reward: set[int] = field(default_factory=set)  # the digests of its observations
    repeats: int = 0

    def has_set_in(self, observation: object, reward: float) -> bool:
        """Call this after each step."""
        if reward:
            self.since_reward.clear()
        digest = _digest(observation)
        self.repeats = self.repeats + 1 if digest in self.since_reward else 0
        self.since_reward.add(digest)
        return self.repeats >= STALL_STEPS


def stops_stalls(task: Task, cap: int) -> bool:
    pictured = max(leaf.size for leaf in task.leaves) >= _SMALLEST_PICTURE
    return pictured and CAP < cap == task.time_limit


@dataclass(slots=True)
class _Episode:
    stepper: Stepper
    observation: object
    start: int
    turn: int  # in a game, 1 when the agent is to move and -1 when its opponent is
    stall: Stall | None
    total: float = 0.0
    discounted: float = 0.0
    predicted: float | None = None
    length: int = 0
    ending: Ending = Ending.CUT_OFF
    info: dict[str, float] = field(default_factory=dict)

    def has_stalled(self, reward: float) -> bool:
        return self.stall is not None and self.stall.has_set_in(self.observation, reward)


class EnvironmentRollouts:
    """Plays in environments other than training's, wherever the task has others."""

    def __init__(
        self,
        task: Task,
        envs: int,
        gamma: float,
        opponent: games.Opponent | None = None,
        on_use: Callable[[], None] = lambda: None,
        parallel: str = "auto",
    ) -> None:
        self._task, self._envs, self._gamma = task, envs, gamma
        self._opponent, self._on_use = opponent, on_use
        self._parallel = parallel
        self._group: Group | None = None

    def play(
        self, policy: Policy | None, episodes: int, seed: int, cap: int, seconds: float = math.inf
    ) -> Evaluation:
        task, actions = self._task, self._task.actions
        self._on_use()
        envs = task.fixed_envs or self._envs
        self._group = self._group or Group(task, 1 if task.fixed_envs else envs, self._parallel)
        steppers = self._group.steppers[: episodes if policy else 1]
        at_random = random_actor(actions, seed)
        opponent = games.as_actor(self._opponent, actions, envs) if self._opponent else at_random
        played = Episodes(
            actions,
            # Always as many rows, so that a network compiles for one size of batch.
            actor=policy.actor(envs) if policy else at_random,
            wanted=episodes,
            gamma=self._gamma,
            cap=cap,
            opponent=opponent if task.game else None,
            opponent_has_memory=bool(self._opponent and self._opponent.with_memory),
            stops_stalls=stops_stalls(task, cap),
            truncation=Ending.CUT_OFF if task.limit_is_a_cap else Ending.TRUNCATED,
            seconds=seconds,
        )
        if isinstance(first := steppers[0].env, FirstOfVector):
            played.play_in_lockstep(first.lockstep, seed)
        else:
            # In a game, the opponent may replace the action that the actor chose.
            played.play(steppers, seed, submit=None if task.game else self._group.submit)
        return played.evaluation()

    def close(self) -> None:
        """Others are made if they are needed."""
        if self._group:
            self._group.close()
        self._group = None


@dataclass
class Episodes:
    """A fixed set of episodes, each played to its end, so that short ones aren't favoured.

    In a game, the agent moves first in the even episodes and second in the odd ones. After
    `seconds`, the environments finish the round of episodes that any of them has begun.
    """

    actions: Actions
    actor: Actor
    wanted: int
    gamma: float
    cap: int
    opponent: Actor | None = None
    opponent_has_memory: bool = False
    stops_stalls: bool = False
    truncation: Ending = Ending.TRUNCATED
    seconds: float = math.inf

    def __post_init__(self) -> None:
        self._played: dict[int, _Episode] = {}
        self._offsets = np.cumsum([0, *self.actions.dimensions[:-1]]).tolist()
        self._counts, self._unvisited = [0] * self.actions.width, 0
        self._deadline: float | None = None  # set after the first action, which may compile

    def play(
        self,
        steppers: list[Stepper],
        seed: int,
        lockstep: Lockstep | None = None,
        submit: Callable[[dict[int, Action]], None] | None = None,
    ) -> None:
        """Environment `i` of `n` plays episodes `i`, `i + n`, ...; in lockstep, only the first."""
        first, envs = len(self._played), len(steppers)
        numbers = {env: first + env for env in range(min(envs, self.wanted - first))}
        playing = {
            env: self._begin(steppers[env], number, derive(seed, number))
            for env, number in numbers.items()
        }
        while playing:
            interrupts.check()
            try:
                # A policy with memory learned from both sides' positions, so it is shown them all.
                choice = _ask(self.actor, playing)
                self._deadline = self._deadline or time.perf_counter() + self.seconds
                if lockstep:
                    values = map(self.actions.value, choice.actions)
                    lockstep.advance(dict(zip(playing, values, strict=True)))
                elif submit:
                    submit(dict(zip(playing, choice.actions, strict=True)))
                replies = self._replies(playing) if self.opponent else {}
                for env, action, value in zip(list(playing), *choice, strict=True):
                    if self._step(playing[env], replies.get(env, action), value):
                        continue
                    if time.perf_counter() >= self._deadline:
                        begun = (max(self._played) // envs + 1) * envs
                        self.wanted = min(self.wanted, max(2, begun))
                    numbers[env] += envs
                    if numbers[env] < self.wanted and not lockstep:
                        playing[env] = self._begin(steppers[env], numbers[env], None)
                    else:
                        del playing[env]
            except QlearnError as error:
                age = next(iter(playing.values())).stepper.age
                raise QlearnError(f"In evaluation, at step {age}: {error}") from None

    def play_in_lockstep(self, lockstep: Lockstep, seed: int) -> None:
        """A vector environment can only step all its environments at once."""
        steppers = [Stepper(env, self.actions) for env in lockstep.envs()]
        while len(self._played) < self.wanted:
            self.play(steppers, seed, lockstep)

    def evaluation(self) -> Evaluation:
        finished = [self._played[number] for number in sorted(self._played)]
        returns = np.array([episode.total for episode in finished])
        return Evaluation(
            returns=returns,
            discounted_returns=np.array([episode.discounted for episode in finished]),
            predicted_values=np.array([episode.predicted or 0.0 for episode in finished]),
            lengths=np.array([episode.length for episode in finished]),
            endings=np.array([episode.ending for episode in finished]),
            starts=np.array([episode.start for episode in finished]),
            action_counts=np.array(self._counts),
            cap=self.cap,
            unvisited_steps=self._unvisited,
            figures=games.outcomes(returns) if self.opponent else {},
            info=_means([episode.info for episode in finished]),
        )

    def _begin(self, stepper: Stepper, number: int, seed: int | None) -> _Episode:
        observation, turn = stepper.reset(seed), -1 if self.opponent and number % 2 else 1
        stall = Stall() if self.stops_stalls else None
        self._played[number] = _Episode(stepper, observation, _digest(observation), turn, stall)
        if number < 100 or not number % 100:
            progress.note(f"evaluating, episode {len(self._played):,} of {self.wanted:,}")
        return self._played[number]

    def _replies(self, playing: dict[int, _Episode]) -> dict[int, Action]:
        """The opponent's action in each environment where it is to move."""
        to_move = {env: episode for env, episode in playing.items() if episode.turn < 0}
        shown = playing if self.opponent_has_memory else to_move
        actions = _ask(self.opponent, shown).actions if self.opponent and shown else []
        return {env: action for env, action in zip(shown, actions, strict=True) if env in to_move}

    def _step(self, episode: _Episode, action: Action, value: float) -> bool:
        """Returns whether the episode goes on."""
        stepper = episode.stepper
        if episode.turn > 0:
            if math.isnan(value):
                self._unvisited, value = self._unvisited + 1, 0.0
            if episode.predicted is None:
                episode.predicted = value
            if isinstance(action, int):
                self._counts[action] += 1
            else:
                for offset, index in zip(self._offsets, np.ravel(action), strict=True):
                    self._counts[offset + index] += 1
        discount = self.gamma**stepper.age
        episode.observation, reward, terminated, truncated = stepper.step(action)
        episode.total += episode.turn * reward
        episode.discounted += episode.turn * discount * reward
        episode.turn *= stepper.sign
        if terminated or truncated:
            episode.ending = Ending.TERMINATED if terminated else self.truncation
        elif stepper.age < self.cap and not episode.has_stalled(reward):
            return True
        info = stepper.info if episode.turn > 0 else waiting_info(stepper.info)
        episode.length, episode.info = stepper.age, _numbers(info)
        episode.observation, episode.stall = None, None
        return False


def _ask(actor: Actor, playing: dict[int, _Episode]) -> Choice:
    episodes = playing.values()
    return actor(
        list(playing),
        [episode.observation for episode in episodes],
        [episode.stepper.mask for episode in episodes],
        [episode.stepper.age == 0 for episode in episodes],
    )


def random_actor(actions: Actions, seed: int) -> Actor:
    rng = np.random.default_rng(seed)

    def act(
        envs: list[int], observations: list[object], masks: list[Mask], first: list[bool]
    ) -> Choice:
        return Choice([actions.random(rng, mask) for mask in masks], [0.0] * len(envs))

    return act


def _digest(observation: object) -> int:
    if isinstance(observation, int):
        return observation
    if isinstance(observation, np.ndarray):
        return zlib.crc32(observation.tobytes())
    return zlib.crc32(pickle.dumps(observation))


def _numbers(info: Mapping[str, object]) -> dict[str, float]:
    return {
        str(name): float(value)
        for name, value in info.items()
        if isinstance(value, numbers.Real | np.bool_) and math.isfinite(value)
    }


def _means(rows: list[dict[str, float]]) -> dict[str, float]:
    """Only of names that every episode has: a flag that is set on success alone would average 1."""
    columns: dict[str, list[float]] = defaultdict(list)
    for row in rows:
        for name, value in row.items():
            columns[name].append(value)
    return {name: float(np.mean(all_)) for name, all_ in columns.items() if len(all_) == len(rows)}
