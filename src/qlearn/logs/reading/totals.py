"""Rows that sum decisions up, and must not be learned as decisions: totals, or a model's."""

import re

import numpy as np

from qlearn.errors import QlearnError
from qlearn.logs.reading.tables import Table
from qlearn.tasks import model_file

_LABEL = re.compile(r"(?i)(.*\W)?(sub|gesamt)?(totals?|sum|summe|gesamt|average|mean|avg)\W*")


def refuse_totals(table: Table, reward: np.ndarray) -> None:
    """Such a row's reward sums up the others, and one of its cells sets it apart. `reward` is in
    the table's order."""
    _refuse_model(table)
    if np.count_nonzero(reward) < 4:
        return
    above, places = reward.cumsum() - reward, np.arange(len(reward))
    above[0] = reward[1:].sum()  # a total may also come first
    is_sum = np.isclose(reward, above, rtol=1e-3) & (reward != 0) & (places != 1)
    is_mean = np.isclose(reward, above / np.maximum(places, 1), rtol=1e-2) & (places == places[-1])
    for name in table.fetchers if (is_sum | is_mean).any() else ():
        if (cells := table[name]).words is None:
            continue
        counts = np.bincount(cells.values, minlength=len(cells.words))
        labelled = np.array([bool(_LABEL.fullmatch(word[-60:])) for word in cells.words])
        labelled = labelled[cells.values]
        # Only the first counts: a category named "total" may equal a running sum by luck.
        found = labelled & (labelled.cumsum() == 1) & (is_sum | is_mean)
        is_alone = counts[cells.values[-1]] == 1 == (counts == 1).sum()
        found[-1] |= is_sum[-1] and is_alone and abs(reward[-1]) > abs(reward[:-1]).max()
        if found.any():
            cells.refuse(found, "whose reward is a total of other rows. Delete such rows.")


def _refuse_model(table: Table) -> None:
    """As a log, each of its outcomes would count once, whatever its probability."""
    names = list(table.fetchers)
    if not (places := model_file.places(names)):
        return
    state, action, cells = (table[names[places[x]]] for x in ("from", "action", "probability"))
    if cells.kind == "number" and ((shares := cells.numbers()) < 1).any():
        pairs = np.unique(
            [state.categories()[0], action.categories()[0]], axis=1, return_inverse=True
        )[1]
        if np.allclose(np.bincount(pairs.ravel(), shares), 1, atol=0.011):
            raise QlearnError(
                f"{table.name} is a model (an MDP), since {cells.name!r} sums to 1 for each state "
                "and action. Give it as the task, as CSV or a data frame, and name no columns."
            )
