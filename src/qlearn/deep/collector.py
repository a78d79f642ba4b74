"""Collecting in Python: choosing each step's actions, and filling a block with the steps."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qlearn.deep import rng, runtime
from qlearn.deep.config import Hyperparameters, StaticConfig
from qlearn.deep.learning import bandit, exploration
from qlearn.deep.learning import replay as replays
from qlearn.deep.learning.exploration import Repeats
from qlearn.deep.learning.replay import UNUSED, Block
from qlearn.deep.network import memory as memories
from qlearn.deep.network.inputs import Observation
from qlearn.deep.network.layers import Array
from qlearn.deep.network.policy import NetworkPolicy
from qlearn.deep.pilot import Pilot
from qlearn.errors import QlearnError
from qlearn.tasks.observations import Leaf, read_many
from qlearn.tasks.transition import Action, Mask, Transition

_ALL = slice(None)
_PLANNED_STEPS = 2048  # of exploration, at a time
# The attributes that hold the open episodes, of which each stream has its own.
_OPEN = (
    "_present",
    "_legal",
    "_memory",
    "_next_memory",
    "_first",
    "_explored",
    "_actions",
    "_returns",
)
BAD_PROBABILITIES = (
    "The exploration rule gave probabilities that are NaN, infinite, negative, or zero for every "
    "legal action. An illegal action's value is minus infinity."
)


class _Entry(NamedTuple):
    """The scalars of a row that waits for its block."""

    stream: int
    previous: int
    action: Action
    reward: float
    discount: float
    explored: bool
    first: bool
    is_step: bool


def _plan_ahead(
    config: StaticConfig, hyperparameters: Hyperparameters, counter: Array, repeats: Repeats
) -> tuple[Repeats, exploration.Plan]:
    """For each step, the plan with single random actions and the one with repeats."""

    def one(repeats: Repeats, step: Array) -> tuple[Repeats, exploration.Plan]:
        arguments = config, hyperparameters, rng.advance(counter, step), repeats
        (_, single), (after, held) = (exploration.plan(*arguments, each) for each in (False, True))
        return after, jax.tree.map(lambda *both: jnp.stack(both), single, held)

    steps = max(_PLANNED_STEPS, config.block_steps * config.envs)
    return jax.lax.scan(one, repeats, jnp.arange(0, steps, config.envs))


def _own_weights(
    config: StaticConfig,
    hyperparameters: Hyperparameters,
    counter: Array,
    q: Array,
    legal: Array,
) -> Array:
    """Side by side, as the values are. They are NaN where the rule leaves nothing to pick."""
    weights = exploration.own_weights(config, hyperparameters, counter, q, legal)
    weights = jnp.where(weights.sum(axis=-1, keepdims=True) > 0, weights, jnp.nan)
    sizes = enumerate(config.spec.head.dimensions)
    return jnp.concat([weights[:, dimension, :size] for dimension, size in sizes], axis=1)


class Collector:
    """Holds each environment's present observation, and the round's rows so far."""

    def __init__(self, config: StaticConfig, leaves: Sequence[Leaf], seed: int) -> None:
        from qlearn.deep.learning.picking import pick  # a compiled task never needs Numba

        spec, envs = config.spec, config.envs
        self._config, self._leaves, self._seed, self._pick = config, list(leaves), seed, pick
        self._factored, self._has_memory = spec.head.factored, spec.has_memory
        self._masked, self._sizes = False, np.array(spec.head.dimensions)
        self._chosen = np.zeros((envs, len(self._sizes)), int)
        self._open_none()
        self._stream = self._rows_before = 0  # the rows of earlier blocks
        self._aside: dict[int, tuple[int, dict[str, object]]] = {}  # each with its newest row
        self._repeats = exploration.no_repeats(config)
        self._bandit = bandit.begin(envs)
        self._has_bandit, self._rng = exploration.may_hold(config), np.random.default_rng(seed)
        # `_Entry`s, some as plain tuples, which are quicker to make.
        self._entries: list[tuple[int, int, Action, float, float, bool, bool, bool]]
        self._weigh: Callable[..., Array] | None = None
        self.count_from(0)
        self._new_block()

    def _open_none(self) -> None:
        spec, envs = self._config.spec, self._config.envs
        self._present, self._legal = spec.inputs.zeros(envs), np.ones((envs, spec.head.width), bool)
        self._memory = self._next_memory = memories.blank(spec, envs)
        self._first = [True] * envs  # also where no episode is open
        self._explored, self._returns = np.zeros(envs, bool), [0.0] * envs
        self._actions: list[Action] | None = None  # until the next step or start

    def count_from(self, steps: int) -> None:
        """Exploration is planned afresh from this step."""
        self.steps, self._planned_step, self._planned_steps = steps, 0, 0
        self._drawn = -1  # the plan's step that `act` last used

    @property
    def is_full(self) -> bool:
        return len(self._entries) >= self._round or not self._steps_left

    @property
    def is_empty(self) -> bool:
        return not self._entries

    @property
    def has_streams(self) -> bool:
        return bool(self._aside)

    def switch(self, stream: int | None) -> None:
        """Replay remembers where each environment's newest row is. For a further stream it is
        kept here, as a row of the block: below 0 if it was in an earlier one."""
        newest = self._rows_before + self._latest[0]
        self._aside[self._stream] = newest, {name: vars(self)[name] for name in _OPEN}
        self._stream, lowest = stream or 0, -self._config.capacity
        newest, episodes = self._aside.get(self._stream, (lowest, {}))
        if not episodes:
            self._open_none()
        vars(self).update(episodes)
        self._latest[0] = max(newest - self._rows_before, lowest if stream else UNUSED)
        if stream is None:
            self._aside.clear()
        elif self._drawn == self._planned_step:  # another stream has used this step's numbers
            self._planned_step = min(self._planned_step + 1, self._planned_steps)

    def make_way(self, rows: int) -> None:
        """So many rows from elsewhere go into replay before this block."""
        first = 2 * self._config.envs
        for i, (stream, previous, *rest) in enumerate(self._entries if self._aside else ()):
            self._entries[i] = stream, previous - rows * (stream >= first and previous < 0), *rest  # type: ignore[assignment]
        for stream, (newest, episodes) in self._aside.items():
            self._aside[stream] = newest + rows * (newest >= self._rows_before), episodes
        self._latest[0] -= rows * (self._stream > 0 > self._latest[0])
        self._rows_before += rows

    def start(self, env: int, observation: object, mask: Mask) -> None:
        encoded = self._config.spec.inputs.encode(read_many(self._leaves, [observation]))
        if not self._first[env]:
            self._truncate(env)
        self._show(slice(env, env + 1), encoded)
        if self._masked or mask is not None:
            self._allow(env, mask)
        if self._has_memory:
            self._memory = memories.forget(self._memory, np.arange(len(self._first)) == env)
        self._actions, self._returns[env] = None, 0.0

    def act(self, hyperparameters: Hyperparameters, policy: NetworkPolicy) -> list[Action]:
        if self._actions is not None:
            return self._actions
        if self._planned_step == self._planned_steps:
            counter = rng.counter_at(self._seed, self.steps)
            plan_ahead = runtime.program(_plan_ahead, self._config)
            self._repeats, plan = plan_ahead(hyperparameters, counter, self._repeats)
            self._plans = exploration.Plan(*map(np.array, plan))
            self._plan = exploration.Plan(*(np.array(each[:, 0]) for each in self._plans))
            self._follow_bandit(self._bandit.repeats)
            self._planned_step, self._planned_steps = 0, len(self._plan.draws)
        if self._can_look_ahead(policy):  # by the same arithmetic as a `Pilot`
            q = policy.kernel(self._present.vector)
        else:
            q, self._next_memory = policy.step(self._memory, self._present)
        weights = self._own_weights(hyperparameters, q) if self._config.rules.exploration else None
        self._pick(
            q,
            self._legal,
            self._sizes,
            np.asarray(self._plan.at_random),
            np.asarray(self._plan.draws),
            np.asarray(self._plan.spreads),
            self._planned_step,
            weights,
            self._chosen,
            self._explored,
        )
        chosen, self._drawn = self._chosen, self._planned_step
        self._actions = (
            [*map(tuple, chosen.tolist())] if self._factored else chosen.ravel().tolist()
        )
        return self._actions

    def pilot(self, policy: NetworkPolicy, most: int) -> Pilot | None:
        """For the steps after the one that `act` has chosen, to the block's end or to `most`."""
        steps = slice(self._planned_step + 1, self._planned_step + int(min(most, self._steps_left)))
        if not self._can_look_ahead(policy) or self._config.rules.exploration:
            return None
        plan = exploration.Plan(*(each[steps] for each in self._plan))
        return Pilot(policy.spec, policy.params, self._leaves, plan)

    def _can_look_ahead(self, policy: NetworkPolicy) -> bool:
        return self._config.block_steps > 1 and policy.has_kernel

    def redraw(self) -> None:
        self._actions, self._planned_step = None, min(self._planned_step + 1, self._planned_steps)

    def update(self, transitions: Sequence[Transition | None]) -> None:
        """Comes after `act`."""
        chosen, entries, latest, first = self._actions, self._entries, self._latest, self._first
        assert chosen is not None
        stepped = [env for env, each in enumerate(transitions) if each is not None]
        steps = [each for each in transitions if each is not None]
        if not steps:
            return
        observations = read_many(self._leaves, [each.next_observation for each in steps])
        encoded = self._config.spec.inputs.encode(observations)
        envs = _ALL if len(steps) == len(first) else stepped
        self._stage(envs, len(steps))
        if self._has_memory:
            self._advance_memory(stepped, steps)
        self._show(envs, encoded)
        explored, truncated, ended = self._explored.tolist(), [], []
        offset = self.stream_offset
        for env, step in zip(stepped, steps):  # noqa: B905
            action, reward, discount, is_truncated, _, mask, _, advice = step
            # An action that the user chose instead may be anything.
            strayed = explored[env] or action != chosen[env]
            if advice and advice.action is not None and self._rows.advice is not None:
                self._rows.advice[len(entries)] = np.add(advice.action, 1)
                strayed &= action != advice.action
            row = action, reward, discount, strayed, first[env], True
            entries.append((env + offset, latest[env], *row))
            latest[env], first[env] = len(entries) - 1, not discount
            if mask is not None or self._masked:
                self._allow(env, mask)
            self._returns[env] += reward
            if is_truncated or not discount:
                ended.append(env)
                truncated += [env] * bool(discount)
        if ended and self._has_bandit:
            self._choose_kinds(ended, steps[0].advice.pull if steps[0].advice else 0)
        for env in truncated:
            self._truncate(env)
        self.steps, self._actions = self.steps + len(steps), None
        self._planned_step += 1
        self._steps_left -= 1
        if not self._steps_left and self._has_bandit:
            self._follow_bandit(self._bandit.repeats | True)

    def block(self) -> Block:
        rows, count = self._rows, len(self._entries)
        stream, previous = np.full((2, len(rows.reward)), UNUSED, np.int32)
        if count:
            columns = dict(zip(_Entry._fields, zip(*self._entries, strict=True), strict=True))
            stream[:count], previous[:count] = columns.pop("stream"), columns.pop("previous")
            for name, column in columns.items():
                getattr(rows, name)[:count] = column
        return Block(rows, stream, previous)

    def take_block(self) -> Block:
        """It is never refilled, since JAX may still be reading its arrays."""
        block, count, latest = self.block(), len(self._entries), self._latest[0]
        self._new_block()
        self._rows_before += count
        if self._stream:
            self._latest[0] = latest - count
        return block

    def restore(self, block: Block) -> None:
        self._rows, fields = (
            jax.tree.map(np.array, block.rows),
            block._asdict() | block.rows._asdict(),
        )
        entries = zip(*(fields[name].tolist() for name in _Entry._fields), strict=True)
        for entry in map(_Entry._make, entries):
            if 0 <= entry.stream < len(self._latest):
                self._latest[entry.stream] = len(self._entries)
            if entry.stream != UNUSED:
                self._entries.append(entry)

    @property
    def stream_offset(self) -> int:
        """Further streams are numbered after those that replay keeps track of."""
        return 2 * self._config.envs * self._stream

    def _choose_kinds(self, ended: list[int], pull: float) -> None:
        before, envs = self._bandit, len(self._first)
        flags, returns = np.zeros(envs, bool), np.array(self._returns)
        flags[ended] = True
        # While a teacher is worth following, repeats would only lead away from it.
        uniform = self._rng.random(envs) + pull
        self._bandit = bandit.after_episodes(before, flags, returns, uniform, np)
        if self._config.block_steps == 1:  # a longer block's plan holds until its end
            self._follow_bandit(self._bandit.repeats != before.repeats)

    def _follow_bandit(self, changed: Array) -> None:
        for env in changed.nonzero()[0].tolist():
            kind = int(self._bandit.repeats[env])
            for followed, both in zip(self._plan, self._plans, strict=True):
                followed[:, env] = both[:, kind, env]

    def _own_weights(self, hyperparameters: Hyperparameters, q: np.ndarray) -> np.ndarray:
        arguments = hyperparameters, rng.counter_at(self._seed, self.steps), q, self._legal
        self._weigh = self._weigh or runtime.program(_own_weights, self._config).compiled(
            *arguments
        )
        weights = np.asarray(self._weigh(*arguments))
        if math.isnan(weights.sum()):
            raise QlearnError(BAD_PROBABILITIES)
        return weights

    def _advance_memory(self, stepped: list[int], steps: list[Transition]) -> None:
        taken = np.zeros((len(self._first), *self._config.spec.head.action_shape), np.int32)
        taken[stepped] = [each.action for each in steps]
        idle, after = np.ones(len(taken), bool), memories.remember(self._next_memory, taken)
        idle[stepped] = False
        self._memory = memories.kept_where(idle, self._memory, after)

    def _new_block(self) -> None:
        # A vector step adds up to two rows for each environment, and a start one more.
        config = self._config
        self._rows = replays.empty_rows(config.spec, config.longest_round + 3 * config.envs)
        # Handing a round over has a fixed cost, and later in a run the weights change more slowly.
        self._round = min(max(config.round_steps, self.steps // 64), config.longest_round)
        self._steps_left = math.inf
        if config.block_steps > 1:
            self._round, self._steps_left = config.longest_round, config.block_steps
        if config.imitates:
            self._rows = self._rows._replace(advice=np.zeros_like(self._rows.action))
        self._rows.legal[:] = True
        self._entries = []
        self._latest = [UNUSED] * config.envs

    def _truncate(self, env: int) -> None:
        """Give the episode's last observation a row."""
        self._stage(slice(env, env + 1), 1)
        nothing = (0,) * len(self._config.spec.head.dimensions) if self._factored else 0
        stream = env + self.stream_offset
        self._entries.append(_Entry(stream, self._latest[env], nothing, 0, 1, False, False, False))
        self._latest[env], self._first[env] = len(self._entries) - 1, True

    def _stage(self, envs: slice | list[int], count: int) -> None:
        """Copy present observations into the block's next rows."""
        rows, observation = (
            slice(len(self._entries), len(self._entries) + count),
            self._rows.observation,
        )
        observation.vector[rows] = self._present.vector[envs]
        for staged, present in zip(observation.arrays, self._present.arrays, strict=True):
            staged[rows] = present[envs]
        if self._masked:
            self._rows.legal[rows] = self._legal[envs]
        if self._rows.core is not None:
            self._rows.core[rows] = np.asarray(self._memory.core)[envs]

    def _show(self, envs: slice | list[int], observation: Observation) -> None:
        self._present.vector[envs] = observation.vector
        for present, array in zip(self._present.arrays, observation.arrays, strict=True):
            present[envs] = array

    def _allow(self, env: int, mask: Mask) -> None:
        self._masked, self._legal[env] = True, True if mask is None else mask
