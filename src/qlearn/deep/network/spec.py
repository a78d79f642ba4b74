"""The network spec: all that acting depends on, apart from the parameters."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

from qlearn.deep.network.encoders import OwnEncoder, image_features
from qlearn.deep.network.head import Head
from qlearn.deep.network.inputs import Inputs
from qlearn.errors import QlearnError
from qlearn.tasks.task import Task

__all__ = ["NetworkSpec", "OwnEncoder"]

GUESS_HIDDEN = (32, 32)  # small, since a board pays for it and gains nothing


class NetworkSettings(Protocol):
    """With their defaults filled in. A recurrent network's also have a `memory_size`."""

    @property
    def hidden(self) -> tuple[int, ...] | None: ...
    @property
    def frames(self) -> int | None: ...
    @property
    def dueling(self) -> bool | None: ...
    @property
    def quantiles(self) -> int | None: ...
    @property
    def advantage_learning(self) -> float | None: ...
    @property
    def ordered(self) -> bool | None: ...
    @property
    def avoid_no_ops(self) -> bool | None: ...
    @property
    def textbook(self) -> bool: ...


@dataclass(frozen=True)
class NetworkSpec:
    inputs: Inputs
    head: Head
    hidden: tuple[int, ...]
    frames: int = 1
    memory_size: int = 0  # 0 for no recurrent core
    plain: bool = False  # no scaling and no LayerNorm
    encoder: OwnEncoder | None = None
    bfloat16: bool = False  # for the costly layers' products; only updates ask for it

    @classmethod
    def of(
        cls, task: Task, inputs: Inputs, settings: NetworkSettings, encoder: OwnEncoder | None
    ) -> Self:
        if not settings.hidden:
            raise QlearnError("hidden needs at least one layer, such as hidden=(64, 64).")
        candidates = None if inputs.guess else inputs.candidates
        ordered = task.actions.ordered if settings.ordered and not candidates else ()
        return cls(
            inputs=inputs,
            head=Head(
                task.actions.dimensions,
                bool(settings.dueling or candidates or ordered),
                settings.quantiles or 1,
                settings.advantage_learning or 0,
                candidates.extras if candidates else None,
                ordered,
                bool(settings.avoid_no_ops),
            ),
            hidden=settings.hidden,
            frames=settings.frames or 1,
            memory_size=getattr(settings, "memory_size", 0),
            plain=settings.textbook,
            encoder=encoder,
        )

    @property
    def has_memory(self) -> bool:
        return self.memory_size > 0 or self.frames > 1

    @property
    def sees_actions(self) -> bool:
        """Whether a core is told the previous action. A candidate's index means nothing."""
        return self.head.extras is None

    @cached_property
    def as_list(self) -> "NetworkSpec":
        """The network that takes a guessed list for candidates."""
        inputs, _ = self.inputs.as_list
        head = Head(self.head.dimensions, True, self.head.quantiles, extras=inputs.lists[0].extras)
        return NetworkSpec(inputs, head, GUESS_HIDDEN, plain=self.plain)

    @property
    def vector_frames(self) -> int:
        return self.inputs.vector_frames(self.frames)

    @cached_property
    def dense_shapes(self) -> list[tuple[int, int]]:
        """The inputs and outputs of each hidden layer, and then of the head."""
        if self.encoder:
            features = self.encoder.features(self.inputs, self.frames)
        else:
            features = self.inputs.features * self.vector_frames
            features += sum(map(image_features, self.inputs.images))
        pooled = () if self.inputs.guess else self.inputs.lists
        features += sum(2 * part.width(self.hidden[0]) + 1 for part in pooled)
        widths = [features, *self.hidden]
        if self.memory_size:
            widths[0] += self.head.width * self.sees_actions
            widths[1] += self.memory_size  # the core runs beside the first layer's output
        return list(zip(widths, [*self.hidden, self.head.size], strict=True))

    @property
    def dense_weights(self) -> int:
        return sum(inputs * outputs for inputs, outputs in self.dense_shapes)

    @property
    def has_costly_layers(self) -> bool:
        return self.inputs.large or any(is_costly(*shape) for shape in self.dense_shapes[:-1])


def is_costly(inputs: int, outputs: int) -> bool:
    """Whether a hidden layer is large enough to gain from bfloat16."""
    return min(inputs, outputs) > 64 or inputs * outputs >= 2**16
