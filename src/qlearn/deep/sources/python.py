"""Collecting from Python environments: a short round of steps, then one compiled call that
inserts them and makes their updates.

That call runs on another thread while the next round is stepped, so a round acts with the policy
from one round earlier. That is so however fast either is, and so results repeat.
"""

import functools
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from qlearn.agent.seeds import Stream, derive
from qlearn.deep import rng as clocks
from qlearn.deep import runtime
from qlearn.deep.config import Hyperparameters, StaticConfig
from qlearn.deep.learning import acting, learner
from qlearn.deep.learning import replay as replays
from qlearn.deep.learning.learner import State
from qlearn.deep.learning.replay import PREVIOUS, Rows
from qlearn.deep.network import policy as policies
from qlearn.deep.network.inputs import Observation
from qlearn.deep.network.policy import Policy
from qlearn.errors import QlearnError
from qlearn.tasks.observations import read_many
from qlearn.tasks.stepping import Stepper
from qlearn.tasks.task import Task

ROUND = 128  # steps


def _learn(
    design: StaticConfig, packed: Any, state: State, rows: Rows, cut: Any, ticks: Any
) -> Any:
    def tick(number: jax.Array, state: State) -> State:
        now = jax.tree.map(lambda array: array[number], (rows, cut))
        return learner.tick(design, Hyperparameters(*packed), state, *now)

    state = jax.lax.fori_loop(0, ticks, tick, state)
    return state, jax.tree.map(jnp.copy, state.training.policy)


def _act(
    design: StaticConfig, packed: Any, policy: Policy, carried: Any, given: Any, images: Any
) -> Any:
    """Each array that crosses to or from Python costs microseconds, so they are packed: `given`
    is the vector, the mask and the first-step flag, and the answer begins with the action."""
    clock, actor = carried
    vector, legal, first = jnp.split(given, [design.shape.inputs.width, given.shape[1] - 1], axis=1)
    actor, actions, explored, core = acting.act(
        design,
        Hyperparameters(*packed),
        policy,
        clock,
        actor,
        Observation(vector, images),
        legal > 0,
        first[:, 0] > 0,
    )
    answer = [actions[:, None], explored[:, None]] + ([] if core is None else [core])
    return (clocks.advance(clock), actor), jnp.concatenate(answer, axis=1, dtype=jnp.float32)


@functools.lru_cache(maxsize=32)
def _programs(design: StaticConfig) -> tuple[Any, Any, Any]:
    return (
        jax.jit(functools.partial(learner.begin, design)),
        runtime.learning_program(_learn, design),
        jax.jit(functools.partial(_act, design)),
    )


class PythonCollector:
    def __init__(
        self,
        design: StaticConfig,
        task: Task,
        knobs: np.ndarray,
        policy: Policy,
        seed: int,
        parallel: str,
    ) -> None:
        self.design, self.knobs = design, jax.device_put(knobs)
        self._task, self._seed = task, seed
        start, self._learn, self._act = _programs(design)
        self._state: State = start(policy, clocks.at(seed))
        self._policy = self._next_policy = policy  # copies, which learning doesn't change
        self._thread = ThreadPoolExecutor(1)
        self._learning: Future | None = None
        self.ticks = 0
        self._steppers = [
            Stepper(env, task.actions) for env in _environments(task, design, parallel)
        ]
        self._map: Callable[..., Any] = map
        if parallel != "none":
            self._map = ThreadPoolExecutor(design.envs).map
        self._new_round()
        self.abandon_episodes()

    @property
    def state(self) -> State:
        """Reading it waits for the round that is being learned from."""
        self._wait()
        return self._state

    @state.setter
    def state(self, state: State) -> None:
        self._state = state

    def advance(self, ticks: int) -> None:
        try:
            if self._seen is None:
                self._begin_episodes()
            for _ in range(ticks):
                self._tick()
                if self._count == len(self._cut):
                    self._hand_over()
        except BaseException:
            self.abandon_episodes()
            raise

    def flush(self) -> None:
        """Learn from the steps of the round so far."""
        if self._count:
            self._hand_over()

    def abandon_episodes(self) -> None:
        """Replay sees a new episode follow an unfinished one, and takes that as a cut."""
        self._seen: Observation | None = None
        self._cut[self._count :], self._rows.legal[self._count :] = False, True  # a broken tick's

    def saved(self) -> dict[str, Any]:
        return {"round": (self._rows, self._cut, np.array(self._count))}

    def restore(self, saved: dict[str, Any]) -> None:
        self._rows, self._cut, count = saved.get("round", self.saved()["round"])
        self._count = int(count)
        self._policy = self._next_policy = policies.copy(self.state.training.policy)

    def _hand_over(self) -> None:
        self._wait()
        self._policy = self._next_policy
        self._learning = self._thread.submit(
            self._learn, self.knobs, self._state, self._rows, self._cut, np.int32(self._count)
        )
        self._new_round()  # never refilled, since JAX is still reading those arrays

    def _wait(self) -> None:
        if self._learning:
            self._state, self._next_policy = self._learning.result()
            self._learning = None

    def _new_round(self) -> None:
        ticks = max(1, ROUND // self.design.envs)
        self._rows = replays.empty_rows(self.design, ticks, 2, self.design.envs)
        self._rows.legal[:] = True
        self._cut = np.zeros((ticks, self.design.envs), bool)
        self._count = 0

    def _begin_episodes(self) -> None:
        def reset(env: int) -> Any:
            seed = derive(self._seed, Stream.ENVIRONMENT, self.ticks, env)
            return self._blaming(env, self._steppers[env].reset, seed)

        self._seen = self._encode(list(self._map(reset, range(self.design.envs))))
        self._previous = [-1.0] * self.design.envs
        self._carried = clocks.at(self._seed, self.ticks), acting.new_actor(self.design)

    def _tick(self) -> None:
        rows, now, steppers, seen = self._rows, self._count, self._steppers, self._seen
        assert seen is not None
        legal = rows.legal[now, 0]
        for env, stepper in enumerate(steppers):
            if stepper.mask is not None:
                legal[env] = stepper.mask
        first = np.less(self._previous, 0)[:, None]
        given = np.concatenate([seen.vector, legal, first], axis=1)
        self._carried, packed = self._act(
            self.knobs, self._policy, self._carried, given, seen.images
        )
        answer = np.asarray(packed)
        choices = answer[:, :2].tolist()

        outcomes = list(self._map(self._step, range(len(steppers)), choices))
        self._seen = self._encode([outcome[0] for outcome in outcomes])
        rows.step[now, 0] = [outcome[1] for outcome in outcomes]
        self._stage(0, slice(None), seen)
        if rows.core is not None:
            rows.core[now, 0] = answer[:, 2:]
        self._count += 1
        self.ticks += 1

    def _step(self, env: int, choice: list[float]) -> tuple[Any, list[float]]:
        """Returns the observation to act on next, and replay's columns for this step."""
        stepper, (action, explored) = self._steppers[env], choice
        try:
            observation, reward, terminated, truncated = stepper.step(int(action))
            step = [action, reward, float(terminated), explored, self._previous[env]]
            self._previous[env] = action
            if terminated or truncated:
                last = self._read([observation])  # before the reset, which may reuse its array
                if not terminated:
                    self._stage_cut(env, last, action)
                observation, self._previous[env] = stepper.reset(), -1.0
        except Exception as error:
            self._blame(env, error)
            raise
        return observation, step

    def _stage_cut(self, env: int, last: Observation, action: float) -> None:
        place, mask = (self._count, 1, env), self._steppers[env].mask
        self._cut[self._count, env] = True
        self._stage(1, slice(env, env + 1), last)
        self._rows.step[(*place, PREVIOUS)] = action
        self._rows.legal[place] = True if mask is None else mask

    def _stage(self, row: int, envs: slice, seen: Observation) -> None:
        staged = self._rows.seen
        staged.vector[self._count, row, envs] = seen.vector
        for image, new in zip(staged.images, seen.images, strict=True):
            image[self._count, row, envs] = new

    def _read(self, observations: list[Any]) -> Observation:
        return self.design.shape.inputs.encode(read_many(self._task.leaves, observations))

    def _encode(self, observations: list[Any]) -> Observation:
        try:
            return self._read(observations)
        except QlearnError:
            for env, observation in enumerate(observations):
                self._blaming(env, self._read, [observation])
            raise

    def _blaming(self, env: int, function: Callable[[Any], Any], argument: Any) -> Any:
        try:
            return function(argument)
        except Exception as error:
            self._blame(env, error)
            raise

    def _blame(self, env: int, error: Exception) -> None:
        self._steppers[env].blame(error, self.ticks * self.design.envs + env + 1)


def _environments(task: Task, design: StaticConfig, parallel: str) -> list[Any]:
    if task.single and (design.envs > 1 or parallel != "none"):
        raise QlearnError(
            f"An environment object is one environment, and this run steps {design.envs} "
            f"(parallel={parallel!r}). Give its class, or a function that makes one."
        )
    if parallel == "processes":
        from qlearn.tasks.parallel import RemoteEnv

        return [RemoteEnv(task.source.make) for _ in range(design.envs)]
    return [task.env, *(task.make() for _ in range(design.envs - 1))]
