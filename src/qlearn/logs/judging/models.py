"""Boosted trees that predict each fold of a log from the others, on one thread."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qlearn.logs.reading.columns import Column
from qlearn.logs.reading.statistics import thinned

MOST_LEVELS = 24  # of a column or of the action, that get an input of their own
_MOST_CLASSES = 8  # each costs a tree in every round
_FEWEST_ROWS, _MOST_ROWS = 60, 60_000  # that one model learns from


def commonest(codes: np.ndarray, most: int) -> np.ndarray:
    """Each code's rank by how often it occurs. Those from `most` on share a rank."""
    return np.argsort(np.argsort(-np.bincount(codes), kind="stable")).clip(max=most)


def as_numbers(
    values: np.ndarray, columns: Sequence[Column], fold: np.ndarray, targets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Inputs for trees, and the column that each came from. A category becomes an indicator for
    each common level. With many levels it also gets the targets' means in the other folds."""
    pieces = [(0, np.zeros(len(values)))] * (not columns)
    for i, (column, cells) in enumerate(zip(columns, values.T, strict=True)):
        if column.kind != "category":
            pieces.append((i, cells))
            continue
        codes = np.unique(cells, return_inverse=True)[1]
        ranks, size = commonest(codes, MOST_LEVELS)[codes], (codes.max() + 1, fold.max() + 1)
        pieces += [(i, ranks == rank) for rank in range(min(size[0], MOST_LEVELS))]
        for target in (targets - targets.mean(axis=0)).T if size[0] > MOST_LEVELS else ():
            sums, counts = (
                np.bincount(codes * size[1] + fold, x, np.prod(size)).reshape(size)
                for x in (target, None)
            )
            sums, counts = (x.sum(axis=1, keepdims=True) - x for x in (sums, counts))
            pieces.append((i, (sums / (counts + 5))[codes, fold]))
    owners, inputs = zip(*pieces, strict=True)
    return np.stack(inputs, axis=1, dtype=np.float32), np.array(owners)


@dataclass(frozen=True, eq=False)
class Models:
    """`inputs` have a row for each observation, and targets one for each of the rows, `here`."""

    fold: np.ndarray  # of each observation
    here: np.ndarray

    def means(
        self, inputs: np.ndarray, target: np.ndarray, action: np.ndarray | None = None
    ) -> np.ndarray:
        """The target's mean at each observation: one column, or else one for each action."""
        ranks = np.zeros(1, int) if action is None else commonest(action, MOST_LEVELS)
        choices = np.eye(ranks.max() + 1, dtype=np.float32)
        taken = np.zeros(len(target), int) if action is None else ranks[action]
        found = np.zeros((len(inputs), len(choices)))
        scaled = ((target - target.mean()) / (target.std() or 1)).astype(np.float32)
        x = np.column_stack([inputs[self.here], choices[taken]])
        for inside, model in self._fitted(x, scaled, classes=False):
            for i, choice in enumerate(choices):
                asked = np.column_stack([inputs[inside], np.tile(choice, (len(inside), 1))])
                found[inside, i] = model.predict(asked)
        return (target.mean() + target.std() * found)[:, ranks]

    def propensities(self, inputs: np.ndarray, action: np.ndarray) -> np.ndarray:
        """Each action's probability at each observation, calibrated by isotonic regression. If
        the inputs tell nothing, these are the actions' plain shares."""
        from sklearn.isotonic import IsotonicRegression

        ranks, shares = commonest(action, _MOST_CLASSES - 1), np.bincount(action) / len(action)
        taken, plain = ranks[action], np.bincount(ranks, shares)
        found = np.tile(plain, (len(inputs), 1))
        for inside, model in self._fitted(inputs[self.here], taken, classes=True):
            found[np.ix_(inside, model.classes_)] = model.predict_proba(inputs[inside])
        if np.log(found[self.here, taken] / plain[taken] + 1e-3).sum() <= 1e-3 * len(taken):
            return np.tile(shares.astype(np.float32), (len(inputs), 1))
        for i, column in enumerate(found.T):
            isotonic = IsotonicRegression(out_of_bounds="clip").fit(column[self.here], taken == i)
            column[:] = isotonic.predict(column)
        return (found[:, ranks] * shares / plain[ranks].clip(min=1e-12)).astype(np.float32)

    def _fitted(self, x: np.ndarray, y: np.ndarray, classes: bool) -> Any:
        """Each fold's observations, with a model of the other folds that stops where it no longer
        improves on this one."""
        from sklearn import ensemble
        from threadpoolctl import threadpool_limits

        trees = (
            ensemble.HistGradientBoostingClassifier
            if classes
            else ensemble.HistGradientBoostingRegressor
        )
        fold_of_row = self.fold[self.here]
        with threadpool_limits(1):  # so that waiting threads don't spin
            for fold in np.unique(self.fold):
                train = np.flatnonzero(fold_of_row != fold)
                train = train[thinned(len(train), _MOST_ROWS)]
                test = np.flatnonzero(
                    (fold_of_row == fold) & (~np.bool_(classes) | np.isin(y, y[train]))
                )
                test = test[thinned(len(test), _MOST_ROWS // 3)]
                if len(train) < _FEWEST_ROWS or not len(test) or np.ptp(y[train]) == 0:
                    continue
                model = trees(
                    learning_rate=0.25,
                    max_iter=150,
                    max_leaf_nodes=int(np.clip(len(train) ** 0.5 / 8, 4, 24)),
                    min_samples_leaf=int(np.clip(len(train) / 50, 10, 40)),
                    l2_regularization=1.0,
                    early_stopping=True,
                    n_iter_no_change=4,
                    tol=1e-4,
                    random_state=0,
                )
                # The trees can't bin a column that has no value at all.
                filled = np.where(np.isnan(x[train]).all(axis=0), np.float32(0), x[train])
                model.fit(filled, y[train], X_val=x[test], y_val=y[test])
                yield np.flatnonzero(self.fold == fold), model


def partition(
    inputs: np.ndarray, targets: np.ndarray, leaves: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's leaf in one tree that is fitted to predictions, and each input's importance."""
    from sklearn.tree import DecisionTreeRegressor

    some = thinned(len(inputs), 4000)
    tree = DecisionTreeRegressor(
        max_leaf_nodes=max(2, leaves),
        min_samples_leaf=0.01,
        random_state=0,
        min_impurity_decrease=1e-4,
    )
    tree.fit(inputs[some], (targets[some] / (targets.std(axis=0).max() or 1)).round(4))
    return np.unique(tree.apply(inputs), return_inverse=True)[1], tree.feature_importances_
