"""Dyna-Q and prioritized sweeping: after each real step, updates from a model of what was seen."""

from typing import NamedTuple

import numpy as np

from qlearn.agent.compiling import called, inlined
from qlearn.tabular.kernel import rng
from qlearn.tabular.kernel.records import NO_ACTION, Arrays, Record, Target, record
from qlearn.tabular.kernel.targets import target_of
from qlearn.tabular.kernel.values import step_size

# Outcomes are chained in two lists: those of one pair, and those that arrive in one state. They
# are numbered from 1, and 0 ends a list. A pair's number is `state * actions + action`.
OUTCOME = record(
    pair="i8",
    next_state="i8",
    discount="f8",
    reward="f8",  # the mean
    count="f8",
    next_of_pair="i8",
    next_arrival="i8",
)
PAIR = record(first_outcome="i8", count="f8", priority="f8", place="i8")  # in the queue, or 0
SIZES = record(outcomes="i8", tried="i8", queue="i8")
_LEAST_PRIORITY = 1e-9  # of the value's size


class Model(NamedTuple):
    sizes: np.ndarray  # of one SIZES
    outcomes: np.ndarray
    pairs: np.ndarray
    first_arrivals: np.ndarray  # for each state
    tried: np.ndarray  # pairs
    queue: np.ndarray  # a binary heap of pairs by priority, whose top is entry 1


@called
def remember(model: Model, pair: int, reward: float, discount: float, next_state: int) -> None:
    sizes, entry = model.sizes[0], model.pairs[pair]
    index = entry.first_outcome
    while index and (
        model.outcomes[index].next_state != next_state or model.outcomes[index].discount != discount
    ):
        index = model.outcomes[index].next_of_pair
    if not entry.count:
        model.tried[sizes.tried] = pair
        sizes.tried += 1
    if not index:
        index = sizes.outcomes = sizes.outcomes + 1
        new = model.outcomes[index]
        new.pair, new.next_state, new.discount = pair, next_state, discount
        new.next_of_pair, entry.first_outcome = entry.first_outcome, index
        new.next_arrival, model.first_arrivals[next_state] = model.first_arrivals[next_state], index
    outcome = model.outcomes[index]
    entry.count += 1
    outcome.count += 1
    outcome.reward += (reward - outcome.reward) / outcome.count


@called
def plan(arrays: Arrays, own: Target | None, model: Model, env: Record, pair: int) -> None:
    """Update pairs at random or, if prioritized, those with the largest TD errors."""
    run, sizes, actions = arrays.run[0], model.sizes[0], arrays.cells.shape[2]
    if run.prioritized:
        _enqueue(arrays, own, model, pair)
        _enqueue_arrivals(arrays, own, model, pair // actions)
    for turn in range(run.planning_steps):
        drawn = rng.bits(env.key + rng.OTHER_KEY, run.step * run.planning_steps + turn, rng.OUTCOME)
        if not run.prioritized:
            pair = model.tried[rng.below(drawn, sizes.tried)]
        elif sizes.queue:
            pair = _pop(model)
        else:
            return
        table = int(rng.uniform(drawn) * arrays.cells.shape[1])
        cell = arrays.cells[pair // actions, table, pair % actions]
        target = _expected_target(arrays, own, model, table, pair)
        cell.value = target - (1 - step_size(run, cell)) * (target - cell.value)
        if run.prioritized:
            _enqueue_arrivals(arrays, own, model, pair // actions)


@called
def _expected_target(
    arrays: Arrays, own: Target | None, model: Model, table: int, pair: int
) -> float:
    state, action = divmod(pair, arrays.cells.shape[2])
    index, total = model.pairs[pair].first_outcome, 0.0
    while index:
        outcome = model.outcomes[index]
        step = state, action, outcome.reward, outcome.discount, outcome.next_state, NO_ACTION
        probability = outcome.count / model.pairs[pair].count
        total += probability * target_of(arrays, None, own, table, *step)[0]
        index = outcome.next_of_pair
    return total


@inlined
def _enqueue_arrivals(arrays: Arrays, own: Target | None, model: Model, state: int) -> None:
    index = model.first_arrivals[state]
    while index:
        _enqueue(arrays, own, model, model.outcomes[index].pair)
        index = model.outcomes[index].next_arrival


@called
def _enqueue(arrays: Arrays, own: Target | None, model: Model, pair: int) -> None:
    state, action = divmod(pair, arrays.cells.shape[2])
    value, entry = arrays.cells[state, 0, action].value, model.pairs[pair]
    priority = abs(_expected_target(arrays, own, model, 0, pair) - value)
    if priority <= max(_LEAST_PRIORITY * abs(value), entry.priority):
        return
    if not entry.place:
        entry.place = model.sizes[0].queue = model.sizes[0].queue + 1
    entry.priority, place = priority, entry.place
    while place > 1 and _priority_at(model, place // 2) < priority:
        _put(model, place, model.queue[place // 2])
        place //= 2
    _put(model, place, pair)


@inlined
def _pop(model: Model) -> int:
    sizes = model.sizes[0]
    top, last, place = model.queue[1], model.queue[sizes.queue], 1
    sizes.queue -= 1
    while 2 * place <= sizes.queue:
        child = 2 * place
        if child < sizes.queue and _priority_at(model, child + 1) > _priority_at(model, child):
            child += 1
        if _priority_at(model, child) <= model.pairs[last].priority:
            break
        _put(model, place, model.queue[child])
        place = child
    _put(model, place, last)
    model.pairs[top].priority, model.pairs[top].place = 0, 0
    return top


@inlined
def _priority_at(model: Model, place: int) -> float:
    return model.pairs[model.queue[place]].priority


@inlined
def _put(model: Model, place: int, pair: int) -> None:
    model.queue[place], model.pairs[pair].place = pair, place
