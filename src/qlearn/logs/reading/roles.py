"""Which columns play which part in a log."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self

from qlearn.errors import QlearnError
from qlearn.logs.reading.tables import Table

Names = str | Sequence[str] | None


def _role(about: str, several: bool = False) -> Any:
    return field(default=(), metadata={"about": about, "several": several})


@dataclass(frozen=True)
class Roles:
    """Each is the names of its columns. The keywords, flags and help all come from here."""

    action: tuple[str, ...] = _role("what was decided", True)
    reward: tuple[str, ...] = _role("what came of it, as a number to make large")
    observation: tuple[str, ...] = _role("what the policy may read (default: the others)", True)
    episode: tuple[str, ...] = _role("whose row it is (default: each row stands alone)", True)
    time: tuple[str, ...] = _role("the order of an episode's rows (default: the file's)", True)
    terminated: tuple[str, ...] = _role("whether the episode really ended there")
    truncated: tuple[str, ...] = _role("whether the record stops there, and the episode didn't")
    next_observation: tuple[str, ...] = _role("what followed (default: the next row)", True)
    mask: tuple[str, ...] = _role("whether each action was allowed, in sorted order", True)
    propensity: tuple[str, ...] = _role("the probability with which the action was chosen")
    group: tuple[str, ...] = _role("which episodes belong together, as a household's do", True)
    ignore: tuple[str, ...] = _role("what was not known until after the action", True)

    @classmethod
    def of(cls, given: Mapping[str, Names]) -> Self:
        listed = {
            role: [names] if isinstance(names, str | int) else names
            for role, names in given.items()
            if names is not None
        }
        return cls(**{role: tuple(map(str, names)) for role, names in listed.items()})

    @property
    def columns(self) -> list[str]:
        return [name for role in fields(self) for name in getattr(self, role.name)]

    def found_in(self, table: Table) -> Self:
        """With each name as the table spells it."""
        if not (self.action and self.reward):
            raise QlearnError(
                f"{table.name} is a log, with the columns {table.listing()}. Name those that hold "
                "the decision and its result with --action and --reward (action= and reward= of "
                "qlearn.Dataset) and, if rows form sequences, add --episode and --time."
            )
        found = {}
        for role in fields(self):
            names = [
                name for each in getattr(self, role.name) for name in table.find(each, role.name)
            ]
            if len(names) > 1 and not role.metadata["several"]:
                raise QlearnError(
                    f"{role.name} must be one column, and not {', '.join(names):.200}."
                )
            found[role.name] = tuple(names)
        if found["reward"][0] in found["action"]:
            raise QlearnError(f"{self.reward[0]!r} can't be both the action and the reward.")
        for name in set(found["observation"]) & {
            *found["action"],
            *found["reward"],
            *found["ignore"],
        }:
            raise QlearnError(
                f"{name!r} is not known before the decision, so it is no observation."
            )
        return type(self)(**found)
