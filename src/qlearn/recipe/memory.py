"""Whether a task needs memory: whether, in the run's first steps, the past predicts what the
present leaves open. Where the evidence is weak, the task counts as Markov."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from qlearn.agent.settings import Settings
from qlearn.agent.training.first_steps import Facts
from qlearn.deep.settings import NetworkSettings
from qlearn.recipe import prediction
from qlearn.recipe.prediction import Residuals, crossed, linear
from qlearn.recipe.rows import Draft
from qlearn.tasks.compiled import CompiledTask
from qlearn.tasks.task import Task

MOST_NUMBERS = 255  # in an observation; so few steps can't tell more apart
FEWEST_STEPS = 400
LONGEST_LAG = 64
FRAMES = 4
SURE = 4.0  # standard errors
MODEL_FAULTS = 0.1  # of an outcome's variance, which the past may explain for a poor model
_REWARDS = "Rewards depend on earlier steps too."


class Need(NamedTuple):
    reason: str
    lag: int  # how many steps back the past mattered
    frames: int = 1  # so many of the latest observations hold what was found to matter
    recurrent: bool = True  # false where those frames are memory enough


def add_frames(draft: Draft[NetworkSettings]) -> None:
    if (draft.lacks("frames") or draft.lacks("sequence_length")) and (need := needed(draft)):
        length = 32 if need.frames > 1 else min(128, max(32, 2 * need.lag))
        draft.choose(need.reason, frames=need.frames, sequence_length=length)


def needed(draft: Draft[Settings]) -> Need | None:
    task = draft.task
    is_large = sum(leaf.size for leaf in task.leaves if not leaf.text) > MOST_NUMBERS
    is_large |= any(leaf.sequence for leaf in task.leaves)  # whose rows have no fixed places
    if draft.settings.textbook or is_large or _is_known_markov(task):
        return None
    facts = draft.ask()
    if facts is None or len(facts.rewards) < FEWEST_STEPS:
        return None
    return find(task, facts)


def find(task: Task, facts: Facts) -> Need | None:
    left = prediction.residuals(task.leaves, facts)
    need = _from_rewards(left, facts) or _from_changes(left, facts.ages)
    # Beside what may be a picture, `frames` would stack that alone. It never stacks a list.
    has_picture = len(task.leaves) > 1 and any(len(leaf.shape) > 1 for leaf in task.leaves)
    if need and (has_picture or task.lists.declared):
        return need._replace(frames=1, recurrent=True)
    return need


def _is_known_markov(task: Task) -> bool:
    """A known model, a board game, a JAX port and a state that is shown whole hide nothing."""
    if task.compiled:
        return not task.functional or type(task.compiled).observe is CompiledTask.observe
    return bool(task.game or task.model)


def _from_changes(left: Residuals, ages: np.ndarray) -> Need | None:
    """At least half the numbers must show it, since a model fails on an odd one in any task."""
    changes, seen = left.changes, left.observations
    if not changes.size:
        return None
    # Where a smooth motion is only hard to model, the step before stands in for the model. So the
    # past is taken from as far away as the model's own nearest example.
    lags = range(1, LONGEST_LAG // 4)
    moved = np.array([np.square(seen - _earlier(seen, k, ages)).sum(axis=1) for k in lags])
    lag = 1 + np.logical_and.accumulate(moved < left.nearest - 1e-4).sum(axis=0)
    past = np.stack([_earlier(changes, lag + k, ages) for k in range(FRAMES - 1)], axis=-1)
    gains = [_gain(past[:, i], changes[:, [i]]) for i in range(changes.shape[1])]
    if np.median([gain for gain, _ in gains]) > MODEL_FAULTS:
        return Need("One observation doesn't show how things are moving.", 1, FRAMES, False)
    # A sensor's noise is taken back by the next step, which a model's faults never are.
    is_noisy = _z_scores(changes, left.last_changes) < -SURE
    if np.mean(is_noisy & (changes.var(axis=0) > 3 * MODEL_FAULTS)) > 0.5:
        return Need("Earlier observations help to tell a reading from its noise.", 1, FRAMES)
    return None


def _from_rewards(left: Residuals, facts: Facts) -> Need | None:
    """The likeliest clue is picked on half the steps, and tested on the other half."""
    reward, actions, ages = left.reward, left.actions, facts.ages
    train, longest = ~prediction.held_out(len(ages)), min(int(ages.max()), LONGEST_LAG)
    by_action = crossed(actions, reward)[train].T

    def strength(clue: np.ndarray) -> float:
        clue = clue[train] - clue[train].mean(axis=0)
        return np.square(by_action @ clue).sum() / (np.square(clue).sum() + 1e-9)

    need, clue = max(_clues(left, ages, longest), key=lambda each: strength(each[1]))
    gain, errors = _gain(crossed(actions, clue), reward)
    if errors > SURE - 1 and gain > MODEL_FAULTS * (1 if left.is_exact else 3):
        return need
    # Some things add up over an episode: an action's luck so far, its uses, and the time.
    # Luck that every action shares, such as the episode's weather, is no reason to choose one.
    shared = _sum_so_far(reward, ages) / np.maximum(ages, 1)[:, None]
    luck, uses = (_sum_so_far(actions * each, ages) * actions for each in (reward, 1))
    luck, reward = luck - uses * shared, reward - linear(shared, reward, ages >= 0)
    time, order = prediction.standardised(np.stack([ages, facts.actions[:, 0]], axis=1)).T
    sums = np.stack([luck.sum(axis=1), uses.any(axis=1), time * order], axis=1)
    by_luck, *others = _z_scores(reward, sums - sums.mean(axis=0))
    # An action's residuals sum to zero, so its luck seems to be taken back in any task.
    is_sure = max(by_luck, *map(abs, others)) > SURE and reward.var() > MODEL_FAULTS
    return Need(_REWARDS, longest) if left.is_exact and is_sure else None


def _clues(left: Residuals, ages: np.ndarray, longest: int) -> Iterator[tuple[Need, np.ndarray]]:
    """What an agent with memory would know at each step, each with what it would call for."""
    actions = prediction.compressed(left.actions)
    for lag in range(1, longest + 1):
        yield Need(_REWARDS, lag, frames=lag + 1), _earlier(left.observations, lag, ages)
        yield Need(_REWARDS, lag), _earlier(actions, lag, ages)
    yield Need(_REWARDS, longest), _earlier(left.observations, ages, ages)  # the episode's first


def _gain(clue: np.ndarray, residual: np.ndarray) -> tuple[float, float]:
    """By how much a clue lowers the held-out squared error, also in standard errors."""
    test = prediction.held_out(len(clue))
    gains = (residual**2 - (residual - linear(clue, residual, ~test)) ** 2)[test]
    return gains.mean(), gains.mean() * np.sqrt(len(gains)) / (gains.std() + 1e-9)


def _z_scores(residuals: np.ndarray, clues: np.ndarray) -> np.ndarray:
    """How many standard errors each column's mean product is from zero."""
    products = residuals * clues
    return products.sum(axis=0) / np.sqrt(np.square(products).sum(axis=0) + 1e-9)


def _earlier(rows: np.ndarray, lag: int | np.ndarray, ages: np.ndarray) -> np.ndarray:
    """For each step, the row from `lag` steps before it; zeros before its episode began."""
    return rows[np.arange(len(rows)) - np.minimum(lag, ages)] * (ages >= lag)[:, None]


def _sum_so_far(rows: np.ndarray, ages: np.ndarray) -> np.ndarray:
    before = rows.cumsum(axis=0) - rows
    return before - before[np.arange(len(rows)) - ages]
