"""What a value is moved toward: by Q-learning, SARSA, Expected SARSA, or the user's own rule."""

import numpy as np

from qlearn.agent.compiling import inlined
from qlearn.tabular.kernel import exploration
from qlearn.tabular.kernel.records import NO_ACTION, Q_LEARNING, Arrays, Record, Step, Target
from qlearn.tabular.kernel.values import actions, first_largest, largest, read, tables


@inlined
def target_of(
    arrays: Arrays,
    tiles: np.ndarray | None,
    own: Target | None,
    table: int,
    state: int,
    action: int,
    reward: float,
    discount: float,
    next_state: int,
    next_action: int,
) -> tuple[float, float]:
    """The target for `table`, and the next state's value in it. With two tables, the other one
    gives that value. An on-policy rule that is given no `next_action` takes the expected value."""
    run, next_values = arrays.run[0], arrays.next_values
    other = tables(arrays) - 1 - table
    read(arrays, tiles, next_state, other, next_values)
    if own is not None:
        read(arrays, tiles, state, table, arrays.values)
        if not discount:
            for each in range(actions(arrays)):
                next_values[each] = 0
        if next_action == NO_ACTION:
            next_action = first_largest(arrays, next_values)
        epsilon = exploration.epsilon(run, run.step + 1)
        values = arrays.values
        step = Step(reward, run.gamma * discount, action, values, next_values, next_action, epsilon)
        return own(step), np.nan
    if next_action != NO_ACTION:
        next_value = next_values[np.uint64(next_action)]
    elif run.rule != Q_LEARNING:
        next_value = _expected_value(arrays, tiles, next_state)
    elif other != table:
        read(arrays, tiles, next_state, table, arrays.values)
        next_value = next_values[first_largest(arrays, arrays.values)]
    else:
        next_value = largest(arrays, next_values)
    return reward + discounted(run, discount, next_value), next_value


@inlined
def discounted(run: Record, discount: float, next_value: float) -> float:
    future = run.gamma * discount * next_value
    return future - run.delay_cost * max(future, 0.0) if run.delay_cost else future


@inlined
def _expected_value(arrays: Arrays, tiles: np.ndarray | None, state: int) -> float:
    exploration.expect(arrays, tiles, state, arrays.run[0].step + 1)
    total = 0.0
    for action in range(actions(arrays)):
        if arrays.weights[action]:
            total += arrays.weights[action] * arrays.next_values[action]
    return total
