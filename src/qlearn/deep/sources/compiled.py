"""Experience from a pure-JAX task, collected and learned from inside one compiled loop."""

import enum
from contextlib import suppress
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qlearn.agent import episodes
from qlearn.agent.arrays import Arrays
from qlearn.agent.episodes import EpisodeLog
from qlearn.agent.position import Position
from qlearn.deep import rng, runtime
from qlearn.deep.collector import BAD_PROBABILITIES
from qlearn.deep.config import Hyperparameters, StaticConfig
from qlearn.deep.learner import NetworkLearner
from qlearn.deep.learning import bandit, exploration, rounds
from qlearn.deep.learning import replay as replays
from qlearn.deep.learning.bandit import Bandit
from qlearn.deep.learning.exploration import Repeats
from qlearn.deep.learning.replay import UNUSED, Block, Rows
from qlearn.deep.learning.rounds import State
from qlearn.deep.network import memory as memories
from qlearn.deep.network import saving
from qlearn.deep.network.inputs import Observation
from qlearn.deep.network.layers import Array
from qlearn.deep.network.memory import Memory
from qlearn.deep.network.network import Params
from qlearn.deep.sources.batched_task import BatchedTask, States
from qlearn.errors import DivergedError

_CHUNK_STEPS = 2**14  # at most, about: the report has room for that many
_LARGEST_REWARD = 1e30


class Fault(enum.IntEnum):
    NONE = 0
    PROBABILITIES = 1
    MASK = 2
    NUMBERS = 3


_FAULTS = {
    Fault.PROBABILITIES: BAD_PROBABILITIES,
    Fault.MASK: "the task gave a mask that allows no action, or has other numbers than 0 and 1.",
    Fault.NUMBERS: "the task gave NaN or infinity, or an observation outside its space.",
}


class Outcome(NamedTuple):
    """What came of a step, beside its row."""

    next_observation: Observation  # before any reset
    next_legal: Array
    truncated: Array
    total: Array  # the episode's return so far
    length: Array  # of the episode if it has ended, and otherwise 0


class Collector(NamedTuple):
    """The environments, and the round so far, whose arrays are (vector steps, environments)."""

    states: States
    ages: Array
    totals: Array
    memory: Memory
    repeats: Repeats
    bandit: Bandit
    rows: Rows
    outcomes: Outcome
    collected: Array  # vector steps of the round


class Chunk(NamedTuple):
    counter: np.ndarray
    vector_steps: np.int32
    episodes: np.int32  # it stops early once so many have ended
    finish: np.bool_  # whether its end is a round's end, as before an evaluation


class Report(NamedTuple):
    """Of a chunk. Its steps begin at row `offset`, which its first round had already reached."""

    offset: Array
    vector_steps: Array
    episodes: Array
    total: Array
    length: Array
    terminated: Array
    fault: Array


def begin(config: StaticConfig, task: BatchedTask, counter: Array) -> Collector:
    envs, grid = config.envs, (config.round_steps // config.envs, config.envs)
    # A draw of its own, since the first step's resets have the same counter.
    noise = rng.uniform(counter, rng.Draw.RESET, (envs, task.functional.draws), 1)
    rows = replays.empty_rows(config.spec, *grid)
    outcomes = Outcome(rows.observation, rows.legal, rows.first, rows.reward, np.zeros(grid, "i4"))
    ages, totals = np.zeros(envs, np.int32), np.zeros(envs, np.float32)
    memory, repeats = memories.blank(config.spec, envs), exploration.no_repeats(config)
    states, kinds = task.reset(noise), bandit.begin(envs)
    return Collector(states, ages, totals, memory, repeats, kinds, rows, outcomes, jnp.int32(0))


def run(
    config: StaticConfig,
    task: BatchedTask,
    hyperparameters: Hyperparameters,
    state: State,
    collector: Collector,
    chunk: Chunk,
) -> tuple[State, Collector, Report]:
    """Rounds begin at fixed steps, and one that a chunk leaves unfinished goes on in the next."""
    length = config.round_steps // config.envs

    def goes_on(done: Array, ended: Array) -> Array:
        return rng.shared((done < chunk.vector_steps) & (ended < chunk.episodes))

    def one_round(carry: tuple[State, Collector, Report]) -> tuple[State, Collector, Report]:
        state, collector, report = carry
        resumed = collector.collected

        def one_step(carry: tuple[Collector, Array]) -> tuple[Collector, Array]:
            collector, ended = carry
            done = report.vector_steps + collector.collected - resumed
            counter = rng.advance(chunk.counter, done * config.envs)
            params = state.training.params
            collector = _step(config, task, hyperparameters, params, counter, collector)
            return collector, ended + (collector.ages == 0).sum()

        end = rng.shared(jnp.minimum(resumed + chunk.vector_steps - report.vector_steps, length))
        collector, ended = jax.lax.while_loop(
            lambda carry: rng.shared((carry[0].collected < end) & (carry[1] < chunk.episodes)),
            one_step,
            (collector, report.episodes),
        )
        done = report.vector_steps + collector.collected - resumed
        finish = chunk.finish & (done == chunk.vector_steps)
        is_over = finish | (collector.collected == length)
        block = _block(config, task, collector, jnp.where(is_over, collector.collected, 0))
        state = rounds.learn(config, hyperparameters, state, block, finish)

        def note(old: Array, new: Array) -> Array:
            return jax.lax.dynamic_update_slice_in_dim(
                old, new, offset + done - collector.collected, 0
            )

        rows, outcomes = collector.rows, collector.outcomes
        report = Report(
            offset=offset,
            vector_steps=done,
            episodes=ended,
            total=note(report.total, outcomes.total),
            length=note(report.length, outcomes.length),
            terminated=note(report.terminated, rows.discount == 0),
            fault=note(report.fault, _faults(task, rows, outcomes)),
        )
        collected = jnp.where(is_over, 0, collector.collected)
        return state, collector._replace(collected=collected), report

    offset, zero = collector.collected, jnp.int32(0)
    grid = (longest_chunk(config) + 2 * length, config.envs)
    report = Report(
        offset, zero, zero, *(jnp.zeros(grid, kind) for kind in ("f4", "i4", "?", "u1"))
    )
    return jax.lax.while_loop(
        lambda carry: goes_on(carry[2].vector_steps, carry[2].episodes),
        one_round,
        (state, collector, report),
    )


def longest_chunk(config: StaticConfig) -> int:
    """In vector steps."""
    return max(_CHUNK_STEPS // config.envs, 16)


def _step(
    config: StaticConfig,
    task: BatchedTask,
    hyperparameters: Hyperparameters,
    params: Params,
    counter: Array,
    collector: Collector,
) -> Collector:
    spec, draws = config.spec, (config.envs, task.functional.draws)
    observation, legal = task.observe(collector.states)
    first = collector.ages == 0
    before = memories.forget(collector.memory, first)
    outputs, memory = memories.step(spec, params, before, observation)
    q = spec.head.values(outputs)
    kinds = collector.bandit
    repeats, plan = exploration.plan(
        config, hyperparameters, counter, collector.repeats, kinds.repeats
    )
    actions, explored = exploration.choose(config, hyperparameters, counter, plan, q, legal)
    noise = rng.uniform(counter, rng.Draw.STEP, draws)
    states, reward, terminated = task.step(collector.states, actions, noise)
    ages, totals = collector.ages + 1, jnp.where(first, 0, collector.totals) + reward
    truncated = ~terminated & (ages == (task.functional.max_steps or -1))
    ended = terminated | truncated

    discount, is_step = (~terminated).astype(jnp.float32), np.ones(config.envs, bool)
    row = Rows(
        observation=observation,
        legal=legal,
        action=actions,
        reward=reward,
        discount=discount,
        explored=explored,
        first=first,
        is_step=is_step,
        core=before.core,
    )
    outcome = Outcome(*task.observe(states), truncated, totals, jnp.where(ended, ages, 0))
    rows, outcomes = jax.tree.map(
        lambda old, new: jax.lax.dynamic_update_index_in_dim(
            old, new, collector.collected, 0, allow_negative_indices=False
        ),
        (collector.rows, collector.outcomes),
        (row, outcome),
    )

    def restart(fresh: Array, old: Array) -> Array:
        return jnp.where(ended.reshape(-1, *[1] * (old.ndim - 1)), fresh, old)

    if exploration.may_hold(config):
        uniform = rng.uniform(counter, rng.Draw.EXPLORE, (config.envs,), 1)
        kinds = bandit.after_episodes(kinds, ended, totals, uniform, jnp)
    fresh = task.reset(rng.uniform(counter, rng.Draw.RESET, draws))
    return Collector(
        states=jax.tree.map(restart, fresh, states),
        ages=jnp.where(ended, 0, ages),
        totals=totals,
        memory=memories.remember(memory, actions),
        repeats=repeats,
        bandit=kinds,
        rows=rows,
        outcomes=outcomes,
        collected=collector.collected + 1,
    )


def _block(
    config: StaticConfig, task: BatchedTask, collector: Collector, vector_steps: Array
) -> Block:
    """After each vector step's rows come as many more, of which the truncated ones are used."""
    rows, outcomes, envs = collector.rows, collector.outcomes, config.envs
    no = np.zeros(rows.first.shape, bool)
    last = rows._replace(
        observation=outcomes.next_observation,
        legal=outcomes.next_legal,
        discount=np.ones(no.shape, np.float32),
        first=no,
        is_step=no,
    )
    steps = np.arange(len(no), dtype=np.int32)[:, None]
    number, streams = (
        2 * envs * steps + np.arange(envs, dtype="i4"),
        envs + np.arange(envs, dtype="i4"),
    )
    latest = number + envs * outcomes.truncated
    previous = jnp.where(steps > 0, jnp.roll(latest, 1, axis=0), UNUSED)
    used = steps < vector_steps
    blocks = (
        Block(rows, jnp.where(used, streams, UNUSED), previous),
        Block(last, jnp.where(used & outcomes.truncated, streams, UNUSED), number),
    )
    return jax.tree.map(
        lambda a, b: jnp.concat([a, b], axis=1).reshape(2 * no.size, *a.shape[2:]), *blocks
    )


def _faults(task: BatchedTask, rows: Rows, outcomes: Outcome) -> Array:
    def valid(observation: Observation) -> Array:
        flat = jax.tree.map(lambda x: x.reshape(rows.first.size, *x.shape[2:]), observation)
        return task.is_valid(flat).reshape(rows.first.shape)

    numbers = valid(rows.observation) & valid(outcomes.next_observation)
    numbers &= jnp.abs(rows.reward) < _LARGEST_REWARD
    allows = task.spec.head.by_dimension(rows.legal, False).any(axis=-1).all(axis=-1)
    chosen = (rows.action >= 0).reshape(*allows.shape, -1).all(axis=-1)
    fault = jnp.where(chosen, Fault.NONE.value, Fault.PROBABILITIES.value)
    fault = jnp.where(numbers, jnp.where(allows, fault, Fault.MASK.value), Fault.NUMBERS.value)
    return fault.astype(jnp.uint8)


class CompiledSource:
    def __init__(
        self, task: BatchedTask, learner: NetworkLearner, position: Position, log: EpisodeLog
    ) -> None:
        self.task, self.learner, self._position, self._log = task, learner, position, log
        config = learner.config
        self._begin = runtime.program(begin, config, task)
        self._run = runtime.program(run, config, task, donate=(1, 2), small=config.is_small)
        self._collector: Collector | None = None  # a loop of the user's own never needs one

    @property
    def collector(self) -> Collector:
        if self._collector is None:
            self._collector = self._begin(rng.counter_at(self.learner.seed, self._position.steps))
        return self._collector

    def advance(self, steps: int) -> None:
        goal, learner = self._position.steps + steps, self.learner
        while self._position.steps < goal and not self._log.is_full:
            chunk = self.chunk(goal - self._position.steps)
            after = self._run(learner.hyperparameters, learner.state, self.collector, chunk)
            self.accept(*after)

    def chunk(self, steps: int) -> Chunk:
        at, log, config = self._position, self._log, self.learner.config
        count = min(-(-steps // config.envs), longest_chunk(config))
        # A callback may stop the run at any episode.
        episodes = 1 if log.callback else min(log.limit - log.count, 2**31 - 1)
        finish = at.steps + count * config.envs >= at.evaluate_at
        counter = rng.counter_at(self.learner.seed, at.steps)
        return Chunk(counter, np.int32(count), np.int32(episodes), np.bool_(finish))

    def accept(self, state: State, collector: Collector, report: Report) -> None:
        """Take the result of `run`."""
        self.learner.state, self._collector = state, collector
        at, log, envs = self._position, self._log, self.learner.config.envs
        steps = slice(int(report.offset), int(report.offset) + int(report.vector_steps))

        def read(array: Array) -> np.ndarray:
            return np.asarray(array)[steps].ravel()

        faults, lengths = read(report.fault), read(report.length)
        if faults.any():
            first = int(faults.nonzero()[0][0])
            raise DivergedError(
                f"At step {at.steps + first + 1}: {_FAULTS[faults[first]]} Fix that; the last "
                "checkpoint, if any, is sound."
            )
        # As in Python, episodes that end in the same vector step as the last one are counted too.
        ends = lengths.nonzero()[0]
        rows = np.zeros(len(ends), episodes.ROW)
        rows["episode"] = log.count + 1 + np.arange(len(ends))
        rows["steps"] = at.steps + (ends // envs + 1) * envs
        rows["return"], rows["length"] = read(report.total)[ends], lengths[ends]
        rows["terminated"] = read(report.terminated)[ends]
        at.steps += len(lengths)
        log.extend(rows, len(rows), float(rows["return"].sum()))

    def end_episodes(self) -> None:
        self._collector = None

    def close(self) -> None:
        """Nothing is open."""

    def arrays(self) -> Arrays:
        return saving.named(self._collector)

    def restore(self, arrays: Arrays) -> None:
        """A task whose states have changed in shape begins new episodes."""
        saved = dict(arrays)  # outside the guard, so that a damaged file is still refused
        with suppress(KeyError, ValueError):
            self._collector = jax.device_put(saving.restored(self.collector, saved))
