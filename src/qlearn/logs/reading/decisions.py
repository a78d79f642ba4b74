"""A log of past decisions, read and put in the order of its episodes."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from qlearn.errors import QlearnError
from qlearn.logs.reading import columns as reading
from qlearn.logs.reading import episodes as ordering
from qlearn.logs.reading import files, screening, tables, totals
from qlearn.logs.reading.cells import folded
from qlearn.logs.reading.columns import Column
from qlearn.logs.reading.roles import Names, Roles
from qlearn.logs.reading.tables import Table


class Decisions:
    """Arrays with an entry for each row. `values` has the rows' observations, and after those any
    next observations that are no row's."""

    def __init__(self, source: object, given: Mapping[str, Names]) -> None:
        if hasattr(source, "iterate_episodes"):
            source, usual = tables.from_minari(source)
            given = usual | {role: names for role, names in given.items() if names is not None}
        named = Roles.of(given)
        with files.opened(source, named.columns, exact=named.action + named.episode) as table:
            self.name = table.name
            self.notes: list[str] = table.notes
            self.warnings: list[str] = []
            self.roles = named.found_in(table)
            if not table.rows:
                raise QlearnError(f"{table.name} has no rows. Give one for each decision.")
            self._read(table, self.roles)

    def _read(self, table: Table, roles: Roles) -> None:
        self.actions, action = reading.actions_of(table[roles.action[0]])
        cells = table[roles.reward[0]]
        reward = cells.complete(
            cells.flags() if cells.kind == "flag" else cells.numbers(), "a reward"
        )
        totals.refuse_totals(table, reward)
        order, group = ordering.sort(table, roles)
        self.action, self.reward = action[order], reward[order]
        self.legal = self._mask(table, roles.mask, action)[order] if roles.mask else None
        self.propensity = (
            _propensity(table, roles.propensity[0])[order] if roles.propensity else None
        )
        self.columns, self.values = self._observations(table, order, group)
        after = self._next_observations(table, order) if roles.next_observation else None
        self.episodes = ordering.link(table, roles, order, group, self.values, after, self.reward)
        if after is not None:  # those that no row holds go after the rows
            self.values = np.concatenate([self.values, after[self.episodes.next >= len(self)]])
        self._point_out_leaks()

    def _point_out_leaks(self) -> None:
        first = np.flatnonzero(self.episodes.step == 0)
        for column, cells in zip(self.columns, self.values[: len(self)].T, strict=True):
            if screening.gives_away(cells, self.reward, self.action):
                secret = "the same row's reward"
            elif screening.spells(cells, self.action):
                secret = "the same row's action"
            elif screening.gives_away(cells[first], self.returns, self.action[first]):
                secret = "its episode's return"
            else:
                continue
            self.warnings.append(
                f"Column {column.name!r} gives away {secret}. If it was not known when the action "
                "was chosen, leave it out by naming the others with --observation."
            )

    def __len__(self) -> int:
        return len(self.action)

    def __repr__(self) -> str:
        return (
            f"<Dataset {self.name}: {len(self):,} rows in {self.episodes.count:,} episodes, "
            f"{len(self.actions):,} actions, {len(self.columns):,} observation columns>"
        )

    @cached_property
    def returns(self) -> np.ndarray:
        """The sum of each episode's rewards."""
        return np.bincount(self.episodes.number, self.reward)

    @cached_property
    def fingerprint(self) -> str:
        """Equal for two logs with the same decisions."""
        arrays = [self.values, self.action, self.reward, self.episodes.next, self.episodes.number]
        arrays += [self.episodes.terminated, self.legal, self.propensity]  # type: ignore[list-item]
        sums = [zlib.crc32(np.ascontiguousarray(a).data) for a in arrays if a is not None]
        sums.append(zlib.crc32(repr((self.columns, self.actions)).encode()))
        return "".join(f"{each:08x}" for each in sums)

    def _observations(
        self, table: Table, order: np.ndarray, group: np.ndarray
    ) -> tuple[list[Column], np.ndarray]:
        roles = self.roles
        names = roles.observation or [name for name in table.fetchers if name not in roles.columns]
        arrays = {name: array for array, each in table.arrays.items() for name in each}
        others = set(map(folded, table.fetchers))
        episode = np.empty_like(group)
        episode[order] = group if roles.episode else np.arange(len(group))
        columns: list[Column] = []
        values = np.empty((table.rows, len(names)), np.float32)
        for name in names:
            cells = table[name]
            if not roles.observation and (
                reason := screening.reason_to_omit(cells, episode, others)
            ):
                self.notes.append(f"Column {name!r} is not an input, since {reason}.")
                continue
            column, found = reading.describe(cells, arrays.get(name))
            values[:, len(columns)] = found = found[order]
            columns.append(column)
        return columns, values[:, : len(columns)]

    def _next_observations(self, table: Table, order: np.ndarray) -> np.ndarray:
        names = self.roles.next_observation
        if len(names) != len(self.columns):
            raise QlearnError(
                f"next_observation names {len(names)} columns, and the observation has "
                f"{len(self.columns)}: {', '.join(column.name for column in self.columns):.300}. "
                "Name one for each, in that order."
            )
        after = np.empty_like(self.values)
        for i, name in enumerate(_paired(self.columns, names)):
            after[:, i] = self.columns[i].read(table[name])[order]
        return after

    def _mask(self, table: Table, names: Sequence[str], action: np.ndarray) -> np.ndarray:
        if len(names) > len(self.actions) and set(self.actions) <= set(range(len(names))):
            names = [names[int(label)] for label in self.actions]  # some were never taken
            self.roles = replace(self.roles, mask=tuple(names))
        if len(names) != len(self.actions):
            raise QlearnError(
                f"mask names {len(names)} columns, and the log has {len(self.actions)} actions: "
                f"{self.actions!r:.200}. Name one for each, in that order."
            )
        legal = np.empty((table.rows, len(names)), bool)
        for i, cells in enumerate(table[name] for name in names):
            legal[:, i] = cells.complete(cells.flags(), "its mask")
            if (barred := (action == i) & ~legal[:, i]).any():
                cells.refuse(
                    barred, f"where {self.actions[i]!r} was taken. Check the mask's order."
                )
        return legal


def _propensity(table: Table, name: str) -> np.ndarray:
    cells = table[name]
    found = cells.complete(cells.numbers(), "a propensity")
    if (outside := (found <= 0) | (found > 1 + 1e-6)).any():
        cells.refuse(outside, "and the probability of a logged action is above 0 and at most 1.")
    return found


def _paired(columns: Sequence[Column], names: Sequence[str]) -> Sequence[str]:
    """The next observation's columns in the observation's order, where their names show it."""
    stems = {folded(name).replace("next", "").strip("_ ."): name for name in names}
    by_name = [stems.get(folded(column.name), "") for column in columns]
    return by_name if all(by_name) else names
