"""Collecting in Python: a compiled call chooses each step's actions, and the steps fill a block."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qlearn.deep import rng, runtime
from qlearn.deep.config import Hyperparameters, StaticConfig
from qlearn.deep.learning import exploration
from qlearn.deep.learning import replay as replays
from qlearn.deep.learning.replay import UNUSED, Block
from qlearn.deep.network import memory as memories
from qlearn.deep.network.inputs import Observation
from qlearn.deep.network.memory import Memory
from qlearn.deep.network.network import Params
from qlearn.errors import QlearnError
from qlearn.tasks.observations import Leaf, read_many
from qlearn.tasks.transition import Action, Mask, Transition

BAD_PROBABILITIES = (
    "The exploration rule gave probabilities that are NaN, infinite, negative, or zero for every "
    "legal action. An illegal action's value is minus infinity."
)


class _Memories(NamedTuple):
    """An environment that takes no step keeps the memory from before its observation."""

    before: Memory
    after: Memory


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


@functools.cache
def _layouts(width: int, actions: int, dimensions: int, core: int) -> tuple[np.dtype, np.dtype]:
    """Each array that crosses to or from compiled code costs microseconds, so there is one each
    way, with a record for each environment."""
    repeats = ("repeats", "f4", (1 + dimensions,))
    question = [("counter", "u4", (3,)), ("vector", "f4", (width,)), ("legal", "i4", (actions,))]
    question += [("first", "i4", ()), ("stepped", "i4", ()), ("taken", "i4", (dimensions,))]
    answer = [("action", "i4", (dimensions,)), ("explored", "i4", ()), ("core", "f4", (core,))]
    return np.dtype([*question, repeats]), np.dtype([*answer, repeats])


def _layouts_of(config: StaticConfig) -> tuple[np.dtype, np.dtype]:
    spec = config.spec
    return _layouts(spec.inputs.width, spec.head.width, len(spec.head.dimensions), spec.memory_size)


def _act(
    config: StaticConfig,
    hyperparameters: Hyperparameters,
    params: Params,
    words: jax.Array,
    images: tuple[jax.Array, ...],
    carried: _Memories,
) -> tuple[jax.Array, _Memories]:
    spec, (question, answer) = config.spec, _layouts_of(config)

    def read(name: str) -> jax.Array:
        kind, offset = question.fields[name][:2]  # type: ignore[index]
        field = words[:, offset // 4 : (offset + kind.itemsize) // 4]
        return jax.lax.bitcast_convert_type(field, kind.base).reshape(len(words), *kind.shape)

    def latest(after: jax.Array, before: jax.Array) -> jax.Array:
        return jnp.where(read("stepped").reshape(-1, *[1] * (after.ndim - 1)), after, before)

    taken = read("taken").reshape(-1, *spec.head.action_shape)
    before = jax.tree.map(latest, memories.remember(carried.after, taken), carried.before)
    before = memories.forget(before, read("first") > 0)
    outputs, after = memories.step(spec, params, before, Observation(read("vector"), images))
    repeats = exploration.Repeats(read("repeats")[:, 0], read("repeats")[:, 1:])
    q, legal = spec.head.values(outputs), read("legal") > 0
    choice = exploration.choose(config, hyperparameters, read("counter")[0], repeats, q, legal)
    fields = {
        "action": choice.actions,
        "explored": choice.explored,
        "core": q[:, :0] if before.core is None else before.core,
        "repeats": jnp.column_stack(choice.repeats),
    }
    typed = [fields[name].astype(answer[name].base) for name in answer.names or ()]
    packed = jnp.column_stack([jax.lax.bitcast_convert_type(x, jnp.uint32) for x in typed])
    return packed, _Memories(before, after)


@functools.lru_cache(maxsize=32)
def _act_program(config: StaticConfig) -> runtime.Program[..., tuple[jax.Array, _Memories]]:
    return runtime.jit(functools.partial(_act, config), small=not config.spec.inputs.large)


class Collector:
    """Holds each environment's present observation, and the round's rows so far."""

    def __init__(self, config: StaticConfig, leaves: Sequence[Leaf], seed: int) -> None:
        spec, envs = config.spec, config.envs
        self._config, self._leaves, self._seed = config, list(leaves), seed
        self._factored, self._has_memory = spec.head.factored, spec.has_memory
        question, self._answer_layout = _layouts_of(config)
        self._question = np.zeros(envs, question)
        self._words = self._question.view(np.uint32).reshape(envs, -1)
        self._vector, self._legal = self._question["vector"], self._question["legal"]
        self._repeats, self._counter = self._question["repeats"], self._question["counter"][0]
        self._legal[:] = True
        self._images = spec.inputs.zeros(envs).images
        self._masked = False
        self._memories = _Memories(memories.blank(spec, envs), memories.blank(spec, envs))
        self._compiled: Callable[..., tuple[jax.Array, _Memories]] | None = None
        self._actions: list[Action] | None = None  # until the next step or start
        self._first = [True] * envs  # also where no episode is open
        self._new_block()
        self.count_from(0)

    def count_from(self, steps: int) -> None:
        self.steps, self._counter[:] = steps, rng.counter_at(self._seed, steps)

    @property
    def is_full(self) -> bool:
        return len(self._entries) >= self._config.round_steps

    @property
    def is_empty(self) -> bool:
        return not self._entries

    def start(self, env: int, observation: object, mask: Mask) -> None:
        encoded = self._config.spec.inputs.encode(read_many(self._leaves, [observation]))
        if not self._first[env]:
            self._truncate(env)
        self._show(slice(env, env + 1), encoded)
        if self._masked or mask is not None:
            self._allow(env, mask)
        self._question["first"][env], self._actions = True, None

    def act(self, hyperparameters: Hyperparameters, params: Params) -> list[Action]:
        if self._actions is None:
            arguments = hyperparameters, params, self._words, self._images, self._memories
            self._compiled = self._compiled or _act_program(self._config).compiled(*arguments)
            words, self._memories = self._compiled(*arguments)
            self._answer = answer = np.frombuffer(np.asarray(words), self._answer_layout)
            self._repeats[:] = answer["repeats"]
            if self._has_memory:
                self._question["stepped"] = False
            chosen = answer["action"].tolist()
            if self._config.rules.exploration and answer["action"].min() < 0:
                raise QlearnError(BAD_PROBABILITIES)
            self._actions = [*map(tuple, chosen)] if self._factored else [a for (a,) in chosen]
        return self._actions

    def update(self, transitions: Sequence[Transition | None]) -> None:
        """Comes after `act`."""
        assert self._actions is not None
        steps = [(env, each) for env, each in enumerate(transitions) if each is not None]
        if not steps:
            self._actions = None
            return
        observations = read_many(self._leaves, [each.next_observation for _, each in steps])
        encoded = self._config.spec.inputs.encode(observations)
        envs = slice(None) if len(steps) == self._config.envs else [env for env, _ in steps]
        entries, latest, first = self._entries, self._latest, self._first
        self._stage(envs, len(steps))
        if self._rows.core is not None:
            self._rows.core[len(entries) : len(entries) + len(steps)] = self._answer["core"][envs]
        explored, truncated = self._answer["explored"].tolist(), []
        for env, (action, reward, discount, is_truncated, _, mask, _) in steps:
            # An action that the user chose instead may be anything.
            strayed = explored[env] or action != self._actions[env]
            entries.append((env, latest[env], action, reward, discount, strayed, first[env], True))
            latest[env], first[env] = len(entries) - 1, not discount
            if self._masked or mask is not None:
                self._allow(env, mask)
            if is_truncated and discount:
                truncated.append(env)
        if self._has_memory:
            self._question["stepped"][envs], self._question["first"][envs] = True, False
            self._question["taken"][envs] = np.reshape(
                [s.action for _, s in steps], (len(steps), -1)
            )
        self._show(envs, encoded)
        for env in truncated:
            self._truncate(env)
        self.steps, self._actions = self.steps + len(steps), None
        _, self._counter[1], self._counter[2] = self._seed, self.steps % 2**32, self.steps >> 32

    def block(self) -> Block:
        rows, count = self._rows, len(self._entries)
        stream, previous = np.full((2, len(rows.reward)), UNUSED, np.int32)
        if count:
            columns = _Entry(*zip(*self._entries, strict=True))._asdict()
            stream[:count], previous[:count] = columns.pop("stream"), columns.pop("previous")
            for name, column in columns.items():
                getattr(rows, name)[:count] = column
        return Block(rows, stream, previous)

    def take_block(self) -> Block:
        """It is never refilled, since JAX may still be reading its arrays."""
        block = self.block()
        self._new_block()
        return block

    def restore(self, block: Block) -> None:
        self._rows, fields = (
            jax.tree.map(np.array, block.rows),
            block._asdict() | block.rows._asdict(),
        )
        entries = zip(*(fields[name].tolist() for name in _Entry._fields), strict=True)
        self._entries = [entry for entry in map(_Entry._make, entries) if entry.stream != UNUSED]
        for number, entry in enumerate(self._entries):
            self._latest[entry.stream] = number

    def _new_block(self) -> None:
        # A vector step adds up to two rows for each environment, and a start one more.
        config = self._config
        self._rows = replays.empty_rows(config.spec, config.round_steps + 3 * config.envs)
        self._rows.legal[:] = True
        self._entries: list[tuple[int, int, Action, float, float, bool, bool, bool]] = []
        self._latest = [UNUSED] * config.envs

    def _truncate(self, env: int) -> None:
        """Give the episode's last observation a row."""
        self._stage(slice(env, env + 1), 1)
        nothing = (0,) * len(self._config.spec.head.dimensions) if self._factored else 0
        self._entries.append(_Entry(env, self._latest[env], nothing, 0, 1, False, False, False))
        self._latest[env], self._first[env] = len(self._entries) - 1, True

    def _stage(self, envs: slice | list[int], count: int) -> None:
        """Copy present observations into the block's next rows."""
        rows, observation = (
            slice(len(self._entries), len(self._entries) + count),
            self._rows.observation,
        )
        observation.vector[rows] = self._vector[envs]
        for staged, present in zip(observation.images, self._images, strict=True):
            staged[rows] = present[envs]
        if self._masked:
            self._rows.legal[rows] = self._legal[envs]

    def _show(self, envs: slice | list[int], observation: Observation) -> None:
        self._vector[envs] = observation.vector
        for present, image in zip(self._images, observation.images, strict=True):
            present[envs] = image

    def _allow(self, env: int, mask: Mask) -> None:
        self._masked, self._legal[env] = True, True if mask is None else mask
