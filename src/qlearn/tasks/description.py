"""What a run keeps of its task."""

from dataclasses import asdict, dataclass
from typing import Any, Self


@dataclass(frozen=True)
class TaskDescription:
    name: str
    kind: str
    arguments: dict[str, Any]
    id: str | None
    maze: str | None
    model: int | None
    observation_space: dict[str, Any]
    action_space: dict[str, Any]
    action_names: list[str] | None

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        return cls(**data)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)
