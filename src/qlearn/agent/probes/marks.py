"""Whether a grid shows where the agent is: one marked cell, which the actions move."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qlearn.tasks.transition import Action

MOST_VALUES = 32  # in a channel of marks
SURE = 5.0  # the variance of the moves between actions, over that within them


class Mark(NamedTuple):
    channel: int
    value: int


def find_mark(before: np.ndarray, after: np.ndarray, actions: Sequence[Action]) -> Mark | None:
    """The grids are (steps, rows, columns, channels), before and after each random action."""
    dimensions = np.reshape(actions, (len(actions), -1)).T
    control: dict[Mark, float] = {}
    for channel in range(before.shape[-1]):
        values = np.unique(before[..., channel]).astype(float)
        for value in values[values % 1 == 0] if len(values) <= MOST_VALUES else ():
            marked = [grids[..., channel] == value for grids in (before, after)]
            alone = np.all([cells.sum(axis=(1, 2)) == 1 for cells in marked], axis=0)
            if alone.mean() > 0.8:
                start, end = (np.argwhere(cells[alone])[:, 1:] for cells in marked)
                ratios = [_f_ratio(np.sign(end - start), each[alone]) for each in dimensions]
                control[Mark(channel, int(value))] = max(ratios)
    best = max(control, key=control.__getitem__, default=None)
    return best if best and control[best] > SURE else None


def _f_ratio(moves: np.ndarray, groups: np.ndarray) -> float:
    """As in a one-way analysis of variance. It is about 1 where the groups make no difference."""
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if not 1 < len(sizes) < len(groups) / 2:
        return 0
    means = np.stack([np.bincount(groups, column) / sizes for column in moves.T], axis=1)[groups]
    between = np.square(means - moves.mean(axis=0)).sum() / (len(sizes) - 1)
    within = np.square(moves - means).sum() / (len(groups) - len(sizes))
    return between / (within + 1e-9)
