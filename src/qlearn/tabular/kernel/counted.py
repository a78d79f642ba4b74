"""Value iteration on a counted model, with caution about what was seen little."""

import numpy as np

from qlearn.agent.compiling import inlined, lean
from qlearn.tabular.kernel.records import DELAY_COST, record

# A pair that was tried, whose outcomes run from `first` to the next pair's.
TRIED = record(first="i8", visits="f8", variance="f8", value="f8")
# A state that was left, whose pairs run from `first` to the next state's. `floor` is the value of
# its best action that planning leaves alone.
VISITED = record(first="i8", state="i8", floor="f8")
_SETTLED = 1e-10
_PRIOR_VISITS = 10.0  # that the model's noise counts for, beside a state's own
_BY_LUCK = 1.5  # times the variance between actions that noise explains on average
_FARTHEST = 3.0  # standard deviations below the best, beyond which an action is simply bad
_LARGEST_SHRINK = 2.0  # standard errors


@lean
def improve(
    states: np.ndarray,
    pairs: np.ndarray,
    outcomes: tuple[np.ndarray, np.ndarray, np.ndarray],
    values: np.ndarray,
    delay_cost: float,
    caution: float,
    adapts: bool,
    noise: float,
    sweeps: int,
) -> bool:
    """Gauss-Seidel sweeps, up and down in turn. Returns whether the values settled.

    `outcomes` has each one's next state, and its probability times its reward and its discount.
    `noise` is the standard deviation of a good action's target. `states` and `pairs` each end with
    an entry that only marks the end.
    """
    next_states, rewards, discounts = outcomes
    count = len(states) - 1
    for sweep in range(sweeps):
        settled = True
        for place in range(count):
            index = place if sweep % 2 else count - 1 - place
            state, own = (
                states[index].state,
                pairs[states[index].first : states[index + 1].first + 1],
            )
            for k in range(len(own) - 1):
                reward = future = 0.0
                for i in range(own[k].first, own[k + 1].first):
                    reward += rewards[i]
                    future += discounts[i] * values[next_states[i]]
                own[k].value = reward + future - delay_cost * max(future, 0.0)
            if noise and caution:
                _shrink(own[:-1], caution, adapts, noise)
            best = max(_best(own[:-1]), states[index].floor)
            settled &= abs(best - values[state]) <= _SETTLED * abs(best)
            values[state] = best
        if settled:
            return True
    return False


@lean
def settle(
    pairs: np.ndarray,
    firsts: np.ndarray,
    next_states: np.ndarray,
    probabilities: np.ndarray,
    rewards: np.ndarray,
    actions: int,
    values: np.ndarray,
    limits: np.ndarray,
    found: np.ndarray,
) -> bool:
    """Undiscounted sweeps that only raise `values`. Each pair's value, up to its limit, goes into
    `found`. Returns whether they settled."""
    for sweep in range(max(50, min(5000, 10**7 // len(rewards)))):
        settled = True
        for place in range(len(pairs)):
            k, value = place if sweep % 2 else len(pairs) - 1 - place, 0.0
            for i in range(firsts[k], firsts[k + 1]):
                future = values[next_states[i]]
                value += probabilities[i] * (rewards[i] + future - DELAY_COST * future)
            state, found[k] = pairs[k] // actions, min(value, limits[k])
            settled &= found[k] <= values[state] * (1 + _SETTLED)
            values[state] = max(values[state], found[k])
        if settled:
            return True
    return False


@inlined
def _best(pairs: np.ndarray) -> float:
    best = -np.inf
    for k in range(len(pairs)):
        best = max(best, pairs[k].value)
    return best


@inlined
def _shrink(pairs: np.ndarray, caution: float, adapts: bool, noise: float) -> None:
    """The largest of many noisy values is mostly luck, so each one above its state's mean is drawn
    toward that. A huge penalty on one action must not drag the mean, and so the others, down."""
    lowest, total, visits = _best(pairs) - _FARTHEST * noise, 0.0, 0.0
    for k in range(len(pairs)):
        total += pairs[k].visits * max(pairs[k].value, lowest)
        visits += pairs[k].visits
    if adapts:
        caution = min(caution, _needed_caution(pairs, lowest, total / visits, visits, noise))
    for k in range(len(pairs)):
        pair, lead = pairs[k], pairs[k].value - total / visits
        if lead > 0:
            most = _LARGEST_SHRINK * noise / np.sqrt(pair.visits)
            pair.value -= min(lead * caution / (caution + pair.visits), most)


@inlined
def _needed_caution(
    pairs: np.ndarray, lowest: float, mean: float, visits: float, noise: float
) -> float:
    """A target's variance over that of the actions' true values, as an analysis of variance finds
    them. Actions that clearly differ need hardly any caution."""
    between = within = counted = squares = 0.0
    for k in range(len(pairs)):
        pair = pairs[k]
        between += pair.visits * (max(pair.value, lowest) - mean) ** 2
        squares += pair.visits**2
        if pair.value >= lowest:
            within, counted = within + (pair.visits - 1) * pair.variance, counted + pair.visits - 1
    variance = (within + _PRIOR_VISITS * noise**2) / (counted + _PRIOR_VISITS)
    excess = between - _BY_LUCK * (len(pairs) - 1) * variance
    return variance * (visits - squares / visits) / excess if excess > 0 else np.inf
