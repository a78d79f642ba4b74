"""A few steps of a network's experience, and the targets that the learner makes of them."""

import copy
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from qlearn.agent.seeds import Stream, derive
from qlearn.deep import rng as clocks
from qlearn.deep.agent import DQN
from qlearn.deep.config import Hyperparameters, StaticConfig
from qlearn.deep.learning import exploration, targets
from qlearn.deep.learning.replay import ACTION, EXPLORED, PREVIOUS, REWARD, TERMINATED
from qlearn.deep.network import policy as policies
from qlearn.tasks.observations import read_many
from qlearn.tasks.stepping import Stepper


class _Row(NamedTuple):
    """As in replay: an observation and what was then done. An episode's last has a row too."""

    seen: Any
    is_last: bool
    epsilon: float
    step: np.ndarray
    legal: np.ndarray
    online: np.ndarray  # each network's values
    lagging: np.ndarray


def walk(agent: DQN, stepper: Stepper, count: int, seed: int) -> Iterator[dict[str, Any]]:
    """Steps from the start of an episode. Values are minus infinity where illegal."""
    design = agent.design
    rows = list(_experience(agent, stepper, count + design.n_step, seed))
    _, _, _, *columns = zip(*rows, strict=True)
    learn = jax.jit(functools.partial(_targets, design))
    lengths, goals, errors = jax.device_get(learn(agent.settings.gamma, *map(np.array, columns)))
    for i in np.flatnonzero(lengths)[:count]:
        row, end = rows[i], i + lengths[i]
        landed, terminated = rows[end], bool(rows[end - 1].step[TERMINATED])
        picked_by, judged = (
            np.where(landed.legal, values, -np.inf)
            for values in (landed.online if design.double else landed.lagging, landed.lagging)
        )
        action = int(row.step[ACTION])
        yield {
            "state": row.seen,
            "values": np.where(row.legal, row.online, -np.inf),
            "epsilon": row.epsilon,
            "explored": bool(row.step[EXPLORED]),
            "action": action,
            "predicted": row.online[action],
            "rewards": [each.step[REWARD] for each in rows[i:end]],
            "next_state": landed.seen,
            "terminated": terminated,
            "truncated": landed.is_last and not terminated,
            "next_values": None if terminated else picked_by,
            "next_action": None if terminated else picked_by.argmax(),
            "target": goals[i],
            "error": errors[i],
        } | ({"judged_values": None if terminated else judged} if design.double else {})


def _targets(
    design: StaticConfig, gamma: Any, steps: Any, legal: Any, online: Any, lagging: Any
) -> Any:
    exists = jax.numpy.ones(len(steps), bool)
    returns = targets.n_step_returns(steps, exists, gamma, design.n_step, design.cut_returns)
    count = len(returns.length)
    landing = np.arange(count) + returns.length
    judged = lagging[landing]
    picked_by = online[landing] if design.double else judged
    goals = targets.target(returns.rewards, returns.discount, judged, picked_by, legal[landing])
    return returns.length, goals, targets.errors(online[:count], steps[:count, ACTION], goals)


def _experience(agent: DQN, stepper: Stepper, count: int, seed: int) -> Iterator[_Row]:
    """Act as training would now. Each network carries its own frames and memory."""
    design, settings, shape = agent.design, agent.settings, agent.design.shape
    networks = _networks(agent)
    knobs = Hyperparameters(
        *Hyperparameters.pack(settings, shape.inputs, agent.position.span or agent.plan.usual_span)
    )
    look = policies.compiled_look(shape)
    choose = jax.jit(functools.partial(exploration.choose, design, knobs))
    key, first = derive(settings.seed, Stream.LEARNING), agent.steps // design.envs
    holds, previous, over, tick = np.zeros((2, 1), np.float32), -1, False, first
    seen = stepper.reset(seed)
    while tick < first + count:
        if previous < 0:
            memories = [policies.no_memory(shape, 1)] * 2
        inputs = shape.inputs.encode(read_many(agent.task.leaves, [seen]))
        looks = [look(*both, inputs) for both in zip(networks, memories, strict=True)]
        online, lagging = (np.asarray(q[0]) for q, _ in looks)
        legal = stepper.actions.all if stepper.mask is None else stepper.mask
        step = np.zeros(5, np.float32)
        step[PREVIOUS] = previous
        epsilon = float(exploration.epsilon(knobs, tick, np))
        row = _Row(copy.deepcopy(seen), over, epsilon, step, legal, online, lagging)
        if over:
            seen, previous, over = stepper.reset(), -1, False
        else:
            actions, explored, holds = choose(
                clocks.at(key, tick), holds, online[None], legal[None]
            )
            previous, tick = int(np.asarray(actions)[0]), tick + 1
            seen, reward, terminated, truncated = stepper.step(previous)
            step[ACTION], step[EXPLORED] = previous, np.asarray(explored)[0]
            step[REWARD] = np.clip(reward, -1, 1) if design.clips_rewards else reward
            step[TERMINATED], over = terminated, bool(terminated or truncated)
            memories = [policies.remember(m, np.array([previous], np.int32)) for _, m in looks]
        yield row


def _networks(agent: DQN) -> tuple[policies.Policy, policies.Policy]:
    """The online and the target network. Before the first step they are one."""
    if not agent.steps:
        return agent.policy, agent.policy
    agent.prepare()
    training = agent.collector.state.training
    return training.policy, training.policy._replace(weights=training.target)
