"""The compiled tabular update, and the loops that run it over a known model.

All that these functions call is in this file, because Numba's cache misses changes to others.

`table[state, plane, action]` has a plane of values and a plane of visits, and Double Q-learning
has two of each. `clock` holds every scalar of a run, since each further argument would cost a
Python environment's step a tenth of a microsecond.
"""

import numpy as np

from qlearn.tabular.compiling import compiled, inlined

KEY, GAMMA, RATE, EPSILON_START, EPSILON_END, SPAN = range(6)  # constant; RATE is 0 if it falls
STEP, STATE, ACTION, AGE, RETURN, TERMINATIONS, PATIENCE, LARGEST_REWARD = range(6, 14)
EPISODES, RETURN_SUM, ERROR_SUM = range(14, 17)  # since the last review
CLOCK_SIZE = 17
NO_STATE = -1
_BARRED = np.array([-np.inf, 0.0])


@inlined
def _bits(key: float, step: float, draw: int) -> np.uint64:
    """64 random bits that depend on the seed and the step alone (SplitMix64's mixing)."""
    counter = np.uint64(np.int64(step) * 4 + draw)
    z = counter * np.uint64(0x9E3779B97F4A7C15) + np.uint64(np.int64(key)) * np.uint64(2**32 + 1)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inlined
def _uniform(bits: np.uint64) -> float:
    return np.int64(bits >> np.uint64(11)) * 2.0**-53


@inlined
def _below(bits: np.uint64, count: int) -> np.int64:
    """A whole number from 0 to `count - 1`, from the low half of the bits."""
    return (np.int64(bits & np.uint64(0xFFFFFFFF)) * count) >> 32


@inlined
def epsilon(clock: np.ndarray) -> float:
    done = min(clock[STEP] / clock[SPAN], 1.0)
    return clock[EPSILON_END] + (1 - done) * (clock[EPSILON_START] - clock[EPSILON_END])


@inlined
def explores(clock: np.ndarray) -> bool:
    """Whether the action of the present step is a random one."""
    return _uniform(_bits(clock[KEY], clock[STEP], 0)) < epsilon(clock)


@inlined
def _any_of(allowed: np.ndarray, state: int, bits: np.uint64) -> int:
    """One of a state's allowed actions. Counting, in place of branching, spares the processor
    guesses that it would get wrong."""
    count = 0
    for action in range(allowed.shape[1]):
        count += allowed[state, action]
    wanted, passed, chosen = _below(bits, count), 0, 0
    for action in range(allowed.shape[1] - 1):
        passed += allowed[state, action]
        chosen += passed <= wanted
    return chosen


@inlined
def _offer(
    table: np.ndarray, legal: np.ndarray, state: int, action: int, plane: int, other: int
) -> float:
    """An action's value, summed over two planes if they differ; minus infinity if illegal."""
    value = table[state, plane, action] + _BARRED[np.uint8(legal[state, action])]
    return value if other == plane else value + table[state, other, action]


@inlined
def _any_best(table: np.ndarray, legal: np.ndarray, state: int, bits: np.uint64) -> int:
    other = table.shape[1] - 2  # the second plane of values, or the first again
    best, count = -np.inf, 0
    for action in range(table.shape[2]):
        best = max(best, _offer(table, legal, state, action, 0, other))
    for action in range(table.shape[2]):
        count += _offer(table, legal, state, action, 0, other) >= best
    wanted, passed, chosen = _below(bits, count), 0, 0
    for action in range(table.shape[2] - 1):
        passed += _offer(table, legal, state, action, 0, other) >= best
        chosen += passed <= wanted
    return chosen


@inlined
def choose(table: np.ndarray, legal: np.ndarray, clock: np.ndarray, state: int) -> int:
    """Enter `state` and pick its action: any legal one to explore, else any of the best."""
    bits, row = _bits(clock[KEY], clock[STEP], 0), np.uint64(state)
    action = _any_of(legal, row, bits) if explores(clock) else _any_best(table, legal, row, bits)
    clock[STATE], clock[ACTION] = state, action
    return action


@inlined
def update(
    table: np.ndarray,
    legal: np.ndarray,
    clock: np.ndarray,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    terminated: bool,
) -> tuple[float, float, float, int]:
    """Move one value toward its target. Returns the target, the error, the learning rate, and
    the plane that learned."""
    learner = judge = 0
    if table.shape[1] == 4:
        learner = 2 * int(_below(_bits(clock[KEY], clock[STEP], 1), 2))
        judge = 2 - learner
    future = best = -np.inf
    for candidate in range(table.shape[2]):
        future = best = max(best, _offer(table, legal, next_state, candidate, learner, learner))
    if judge != learner:
        for candidate in range(table.shape[2] - 1, -1, -1):
            if _offer(table, legal, next_state, candidate, learner, learner) == best:
                future = table[next_state, judge, candidate]
    target = reward + (0.0 if terminated else clock[GAMMA] * future)
    error = target - table[state, learner, action]
    visits = table[state, learner + 1, action]
    rate = clock[RATE] if clock[RATE] > 0 else clock[PATIENCE] / (clock[PATIENCE] + visits)
    # Written so, a rate of 1 gives the target exactly.
    table[state, learner, action] = target - (1 - rate) * error
    table[state, learner + 1, action] = visits + 1
    return target, error, rate, learner


@inlined
def patience(clock: np.ndarray) -> float:
    """The visits after which the falling rate has halved. A value must stay loose for as many
    updates as news can take to reach it, which the discount and the length of an episode both
    bound. Any longer only leaves more noise in it, so it shrinks as the planned end nears."""
    visits = 1 + 1 / max(1 - clock[GAMMA], 1e-4)
    if clock[TERMINATIONS]:
        visits = min(visits, 5 * clock[STEP] / clock[TERMINATIONS], 101)
    left = 1 - clock[STEP] / clock[SPAN]
    return max(1, 2 * left * visits) if 0 < left < 0.5 else visits


@inlined
def learn(
    table: np.ndarray,
    legal: np.ndarray,
    clock: np.ndarray,
    reward: float,
    next_state: int,
    terminated: bool,
    truncated: bool,
) -> int:
    """Learn from the outcome of the chosen action. Returns the next action, or -1 if the
    episode is over."""
    state, action = int(clock[STATE]), int(clock[ACTION])
    return _learn(table, legal, clock, state, action, reward, next_state, terminated, truncated)


@inlined
def _learn(
    table: np.ndarray,
    legal: np.ndarray,
    clock: np.ndarray,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    terminated: bool,
    truncated: bool,
) -> int:
    error = update(table, legal, clock, state, action, reward, next_state, terminated)[1]
    clock[STEP] += 1
    clock[AGE] += 1
    clock[RETURN] += reward
    clock[ERROR_SUM] += abs(error)
    clock[LARGEST_REWARD] = max(clock[LARGEST_REWARD], abs(reward))
    if not (terminated or truncated):
        return choose(table, legal, clock, next_state)
    clock[EPISODES] += 1
    clock[TERMINATIONS] += terminated
    clock[RETURN_SUM] += clock[RETURN]
    clock[PATIENCE] = patience(clock)
    clock[STATE], clock[AGE], clock[RETURN] = NO_STATE, 0, 0
    return -1


@inlined
def _outcome(offsets: np.ndarray, chances: np.ndarray, pair: int, uniform: float) -> np.uint64:
    found, total = offsets[pair], 0.0
    for outcome in range(offsets[pair], offsets[np.int64(pair) + 1] - 1):
        total += chances[outcome]
        found += total <= uniform
    return np.uint64(found)


@inlined
def _start(starts: np.ndarray, start_sums: np.ndarray, uniform: float) -> int:
    low, high = 0, len(starts) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if start_sums[middle] <= uniform else (low, middle)
    return starts[low]


@compiled
def learn_on_model(
    table: np.ndarray,
    legal: np.ndarray,
    clock: np.ndarray,
    outcomes: tuple,
    starts: np.ndarray,
    start_sums: np.ndarray,
    longest: int,
    count: int,
    unrolled: tuple,
) -> None:
    """Take `count` steps. With no `start_sums`, all the `starts` are equally likely.

    Numba compiles anew for each length of tuple, so an `unrolled` with an entry for each action
    makes their number a constant. It is empty for a Double table or for many actions.
    """
    if len(unrolled):
        assert table.shape[1] == 2
        assert table.shape[2] == len(unrolled)
        assert legal.shape[1] == len(unrolled)
    offsets, next_states, chances, rewards, ends = outcomes
    # The next step waits on these two, so they stay in registers, and unsigned: an index that
    # can't be negative needs no check.
    state = np.uint64(max(clock[STATE], 0))
    action = -1 if clock[STATE] == NO_STATE else int(clock[ACTION])
    for _ in range(count):
        if action < 0:
            bits = _bits(clock[KEY], clock[STEP], 2)
            if len(start_sums):
                state = np.uint64(_start(starts, start_sums, _uniform(bits)))
            else:
                state = np.uint64(starts[_below(bits, len(starts))])
            action = choose(table, legal, clock, state)
        pair = np.uint64(np.int64(state) * table.shape[2] + action)
        i = _outcome(offsets, chances, pair, _uniform(_bits(clock[KEY], clock[STEP], 3)))
        after, cut = np.uint64(next_states[i]), clock[AGE] + 1 >= longest
        action = _learn(table, legal, clock, state, action, rewards[i], after, ends[i], cut)
        state = after


@compiled
def play_on_model(
    allowed: np.ndarray,
    outcomes: tuple,
    starts: np.ndarray,
    start_sums: np.ndarray,
    key: float,
    gamma: float,
    longest: int,
    episodes: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Play episodes, choosing at random among the `allowed` actions. Fills in each episode's
    return, discounted return, first state, length, and whether it was cut off."""
    offsets, next_states, chances, rewards, ends = outcomes
    step = 0
    for episode in range(len(episodes)):
        first = state = _start(starts, start_sums, _uniform(_bits(key, episode, 2)))
        total, discounted, discount, age, ended = 0.0, 0.0, 1.0, 0, False
        while not ended and age < longest:
            chosen = _any_of(allowed, state, _bits(key, step, 0))
            counts[chosen] += 1
            pair = state * allowed.shape[1] + chosen
            i = _outcome(offsets, chances, pair, _uniform(_bits(key, step, 3)))
            total += rewards[i]
            discounted += discount * rewards[i]
            discount *= gamma
            state, ended, age, step = next_states[i], ends[i], age + 1, step + 1
        episodes[episode, 0], episodes[episode, 1] = total, discounted
        episodes[episode, 2], episodes[episode, 3] = first, age
        episodes[episode, 4] = not ended


@compiled
def reachable(outcomes: tuple, starts: np.ndarray, states: int) -> np.ndarray:
    """Whether an episode can ever act in each state."""
    offsets, next_states, _, _, ends = outcomes
    actions = (len(offsets) - 1) // states
    found, stack, size = np.zeros(states, np.bool_), np.empty(states, np.int64), 0
    for state in starts:
        found[state], stack[size], size = True, state, size + 1
    while size:
        size -= 1
        state = stack[size]
        for i in range(offsets[state * actions], offsets[(state + 1) * actions]):
            if not ends[i] and not found[next_states[i]]:
                found[next_states[i]], stack[size], size = True, next_states[i], size + 1
    return found
