"""A model written as a table, with a row for each outcome of each action in each state."""

import csv
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from unicodedata import normalize

import numpy as np

from qlearn.errors import QlearnError
from qlearn.tasks.maze.options import read_number
from qlearn.tasks.maze.text import LOG_HINT
from qlearn.tasks.model import Model, ModelEnv
from qlearn.tasks.values import FLAGS

# The names that each column goes by, in lower case and with nothing between their words.
_COLUMNS = {
    "from": "s|(from|source|current|start)?(state)?|statefrom",
    "action": "a|act|action",
    "to": "(to|next|new|end|target|dest(ination)?)(state|s)?|s(tate)?(next|to|p|prime|2|')",
    "probability": "p|pr|(transition)?prob(ability)?",
    "reward": "r|rewards?",
    "terminated": "terminal|terminated|done",
}


def places(header: Iterable[str]) -> dict[str, int] | None:
    """Where each of a model's columns is, if this header is a model's."""
    names = [re.sub(r"[^\w']|_", "", name.lower().replace("\u2019", "'")) for name in header]
    found = {
        column: place
        for place, name in reversed(list(enumerate(names)))
        for column, pattern in _COLUMNS.items()
        if name and re.fullmatch(pattern, name)
    }
    is_model = found.keys() | {"reward", "terminated"} == _COLUMNS.keys()
    return {column: found[column] for column in _COLUMNS if column in found} if is_model else None


def header_of(text: str) -> tuple[int, str, dict[str, int]] | None:
    """The header's line, the separator and the columns' places. A title may come first."""
    for number, line in enumerate(text[:4000].splitlines()):
        for separator in ",;\t| ":
            if found := places(_cells(line, separator)):
                return number, separator, found
    return None


def _cells(line: str, separator: str) -> list[str]:
    with suppress(csv.Error):
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        return [cell.strip() for cell in cells]
    return [line]


class ModelFile(ModelEnv):
    """An action with no row in a state is illegal there, and a state with no row is terminal.

    Args:
        starts: the state or states in which episodes begin. By default, any that has a row.
        max_steps: where episodes are truncated, if anywhere.
    """

    def __init__(self, text: str, *, starts: object = None, max_steps: int | None = None) -> None:
        self.text, (lines, columns) = text, _read(text)
        probabilities, rewards, ends = (
            np.array([_number(name, *each) for each in zip(lines, columns[name], strict=True)])
            for name in ("probability", "reward", "terminated")
        )
        # "Worn" and "worn" are one state, unless the probabilities sum to 1 only if they are two.
        for fold in (True, False):
            states, self.state_names = _numbered(columns["from"] + columns["to"], fold)
            actions, self.action_names = _numbered(columns["action"], fold)
            (before, after), count = states.reshape(2, -1), len(self.action_names)
            if len(self.state_names) * count > 10**8:
                raise QlearnError(
                    "The model has over 100,000,000 pairs of state and action. Merge some."
                )
            pairs = before * count + actions
            if not (wrong := _wrong_sums(pairs, probabilities)).size:
                break
        else:
            row = wrong[0]
            raise QlearnError(
                f"The model's probabilities of action {columns['action'][row]!r:.40} in state "
                f"{columns['from'][row]!r:.40} (line {lines[row]}) sum to "
                f"{probabilities[pairs == pairs[row]].sum():g}. Make them sum to 1.{LOG_HINT}"
            )
        acts = np.isin(np.arange(len(self.state_names)), before)
        first = np.array(self.state_names if starts is None else starts, str).ravel()
        begins = np.isin(self.state_names, first) & acts
        if starts is not None and not 0 < begins.sum() == len(set(first)):
            raise QlearnError(f"starts must name states that have rows, and not {starts!r:.60}.")
        model = Model.from_outcomes(
            count,
            begins.astype(float),
            pairs=pairs,
            next_states=after,
            probabilities=probabilities,
            rewards=rewards,
            ends=(ends > 0) | ~acts[after],
        )
        super().__init__(model, max_steps)


def _wrong_sums(pairs: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """The rows whose sum misses 1 by more than rounding explains. Thirds may be written 0.33, but
    a lone 0.99 lacks an outcome, which may be the one that matters."""
    is_rounded = [np.isclose(probabilities, probabilities.round(n), 0, 1e-12) for n in range(2, 6)]
    errors = np.select(is_rounded, [0.5 / 10**n for n in range(2, 6)], 1e-6)
    slack = np.minimum(np.bincount(pairs, errors), 0.025) - 1e-9
    return np.flatnonzero((abs(np.bincount(pairs, probabilities) - 1) > slack)[pairs])


def _read(text: str) -> tuple[list[int], dict[str, list[str]]]:
    """The numbers of the lines that hold outcomes, and each column's cells."""
    header, lines = header_of(text), text.splitlines()
    assert header is not None, "only a text with a model's header is taken for one"
    first, separator, found = header
    names = _cells(lines[first], separator)
    rows = {n: _cells(line, separator) for n, line in enumerate(lines[first:], first + 1)}
    # Markdown has a fence around a table, and a rule under its header.
    rows = {n: row for n, row in rows.items() if "".join(row).strip("`:-") and row != names}
    if not rows:
        raise QlearnError("The model has no rows. Save it as CSV, with a line for each outcome.")
    if "reward" not in found:
        raise QlearnError(
            "This seems to be a model, and it has no column named reward. Add one, in which a cost "
            f"is a negative number.{LOG_HINT}"
        )
    for line, row in rows.items():
        row += [""] * (len(names) - len(row))
        if any(row[len(names) :]) or not all(row[found[name]] for name in ("from", "action", "to")):
            raise QlearnError(
                f"Line {line} of the model doesn't have one cell for each of {', '.join(found)}. "
                f"Fill it in or delete it, and put quotes around a cell that holds {separator!r}."
            )
        if separator == ";" and re.fullmatch(r"\W?[1-9]\d{0,2}\.\d{3}", row[found["reward"]]):
            raise QlearnError(
                f"The point in line {line}'s reward could be a decimal one or part thousands. "
                "Write a decimal comma, and no thousands mark."
            )
    columns = {name: [row[place] for row in rows.values()] for name, place in found.items()}
    return list(rows), {"terminated": [""] * len(rows)} | columns


def _number(column: str, line: int, cell: str) -> float:
    if column == "terminated" and (cell.lower() or "false") in FLAGS:
        return FLAGS.get(cell.lower(), False)
    number = read_number(cell.replace("\N{MINUS SIGN}", "-"), f"The {column} on line {line}")
    if column != "reward" and not 0 <= number <= 1:
        raise QlearnError(f"The {column} on line {line} must be from 0 to 1, not {cell:.40}.")
    return number


def _numbered(labels: Sequence[str], fold: bool) -> tuple[np.ndarray, tuple[str, ...]]:
    """Small whole numbers stand for themselves. Other labels are numbered as they first come."""
    plain = {label: normalize("NFKC", label).casefold() if fold else label for label in labels}
    plain = {label: re.sub(r"^0*(\d+)(\.0*)?$", r"\1", key) for label, key in plain.items()}
    names = {key: label for label, key in plain.items()}
    if all(re.fullmatch("[0-9]{1,9}", key) for key in names):
        count = max(map(int, names)) + 1
        names = {key: key for key in map(str, range(count))} if count <= 10 * len(names) else names
    numbers = {key: number for number, key in enumerate(names)}
    return np.array([numbers[plain[label]] for label in labels]), tuple(names.values())
