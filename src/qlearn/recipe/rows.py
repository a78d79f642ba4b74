"""A recipe in the making."""

import dataclasses
from collections.abc import Collection
from typing import Generic, TypeVar

from qlearn.agent.recipe import Origin, Recipe
from qlearn.agent.settings import Settings
from qlearn.agent.training.first_steps import Facts
from qlearn.agent.training.log import LogTask
from qlearn.tasks.task import Task

FIRST_STEPS = 2048
SettingsT = TypeVar("SettingsT", bound=Settings, covariant=True)


class Draft(Generic[SettingsT]):
    """The first value that a setting gets is the one that it keeps. So the user's own come first,
    and rules go from the most particular to the most general.

    A rule may read another setting's value, but never its origin. Giving a setting at the value
    that it would have had then changes nothing else.
    """

    def __init__(
        self,
        kind: type[SettingsT],
        settled: Recipe,
        task: Task,
        rules: Collection[str] = (),
        facts: Facts | None = None,
        warm: bool = False,
    ) -> None:
        self.settings = kind().changed(**settled.values())
        self.task = task
        self.rules = rules  # the names of the user's own
        self.warm = warm  # whether the run starts from another's values
        self.wanted_steps = 0  # for the facts that a rule asked for, and didn't get
        self._rows, self._facts = settled, facts
        self._has_none = warm or isinstance(task, LogTask)  # no first steps that could change it

    def lacks(self, name: str) -> bool:
        """Whether the learner has this setting, and it has no value yet."""
        return vars(self.settings).get(name, "absent") is None

    def ask(self, steps: int = FIRST_STEPS) -> Facts | None:
        """The run's first steps. Until it has taken them, this is None, and the rule goes without.
        The recipe is then made again after about that many."""
        if self._facts is None and not self._has_none:
            self.wanted_steps = max(self.wanted_steps, steps)
        return self._facts

    def default(self, reason: str, **values: object) -> None:
        """For values that are the same on every task."""
        self._add("default", reason, values)

    def choose(self, reason: str, **values: object) -> None:
        """For values that follow from this task, or from other settings."""
        self._add("chosen", reason, values)

    def recipe(self) -> Recipe:
        known = {row.setting: row for row in self._rows}
        rows = [known["algo"]] if "algo" in known else []
        for field in dataclasses.fields(self.settings):
            usual = f"The default is {field.metadata['usual']}.".replace("`", "")
            (row,) = Recipe.of("default", usual, **{field.name: None})
            value = getattr(self.settings, field.name)
            rows.append(known.get(field.name, row)._replace(value=value))
        return Recipe(rows)

    def _add(self, origin: Origin, reason: str, values: dict[str, object]) -> None:
        if new := {name: value for name, value in values.items() if self.lacks(name)}:
            self.settings = self.settings.changed(**new)
            self._rows = self._rows.with_rows(Recipe.of(origin, reason, **new))


def add_gamma(draft: Draft[Settings]) -> None:
    if not draft.lacks("gamma"):
        return
    if draft.task.maze:
        reason = "With so little discount, the most valuable route is also the best paid."
        draft.choose(reason, gamma=draft.task.maze.gamma)
    draft.default("Values look about 100 steps ahead.", gamma=draft.task.usual_gamma)
