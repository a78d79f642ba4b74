"""Whether a grid shows where the agent is: one marked cell, which the actions move."""

from typing import NamedTuple

import numpy as np

from qlearn.deep.network.images import Grid
from qlearn.deep.network.inputs import Inputs
from qlearn.deep.settings import NetworkSettings
from qlearn.recipe.rows import Draft

MOST_VALUES = 32  # in a channel of marks
SURE = 5.0  # the variance of the moves between actions, over that within them


class Mark(NamedTuple):
    channel: int
    value: int


def add_centre(draft: Draft[NetworkSettings], inputs: Inputs) -> None:
    task = draft.task
    # A compiled task's seeds advance together, and so must have one shape of network.
    if not draft.lacks("centre_on") or task.game or task.compiled:
        return
    grid = next((part for part in inputs.parts if isinstance(part, Grid)), None)
    if not (grid and (facts := draft.ask())):
        return
    before, after = facts.observations[grid.leaf], facts.next_observations[grid.leaf]
    if (np.count_nonzero(before.reshape(len(before), -1), axis=1) <= 1).all():
        draft.choose("The grid has one marked cell, so it is a state's number.", read_as="numbers")
    elif mark := find_mark(
        np.asarray(grid.upright(before)), np.asarray(grid.upright(after)), facts.actions
    ):
        draft.choose("The actions move this mark, so it is the agent.", centre_on=tuple(mark))


def find_mark(before: np.ndarray, after: np.ndarray, actions: np.ndarray) -> Mark | None:
    """The grids are (steps, rows, columns, channels), before and after each action."""
    control: dict[Mark, float] = {}
    for channel in range(before.shape[-1]):
        values = np.unique(before[..., channel]).astype(float)
        for value in values[values % 1 == 0] if len(values) <= MOST_VALUES else ():
            marked = [grids[..., channel] == value for grids in (before, after)]
            alone = np.all([cells.sum(axis=(1, 2)) == 1 for cells in marked], axis=0)
            if alone.mean() > 0.8:
                start, end = (np.argwhere(cells[alone])[:, 1:] for cells in marked)
                ratios = [_f_ratio(np.sign(end - start), each[alone]) for each in actions.T]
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
