"""Predicting each of the first steps' outcomes from its observation and action alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qlearn.agent.training.first_steps import Facts
from qlearn.tasks.observations import Leaf

MOST_FEATURES = 32


class Residuals(NamedTuple):
    """A row for each step. Each outcome had a variance of one before it was predicted."""

    observations: np.ndarray  # free of their units
    actions: np.ndarray  # one-hot in each dimension
    last_changes: np.ndarray  # of each number over the step before, less what the present shows
    reward: np.ndarray  # what is left of it, as a column
    changes: np.ndarray  # what is left of each number's change over the step
    nearest: np.ndarray  # the squared distance to the nearest observation that it was predicted by
    is_exact: bool  # whether observations recur, so that no model was needed


def residuals(leaves: Sequence[Leaf], facts: Facts) -> Residuals:
    count, test = len(facts.rewards), held_out(len(facts.rewards))
    numbers, categories = _features(leaves, facts)
    features = np.hstack([numbers[:count], categories[:count]])
    observations = compressed(features)
    actions = np.hstack([_one_hot(column) for column in facts.actions.T])
    # An outlier, such as a windfall or a ball that is served again, would decide every fit.
    changes = numbers[count:] - numbers[:count]
    changes = changes.clip(*np.sort(changes, axis=0)[[count // 50, -count // 50]])
    is_varied = np.ptp(changes, axis=0) > 1e-2 * abs(changes).max(axis=0)  # unlike a clock's
    changes = standardised(changes[:, is_varied])
    low, high = np.quantile(facts.rewards, [0.05, 0.95])
    reach = (high - low) or np.inf
    rewards = facts.rewards.clip(low - reach, high + reach)
    outcomes = np.hstack([standardised(rewards[:, None]), changes])

    present = np.hstack([observations, actions])
    _, groups, sizes = np.unique(present.round(6), axis=0, return_inverse=True, return_counts=True)
    nearest = np.zeros(count)
    if is_exact := bool(np.mean(sizes[groups] > 1) > 0.8):
        means = np.stack([np.bincount(groups, column) / sizes for column in outcomes.T], axis=1)
        left = outcomes - means[groups]
    else:
        curves = np.maximum(1 - abs(3 * numbers[:count, :MOST_FEATURES, None] - range(-7, 8)), 0)
        designs = [crossed(actions, observations), curves.reshape(count, -1), features]
        on_test, on_train = (_fit(present, designs, outcomes, rows) for rows in (~test, test))
        left = np.where(test[:, None], on_test, on_train)
        distances = _distances(observations[test], observations[~test])
        nearest[test], nearest[~test] = distances.min(axis=1), distances.min(axis=0)
    has_past = facts.ages[:, None] > 0
    last = np.roll(changes, 1, axis=0) * has_past
    last = (last - linear(features, last, facts.ages >= 0)) * has_past
    return Residuals(observations, actions, last, left[:, :1], left[:, 1:], nearest, is_exact)


def held_out(count: int) -> np.ndarray:
    """Alternate runs of steps, since a step's neighbours would give its answer away."""
    return np.arange(count) // 32 % 2 == 1


def linear(x: np.ndarray, y: np.ndarray, train: np.ndarray) -> np.ndarray:
    """Ridge regression's prediction for every row."""
    x, mean = x - x[train].mean(axis=0), y[train].mean(axis=0)
    gram = x[train].T @ x[train] + np.eye(x.shape[1])
    return mean + x @ np.linalg.solve(gram, x[train].T @ (y[train] - mean))


def crossed(actions: np.ndarray, x: np.ndarray) -> np.ndarray:
    """A copy of the features for each action, where there are few enough."""
    is_small = actions.shape[1] * x.shape[1] <= MOST_FEATURES**2 / 2
    return (actions[:, :, None] * x[:, None]).reshape(len(x), -1) if is_small else x


def compressed(x: np.ndarray) -> np.ndarray:
    """Many features as their first principal components."""
    x = x - x.mean(axis=0)
    return x @ np.linalg.eigh(x.T @ x)[1][:, -MOST_FEATURES:]


def standardised(x: np.ndarray) -> np.ndarray:
    x = x / (abs(x).max(axis=0) + 1e-300)
    return (x - x.mean(axis=0)).round(9) / (x.std(axis=0) + 1e-9)


def _fit(
    present: np.ndarray, designs: list[np.ndarray], y: np.ndarray, train: np.ndarray
) -> np.ndarray:
    """What is left of `y` by the best of the linear models, and then by the best of a few Gaussian
    kernels."""

    def least(options: list[np.ndarray]) -> np.ndarray:
        best = np.square(options)[:, ~train].sum(axis=1).argmin(axis=0)
        return np.array(options)[best, :, np.arange(y.shape[1])].T

    options = [least([y - linear(np.hstack([present, x]), y, train) for x in designs])]
    distances = _distances(present, present[train])
    for sharpness in (1, 10, 60):
        kernel = np.exp(-np.minimum(sharpness * distances / (distances.mean() + 1e-9), 20))
        gram = kernel[train] + 0.03 * np.eye(train.sum(), dtype="f4")
        options.append(options[0] - kernel @ np.linalg.solve(gram, options[0][train].astype("f4")))
    return least(options)


def _distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    a, b = a.astype("f4"), b.astype("f4")
    return np.maximum((a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1) - 2 * a @ b.T, 0)


def _features(leaves: Sequence[Leaf], facts: Facts) -> tuple[np.ndarray, np.ndarray]:
    """The numbers and the categories of each observation, and then of each next one."""
    rows = 2 * len(facts.rewards)
    numbers, categories = [np.zeros((rows, 0))], [np.zeros((rows, 0))]
    for leaf, *both in zip(leaves, facts.observations, facts.next_observations, strict=True):
        flat = np.concatenate(both).reshape(rows, -1).astype(float)
        varied = flat[:, np.ptp(flat, axis=0) > 0]
        if is_plane(leaf):  # a single cell shows no motion, but the centre of what changes does
            sides = [side for side in leaf.shape if side > 1]
            mass, places = abs(flat - np.median(flat, axis=0)), np.indices(sides).reshape(2, -1)
            numbers.append(mass @ places.T / (mass.sum(axis=1, keepdims=True) + 1e-300))
            categories.append(standardised(varied) / 3)
        elif leaf.starts is None or leaf.counts.sum() > MOST_FEATURES**2 / 2:
            numbers.append(varied)
        else:
            categories += [2 * _one_hot(column) for column in varied.T]
    return standardised(np.hstack(numbers)), np.hstack(categories)


def is_plane(leaf: Leaf) -> bool:
    sides = [side for side in leaf.shape if side > 1]
    return len(sides) == 2 and min(sides) >= 5


def _one_hot(values: np.ndarray) -> np.ndarray:
    return 1.0 * (values[:, None] == np.unique(values))
