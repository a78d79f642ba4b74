"""The network learner, which any source can drive."""

import operator
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np

from qlearn.agent.arrays import Arrays, prefixed, within
from qlearn.agent.metrics import Row
from qlearn.deep import rng, runtime
from qlearn.deep.collector import Collector
from qlearn.deep.config import Hyperparameters, StaticConfig
from qlearn.deep.learning import checkpoint, exploration, rounds
from qlearn.deep.learning.hindsight import Hindsight
from qlearn.deep.learning.replay import UNUSED, Block, Rows
from qlearn.deep.learning.rounds import State
from qlearn.deep.network import saving
from qlearn.deep.network.layers import Array
from qlearn.deep.network.policy import NetworkPolicy
from qlearn.deep.pilot import Pilot
from qlearn.errors import DivergedError, QlearnError
from qlearn.tasks.transition import Action, Mask, Start, Transition

_PENDING = "pending"
_LOADED_ROWS, _RELABELLED_ROWS = 2**14, 2**9  # at a time

_to_device = runtime.jit(lambda arrays: arrays)  # in half the time of `jax.device_put`


def _fit(
    config: StaticConfig,
    hyperparameters: Hyperparameters,
    state: State,
    updates: Array,
    finish: Array,
) -> State:
    size = config.round_steps
    each_step = hyperparameters._replace(steps_per_update_end=jnp.ones(()), warmup=jnp.zeros(()))

    def one_round(number: Array, state: State) -> State:
        count = jnp.minimum(updates - number * size, size)
        return rounds.update(config, each_step, state, count, True)

    return jax.lax.fori_loop(0, (updates + finish * (size - 1)) // size, one_round, state)


class NetworkLearner:
    """A round is learned on another thread while the next is collected, so a round acts with the
    weights from one round earlier. That is so however fast either is, and so results repeat."""

    def __init__(
        self,
        config: StaticConfig,
        hyperparameters: Hyperparameters,
        policy: NetworkPolicy,
        seed: int,
        hindsight: Hindsight | None = None,
    ) -> None:
        _require_room(config)
        self.config, self.hyperparameters, self.seed = config, hyperparameters, seed
        self.saves_replay, self.hindsight, self._pull = True, hindsight, 0.0
        self._first_policy = policy
        self._learn: Callable[..., State] | None = None
        self._thread = ThreadPoolExecutor(1)
        self._learning: Future[State] | None = None
        with runtime.scope():
            self.state = runtime.owned(rounds.begin(config, policy.params, rng.counter_at(seed)))

    @property
    def state(self) -> State:
        """Reading it waits for the round that is being learned."""
        if self._learning:
            self._state, self._learning = self._learning.result(), None
        return self._state

    @state.setter
    def state(self, state: State) -> None:
        self._state, self._learning = state, None
        self._policy: NetworkPolicy | None = None
        self._acting: NetworkPolicy | None = None

    @property
    def policy(self) -> NetworkPolicy:
        if self._policy is None:
            state, first = self.state, self._first_policy
            needs_mask = first.needs_mask or bool(np.asarray(state.masked))
            self._policy = NetworkPolicy(
                first.spec, state.training.params, first.leaves, needs_mask
            )
        return self._policy

    @property
    def steps(self) -> int:
        """In the rounds learned so far."""
        _, steps, wraps = np.asarray(self.state.counter).tolist()
        return steps + 2**32 * wraps

    @property
    def nbytes(self) -> int:
        return checkpoint.size(self.state)

    @cached_property
    def _collector(self) -> Collector:
        return Collector(self.config, self._first_policy.leaves, self.seed)

    @property
    def _has_collected(self) -> bool:
        return "_collector" in vars(self)

    def start(self, env: int, observation: object, mask: Mask) -> None:
        self._collector.start(env, observation, mask)
        if self.hindsight:
            self.hindsight.start(env, observation, mask)

    def act(self) -> Sequence[Action]:
        if self._acting is None:
            self._acting, waiting = self.policy, self._collector.block().rows.is_step.sum()
            self._collector.count_from(self.steps + int(waiting))
        return self._collector.act(self.hyperparameters, self._acting)

    def pilot(self, most: int) -> Pilot | None:
        """Comes after `act`."""
        return self._collector.pilot(self._acting, most) if self._acting else None

    def redraw(self) -> None:
        self._collector.redraw()

    def switch(self, stream: int | None) -> None:
        if stream and self.config.epochs:
            raise QlearnError("PQN keeps too few steps to follow many streams. Use algo='dqn'.")
        # A stream's rows are linked by their distance, so no other source's may come between.
        if self._collector.is_full or (stream is None and self._collector.has_streams):
            self._hand_over(finish=False)
        self._collector.switch(stream)
        if self.hindsight:
            self.hindsight.first_env = self._collector.stream_offset

    def update(self, transitions: Sequence[Transition | None]) -> None:
        self.act()
        self._collector.update(transitions)
        if self.hindsight:
            self.hindsight.update(transitions)
        if self.config.imitates:
            self._pull = next((x.advice.pull for x in transitions if x and x.advice), 0.0)
        if self._collector.is_full:
            self._hand_over(finish=False)

    def demonstrate(self, events: Iterable[Start | Transition]) -> None:
        """They stay in replay for good, and may fill half of it."""
        collector, policy = Collector(self.config, self.policy.leaves, self.seed), self.policy
        insert, rows = runtime.program(rounds.insert, self.config, donate=(0,)), 0
        for rows, event in enumerate(events, 1):
            if 2 * (rows + self.config.longest_round) > self.config.capacity:
                raise QlearnError(
                    f"The demonstrations fill over half of replay, from their step {rows:,}. "
                    "Give fewer, or raise replay_size."
                )
            if isinstance(event, Transition):
                collector.act(self.hyperparameters, policy)  # which advances any memory
                collector.update([event])
            else:
                collector.start(0, *event)
            if collector.is_full:
                self.state = insert(self.state, collector.take_block())
        state = insert(self.state, collector.take_block())
        kept, unlinked = (
            jnp.copy(state.replay.filled),
            self.config.capacity + 0 * state.replay.newest,
        )
        self.state = state._replace(replay=state.replay._replace(kept=kept, newest=unlinked))

    def load(self, rows: Rows) -> None:
        """Put a log's rows, in their order, into replay. No checkpoint will hold them."""
        self.saves_replay = False
        self.state = self._with_rows(rows, np.ones(len(rows.reward), bool), _LOADED_ROWS)

    def _with_rows(self, rows: Rows, is_linked: np.ndarray, size: int) -> State:
        """They go in the last stream, which no Python environment has."""
        state, numbers = self.state, np.arange(min(size, self.config.capacity), dtype=np.int32)
        insert = runtime.program(rounds.insert, self.config, donate=(0,))
        stream = np.int32(len(state.replay.newest) - 1)
        for start in range(0, len(rows.reward), len(numbers)):
            used = start + numbers < len(rows.reward)
            some, linked = jax.tree.map(
                operator.itemgetter(np.where(used, start + numbers, start)), (rows, is_linked)
            )
            state = insert(state, Block(some, np.where(used, stream, UNUSED), numbers - linked))
        return state

    def fit(self, until: int, finish: bool) -> None:
        """Rounds with no collecting, in which each update counts as a step. The last part of a
        round before step `until` waits for the next call, unless this one is to `finish`."""
        updates = np.int32(until - self.steps)
        self.state = self._program(_fit)(
            self.hyperparameters, self.state, updates, np.int32(finish)
        )

    def forget_experience(self) -> None:
        """Keep the networks and the count of steps, and empty replay."""
        steps, state = self.steps, self.state
        if self._has_collected:
            steps += int(vars(self).pop("_collector").block().rows.is_step.sum())
        with runtime.scope():
            blank = rounds.begin(self.config, self.policy.params, rng.counter_at(self.seed, steps))
        self.state = state._replace(
            training=state.training._replace(priorities=blank.training.priorities),
            replay=blank.replay._replace(rows=state.replay.rows),
            counter=blank.counter,
            since_update=blank.since_update,
            novelty=blank.novelty,
        )

    def epsilon_at(self, step: int) -> float:
        numbers = jax.tree.map(float, self.hyperparameters)
        return float(exploration.epsilon(numbers, min(step / numbers.schedule_length, 1)))

    def set_schedule(self, length: int) -> None:
        length_array = jax.device_put(np.float32(length * self.config.rows_per_step))
        self.hyperparameters = self.hyperparameters._replace(schedule_length=length_array)

    def metrics(self) -> Row:
        if self._has_collected:
            self._hand_over(finish=True)
        self._acting = None
        self.require_finite()
        state = self._state
        row = {
            "epsilon": self.epsilon_at(self.steps),
            "largest_reward": float(state.largest_reward),
        }
        updates, td_errors = map(float, state.training.metrics)
        cleared = jax.device_put(rounds.Metrics(*np.zeros(2, np.float32)))
        self._state = state._replace(training=state.training._replace(metrics=cleared))
        return row | ({"error": td_errors / updates} if updates else {})

    def require_finite(self) -> None:
        state = self.state
        updates, td_errors = map(float, state.training.metrics)
        horizon = 1 / max(1 - float(self.hyperparameters.gamma), 1e-4)
        # A network that began from another's may still have that one's scale.
        first = self._first_policy.params.values
        largest = float(state.largest_reward) * horizon + abs(float(first.mean)) + float(first.std)
        finite = all(np.isfinite(x).all() for x in saving.named(state.training.params).values())
        if finite and td_errors <= 1e6 * (1 + largest) * updates:
            return
        rules = self.config.rules
        own = [name for name in ("target", "loss", "optimizer") if getattr(rules, name)]
        advice = "Lower learning_rate or gamma."
        if own:
            advice = (
                f"Check your {' and '.join(own)}: an illegal action's value is minus infinity, and "
                "zero times that is NaN. Or lower the learning rate or gamma."
            )
        raise DivergedError(
            f"The network's values diverged by step {self.steps // self.config.rows_per_step:,}. "
            f"{advice} The last checkpoint, if any, is sound."
        )

    def arrays(self) -> Arrays:
        arrays = checkpoint.to_arrays(self.state, self.saves_replay)
        if not self._has_collected or self._collector.is_empty:
            return arrays
        return arrays | dict(prefixed(_PENDING, saving.named(self._collector.block())))

    def restore(self, arrays: Arrays) -> None:
        self.state = checkpoint.from_arrays(self.state, arrays, self.saves_replay)
        if pending := within(arrays, _PENDING):
            self._collector.restore(saving.restored(self._collector.block(), pending))

    def _program(self, function: Callable[..., State]) -> runtime.Program[..., State]:
        return runtime.program(function, self.config, donate=(1,), small=self.config.is_small)

    def _hand_over(self, finish: bool) -> None:
        self._acting, self._policy = self.policy, None
        if self.hindsight and (ready := self.hindsight.ready):
            rows, is_linked = jax.tree.map(lambda *each: np.concatenate(each), *ready)
            size = min(_RELABELLED_ROWS, self.config.capacity // 4)
            self._state = self._with_rows(rows, is_linked, size)
            self._collector.make_way(len(is_linked))
            ready.clear()
        if self.config.imitates:
            self.hyperparameters = self.hyperparameters.with_pull(self._pull)
        block, started = self._collector.take_block(), threading.Lock()
        # Each NumPy array that the other thread moved would make it wait for this one.
        on_device = _to_device((block, np.bool_(finish)))
        arguments = self.hyperparameters, self.state, *on_device
        self._learn = learn = self._learn or self._program(rounds.learn).compiled(*arguments)

        def work() -> State:
            started.release()
            return learn(*arguments)

        # Python would let the other thread begin only after milliseconds, unless this one waits.
        started.acquire()
        self._learning = self._thread.submit(work)
        started.acquire()


def _require_room(config: StaticConfig) -> None:
    spec = config.spec
    window = config.lookback + config.sequence_length + config.n_step + 2 * config.block_steps
    if config.capacity < window * config.envs:
        raise QlearnError(
            f"replay_size is too small: each of the {config.envs} environments needs room for "
            f"{window} steps. Make it at least {window * config.envs:,}."
        )
    row_bytes = spec.inputs.step_bytes + spec.head.width + 4 * spec.memory_size + 20
    row_bytes += 4 * len(spec.head.dimensions)
    what = f"A replay of {config.capacity:,} steps"
    runtime.require_device_memory(config.capacity * row_bytes, what, "Lower replay_size.")
    numbers = 8 * config.pixels + sum(map(sum, spec.dense_shapes)) + spec.head.quantiles**2
    steps = config.batch_size * (config.sequence_length + config.burn_in)
    steps = max(steps, config.round_steps // 4 if config.epochs else 0)
    what = f"A batch of {steps:,} steps"
    runtime.require_device_memory(24.0 * steps * numbers, what, "Lower batch_size.")
