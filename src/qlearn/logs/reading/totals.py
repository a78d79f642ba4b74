"""A spreadsheet's row of totals, which would be learned as a decision with a huge reward."""

import re

import numpy as np

from qlearn.logs.reading.tables import Table

_LABEL = re.compile(r"(?i)(.*\W)?(sub|gesamt)?(totals?|sum|summe|gesamt|average|mean|avg)\W*")


def refuse_totals(table: Table, reward: np.ndarray) -> None:
    """Such a row's reward sums up the others, and one of its cells sets it apart. `reward` is in
    the table's order."""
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
