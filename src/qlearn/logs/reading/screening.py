"""Columns that should not be inputs: identifiers, times, and those that give the future away."""

import re
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qlearn.logs.reading import statistics
from qlearn.logs.reading.cells import Cells, folded
from qlearn.logs.reading.columns import Column
from qlearn.logs.reading.statistics import binned, distinct, explained, numbered, residuals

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
_MOST_PAIRED = 60  # columns, in a log whose every pair of columns is compared
IDENTIFIER, TIME = "it looks like an identifier or free text", "it holds dates or times"


class Leak(NamedTuple):
    secret: str  # what the column gives away
    exact: bool
    is_role: bool = False  # so that there is no doubt of it


class Rows(NamedTuple):
    """Some of a log's rows."""

    action: np.ndarray
    reward: np.ndarray
    returns: np.ndarray  # of the row's episode
    first: np.ndarray  # whether it begins its episode
    previous_action: np.ndarray


def is_named_as_identifier(name: str) -> bool:
    return bool(_IDENTIFIER.search(folded(name)) or _CAMEL_IDENTIFIER.search(name))


def reason_to_omit(cells: Cells, episodes: np.ndarray, others: set[str]) -> str | None:
    """Why a column is no input unless it is named. `episodes` numbers each row's episode, and
    `others` has the folded names of all the columns."""
    name = folded(cells.name)
    if cells.kind == "date":
        return TIME
    if name in _ROLES:
        return f"it looks like a column for --{_ROLES[name]}"
    if name.startswith("next") and name.removeprefix("next").strip("_ .") in others:
        return "it looks like a column for --next-observation"
    if cells.kind == "number" and np.isnan(cells.numbers()).all():
        return "it is empty"
    values, episodes = cells.values[:_SAMPLE], episodes[:_SAMPLE]
    named = is_named_as_identifier(cells.name)
    if cells.kind == "number":
        values = cells.numbers()[:_SAMPLE]
        if len(values) >= 20 and (np.diff(values) == 1).all():
            return "it numbers the rows"
        if not named or (values % 1 > 0).any():
            return None
    levels, first, codes = np.unique(values, return_index=True, return_inverse=True)
    one_episode_each = (episodes[first][codes] == episodes).mean() > 0.9
    sparse = len(levels) >= 20 and len(levels) > (0.2 if named else 0.5) * len(values)
    if sparse or (one_episode_each and len(levels) >= (3 if named else 20)):
        return IDENTIFIER
    return None


def leak(values: np.ndarray, before: np.ndarray, rows: Rows) -> Leak | None:
    """What a column tells that was not known yet. `before` has its value in the row before."""
    later = ~rows.first
    if _is_propensity(values, rows.action):
        return Leak("the logged action, as its probability would (see --propensity)", True, True)
    if statistics.moves(rows.previous_action[later], before[later], values[later]):
        return None  # it is the state that the last action left, however much it tells
    pairs = distinct(before[later], values[later])
    if 0 < pairs == distinct(before[later]) < later.sum() / 10 and (values != before)[later].any():
        return None  # it follows from the row before, as a count of steps does
    if _fixes(values, rows.action):
        return Leak("the same row's action", True)
    varies = not later.any() or not np.array_equal(values[later], before[later], equal_nan=True)
    if varies and (share := gives_away(values, rows.reward, rows.action)):
        return Leak("the same row's reward", share > 0.999)
    first = rows.first
    if later.any() and (
        share := gives_away(values[first], rows.returns[first], rows.action[first])
    ):
        return Leak("its episode's return", share > 0.999)
    return None


def gives_away(values: np.ndarray, rewards: np.ndarray, actions: np.ndarray) -> float:
    """How much a column tells of the reward, or of whether there is one, if that is nearly all
    and the action alone doesn't. Otherwise 0."""
    if len(values) < 20:
        return 0.0
    shares = [0.0]
    x, y = residuals(np.nan_to_num(values), actions), residuals(rewards, actions)
    many = distinct(values) >= 20 and distinct(actions) < len(y) / 10
    if many and y.var() > 1e-9 * rewards.var() and x.any():  # a multiple, less each action's cost
        shares.append(share if (share := (x @ y) ** 2 / (x @ x) / (y @ y)) > 0.99 else 0)
    groups = binned(values, min(200, len(values) // 5))
    levels, ranks, counts = np.unique(rewards, return_inverse=True, return_counts=True)
    unusual = (rewards != levels[counts.argmax()]).astype(float)
    for target in [rewards, ranks.astype(float)] + [unusual] * bool(unusual.mean() < 0.9):
        if (share := explained(target, groups)) > 0.95 > explained(target, actions):
            shares.append(share)
    return float(max(shares))


def _fixes(values: np.ndarray, actions: np.ndarray) -> bool:
    """Whether one value goes with some of the actions always and with the others never, as an
    action's code or its price would. A threshold on a measurement doesn't look like that."""
    codes = numbered(values)
    counts = np.bincount(codes)
    common = [code for code in np.argsort(-counts)[:3] if 10 <= counts[code] <= len(codes) - 10]
    return any(explained(1.0 * (codes == code), actions) > 0.99 for code in common)


def _is_propensity(values: np.ndarray, actions: np.ndarray) -> bool:
    """Weighted by the inverse of its probability, each action's rows stand for all the rows."""
    if not ((values > 0) & (values <= 1)).all() or len(values) < 200 or np.ptp(values) == 0:
        return False
    weights = 1 / values.astype(float)
    gaps = abs(np.bincount(actions, weights) - len(values))
    errors = np.sqrt(np.bincount(actions, weights**2))
    return bool((gaps < 4 * errors).all() and np.median(errors) < len(values) / 10)


def next_states(
    columns: Sequence[Column], values: np.ndarray, following: np.ndarray, rows: Rows
) -> dict[int, int]:
    """The columns that hold what another column became after the action, each with that other.
    `following` has the values of the rows that come next."""
    if len(columns) > _MOST_PAIRED or len(values) < 50:
        return {}
    now, then = (_spelled(columns, each[:5000]) for each in (values, following))
    action, previous, found = rows.action[:5000], rows.previous_action[:5000], {}
    levels = [distinct(cells) for cells in now]
    for i, j in np.ndindex(len(columns), len(columns)):
        if i == j or j in found or min(levels[i], levels[j]) < 3:
            continue
        if (now[i] == then[j]).mean() > max(0.7, (now[i] == now[j]).mean() + 0.1):
            # A column that lags behind another matches so too, but an earlier action moved that.
            change = np.nan_to_num(now[i] - now[j])
            causes = (
                explained(change, numbered(binned(now[j], 20), a)) for a in (action, previous)
            )
            if next(causes) > next(causes) + 0.01:
                found[i] = j
        elif j < i and levels[j] < len(action) / 10 and np.isin(now[i], now[j]).mean() > 0.5:
            pairs = distinct(now[j], action)
            if distinct(now[j], action, now[i]) == pairs and distinct(now[j], now[i]) > levels[j]:
                found[i] = j
    return found


def _spelled(columns: Sequence[Column], values: np.ndarray) -> np.ndarray:
    """A row for each column, in which a word has the same number whichever column it is in."""
    found = values.T.astype(float)
    for cells, column in zip(found, columns, strict=True):
        if column.kind == "category":
            words = [zlib.crc32(folded(word).encode()) % 2**23 for word in column.categories]
            cells[:] = np.array(words)[cells.astype(int)]
    return found
