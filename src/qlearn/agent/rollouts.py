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

from qlearn.agent import games, interrupts, progress
from qlearn.agent.evaluation import CAP, Ending, Evaluation
from qlearn.agent.parts import Actor, Choice, Policy
from qlearn.agent.seeds import derive
from qlearn.errors import QlearnError
from qlearn.tasks.actions import Actions
from qlearn.tasks.stepping import Stepper
from qlearn.tasks.task import Task
from qlearn.tasks.transition import Mask

# A video game's own time limit is half an hour, all of which a policy may spend standing still.
# So where the limit is that long, an episode is cut off after this many steps in a row that
# bring no reward and no new picture.
STALL_STEPS = 300
_SMALLEST_PICTURE = 100  # numbers


@dataclass(slots=True)
class _Episode:
    start: int
    turn: int  # in a game, 1 when the agent is to move and -1 when its opponent is
    total: float = 0.0
    discounted: float = 0.0
    predicted: float | None = None
    length: int = 0
    ending: Ending = Ending.CUT_OFF
    info: dict[str, float] = field(default_factory=dict)
    since_reward: set[int] = field(default_factory=set)  # observations
    repeats: int = 0

    def has_stalled(self, observation: object, reward: float) -> bool:
        if reward:
            self.since_reward.clear()
        digest = _digest(observation)
        self.repeats = self.repeats + 1 if digest in self.since_reward else 0
        self.since_reward.add(digest)
        return self.repeats >= STALL_STEPS


class EnvironmentRollouts:
    """Plays in environments other than training's, wherever the task has others.

    Environment `i` of `n` plays episodes `i`, `i + n`, ... to their ends, so that short ones aren't
    favoured. In a game, the agent moves first in the even episodes and second in the odd ones.
    """

    def __init__(
        self,
        task: Task,
        envs: int,
        gamma: float,
        opponent: games.Opponent | None = None,
        on_use: Callable[[], None] = lambda: None,
    ) -> None:
        self._task, self._envs, self._gamma = task, envs, gamma
        self._opponent, self._on_use = opponent, on_use
        self._steppers: list[Stepper] = []

    def play(
        self, policy: Policy | None, episodes: int, seed: int, cap: int, seconds: float = math.inf
    ) -> Evaluation:
        task = self._task
        envs = 1 if task.single or policy is None else min(self._envs, episodes)
        while len(self._steppers) < envs:
            self._steppers.append(Stepper(task.make(), task.actions))
        self._on_use()
        at_random = random_actor(task.actions, seed)
        # Always as many rows, so that a network compiles for one size of batch.
        actor = policy.actor(1 if task.single else self._envs) if policy else at_random
        opponent = games.as_actor(self._opponent, task.actions) if self._opponent else at_random
        pictured = max(leaf.size for leaf in task.leaves) >= _SMALLEST_PICTURE
        return play(
            self._steppers[:envs],
            actor,
            episodes,
            seed=seed,
            gamma=self._gamma,
            cap=cap,
            opponent=opponent if task.game else None,
            stops_stalls=pictured and CAP < cap == task.time_limit,
            seconds=seconds,
            truncation=Ending.CUT_OFF if task.limit_is_a_cap else Ending.TRUNCATED,
        )


def play(
    steppers: list[Stepper],
    actor: Actor,
    episodes: int,
    *,
    seed: int,
    gamma: float,
    cap: int,
    opponent: Actor | None = None,
    stops_stalls: bool = False,
    seconds: float = math.inf,
    truncation: Ending = Ending.TRUNCATED,
) -> Evaluation:
    """After `seconds`, the environments finish the round of episodes that any has begun."""
    actions, envs, deadline = steppers[0].actions, len(steppers), time.perf_counter() + seconds
    offsets = np.cumsum([0, *actions.dimensions[:-1]]).tolist()
    counts, unvisited = [0] * actions.width, 0
    played: dict[int, _Episode] = {}
    playing = list(range(min(envs, episodes)))
    number = playing.copy()  # of each environment's episode
    observations: list[object] = [None] * len(playing)

    def begin(env: int, seed: int | None) -> None:
        observations[env] = steppers[env].reset(seed)
        turn = -1 if opponent and number[env] % 2 else 1
        played[number[env]] = _Episode(_digest(observations[env]), turn)
        progress.note(f"evaluating, episode {len(played):,} of {episodes:,}")

    def ask(actor: Actor, envs: list[int]) -> Choice:
        masks, first = [steppers[e].mask for e in envs], [steppers[e].age == 0 for e in envs]
        return actor(envs, [observations[e] for e in envs], masks, first)

    for env in playing:
        begin(env, derive(seed, env))
    while playing:
        interrupts.check()
        try:
            # A policy with memory learned from both sides' positions, so it is shown them all.
            choice = ask(actor, playing)
            for env, action, value in zip(playing.copy(), *choice, strict=True):
                stepper, episode = steppers[env], played[number[env]]
                if opponent and episode.turn < 0:
                    (action,) = ask(opponent, [env]).actions
                else:
                    unvisited += value != value
                    if episode.predicted is None:
                        episode.predicted = value if value == value else 0.0
                    if isinstance(action, tuple | list | np.ndarray):
                        for offset, index in zip(offsets, action, strict=True):
                            counts[offset + index] += 1
                    else:
                        counts[action] += 1
                discount = gamma**stepper.age
                observations[env], reward, terminated, truncated = stepper.step(action)
                episode.total += episode.turn * reward
                episode.discounted += episode.turn * discount * reward
                episode.turn *= stepper.sign
                stalled = stops_stalls and episode.has_stalled(observations[env], reward)
                if not (terminated or truncated or stalled or stepper.age >= cap):
                    continue
                if terminated or truncated:
                    episode.ending = Ending.TERMINATED if terminated else truncation
                episode.length, episode.info = stepper.age, _numbers(stepper.info)
                episode.since_reward.clear()
                if time.perf_counter() > deadline:
                    episodes = min(episodes, max(2, (max(played) // envs + 1) * envs))
                number[env] += envs
                if number[env] < episodes:
                    begin(env, None)
                else:
                    playing.remove(env)
        except QlearnError as error:
            age = steppers[playing[0]].age
            raise QlearnError(f"In evaluation, at step {age}: {error}") from None

    finished = [played[each] for each in sorted(played)]
    returns = np.array([episode.total for episode in finished])
    return Evaluation(
        returns=returns,
        discounted_returns=np.array([episode.discounted for episode in finished]),
        predicted_values=np.array([episode.predicted or 0.0 for episode in finished]),
        lengths=np.array([episode.length for episode in finished]),
        endings=np.array([episode.ending for episode in finished]),
        starts=np.array([episode.start for episode in finished]),
        action_counts=np.array(counts),
        cap=cap,
        unvisited_steps=int(unvisited),
        figures=games.outcomes(returns) if opponent else {},
        info=_means([episode.info for episode in finished]),
    )


def random_actor(actions: Actions, seed: int) -> Actor:
    rng = np.random.default_rng(seed)

    def act(
        envs: list[int], observations: list[object], masks: list[Mask], first: list[bool]
    ) -> Choice:
        return Choice([actions.random(rng, mask) for mask in masks], [0.0] * len(envs))

    return act


def _digest(observation: object) -> int:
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
