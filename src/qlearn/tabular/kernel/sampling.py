"""Episodes sampled from a known model, to learn from or to score a policy."""

from typing import NamedTuple

import numpy as np

from qlearn.agent.compiling import compiled, inlined, lean
from qlearn.tabular.kernel import dyna, rng
from qlearn.tabular.kernel.records import (
    NO_ACTION,
    NO_STATE,
    Arrays,
    Exploration,
    Target,
    record,
)
from qlearn.tabular.kernel.update import begin, learn

Outcomes = tuple[np.ndarray, ...]  # as `Model.outcomes` lists them
PLAYED = record(total="f8", discounted="f8", start="i8", length="i8", terminated="?")
# The episodes of one call of `learn_on_model`.
REPORT = record(count="i8", limit="i8", stride="i8", total="f8", rows="i8")


class Episodes(NamedTuple):
    """Where episodes begin, and when they are truncated."""

    starts: np.ndarray
    start_sums: np.ndarray  # their probabilities' running sums; empty if all are equally likely
    longest: int


@inlined
def _outcome(offsets: np.ndarray, probabilities: np.ndarray, pair: int, share: float) -> np.uint64:
    found, total = offsets[np.uint64(pair)], 0.0
    for outcome in range(found, offsets[np.uint64(pair + 1)] - 1):
        total += probabilities[np.uint64(outcome)]
        found += total <= share
    return np.uint64(found)


@inlined
def _start(episodes: Episodes, drawn: np.uint64) -> int:
    starts, sums, share = episodes.starts, episodes.start_sums, rng.uniform(drawn)
    if not len(sums):
        return starts[np.uint64(rng.below(drawn, len(starts)))]
    low, high = 0, len(starts) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if sums[middle] <= share else (low, middle)
    return starts[low]


@lean
def learn_on_model(
    arrays: Arrays,
    traces: np.ndarray | None,
    model: dyna.Model | None,
    own_target: Target | None,
    own_exploration: Exploration | None,
    envs: np.ndarray,
    outcomes: Outcomes,
    outcome_counts: np.ndarray,
    episodes: Episodes,
    reports: np.ndarray,
    rows: np.ndarray,
    steps: int,
) -> None:
    """Take `steps` steps, or fewer if the episodes reach their limit or fill `rows`. Each outcome
    that occurs is counted, unless `outcome_counts` is empty."""
    if len(arrays.unrolled):  # which makes the rows' lengths constants
        assert arrays.cells.shape[1] == 1
        assert arrays.cells.shape[2] == len(arrays.unrolled)
        assert arrays.legal.shape[1] == len(arrays.unrolled)
    offsets, next_states, probabilities, rewards, ends = outcomes
    run, env, report = arrays.run[0], envs[0], reports[0]
    parts = arrays, None, traces, model, own_target, own_exploration
    next_row = (report.count // report.stride + 1) * report.stride
    # The next step waits on these two, so they stay in registers.
    state, action = env.state, NO_ACTION if env.state == NO_STATE else env.action
    for _ in range(steps):
        if action == NO_ACTION:
            state = _start(episodes, rng.bits(env.key, run.step, rng.START))
            action = begin(arrays, None, own_exploration, env, state)
        share = rng.uniform(rng.bits(env.key, run.step, rng.OUTCOME))
        i = _outcome(offsets, probabilities, state * arrays.cells.shape[2] + action, share)
        if len(outcome_counts):
            outcome_counts[i] += 1
        next_state, truncated = int(np.int64(next_states[i])), env.length + 1 >= episodes.longest
        discount = 0.0 if ends[i] else 1.0
        action, _ = learn(
            *parts, env, 0, state, action, rewards[i], discount, truncated, next_state
        )
        state = next_state
        if action == NO_ACTION:
            report.count += 1
            report.total += env.total
            if report.count == next_row:
                row = rows[report.rows]
                row["episode"], row["steps"], row["return"] = report.count, run.step, env.total
                row["length"], row["terminated"] = env.length, ends[i]
                report.rows, next_row = report.rows + 1, next_row + report.stride
            if report.count >= report.limit or report.rows == len(rows):
                return


@lean
def play_on_model(
    allowed: np.ndarray,
    outcomes: Outcomes,
    episodes: Episodes,
    key: int,
    gamma: float,
    played: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Fill in `played`, choosing at random among the `allowed` actions, and count each pair."""
    offsets, next_states, probabilities, rewards, ends = outcomes
    step = 0
    for number in range(len(played)):
        episode, discount = played[number], 1.0
        episode.start = state = _start(episodes, rng.bits(key, number, rng.START))
        while not episode.terminated and episode.length < episodes.longest:
            action = rng.any_of(allowed[state], allowed.shape[1], rng.bits(key, step, rng.ACTION))
            counts[state, action] += 1
            share = rng.uniform(rng.bits(key, step, rng.OUTCOME))
            i = _outcome(offsets, probabilities, state * allowed.shape[1] + action, share)
            episode.total += rewards[i]
            episode.discounted += discount * rewards[i]
            episode.length, episode.terminated = episode.length + 1, ends[i]
            state, discount, step = next_states[i], discount * gamma, step + 1


@compiled
def reachable(outcomes: Outcomes, starts: np.ndarray, states: int) -> np.ndarray:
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
