"""The behaviour policy: epsilon-greedy, softmax, upper confidence, counts, or the user's own."""

import math

import numpy as np

from qlearn.agent.compiling import called, inlined
from qlearn.tabular.kernel import rng
from qlearn.tabular.kernel.records import (
    COUNTS,
    EPSILON_GREEDY,
    SOFTMAX,
    UCB,
    Arrays,
    Exploration,
    Record,
    State,
)
from qlearn.tabular.kernel.values import actions, largest, read_mean, row_of

_STEPS_FOR_A_VISIT = 10.0  # a pair that was tried once less is worth a walk this much longer
_DIRECTED_SHARE = 0.6  # of episodes, at first
_LONGEST_COMMITMENT = 1024  # steps, after which a long episode decides again whether to be directed


@inlined
def kind(arrays: Arrays) -> int:
    return EPSILON_GREEDY if len(arrays.unrolled) else arrays.run[0].exploration


@inlined
def progress(run: Record, step: int) -> float:
    return min(step / run.schedule_length, 1.0)


@inlined
def epsilon(run: Record, step: int) -> float:
    return run.epsilon_end + (1 - progress(run, step)) * (run.epsilon_start - run.epsilon_end)


@inlined
def explores(run: Record, key: int, step: int) -> bool:
    """Whether this step's action is a random one."""
    return rng.uniform(rng.bits(key, step, rng.ACTION)) < epsilon(run, step)


@inlined
def choose(
    arrays: Arrays,
    tiles: np.ndarray | None,
    own: Exploration | None,
    env: Record,
    state: int,
    step: int,
) -> int:
    run, values, legal = arrays.run[0], arrays.values, arrays.legal[np.uint64(state)]
    drawn = rng.bits(env.key, step, rng.ACTION)
    if own is not None:
        read_mean(arrays, tiles, state, values)
        _read_visits(arrays, tiles, state)
        shares = epsilon(run, step), progress(run, step), rng.uniform(drawn)
        return own(State(values, legal, arrays.weights, *shares))
    if kind(arrays) == COUNTS and _is_directed(run, env, step):
        _read_novelty(arrays, tiles, state)
    elif explores(run, env.key, step):
        return rng.any_of(legal, actions(arrays), drawn)
    else:
        read_mean(arrays, tiles, state, values)
        if kind(arrays) in (SOFTMAX, UCB):
            _weigh(arrays, tiles, state)
            share = rng.uniform(rng.bits(env.key + rng.OTHER_KEY, step, rng.ACTION))
            return rng.in_proportion(arrays.weights, share)
    return _any_best(arrays, values, drawn)


@inlined
def expect(arrays: Arrays, tiles: np.ndarray | None, state: int, step: int) -> None:
    """Put each action's probability under the behaviour policy in `arrays.weights`."""
    read_mean(arrays, tiles, state, arrays.values)
    _weigh(arrays, tiles, state)
    weights, legal, share = arrays.weights, arrays.legal[state], epsilon(arrays.run[0], step)
    total, count = 0.0, 0
    for action in range(actions(arrays)):
        total, count = total + weights[action], count + legal[action]
    at_random, by_weight = share / count, (1 - share) / total
    for action in range(actions(arrays)):
        weights[action] = legal[action] * at_random + weights[action] * by_weight


@inlined
def _any_best(arrays: Arrays, values: np.ndarray, drawn: np.uint64) -> int:
    best, count = largest(arrays, values), 0
    for action in range(actions(arrays)):
        count += values[action] >= best
    wanted, passed, chosen = rng.below(drawn, count), 0, 0
    for action in range(actions(arrays) - 1):
        passed += values[action] >= best
        chosen += passed <= wanted
    return chosen


@called
def _weigh(arrays: Arrays, tiles: np.ndarray | None, state: int) -> None:
    """From `values` to `weights`, in proportion to which a step that isn't random picks."""
    run, values, weights = arrays.run[0], arrays.values, arrays.weights
    softness = run.softness
    if math.isnan(softness):  # the geometric mean, which a rare windfall or penalty hardly moves
        softness = math.exp(run.log_reward_sum / max(run.rewarded, 1))
    if kind(arrays) == UCB:
        logarithm = math.log(1 + _read_visits(arrays, tiles, state))
        for action in range(actions(arrays)):
            if weights[action]:
                values[action] += softness * math.sqrt(logarithm / weights[action])
            elif arrays.legal[state, action]:
                values[action] = np.inf
    best = largest(arrays, values)
    for action in range(actions(arrays)):
        if kind(arrays) == SOFTMAX:
            weights[action] = math.exp((values[action] - best) / softness)
        else:
            weights[action] = values[action] >= best


@inlined
def _read_visits(arrays: Arrays, tiles: np.ndarray | None, state: int) -> float:
    """Put each action's visits in `arrays.weights`, and return their sum."""
    row, total = arrays.cells[row_of(tiles, state, 0)], 0.0
    for action in range(actions(arrays)):
        visits = float(row[0, action].visits)
        arrays.weights[action] = visits + row[1, action].visits if len(row) > 1 else visits
        total += arrays.weights[action]
    return total


# Counts. Random actions all but never take the one long path to a hidden reward. So some whole
# episodes head for the pairs that were least tried, by values that know nothing of rewards.


@inlined
def _is_directed(run: Record, env: Record, step: int) -> bool:
    if not env.length % _LONGEST_COMMITMENT:
        drawn = rng.bits(env.key + rng.OTHER_KEY, step, rng.START)
        env.directed = rng.uniform(drawn) < _DIRECTED_SHARE * (1 - progress(run, step)) ** 3
    return env.directed


@called
def _read_novelty(arrays: Arrays, tiles: np.ndarray | None, state: int) -> None:
    row = arrays.cells[row_of(tiles, state, 0), 0]
    for action in range(actions(arrays)):
        arrays.values[action] = -row[action].familiarity if arrays.legal[state, action] else -np.inf


@called
def count_visit(
    arrays: Arrays, tiles: np.ndarray | None, state: int, action: int, next_state: int, ended: bool
) -> None:
    """A pair's familiarity is its own visits, or the walk to a less familiar pair if that is less.
    This is a shortest-path update, as in Korf's learning real-time A*."""
    _read_visits(arrays, tiles, state)
    familiarity = _STEPS_FOR_A_VISIT * arrays.weights[action]
    if not ended:
        _read_novelty(arrays, tiles, next_state)
        familiarity = min(familiarity, 1 - largest(arrays, arrays.values))
    arrays.cells[row_of(tiles, state, 0), 0, action].familiarity = familiarity
