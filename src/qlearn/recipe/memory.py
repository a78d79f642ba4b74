"""Whether a task needs memory: whether, in a little random play, the past predicts what the
present observation can't. Where the evidence is weak, the task counts as Markov."""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from qlearn.agent.settings import Settings
from qlearn.agent.training.first_steps import Facts
from qlearn.deep.settings import DRQNSettings, NetworkSettings
from qlearn.recipe.rows import Draft
from qlearn.tasks.compiled import CompiledTask
from qlearn.tasks.observations import Leaf
from qlearn.tasks.task import Task

MOST_NUMBERS = 255  # in an observation; so few steps can't tell more apart
MOST_FEATURES = 32
FEWEST_STEPS = 400
LONGEST_LAG = 64
FRAMES = 4
PATCH = 5  # cells a side
SURE = 4.0  # standard errors
_REWARDS = "Rewards depend on earlier steps too."


class Evidence(NamedTuple):
    reason: str
    lag: int  # how many steps back the past mattered
    frames: int = 1  # so many of the latest observations hold what was found to matter
    recurrent: bool = True  # false where those frames are memory enough


class Experience(NamedTuple):
    """A row for each step, in order."""

    observations: np.ndarray  # numbers standardised, and discrete values one-hot
    changes: np.ndarray  # over the step, of the numbers that vary smoothly
    planes: list[np.ndarray]  # (steps, 2, rows, columns): each small picture, before and after
    actions: np.ndarray  # numbered
    choices: np.ndarray  # the same, one-hot in each dimension
    rewards: np.ndarray
    ages: np.ndarray  # earlier steps in the episode

    @property
    def held_out(self) -> np.ndarray:
        """Alternate runs of steps, since a step's neighbours would give its answer away."""
        return np.arange(len(self.ages)) // 25 % 2 == 1

    def earlier(self, rows: np.ndarray, lag: int | np.ndarray) -> np.ndarray:
        """For each step, the row from `lag` steps before it; zeros before its episode began."""
        return rows[np.arange(len(rows)) - np.minimum(lag, self.ages)] * (self.ages >= lag)[:, None]


def add_frames(draft: Draft[NetworkSettings]) -> None:
    recurrent = isinstance(draft.settings, DRQNSettings)
    if (draft.lacks("frames") or draft.lacks("sequence_length")) and (found := needed(draft)):
        if found.frames > 1 or not recurrent:
            draft.choose(found.reason, frames=found.frames)
        else:
            draft.choose(found.reason, sequence_length=min(128, max(32, 2 * found.lag)))


def needed(draft: Draft[Settings]) -> Evidence | None:
    task = draft.task
    if draft.settings.textbook or is_known_markov(task):
        return None
    if sum(leaf.size for leaf in task.leaves if not leaf.text) > MOST_NUMBERS:
        return None
    if not (facts := draft.ask()) or len(facts.rewards) < FEWEST_STEPS:
        return None
    played = _experience(task, facts)
    if found := _moving_picture(played):
        return found
    found = _hidden_motion(played) or _reward_from_the_past(played)
    # Beside what may be a picture, `frames` would stack that alone.
    if found and any(sum(side >= PATCH for side in leaf.shape) > 1 for leaf in task.leaves):
        return found._replace(frames=1, recurrent=True)
    return found


def is_known_markov(task: Task) -> bool:
    """A known model, a board game, a JAX port and a state that is shown whole hide nothing."""
    if task.compiled:
        return not task.functional or type(task.compiled).observe is CompiledTask.observe
    return bool(task.game or task.model)


def _experience(task: Task, facts: Facts) -> Experience:
    count = len(facts.rewards)
    columns, changes, planes = [], [], []
    for i, leaf in enumerate(task.leaves):
        before = facts.observations[i].reshape(count, -1).astype(float)
        after = facts.next_observations[i].reshape(count, -1).astype(float)
        columns.append(_features(leaf, before))
        sides = [side for side in leaf.shape if side > 1]
        if leaf.starts is None and len(sides) == 2 and min(sides) >= PATCH:
            planes.append(np.stack([before, after], axis=1).reshape(count, 2, *sides))
        is_smooth = [len(np.unique(column)) > 100 for column in before.T]
        changes.append(_standardised((after - before)[:, is_smooth]))
    indices = facts.actions
    numbered = np.unique(indices, axis=0, return_inverse=True)[1].ravel()
    choices = np.hstack([_one_hot(column) for column in indices.T])
    rewards_column = _standardised(facts.rewards[:, None])
    return Experience(
        np.hstack(columns),
        np.hstack(changes),
        planes,
        numbered,
        choices,
        rewards_column,
        facts.ages,
    )


def _moving_picture(played: Experience) -> Evidence | None:
    """Whether the previous frame settles most of what a cell's surroundings leave open about its
    next value. All cells are pooled, since a whole picture seldom comes twice."""
    rng, steps = np.random.default_rng(0), np.flatnonzero(played.ages[:600] > 0)
    for plane in played.planes:
        # Random numbers stand for the shades, so that a weighted sum tells patches apart.
        shades, cells = np.unique(plane[:600], return_inverse=True)
        if len(shades) > MOST_FEATURES or not len(steps):
            continue
        coded = rng.integers(1, 2**20, len(shades))[cells]
        edges = [(0, 0), *[(PATCH // 2, PATCH // 2)] * 2]
        windows = sliding_window_view(np.pad(coded[:, 0], edges), (PATCH, PATCH), axis=(1, 2))
        patches = np.einsum("...ij,ij->...", windows, rng.integers(2**20, size=(PATCH, PATCH)))
        present = patches[steps] + played.actions[steps, None, None]
        following = coded[steps, 1]
        alone = _surprises(present, following)
        with_past = _surprises(present + 7919 * patches[steps - 1], following)
        # Only cases met twice count, or the finer grouping would always seem the better.
        known = ~np.isnan(with_past)
        unsettled = alone[known].sum()
        if unsettled > 0.3 * len(steps) and with_past[known].sum() < 0.4 * unsettled:
            return Evidence("One picture doesn't show how things are moving.", 1, FRAMES, False)
    return None


def _surprises(cases: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """For each case, the share of the others like it that turned out otherwise; NaN if none."""

    def others(keys: np.ndarray) -> np.ndarray:
        _, groups, sizes = np.unique(keys.ravel(), return_inverse=True, return_counts=True)
        return sizes[groups] - 1

    alike = others(cases)
    return 1 - others(31 * cases + outcomes) / np.where(alike > 0, alike, np.nan)


def _hidden_motion(played: Experience) -> Evidence | None:
    """Positions without their velocities: the last change predicts the next far better than the
    present does. That can be so for an odd number of a Markov task, but not for half of them."""
    if not played.changes.size:
        return None
    rows, test = played.ages > 0, played.held_out
    train, test = rows & ~test, rows & test
    if min(train.sum(), test.sum()) < FEWEST_STEPS // 4:
        return None
    present = np.hstack([played.observations, played.choices])
    # A jump, as when a ball is served again, would otherwise decide every fit.
    changes = _standardised(played.changes.clip(*np.percentile(played.changes, [5, 95], axis=0)))
    past = np.hstack([present, played.earlier(np.hstack([changes, played.choices]), 1)])
    # Medians, since a bounce breaks any motion now and then.
    with_past = np.median(abs(changes - _linear(past, changes, train))[test], axis=0)
    alone = np.median(abs(_residuals(present, changes, train))[test], axis=0)
    if np.mean((alone > 0.1) & (alone > 2.5 * with_past)) >= 0.5:
        return Evidence("One observation doesn't show how things are moving.", 1, FRAMES, False)
    return _noisy_readings(played, present)


def _noisy_readings(played: Experience, present: np.ndarray) -> Evidence | None:
    """A sensor's noise shows as a change that the next step takes back. Where a Markov task's
    motion is only hard to model, a change goes on instead."""
    both = np.hstack([played.changes, played.earlier(played.changes, 1)])
    # An angle that wraps around jumps, and often jumps back.
    jumps = abs(both) > 5 * np.percentile(abs(both), 75, axis=0)
    rows = (played.ages > 0) & ~jumps.any(axis=1)
    if rows.sum() < FEWEST_STEPS // 2:
        return None
    crossed = np.hstack([present, _crossed(played, _compressed(played.observations))])
    change, last_change = np.hsplit((both - _linear(crossed, both, rows))[rows], 2)
    is_noisy = (_z_scores(change, last_change) < -SURE) & (change.var(axis=0) > 1e-6)
    if np.mean(is_noisy) <= 0.5:
        return None
    return Evidence("Earlier observations help to predict the next one.", 1, FRAMES)


def _reward_from_the_past(played: Experience) -> Evidence | None:
    """Whether anything earlier predicts the part of the reward that the present leaves open."""
    train, test, rewards = ~played.held_out, played.held_out, played.rewards
    present = np.hstack([played.observations, played.choices])
    _, groups, sizes = np.unique(present, axis=0, return_inverse=True, return_counts=True)
    is_exact = np.mean(sizes[groups] > 1) > 0.8
    if is_exact:
        # Steps with one observation and action can be compared exactly, so any sure gain counts.
        means = np.bincount(groups, rewards[:, 0]) / sizes
        residuals, least_gain = rewards - means[groups, None], 0.03
    else:
        # A model stands in for that, and the past may only be making up for the model's faults.
        on_test, on_train = (_residuals(present, rewards, rows) for rows in (train, test))
        residuals, least_gain = np.where(test[:, None], on_test, on_train), 0.7
    if residuals[test].var() < 0.1:
        return None
    by_action = _crossed(played, residuals)[train].T

    def strength(clue: np.ndarray) -> float:
        clue = clue[train] - clue[train].mean(axis=0)
        return np.square(by_action @ clue).sum() / (np.square(clue).sum() + 1e-9)

    for found, clue in heapq.nlargest(3, _clues(played), key=lambda each: strength(each[1])):
        explained = _linear(_crossed(played, clue), residuals, train)
        gains = (residuals**2 - (residuals - explained) ** 2)[test]
        standard_error = gains.std() / np.sqrt(len(gains))
        if gains.mean() > max(SURE * standard_error, least_gain * residuals[test].var()):
            return found
    if is_exact and _depends_on_counts(played, residuals):
        return Evidence(_REWARDS, min(int(played.ages.max()), LONGEST_LAG))
    return None


def _depends_on_counts(played: Experience, residuals: np.ndarray) -> bool:
    """Whether the reward's surprise follows from something that adds up over the episode: what
    the same action has brought so far, or the time that has passed."""
    actions, ages = played.actions, played.ages
    so_far = [
        residuals[t - age : t][actions[t - age : t] == actions[t]].sum()
        for t, age in enumerate(ages)
    ]
    time, order = _standardised(np.stack([ages, actions], axis=1)).T
    by_luck, by_time = _z_scores(residuals, np.stack([so_far, time * order], axis=1))
    # An action's residuals sum to zero, so they seem to take each other back in any task.
    return bool(max(by_luck, abs(by_time)) > SURE)


def _crossed(played: Experience, x: np.ndarray) -> np.ndarray:
    """A copy of the features for each action, where there are few enough."""
    if played.choices.shape[1] > MOST_FEATURES:
        return x
    return (played.choices[:, :, None] * x[:, None]).reshape(len(x), -1)


def _z_scores(residuals: np.ndarray, clues: np.ndarray) -> np.ndarray:
    """How many standard errors each column's mean product is from zero."""
    products = residuals * clues
    return products.sum(axis=0) / np.sqrt(np.square(products).sum(axis=0) + 1e-9)


def _clues(played: Experience) -> Iterator[tuple[Evidence, np.ndarray]]:
    """What an agent with memory would know at each step, each with what it would be evidence of."""
    observations, choices = _compressed(played.observations), _compressed(played.choices)
    longest = min(int(played.ages.max()), LONGEST_LAG)
    for lag in range(1, longest + 1):
        yield Evidence(_REWARDS, lag, frames=lag + 1), played.earlier(observations, lag)
        yield Evidence(_REWARDS, lag), played.earlier(choices, lag)
    yield (
        Evidence(_REWARDS, longest),
        played.earlier(observations, played.ages),
    )  # the episode's first
    actions = played.actions
    is_repeat = [actions[t] in actions[t - age : t] for t, age in enumerate(played.ages)]
    yield Evidence(_REWARDS, longest), np.array(is_repeat, float)[:, None]


def _residuals(x: np.ndarray, y: np.ndarray, train: np.ndarray) -> np.ndarray:
    """What is left of `y` by a linear model, or by kernel ridge regression where that is better."""
    left = y - _linear(x, y, train)
    squares = np.square(x).sum(axis=1)
    distances = squares[:, None] + squares[train] - 2 * x @ x[train].T
    kernel = np.exp(-distances / (distances.mean() + 1e-9))
    weights = np.linalg.solve(kernel[train] + 1e-3 * np.eye(train.sum()), left[train])
    less = left - kernel @ weights
    return np.where(abs(less[~train]).sum(axis=0) < abs(left[~train]).sum(axis=0), less, left)


def _linear(x: np.ndarray, y: np.ndarray, train: np.ndarray) -> np.ndarray:
    """Ridge regression's prediction for every row."""
    x, mean = x - x[train].mean(axis=0), y[train].mean(axis=0)
    gram = x[train].T @ x[train] + 0.1 * np.eye(x.shape[1])
    return mean + x @ np.linalg.solve(gram, x[train].T @ (y[train] - mean))


def _features(leaf: Leaf, values: np.ndarray) -> np.ndarray:
    if leaf.starts is None:
        return _standardised(values[:, np.ptp(values, axis=0) > 0])
    return np.hstack([_one_hot(column) for column in values.T])


def _one_hot(values: np.ndarray) -> np.ndarray:
    met = np.unique(values)
    return (
        1.0 * (values[:, None] == met)
        if len(met) <= MOST_NUMBERS
        else _standardised(values[:, None])
    )


def _standardised(x: np.ndarray) -> np.ndarray:
    x = x / (abs(x).max(axis=0) + 1e-300)
    return (x - x.mean(axis=0)) / (x.std(axis=0) + 1e-9)


def _compressed(x: np.ndarray) -> np.ndarray:
    """Many features as their first principal components."""
    if x.shape[1] <= MOST_FEATURES:
        return x
    x = x - x.mean(axis=0)
    return x @ np.linalg.eigh(x.T @ x)[1][:, -MOST_FEATURES:]
