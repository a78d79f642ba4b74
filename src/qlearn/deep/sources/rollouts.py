"""Evaluation on a compiled task, inside compiled code."""

import math
import time
from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qlearn.agent import interrupts
from qlearn.agent.evaluation import Ending, Evaluation
from qlearn.agent.parts import Policy
from qlearn.agent.seeds import derive
from qlearn.deep import rng, runtime
from qlearn.deep.network import memory as memories
from qlearn.deep.network.layers import Array
from qlearn.deep.network.memory import Memory
from qlearn.deep.network.network import Params
from qlearn.deep.network.policy import NetworkPolicy
from qlearn.deep.sources.batched_task import BatchedTask, States
from qlearn.errors import QlearnError


class Request(NamedTuple):
    """For one episode in each environment that is `wanted`."""

    params: Params | None  # None for random play
    counter: np.ndarray
    wanted: np.ndarray
    gamma: np.float32
    longest: np.int32


class Played(NamedTuple):
    """Named as in `Evaluation`."""

    returns: Array
    discounted_returns: Array
    predicted_values: Array
    lengths: Array
    starts: Array
    unfinished: Array
    action_counts: Array


class _Carry(NamedTuple):
    age: Array
    states: States
    memory: Memory
    played: Played


def play(task: BatchedTask, request: Request) -> Played:
    head, envs = task.spec.head, len(request.wanted)
    draws = (envs, task.functional.draws)

    def step(carry: _Carry) -> _Carry:
        age, states, memory, so_far = carry
        counter, playing = rng.advance(request.counter, age), so_far.unfinished
        observation, legal = task.observe(states)
        if request.params is None:
            ranks = rng.uniform(counter, rng.Draw.EXPLORE, legal.shape)
            outputs = jnp.zeros_like(ranks)[:, None]
        else:
            outputs, memory = memories.step(task.spec, request.params, memory, observation)
            ranks = head.values(outputs)
        actions = head.greedy(ranks, legal)
        states, rewards, terminated = task.step(
            states, actions, rng.uniform(counter, rng.Draw.STEP, draws)
        )
        rewards, predicted = jnp.where(playing, rewards, 0), head.chosen(outputs, actions).mean(-1)
        played = so_far._replace(
            returns=so_far.returns + rewards,
            discounted_returns=so_far.discounted_returns + request.gamma**age * rewards,
            predicted_values=jnp.where(age == 0, predicted, so_far.predicted_values),
            lengths=so_far.lengths + playing,
            unfinished=playing & ~terminated,
            action_counts=so_far.action_counts + (playing[:, None] & head.one_hot(actions)).sum(0),
        )
        return _Carry(age + 1, states, memories.remember(memory, actions), played)

    states = task.reset(rng.uniform(request.counter, rng.Draw.RESET, draws))
    zeros, none = np.zeros(envs, np.float32), np.zeros(envs, np.int32)
    starts = rng.digest(jax.tree.leaves(task.observe(states)[0]))
    nothing = Played(zeros, zeros, zeros, none, starts, request.wanted, np.zeros(head.width, "i4"))
    return jax.lax.while_loop(
        lambda carry: carry.played.unfinished.any() & (carry.age < request.longest),
        step,
        _Carry(jnp.int32(0), states, memories.blank(task.spec, envs), nothing),
    ).played


class CompiledRollouts:
    def __init__(self, task: BatchedTask, gamma: float) -> None:
        self.task, self._gamma = task, gamma
        self._envs = 10 if task.spec.inputs.images else 25

    def play(
        self, policy: Policy | None, episodes: int, seed: int, cap: int, seconds: float = math.inf
    ) -> Evaluation:
        program, played = (
            runtime.program(play, self.task, small=not self.task.spec.inputs.images),
            [],
        )
        deadline = time.perf_counter() + seconds
        for request in self.requests(policy, episodes, seed, cap):
            interrupts.check()
            played.append(jax.tree.map(np.asarray, program(request)))
            if time.perf_counter() > deadline:
                break
        return self.evaluation(played, episodes, cap)

    def requests(
        self, policy: Policy | None, episodes: int, seed: int, cap: int
    ) -> Iterator[Request]:
        assert policy is None or isinstance(policy, NetworkPolicy)
        longest = np.int32(min(cap, self.task.functional.max_steps or cap))
        for first in range(0, episodes, self._envs):
            counter, wanted = rng.counter_at(derive(seed, first)), np.arange(self._envs) + first
            params = policy.params if policy else None
            yield Request(params, counter, wanted < episodes, np.float32(self._gamma), longest)

    def evaluation(self, played: list[Played], episodes: int, cap: int) -> Evaluation:
        counts = np.sum([each.action_counts for each in played], axis=0, dtype=int)
        joined = Played(*(np.concatenate(part)[:episodes] for part in zip(*played, strict=True)))
        if not np.isfinite(joined.returns).all():
            raise QlearnError("In evaluation, the task gave NaN or infinity as a reward. Fix that.")
        limit = self.task.functional.max_steps
        unfinished = Ending.TRUNCATED if limit and limit <= cap else Ending.CUT_OFF
        return Evaluation(
            returns=np.array(joined.returns, float),
            discounted_returns=np.array(joined.discounted_returns, float),
            predicted_values=np.array(joined.predicted_values, float),
            lengths=np.array(joined.lengths, int),
            endings=np.where(joined.unfinished, unfinished, Ending.TERMINATED),
            starts=np.asarray(joined.starts),
            action_counts=counts,
            cap=cap,
        )
