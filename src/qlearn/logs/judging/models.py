"""Boosted trees that predict each fold of a log from the others, on one thread."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

from qlearn.logs.judging.folds import COUNT, Sample
from qlearn.logs.reading.columns import Column
from qlearn.logs.reading.statistics import binned, explained, residuals, thinned

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

MOST_LEVELS = 24  # of a column or of the action, that get an input of their own
_MOST_CLASSES = 8  # each costs a tree in every round
_FEWEST_ROWS, _MOST_ROWS = 60, 60_000  # that one model learns from


def _ranks(codes: np.ndarray, most: int, count: int = 0) -> np.ndarray:
    """Each code's rank by how often it occurs. Those from `most` on share a rank."""
    return np.argsort(np.argsort(-np.bincount(codes, minlength=count), kind="stable")).clip(0, most)


def as_numbers(sample: Sample, columns: Mapping[Column, np.ndarray]) -> np.ndarray:
    """Inputs for trees. A category becomes an indicator for each common level. Many levels, or
    numbers that act as mere codes, also get the mean reward and choices of the other folds."""
    found, here, fold = [np.zeros(len(sample.fold))] * (not columns), sample.here, sample.fold
    usual = _ranks(sample.action, 3)[sample.action]
    targets = [x - x.mean() for x in (sample.reward, usual == 0, usual == 1, usual == 2)]
    for column, cells in columns.items():
        levels, codes = np.unique(cells, return_inverse=True)
        needs_means = MOST_LEVELS < len(levels) < len(here) / 3
        if column.kind == "category":
            ranks = _ranks(codes, MOST_LEVELS)[codes]
            found += [ranks == rank for rank in range(min(len(levels), MOST_LEVELS))]
        else:
            found.append(cells)
            rough = (residuals(x, binned(cells[here], MOST_LEVELS)) for x in targets[1:])
            needs_means = needs_means and any(explained(x, codes[here]) > 0.03 for x in rough)
        for target in targets * needs_means:
            cell, size = (codes * COUNT + fold)[here], len(levels) * COUNT
            sums, counts = (np.bincount(cell, x, size).reshape(-1, COUNT) for x in (target, None))
            sums, counts = (x.sum(axis=1, keepdims=True) - x for x in (sums, counts))
            found.append((sums / (counts + 5))[codes, fold])
    return np.stack(found, axis=1, dtype=np.float32)


def means(sample: Sample, inputs: np.ndarray, target: np.ndarray) -> np.ndarray:
    """A target's mean at each observation, with a column for each action."""
    ranks, inputs = _ranks(sample.action, MOST_LEVELS, len(sample.data.actions)), _coarse(inputs)
    choices = np.eye(ranks.max() + 1, dtype=np.float32)
    found = np.zeros((len(inputs), len(choices)))
    scaled = ((target - target.mean()) / (target.std() or 1)).astype(np.float32)
    x = np.column_stack([inputs[sample.here], choices[ranks[sample.action]]])
    for inside, model in _fitted(sample, x, scaled, classes=False):
        for i, choice in enumerate(choices):
            asked = np.c_[inputs[inside], np.tile(choice, (len(inside), 1))]
            found[inside, i] = model.predict(asked)
    return (target.mean() + target.std() * found)[:, ranks]


def propensities(sample: Sample, inputs: np.ndarray) -> np.ndarray:
    """Each action's probability at each observation, calibrated by isotonic regression. If the
    inputs tell nothing, these are the actions' plain shares."""
    from sklearn.isotonic import IsotonicRegression

    here, count, inputs = sample.here, len(sample.data.actions), _coarse(inputs)
    ranks = _ranks(sample.action, _MOST_CLASSES - 1, count)
    shares = np.bincount(sample.action, minlength=count) / len(here)
    taken, plain = ranks[sample.action], np.bincount(ranks, shares)
    found = np.tile(plain, (len(inputs), 1))
    for inside, model in _fitted(sample, inputs[here], taken, classes=True):
        found[np.ix_(inside, model.classes_)] = model.predict_proba(inputs[inside])
    if np.log(found[here, taken] / plain[taken] + 1e-3).mean() <= 1e-3:
        return np.tile(shares.astype(np.float32), (len(inputs), 1))
    for i, column in enumerate(found.T):
        isotonic = IsotonicRegression(out_of_bounds="clip").fit(column[here], taken == i)
        column[:] = isotonic.predict(column)
    return (found[:, ranks] * shares / plain[ranks].clip(min=1e-12)).astype(np.float32)


def _coarse(inputs: np.ndarray) -> np.ndarray:
    """Quantiles, found once here and not for each fold's trees. A missing value comes last."""
    return np.stack([binned(x, 250) for x in inputs.T], axis=1, dtype=np.float32)


def _fitted(
    sample: Sample, x: np.ndarray, y: np.ndarray, classes: bool
) -> Iterator[tuple[np.ndarray, "BaseEstimator"]]:
    """Each fold's observations, with a model of the other folds that stops where it no longer
    improves on this one."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
    from threadpoolctl import threadpool_limits

    trees = HistGradientBoostingClassifier if classes else HistGradientBoostingRegressor
    with threadpool_limits(1):  # so that results don't depend on cores, and idle threads don't spin
        for fold in range(COUNT):
            inside = sample.fold[sample.here] == fold
            train = np.flatnonzero(~inside)[thinned((~inside).sum(), _MOST_ROWS)]
            test = np.flatnonzero(inside & (np.isin(y, y[train]) if classes else True))
            test = test[thinned(len(test), _MOST_ROWS // 3)]
            if len(train) < _FEWEST_ROWS or not len(test) or np.ptp(y[train]) == 0:
                continue
            model = trees(learning_rate=0.25, max_iter=150, l2_regularization=1.0, random_state=0)
            model.set_params(early_stopping=True, n_iter_no_change=4, tol=1e-4)
            model.set_params(max_leaf_nodes=int(np.clip(len(train) ** 0.5 / 8, 4, 24)))
            model.set_params(min_samples_leaf=int(np.clip(len(train) / 50, 10, 40)))
            model.fit(x[train], y[train], X_val=x[test], y_val=y[test])
            yield np.flatnonzero(sample.fold == fold), model
