"""Playing out a fixed set of episodes in Python environments."""

import contextlib
import copy
import math
import numbers
import pickle
import time
import zlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, cast

import gymnasium as gym
import numpy as np

from qlearn.agent import interrupts, progress
from qlearn.agent.evaluation import CAP, FOR_A_VERDICT, Ending, Evaluation
from qlearn.agent.parts import Actor, Choice, Policy
from qlearn.agent.scoring import games
from qlearn.agent.scoring.players import Player
from qlearn.agent.scoring.teams import team_actor
from qlearn.agent.seeds import derive
from qlearn.errors import QlearnError
from qlearn.tasks.actions import Actions
from qlearn.tasks.adapters.games import waiting_info
from qlearn.tasks.adapters.vector import FirstOfVector, Lockstep
from qlearn.tasks.environments import copies
from qlearn.tasks.environments.actors import Cluster, retried
from qlearn.tasks.environments.generators import Generators
from qlearn.tasks.environments.group import Group
from qlearn.tasks.stepping import Stepper
from qlearn.tasks.task import Task
from qlearn.tasks.team import JointActions, TeamState
from qlearn.tasks.transition import Action, Mask

# A video game's own time limit is half an hour, all of which a policy may spend standing still.
# So where the limit is that long, an episode is cut off after this many steps in a row that
# bring no reward and no new picture.
STALL_STEPS = 300
_SMALLEST_PICTURE = 100  # numbers
_WATCHED_EPISODES = 10  # for whether their steps draw random numbers
RANDOM_STEPS = 20_000  # that random play may take, or as many as the policy beside it if more

Request = tuple[int, int, int, float]  # episodes, seed, cap and seconds, as `play` takes them


class Limit(NamedTuple):
    """At `steps` or the `deadline`, play stops at once and drops the episodes that are open."""

    steps: float = math.inf
    deadline: float = math.inf  # by `time.perf_counter`
    enough: float = math.inf  # steps, after which no episode begins unless a verdict needs it


NO_LIMIT = Limit()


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
    ending: Ending | None = None
    drawn_before: bytes | None = None  # the generators' states after its reset
    info: dict[str, float] = field(default_factory=dict)

    def has_stalled(self, reward: float) -> bool:
        return self.stall is not None and self.stall.has_set_in(self.observation, reward)


@dataclass
class EnvironmentRollouts:
    """Plays in environments other than training's, wherever the task has others."""

    task: Task
    envs: int
    gamma: float
    opponent: Player | None = None
    on_use: Callable[[], None] = lambda: None
    parallel: str | Cluster = "auto"
    cooperative: bool = False

    def __post_init__(self) -> None:
        self._group: Group | None = None
        self._follows_seed: bool | None = None  # until it is needed

    @retried
    def play(
        self,
        policy: Policy | Player | None,
        episodes: int,
        seed: int,
        cap: int,
        seconds: float = math.inf,
        limit: Limit = NO_LIMIT,
        reported: bool = False,
    ) -> Evaluation:
        """A `reported` score is played in one environment, unless its copies are surely
        independent. A user's function always is, since it may remember its episode."""
        group = self._open()
        envs = [stepper.env for stepper in group.steppers[:episodes]]
        count = self.task.fixed_envs or self.envs
        is_alone = policy is None or isinstance(policy, Player)
        if is_alone or (reported and not self._has_independent_copies(group)):
            envs, count = envs[:1], self.task.fixed_envs or 1
        played = self._episodes(policy, count, episodes, seed, cap, seconds)
        played.limit = limit
        if isinstance(first := envs[0], FirstOfVector):
            played.play_in_lockstep(first.lockstep, seed)
        else:
            played.play(envs, seed, submit=group.submit if group.processes else None)
        return played.evaluation(group.take_spare_steps())

    @property
    @retried
    def may_drift(self) -> bool:
        """Whether an episode may depend on how many came before, as on a machine that wears out or
        in a simulator that works through recorded days."""
        group = self._open()
        return not (
            isinstance(group.steppers[0].env, FirstOfVector) or self._has_independent_copies(group)
        )

    @retried
    def play_in_turns(
        self, policy: Policy | Player | None, rule: Player | None, *how: *Request
    ) -> tuple[Evaluation, Evaluation]:
        """A policy and its baseline, which is random play if there is no `rule`."""
        group = self._open()
        ours, theirs = (self._episodes(each, 1, *how) for each in (policy, rule))
        ours.play_beside(theirs, group.steppers[0].env, how[1], is_random=rule is None)
        return ours.evaluation(group.take_spare_steps()), theirs.evaluation()

    def close(self) -> None:
        """Others are made if they are needed."""
        if self._group:
            self._group.close()
        self._group = None

    def _open(self) -> Group:
        self.on_use()
        count = 1 if self.task.fixed_envs else self.envs
        self._group = self._group or Group(self.task, count, self.parallel)
        return self._group

    def _episodes(self, policy: Policy | Player | None, count: int, *how: *Request) -> "Episodes":
        """Actors always get `count` rows, so that a network compiles for one size of batch."""
        task, (episodes, seed, cap, seconds) = self.task, how
        at_random = random_actor(actions := task.joint_actions, seed)
        if isinstance(actions, JointActions) and not (policy is None or isinstance(policy, Player)):
            actor = team_actor(policy, actions, count, self.cooperative)
        else:
            actor = policy.actor(count) if policy else at_random
        opponent = self.opponent.actor(count) if self.opponent else at_random
        return Episodes(
            actions,
            actor=actor,
            wanted=episodes,
            gamma=self.gamma,
            cap=cap,
            opponent=opponent if task.game else None,
            opponent_has_memory=bool(self.opponent and self.opponent.with_memory),
            stops_stalls=stops_stalls(task, cap),
            truncation=Ending.CUT_OFF if task.limit_is_a_cap else Ending.TRUNCATED,
            seconds=seconds,
        )

    def _has_independent_copies(self, group: Group) -> bool:
        """Copies with a generator that ignores the seed may all play the same episodes. Finding
        that out takes steps, which pay only where the copies step at the same time."""
        if group.processes and self._follows_seed is None:
            replays = copies.Replays(self.task.joint_actions)
            self._follows_seed = replays.repeats(group.steppers[0].env)
            group.spare_steps += replays.steps
        return copies.is_trusted(self.task) or bool(self._follows_seed)


@dataclass
class Episodes:
    """A fixed set of episodes, each played to its end, so that short ones aren't favoured.

    Each has a seed of its own, so two policies meet the same conditions in episodes of one number.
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
    limit: Limit = NO_LIMIT

    def __post_init__(self) -> None:
        self._steps, self._largest_reward, self._stochastic = 0, 0.0, False
        self._played: dict[int, _Episode] = {}
        counted = self.actions.shared if isinstance(self.actions, JointActions) else self.actions
        self._offsets = np.cumsum([0, *counted.dimensions[:-1]]).tolist()
        self._counts, self._unvisited = [0] * counted.width, 0
        self._deadline: float | None = None  # set after the first action, which may compile

    def play(
        self,
        envs: Sequence[gym.Env],
        seed: int,
        lockstep: Lockstep | None = None,
        submit: Callable[[dict[int, object]], None] | None = None,
        once: bool = False,
    ) -> None:
        """Environment `i` of `n` plays the next episodes `i`, `i + n`, ..., or just `once`."""
        as_given = copy.copy(self.actions)
        as_given.value = lambda move: move  # a user's function may act between the bins
        steppers = [Stepper(env, as_given) for env in envs]
        self._first_seed = derive(seed, 0)
        with contextlib.ExitStack() as stack:
            self._generators = [stack.enter_context(Generators(env)) for env in envs]
            try:
                self._play(steppers, lockstep, submit, once)
            except QlearnError as error:
                age = max(stepper.age for stepper in steppers)
                raise QlearnError(f"In evaluation, at step {age}: {error}") from None

    def play_in_lockstep(self, lockstep: Lockstep, seed: int) -> None:
        """A vector environment can only step all its environments at once."""
        while len(self._played) < self.wanted:
            self.play(lockstep.envs(), seed, lockstep, once=True)

    def play_beside(self, theirs: "Episodes", env: gym.Env, seed: int, is_random: bool) -> None:
        """A coin decides who plays each seed first. So the gain is a randomised trial's, which no
        trend or cycle in the environment can bias. Neither side pays for the other's time."""
        rng = np.random.default_rng(derive(seed, 1))
        while len(self._played) < self.wanted:
            for side, other in [(self, theirs), (theirs, self)][:: rng.choice([1, -1])]:
                began = time.perf_counter()
                if len(side._played) < side.wanted:
                    side.play([env], seed, once=True)
                if other._deadline:
                    other._deadline += time.perf_counter() - began
            if is_random:
                foreseen = self._steps / len(self._played) * self.wanted
                theirs.limit = Limit(enough=max(RANDOM_STEPS, foreseen))

    def evaluation(self, spare_steps: int = 0) -> Evaluation:
        """Of the episodes before the first that was left open."""
        finished = []
        for number in range(len(self._played)):
            if number not in self._played or self._played[number].ending is None:
                break
            finished.append(self._played[number])
        returns = np.array([episode.total for episode in finished])
        lengths = np.array([episode.length for episode in finished], int)
        counts = Counter(name for episode in finished for name in episode.info)
        names = sorted(counts, key=counts.__getitem__)  # one that only failures have is shown first
        return Evaluation(
            returns=returns,
            discounted_returns=np.array([episode.discounted for episode in finished]),
            predicted_values=np.array([episode.predicted or 0.0 for episode in finished]),
            lengths=lengths,
            endings=np.array([episode.ending for episode in finished]),
            starts=np.array([episode.start for episode in finished]),
            action_counts=np.array(self._counts),
            cap=self.cap,
            unvisited_steps=self._unvisited,
            figures=games.outcomes(returns) if self.opponent else {},
            infos={n: np.array([each.info.get(n, np.nan) for each in finished]) for n in names},
            other_steps=self._steps - int(lengths.sum()) + spare_steps,
            largest_reward=self._largest_reward,
            stochastic=self._stochastic,
        )

    def _play(
        self,
        steppers: list[Stepper],
        lockstep: Lockstep | None,
        submit: Callable[[dict[int, object]], None] | None,
        once: bool,
    ) -> None:
        first, envs = len(self._played), len(steppers)
        numbers = {env: first + env for env in range(min(envs, self.wanted - first))}
        playing = {env: self._begin(env, steppers[env], n) for env, n in numbers.items()}
        while playing:
            interrupts.check()
            now, coming = time.perf_counter(), envs if lockstep else len(playing)
            if self._steps + coming > self.limit.steps or now >= self.limit.deadline:
                self.wanted = 0
                return
            # A policy with memory learned from both sides' positions, so it is shown them all.
            choice = _ask(self.actor, playing)
            self._deadline = self._deadline or time.perf_counter() + self.seconds
            moves = self._moves(playing, choice) | (self._replies(playing) if self.opponent else {})
            if lockstep:
                lockstep.advance(moves)
                coming -= lockstep.steps.count(None)  # which only reset
            elif submit:
                submit(moves)
            self._steps += coming
            for env, action, value in zip(list(playing), choice.actions, choice.values):  # noqa: B905
                if playing[env].turn > 0:
                    self._note(playing[env], action, value)
                if self._step(env, playing[env], moves[env]):
                    continue
                has_enough = self._steps >= self.limit.enough and numbers[env] + 1 >= FOR_A_VERDICT
                if has_enough or time.perf_counter() >= self._deadline:
                    begun = (max(self._played) // envs + 1) * envs
                    self.wanted = min(self.wanted, max(2, begun))
                numbers[env] += envs
                if numbers[env] < self.wanted and not once:
                    playing[env] = self._begin(env, steppers[env], numbers[env])
                else:
                    del playing[env]

    def _begin(self, env: int, stepper: Stepper, number: int) -> _Episode:
        seed = (self._first_seed + number) % 2**31
        self._generators[env].seed(seed)
        observation, turn = stepper.reset(seed), -1 if self.opponent and number % 2 else 1
        stall = Stall() if self.stops_stalls else None
        self._played[number] = _Episode(stepper, observation, _digest(observation), turn, stall)
        if number < _WATCHED_EPISODES and not self._stochastic:
            self._played[number].drawn_before = self._generators[env].state()
        if number < 100 or not number % 100:
            progress.note(f"evaluating, episode {len(self._played):,} of {self.wanted:,}")
        return self._played[number]

    def _moves(self, playing: dict[int, _Episode], choice: Choice) -> dict[int, object]:
        """Each environment's action, in its own terms."""
        return dict(zip(playing, choice.exact or map(self.actions.value, choice.actions)))  # noqa: B905

    def _replies(self, playing: dict[int, _Episode]) -> dict[int, object]:
        """The opponent's action in each environment where it is to move."""
        to_move = {env: episode for env, episode in playing.items() if episode.turn < 0}
        shown = playing if self.opponent_has_memory else to_move
        moves = self._moves(shown, _ask(self.opponent, shown)) if self.opponent and shown else {}
        return {env: moves[env] for env in to_move}

    def _note(self, episode: _Episode, action: Action, value: float) -> None:
        if math.isnan(value):
            self._unvisited, value = self._unvisited + 1, 0.0
        if episode.predicted is None:
            episode.predicted = value
        if isinstance(self.actions, JointActions):
            for agent in cast(TeamState, episode.observation).acting:
                self._count(self.actions.split(action)[agent])
        else:
            self._count(action)

    def _count(self, action: Action) -> None:
        if isinstance(action, int):
            self._counts[action] += 1
        else:
            for offset, index in zip(self._offsets, np.ravel(action), strict=True):
                self._counts[offset + index] += 1

    def _step(self, env: int, episode: _Episode, move: object) -> bool:
        """Returns whether the episode goes on."""
        stepper = episode.stepper
        discount = self.gamma**stepper.age
        episode.observation, reward, terminated, truncated = stepper.step(cast(Action, move))
        episode.total += episode.turn * reward
        episode.discounted += episode.turn * discount * reward
        episode.turn *= stepper.sign
        if abs(reward) > self._largest_reward:
            self._largest_reward = abs(reward)
        if terminated or truncated:
            episode.ending = Ending.TERMINATED if terminated else self.truncation
        elif stepper.age < self.cap and not episode.has_stalled(reward):
            return True
        else:
            episode.ending = Ending.CUT_OFF
        if episode.drawn_before is not None:
            self._stochastic |= self._generators[env].has_drawn(episode.drawn_before)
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
    """Like a reward, a number may come alone in an array."""
    found = {
        str(name): value.item() if getattr(value, "shape", None) in ((), (1,)) else value  # type: ignore[attr-defined]
        for name, value in info.items()
    }
    return {
        name: float(value)
        for name, value in found.items()
        if isinstance(value, numbers.Real) and math.isfinite(value)
    }
