"""A run's recipe: each setting's value, where it came from, and why. `qlearn.recipe` makes it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple, Self, SupportsIndex, cast

from qlearn.agent.settings import to_text

Origin = Literal["given", "default", "chosen"]
GIVEN = "You gave it."
_LONGEST_VALUE = 60  # characters shown


class RecipeRow(NamedTuple):
    setting: str
    value: object
    origin: Origin  # a default is the same for every task, and a chosen value follows from this one
    reason: str

    @property
    def text(self) -> str:
        text = to_text(self.value)
        return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."


class Recipe(tuple[RecipeRow, ...]):
    """A row for each setting. `recipe["gamma"]` is that setting's row."""

    def __getitem__(self, key: str | SupportsIndex) -> RecipeRow:  # type: ignore[override]
        if isinstance(key, str):
            return {row.setting: row for row in self}[key]
        return super().__getitem__(key)

    @classmethod
    def of(cls, origin: Origin, reason: str, **values: object) -> Self:
        return cls(RecipeRow(name, value, origin, reason) for name, value in values.items())

    def with_rows(self, rows: Iterable[RecipeRow]) -> Self:
        """These take the place of the same settings' rows."""
        return type(self)({row.setting: row for row in (*self, *rows)}.values())

    def values(self) -> dict[str, object]:
        """The settings as keywords. The learner, `algo`, is not one of them."""
        return {row.setting: row.value for row in self if row.setting != "algo"}

    def given(self) -> dict[str, object]:
        return Recipe(row for row in self if row.origin == "given").values()

    @classmethod
    def restored(
        cls, values: Mapping[str, object], given: Collection[str], rows: Mapping[str, Sequence[str]]
    ) -> Self:
        """`rows` has each one's origin and reason, where the run kept those."""
        found = []
        for name, value in values.items():
            usual = ("given", GIVEN) if name in given else ("default", "The run was saved so.")
            origin, reason = rows.get(name, usual)
            found.append(RecipeRow(name, value, cast(Origin, origin), str(reason)))
        return cls(found)

    def __repr__(self) -> str:
        name = max((len(row.setting) for row in self), default=0)
        value = max((len(row.text) for row in self), default=0)
        return "\n".join(
            f"{row.setting:{name}}  {row.text:{value}}  {row.origin:7}  {row.reason}"
            for row in self
        )
