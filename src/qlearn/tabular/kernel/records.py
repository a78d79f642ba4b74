"""The records that compiled code and Python share."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


def record(**fields: str) -> np.dtype:
    """The fields of an entry are its attributes, in compiled code and in Python."""
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


Record = np.record

Q_LEARNING, SARSA, EXPECTED_SARSA = range(3)
EPSILON_GREEDY, SOFTMAX, UCB, COUNTS = range(4)
NO_STATE = NO_ACTION = -1
MOST_VISITS = 2**32 - 1
# With gamma 1, walking into a wall is worth as much as walking on to the prize, and a greedy policy
# may do it for ever. So a gain loses this share for each step that it lies ahead.
DELAY_COST = 1e-12

# `cells[row, table, action]`. Double Q-learning has two tables, and the others one.
CELL = record(
    value="f8",
    visits="u4",
    familiarity="f4",  # how far it is from here to a pair that was little tried
)

_HYPERPARAMETERS = {
    "rule": "i8",
    "exploration": "i8",
    "gamma": "f8",
    "delay_cost": "f8",  # DELAY_COST, or 0 where the discount does its job
    "step_size": "f8",  # 0 if it falls
    "epsilon_start": "f8",
    "epsilon_end": "f8",
    "softness": "f8",  # softmax's temperature or UCB's weight; NaN for a typical reward's size
    "trace_decay": "f8",
    "planning_steps": "i8",
    "prioritized": "?",
    "schedule_length": "f8",
}
PROGRESS = {
    "step": "i8",
    "terminations": "i8",
    "truncations": "i8",
    "time_limit": "i8",  # the length of the longest truncated episode
    "rewarded": "i8",  # steps, whose rewards' logarithms are in the next sum
    "log_reward_sum": "f8",
    "step_size_decay": "f8",  # H, where the falling step size is H / (H * slowness + visits)
    "slowness": "f8",
    "averages": "?",  # whether H stays at 1, so that a value is the mean of its targets
    "largest_reward": "f8",
    "td_error_sum": "f8",  # since the last evaluation
    "last_change": "i8",  # the latest step that moved a value or tried a new pair
}
_LAST_UPDATE = {"last_table": "i8", "last_next_action": "i8"} | dict.fromkeys(
    ("last_value", "last_next_value", "last_target", "last_step_size"), "f8"
)
RUN = record(**_HYPERPARAMETERS, **PROGRESS, **_LAST_UPDATE, recent="i8")

# An environment's open episode.
ENVIRONMENT = record(
    key="i8",  # of its random numbers
    state="i8",
    action="i8",
    length="i8",
    total="f8",
    traces="i8",  # how many it has
    directed="?",  # whether it is heading for what was little tried
)

TRANSITION = record(pair="i8", next_state="i8", reward="f8", discount="f8")


class Step(NamedTuple):
    """What a `target` rule is given. Values are minus infinity where an action is illegal."""

    reward: float
    discount: float  # gamma; 0 after a termination, and negative where the turn passes
    action: int
    values: np.ndarray
    next_values: np.ndarray  # all 0 after a termination
    next_action: int  # the one that the learner will take
    epsilon: float


class State(NamedTuple):
    """What an `exploration` rule is given."""

    values: np.ndarray  # minus infinity where illegal
    legal: np.ndarray
    visits: np.ndarray
    epsilon: float
    progress: float  # through the schedules, from 0 to 1
    random: float  # uniform from 0 to 1, and decided by the seed


Target = Callable[[Step], float]
Exploration = Callable[[State], int]


class Arrays(NamedTuple):
    """What every learner has."""

    cells: np.ndarray
    legal: np.ndarray  # for each state and action, as last seen
    run: np.ndarray  # of one RUN
    # Room to work in, with a number for each action.
    values: np.ndarray
    next_values: np.ndarray
    weights: np.ndarray
    # Numba compiles anew for each length of tuple. So an entry for each action here makes their
    # number a constant, and promises one table and epsilon-greedy actions. Else it is empty.
    unrolled: tuple[int, ...] = ()


class Update(NamedTuple):
    table: int  # the one that learned
    value: float  # before the update
    next_action: int  # whose value the target took
    next_value: float
    target: float
    step_size: float
