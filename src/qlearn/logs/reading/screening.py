"""Columns that should not be inputs: identifiers, times, and those that give the future away."""

import re

import numpy as np

from qlearn.logs.reading.cells import Cells, folded

_IDENTIFIER = re.compile(r"(?:^|[\W_])(?:id|uuid|guid|key|index|no|number)$|^unnamed: \d+$")
_CAMEL_IDENTIFIER = re.compile(r"[a-z]I[dD]$")
_ROLES = {
    "episode": "episode",
    "episode_id": "episode",
    "step": "time",
    "time": "time",
    "timestamp": "time",
    "terminated": "terminated",
    "terminal": "terminated",
    "terminals": "terminated",
    "done": "terminated",
    "truncated": "truncated",
    "timeouts": "truncated",
    "propensity": "propensity",
    "propensity_score": "propensity",
}
_SAMPLE = 100_000


def reason_to_omit(cells: Cells, episodes: np.ndarray, others: set[str]) -> str | None:
    """Why a column is no input unless it is named. `episodes` numbers each row's episode, and
    `others` has the folded names of all the columns."""
    name = folded(cells.name)
    if name in _ROLES:
        return f"it looks like a column for --{_ROLES[name]}"
    if name.startswith("next_") and name.removeprefix("next_") in others:
        return "it looks like a column for --next-observation"
    if cells.kind == "date":
        return "it holds dates or times"
    if cells.kind == "number" and np.isnan(cells.numbers()).all():
        return "it is empty"
    values, episodes = cells.values[:_SAMPLE], episodes[:_SAMPLE]
    named = bool(_IDENTIFIER.search(name) or _CAMEL_IDENTIFIER.search(cells.name))
    if cells.kind == "number":
        values = cells.numbers()[:_SAMPLE]
        counts_rows = len(values) >= 20 and (np.diff(values) == 1).all()
        if counts_rows or not named or (values % 1 > 0).any():
            return "it numbers the rows" if counts_rows else None
    distinct, first, codes = np.unique(values, return_index=True, return_inverse=True)
    one_episode_each = (episodes[first][codes] == episodes).mean() > 0.9
    sparse = len(distinct) >= 20 and len(distinct) > (0.2 if named else 0.5) * len(values)
    if sparse or (one_episode_each and len(distinct) >= (3 if named else 20)):
        return "it looks like an identifier or free text"
    return None


def gives_away(values: np.ndarray, rewards: np.ndarray, actions: np.ndarray) -> bool:
    """Whether a column tells the same row's reward, or whether there is one, almost exactly,
    where the action alone doesn't."""
    some = slice(None, None, max(1, len(values) // _SAMPLE))
    values, rewards, actions = values[some], rewards[some], actions[some]
    distinct, groups = np.unique(values, return_inverse=True)
    if len(distinct) >= 20 and _is_linear(values, rewards, actions):
        return True
    if len(distinct) > max(2, len(values) / 5):
        quantiles = np.linspace(0, 1, min(200, max(2, len(values) // 5)) + 1)
        edges = np.unique(np.nanquantile(values, quantiles))
        groups = edges.searchsorted(values) + edges.searchsorted(values, side="right")
    levels, ranks, counts = np.unique(rewards, return_inverse=True, return_counts=True)
    unusual = (rewards != levels[counts.argmax()]).astype(float)
    targets = [rewards, ranks.astype(float)] + [unusual] * bool(unusual.mean() < 0.9)
    return len(values) >= 20 and any(
        _explained(target, groups) > 0.95 > _explained(target, actions) for target in targets
    )


def spells(values: np.ndarray, actions: np.ndarray) -> bool:
    """Whether a column has one value for each action, as its code or its price would."""
    some = slice(None, None, max(1, len(values) // _SAMPLE))
    distinct, codes = np.unique(values[some], return_inverse=True)
    pairs = len(np.unique(actions[some].astype(np.int64) * len(distinct) + codes))
    return 1 < len(distinct) == pairs == len(np.unique(actions[some])) <= len(codes) / 10


def _is_linear(values: np.ndarray, rewards: np.ndarray, actions: np.ndarray) -> bool:
    """Whether the reward is a multiple of the column, less a cost for each action."""
    counts = np.maximum(np.bincount(actions), 1)
    x, y = (
        each - (np.bincount(actions, each) / counts)[actions]
        for each in (np.nan_to_num(values), rewards)
    )
    varies = y.var() > 1e-9 * rewards.var() and len(counts) < len(y) / 10
    return bool(varies and (x @ y) ** 2 > 0.99 * (x @ x) * (y @ y))


def _explained(values: np.ndarray, groups: np.ndarray) -> float:
    """The share of the variance that the groups explain, adjusted for their number."""
    counts = np.bincount(groups)
    means = np.bincount(groups, values) / np.maximum(counts, 1)
    freedom = len(values) - np.count_nonzero(counts)
    if freedom < 10 or values.var() == 0:
        return 0.0
    return float(1 - np.square(values - means[groups]).sum() / freedom / values.var())
