"""The one tabular update, and the two calls by which Python drives it."""

import math

import numpy as np

from qlearn.agent.compiling import inlined, lean
from qlearn.tabular.kernel import dyna, rng
from qlearn.tabular.kernel import traces as eligibility
from qlearn.tabular.kernel.exploration import choose, count_visit, kind
from qlearn.tabular.kernel.records import (
    COUNTS,
    NO_ACTION,
    NO_STATE,
    Q_LEARNING,
    SARSA,
    SOFTMAX,
    UCB,
    Arrays,
    Exploration,
    Record,
    Target,
    Update,
)
from qlearn.tabular.kernel.targets import target_of
from qlearn.tabular.kernel.values import (
    largest,
    move,
    read_mean,
    row_of,
    step_size_decay,
    tables,
    value_of,
)

_SETTLED = 1e-6  # a TD error this small beside its own terms has moved nothing


@inlined
def begin(
    arrays: Arrays, tiles: np.ndarray | None, rule: Exploration | None, env: Record, state: int
) -> int:
    """An episode begins. Returns its first action."""
    env.state, env.length, env.total, env.traces = state, 0, 0, 0
    env.action = action = choose(arrays, tiles, rule, env, state, arrays.run[0].step)
    return action


@inlined
def learn(
    arrays: Arrays,
    tiles: np.ndarray | None,
    traces: np.ndarray | None,
    model: dyna.Model | None,
    own_target: Target | None,
    own_exploration: Exploration | None,
    env: Record,
    index: int,
    state: int,
    action: int,
    reward: float,
    discount: float,
    truncated: bool,
    next_state: int,
) -> tuple[int, Update]:
    """Learn from one step. Returns the next action, or NO_ACTION if the episode is over."""
    run, cells, step = arrays.run[0], arrays.cells, arrays.run[0].step
    env.length += 1
    env.total += reward

    taken = NO_ACTION  # next, which SARSA must know before it can learn
    if discount and (own_target is not None or run.rule == SARSA):
        taken = choose(arrays, tiles, own_exploration, env, next_state, step + 1)
    table = rng.below(rng.bits(env.key, step, rng.TABLE), 2) if tables(arrays) > 1 else 0
    if traces is not None and run.rule == Q_LEARNING and own_target is None:
        # Watkins's Q(lambda): what follows an exploring action says nothing of the greedy policy.
        read_mean(arrays, tiles, state, arrays.values)
        if arrays.values[action] < largest(arrays, arrays.values):
            env.traces = 0

    value = value_of(cells, tiles, state, table, action)
    target, next_value = target_of(
        arrays, tiles, own_target, table, state, action, reward, discount, next_state, taken
    )
    td_error = target - value
    alpha = move(cells, tiles, run, state, table, action, target, td_error)

    if traces is not None:
        own = traces[index]
        eligibility.follow(arrays, tiles, own, env, table, state, action, td_error, alpha, discount)
    if model is not None:
        pair = state * cells.shape[2] + action
        dyna.remember(model, pair, reward, discount, next_state)
        dyna.plan(arrays, own_target, model, env, pair)
    if kind(arrays) == COUNTS:
        count_visit(arrays, tiles, state, action, next_state, not discount)
    elif kind(arrays) in (SOFTMAX, UCB) and reward:
        run.rewarded += 1
        run.log_reward_sum += math.log(abs(reward))
    run.step = step + 1
    run.td_error_sum += abs(td_error)
    run.largest_reward = max(run.largest_reward, abs(reward))

    update = Update(table, value, taken, next_value, target, alpha)
    if truncated or not discount:
        run.terminations += not discount
        if discount:
            run.truncations += 1
            run.time_limit = max(run.time_limit, env.length)
        run.step_size_decay = step_size_decay(run)
        env.state = NO_STATE
        return NO_ACTION, update
    if taken == NO_ACTION:
        taken = choose(arrays, tiles, own_exploration, env, next_state, step + 1)
    env.state, env.action = next_state, taken
    return taken, update


@lean
def start(
    arrays: Arrays,
    tiles: np.ndarray | None,
    own_exploration: Exploration | None,
    envs: np.ndarray,
    index: int,
    state: int,
) -> int:
    return begin(arrays, tiles, own_exploration, envs[index], state)


@lean
def step(
    arrays: Arrays,
    tiles: np.ndarray | None,
    traces: np.ndarray | None,
    model: dyna.Model | None,
    own_target: Target | None,
    own_exploration: Exploration | None,
    envs: np.ndarray,
    recent: np.ndarray,
    index: int,
    action: int,
    reward: float,
    discount: float,
    truncated: bool,
    next_state: int,
) -> int:
    """`learn` in environment `index`. The step also goes into `recent`, unless that is empty."""
    run, env = arrays.run[0], envs[index]
    state = env.state
    assert state != NO_STATE, "a step came before its episode's start"
    parts = arrays, tiles, traces, model, own_target, own_exploration
    next_action, update = learn(
        *parts, env, index, state, action, reward, discount, truncated, next_state
    )
    if len(recent):
        kept = recent[run.recent]
        kept.pair, kept.next_state = state * arrays.cells.shape[2] + action, next_state
        kept.reward, kept.discount = reward, discount
        run.recent += 1
    is_new = arrays.cells[row_of(tiles, state, 0), update.table, action].visits == 1
    if is_new or abs(update.target - update.value) > _SETTLED * (abs(update.value) + abs(reward)):
        run.last_change = run.step
    run.last_table, run.last_value, run.last_next_action = update[:3]
    run.last_next_value, run.last_target, run.last_step_size = update[3:]
    return next_action
