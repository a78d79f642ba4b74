"""One greedy episode, moment by moment."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple, cast

import gymnasium as gym
import numpy as np

from qlearn.agent.agent import AnyAgent
from qlearn.agent.evaluation import CAP
from qlearn.agent.parts import Policy
from qlearn.agent.scoring import rollouts
from qlearn.agent.seeds import Stream, derive
from qlearn.pages.numbers import number
from qlearn.tasks.observations import read_many
from qlearn.tasks.stepping import Stepper
from qlearn.tasks.transition import Action
from qlearn.views.play.seat import Seat

if TYPE_CHECKING:
    from qlearn.deep.network.policy import NetworkPolicy

MOST_ACTIONS, MOST_ON_A_PAGE = 8, 12  # that are shown side by side
_LONGEST_TEXT = 200


class Moment(NamedTuple):
    step: int
    observation: object
    values: np.ndarray  # minus infinity where illegal
    chosen: list[int]  # the values of the action about to be taken; none when the episode is over
    total: float  # the agent's return so far
    terminated: bool
    is_opponents: bool  # whether it is the opponent's turn in a game


def first_seed(agent: AnyAgent) -> int:
    """Of the first episode of an evaluation."""
    return derive(derive(agent.settings.seed, Stream.EVALUATION), 0)


@contextmanager
def environment(agent: AnyAgent) -> Iterator[gym.Env]:
    """An environment to play in, and not training's own wherever there is another."""
    env = agent.eval_task.make()
    agent.end_episodes()
    try:
        yield env
    finally:
        agent.eval_task.release(env)


def stepper_in(agent: AnyAgent, env: gym.Env) -> Stepper:
    """In a team, it steps one of the agents."""
    return Stepper(Seat(env, agent) if agent.task.team else env, agent.eval_task.actions)


def moments(agent: AnyAgent, env: gym.Env, moves_first: bool = True) -> Iterator[Moment]:
    """While a moment is being looked at, `env` stands in its state. In a game, the agent plays
    against the opponent of its evaluations."""
    task, policy, seed = agent.eval_task, _fresh_policy(agent), first_seed(agent)
    stepper, cap = stepper_in(agent, env), task.time_limit or CAP
    opponent = rollouts.random_actor(task.actions, seed)
    opponent = agent.opponent.actor(1) if agent.opponent else opponent
    stall = rollouts.Stall() if rollouts.stops_stalls(task, cap) else None
    observation, total, terminated, over = stepper.reset(seed), 0.0, False, False
    turn = 1 if moves_first else -1
    while True:
        leaves, mask = read_many(task.leaves, [observation]), stepper.mask
        if task.actions.sequence:
            q = cast("NetworkPolicy", policy).q_values(leaves, task.actions.all[None])
        else:
            q = policy.q_values(leaves)
        values = np.where(True if mask is None else mask, q[0], -np.inf)
        if over:
            yield Moment(stepper.age, observation, values, [], total, terminated, False)
            return
        action = _greedy(policy, leaves, mask)  # also on the opponent's turn, for its memory
        if turn < 0 or (agent.opponent and agent.opponent.with_memory):
            (reply,) = opponent([0], [observation], [mask], [stepper.age == 0]).actions
            action = reply if turn < 0 else action
        chosen = columns(task.actions.dimensions, action)
        yield Moment(stepper.age, observation, values, chosen, total, False, turn < 0)
        observation, reward, terminated, truncated = stepper.step(action)
        total, turn = total + turn * reward, turn * stepper.sign
        stalled = stall is not None and stall.has_set_in(observation, reward)
        over = terminated or truncated or stepper.age >= cap or stalled


def first_quantiles(agent: AnyAgent, episodes: int) -> np.ndarray:
    """The quantiles of the return that a network predicts as each of some episodes begins."""
    task, policy, found = agent.eval_task, cast("NetworkPolicy", _fresh_policy(agent)), []
    with environment(agent) as env:
        stepper = stepper_in(agent, env)
        for i in range(episodes):
            leaves = read_many(task.leaves, [stepper.reset(None if i else first_seed(agent))])
            policy.reset()
            quantiles = policy.quantiles(leaves)[0]
            chosen = columns(task.actions.dimensions, _greedy(policy, leaves, stepper.mask))
            found.append(quantiles[:, chosen].mean(axis=1))
    return np.array(found)


def columns(dimensions: Sequence[int], action: int | Sequence[int]) -> list[int]:
    """Where an action stands among the action values: in one place for each dimension."""
    return (np.cumsum([0, *dimensions[:-1]]) + action).tolist()


def frame_rate(env: gym.Env) -> float:
    return min(env.metadata.get("render_fps") or 8, 50)  # browsers slow a faster GIF down


def describe(observation: object) -> str:
    """An observation in a line."""
    if isinstance(observation, Mapping):
        return ", ".join(f"{name} {describe(leaf)}" for name, leaf in observation.items())
    if isinstance(observation, tuple):
        return f"({', '.join(map(describe, observation))})"
    if isinstance(observation, str):  # quoted, which also keeps control codes from a terminal
        return repr(observation[:_LONGEST_TEXT]) + "..." * (len(observation) > _LONGEST_TEXT)
    array = np.asarray(observation)
    if array.size > 12:
        return f"an array of {' by '.join(map(str, array.shape))} numbers"
    items = ", ".join(number(x) if isinstance(x, float) else str(x) for x in array.ravel().tolist())
    return f"[{items}]" if array.ndim else items


def leading(scores: np.ndarray, most: int | None = None) -> list[int]:
    """The actions that rank highest, in their own order."""
    return sorted(np.argsort(-scores, kind="stable")[: most or MOST_ACTIONS].tolist())


def _fresh_policy(agent: AnyAgent) -> Policy:
    """One whose memory is not that of the user's own episode with `act`."""
    if not agent.has_memory:
        return agent.policy
    policy = agent.policy.copy()
    policy.reset()
    return policy


def _greedy(policy: Policy, leaves: list[np.ndarray], mask: np.ndarray | None) -> Action:
    index = policy.act(leaves, None if mask is None else mask[None])[0].tolist()
    return tuple(index) if isinstance(index, list) else index
