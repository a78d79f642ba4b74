"""A log of past decisions, read and put in the order of its episodes."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from qlearn.errors import QlearnError
from qlearn.logs.reading import audit, files, screening, statistics, tables, totals
from qlearn.logs.reading import columns as reading
from qlearn.logs.reading import episodes as ordering
from qlearn.logs.reading.cells import Cells, folded
from qlearn.logs.reading.columns import Column, Label
from qlearn.logs.reading.roles import Names, Roles
from qlearn.logs.reading.statistics import numbered
from qlearn.logs.reading.tables import Table


class Decisions:
    """Arrays with an entry for each row. `values` has the rows' observations, and after those any
    next observations that are no row's. `context` has what else was known, such as the date, which
    estimates adjust for and no policy reads. Episodes of one `cluster` are not independent."""

    def __init__(
        self, source: object, given: Mapping[str, Names], cost: Mapping[Any, float] | None = None
    ) -> None:
        if hasattr(source, "iterate_episodes"):
            source, usual = tables.from_minari(source)
            given = usual | {role: names for role, names in given.items() if names is not None}
        named = Roles.of(given)
        with files.opened(
            source, named.columns, named.action + named.episode + named.group
        ) as table:
            self.name = table.name
            self.notes: list[str] = table.notes
            self.warnings: list[str] = []
            self.kept: dict[object, Any] = {}  # what others have worked out from it
            self.roles = named.found_in(table)
            if not table.rows:
                raise QlearnError(f"{table.name} has no rows. Give one for each decision.")
            self.cost: dict[Label, float] = {}
            self.reward: np.ndarray
            self._read(table, self.roles)
        self.cost = reading.by_action({} if cost is None else cost, self.actions, "cost")
        if self.cost:
            self.reward = self.reward - self._costs[self.action]
            vars(self).pop("returns", None)

    def _read(self, table: Table, roles: Roles) -> None:
        self.actions, action, self.action_parts = reading.actions_of(
            [table[x] for x in roles.action]
        )
        if not roles.episode:
            reading.require_few(self.actions, table.rows, roles.action)
        cells = table[roles.reward[0]]
        reward = cells.complete(
            cells.flags() if cells.kind == "flag" else cells.numbers(), "a reward"
        )
        totals.refuse_totals(table, reward)
        order, group, time = ordering.sort(table, roles)
        omitted = self._omitted(table, order, group)
        dated = [name for name in roles.time if table[name].kind == "date"]
        dated += [name for name, reason in omitted.items() if reason == screening.TIME]
        # A date that some rows lack may be that of an outcome.
        dates = {
            name: table[name].days(order_only=True) for name in dated if _is_whole(table[name])
        }
        for name, days in list(dates.items())[:1]:
            if (late := audit.without_outcomes(days[order], reward[order])).any():
                self.warnings.append(
                    f"The {late.sum():,} latest rows by {name!r} all have the reward 0, so their "
                    "outcomes seem not to have been known yet. They were left out."
                )
                order, group, time = (
                    order[~late],
                    group[~late],
                    None if time is None else time[~late],
                )
        self.action, self.reward = action[order], reward[order]
        self.legal = self._mask(table, roles.mask, action)[order] if roles.mask else None
        self.propensity = (
            _propensity(table, roles.propensity[0])[order] if roles.propensity else None
        )
        others = [name for name in table.fetchers if name not in {*roles.columns, *omitted}]
        self.columns, self.values = _values(table, roles.observation or others, order)
        after = self._next_observations(table, order) if roles.next_observation else None
        linked = group, time, self.values, after, self.reward
        self.episodes = episodes = ordering.link(table, roles, order, *linked)
        once = audit.counted_once(roles.reward[0], self.reward, episodes, self.values)
        if once is not None:
            self.reward = once
            self.warnings.append(
                f"The reward {roles.reward[0]!r} never changes within an episode, so it was read "
                "as the episode's outcome, and counted once, on the last row."
            )
        if after is not None:  # those that no row holds go after the rows
            self.values = np.concatenate([self.values, after[episodes.next >= len(self)]])

        self.context = {Column(name, "date"): x[order].astype("f4") for name, x in dates.items()}
        staggered = time is not None and np.ptp(time[episodes.step == 0]) > 0
        if staggered and roles.time[0] not in dates:  # such as a week's number
            self.context[Column(roles.time[0], "date")] = time.astype(np.float32)  # type: ignore[union-attr]
        if episodes.count == len(self):  # a count of days that is no input, by its name
            others += [name for name, why in omitted.items() if why.endswith("--time")]
        for name in (x for x in others if x not in [column.name for column in self.columns]):
            try:
                (column,), values = _values(table, [name], order)
                self.context[column] = values[:, 0]
            except QlearnError as error:
                self.notes.append(f"Estimates can't adjust for {name!r}. {error}")
        names = [name for name, reason in omitted.items() if reason == screening.IDENTIFIER]
        self.cluster = self._clusters(table, order, names)
        self.set_aside: dict[Column, np.ndarray] = {}  # left out, but perhaps wrongly
        self._screen()

    def require_few_actions(self) -> None:
        """To learn or judge from it alone. As demonstrations, its actions go to a task's bins."""
        reading.require_few(self.actions, len(self), self.roles.action)

    def _omitted(self, table: Table, order: np.ndarray, group: np.ndarray) -> dict[str, str]:
        """Why each column that has no role, and is no input, is none."""
        episode, names = np.arange(table.rows), set(map(folded, table.fetchers))
        if self.roles.episode:
            episode[order] = group
        found = {}
        for name in (name for name in table.fetchers if name not in self.roles.columns):
            try:
                reason = screening.reason_to_omit(table[name], episode, names)
            except QlearnError:  # which is raised again if the column is read
                continue
            if reason:
                found[name] = reason
                if not self.roles.observation:
                    self.notes.append(f"Column {name!r} is not an input, since {reason}.")
        return found

    def _clusters(self, table: Table, order: np.ndarray, identifiers: list[str]) -> np.ndarray:
        number, roles = self.episodes.number, self.roles
        first = np.flatnonzero(self.episodes.step == 0)
        if roles.group:
            groups = (ordering.identities(table[name], "a group") for name in roles.group)
            return numbered(*(each[order[first]] for each in groups))[number]
        free = [c for c in (*self.columns, *self.context) if c.name not in roles.observation]
        named = [c.name for c in free if screening.is_named_as_identifier(c.name)]
        words = [c.name for c in free if c.kind == "category" and len(self.columns) > 1]
        for name in dict.fromkeys([*identifiers, *named, *words]):
            codes = table[name].values[order]
            if audit.is_group(codes[first], self.action[first], name not in identifiers) and (
                np.array_equal(codes, codes[first][number])
            ):
                self._leave_out(name)
                self.notes.append(
                    f"Rows with the same {name!r} were taken as one group, and not as independent "
                    "evidence. To name another column for that, give --group."
                )
                return numbered(codes[first])[number]
        if self.episodes.count == len(self):
            labels = (table[name].values[order] for name in identifiers)
            known = statistics.hashes(self.values[: len(self)], *self.context.values(), *labels)
            if (copies := audit.repeats(known, self.action, self.reward)) is not None:
                self.notes.append(
                    f"{len(self) - copies.max() - 1:,} rows repeat another in every column, as "
                    "after a join, so they were not taken as independent evidence."
                )
                return copies
        return number

    def _screen(self) -> None:
        """Leave out the columns that were surely filled in after the action, unless they were named
        as the observation or are all of it, and point out those that may have been."""
        some = statistics.thinned(len(self))
        first, returns = self.episodes.step[some] == 0, self.returns[self.episodes.number[some]]
        rows = screening.Rows(
            self.action[some], self.reward[some], returns, first, self.action[some - 1]
        )
        every = dict(zip(self.columns, self.values.T, strict=True)) | self.context
        leaks = {c.name: screening.leak(x[some], x[some - 1], rows) for c, x in every.items()}
        pairs = self.values[some], self.values[(some + 1) % len(self)]
        for i, j in screening.next_states(self.columns, *pairs, rows).items():
            secret = f"what {self.columns[j].name!r} became (see --next-observation)"
            leaks[self.columns[i].name] = screening.Leak(secret, True, True)
        for column in every:
            if (leak := leaks[column.name]) is None:
                continue
            needed = column.name in self.roles.observation or self.columns == [column]
            advice = ". If it was not known when the action was chosen, leave it out with --ignore"
            if leak.exact and column.kind != "date" and not (needed or self.roles.next_observation):
                if not leak.is_role:
                    self.set_aside[column] = self.read([column], np.arange(len(self)))[:, 0]
                self._leave_out(column.name)
                advice = (
                    ", so it was left out. If it was known beforehand, name it in --observation"
                )
            self.warnings.append(f"Column {column.name!r} gives away {leak.secret}{advice}.")

    def _leave_out(self, name: str) -> None:
        kept = [i for i, column in enumerate(self.columns) if column.name != name]
        for place, i in enumerate(kept):  # in place, since a large log has no room for a copy
            self.values[:, place] = self.values[:, i]
        self.columns, self.values = [self.columns[i] for i in kept], self.values[:, : len(kept)]
        self.context = {column: x for column, x in self.context.items() if column.name != name}

    def read(self, columns: Sequence[Column], observations: np.ndarray) -> np.ndarray:
        """Some observations' values in any columns, be they this log's, another's or the past's."""
        values, known = self.values[observations], list(self.columns)
        if {column.name for column in columns} - {column.name for column in known}:
            rows = self.row_of(observations)
            further = observations >= len(self)
            step, before = self.episodes.step[rows] + further, rows - ~further
            action = self.action[before]
            earned = np.where(step > 0, self.reward[before] + self._costs[action], np.nan)
            others = self.context | self.set_aside
            more = [*(x[rows] for x in others.values()), step, (action + 1) * (step > 0), earned]
            # A column of the log's own comes last, and so wins over one of the past with its name.
            known = [*others, *reading.past_columns(self.actions), *known]
            values = np.column_stack([np.column_stack(more).astype(np.float32), values])
        return reading.translate(values, known, columns)

    def row_of(self, observations: np.ndarray) -> np.ndarray:
        """The row that holds each observation, or else the row that it follows."""
        rows, further = observations.copy(), observations >= len(self)
        if further.any():
            leading = np.flatnonzero(self.episodes.next >= len(self))
            rows[further] = leading[observations[further] - len(self)]
        return rows

    @property
    def past(self) -> list[Column]:
        """The columns that follow from an episode's earlier rows, and that the log lacks."""
        own = {folded(column.name) for column in (*self.columns, *self.context)}
        found = reading.past_columns(self.actions) if self.episodes.count < len(self) else []
        return [column for column in found if column.name not in own]

    @property
    def _costs(self) -> np.ndarray:
        return np.array([self.cost.get(label, 0.0) for label in self.actions])

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"kept": {}}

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
        more = [
            *self.context.values(),
            *[self.cluster] * (self.cluster is not self.episodes.number),
        ]
        sums += [zlib.crc32(np.ascontiguousarray(a).data) for a in more]
        sums.append(zlib.crc32(repr((self.columns, self.actions)).encode()))
        return "".join(f"{each:08x}" for each in sums)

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


def _values(
    table: Table, names: Sequence[str], order: np.ndarray
) -> tuple[list[Column], np.ndarray]:
    arrays = {name: array for array, each in table.arrays.items() for name in each}
    columns, values = [], np.empty((len(order), len(names)), np.float32)
    for i, name in enumerate(names):
        column, found = reading.describe(table[name], arrays.get(name))
        values[:, i] = found[order]
        columns.append(column)
    return columns, values


def _is_whole(cells: Cells) -> bool:
    """Whether every cell can be read as a date."""
    try:
        return not np.isnan(cells.days(order_only=True)).any()
    except QlearnError:
        return False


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
