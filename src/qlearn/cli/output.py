"""Where a command's results go: text for people, or one JSON object."""

import io
import json
import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, TextIO

import numpy as np

from qlearn.tasks.task import Task

if TYPE_CHECKING:
    from rich.console import Console

Lines = Iterable[tuple[str, str]]  # each with its label


class Output:
    def __init__(self, file: TextIO, as_json: bool) -> None:
        self.file, self.as_json = file, as_json
        if isinstance(file, io.TextIOWrapper):
            file.reconfigure(errors="replace")  # a name that this terminal has no letters for

    @cached_property
    def console(self) -> "Console":
        from rich.console import Console

        # Names come from users, so nothing in them is markup.
        return Console(file=self.file, markup=False, highlight=False, emoji=False, soft_wrap=True)

    def json(self, found: Mapping[str, object]) -> None:
        print(json.dumps(_finite(found)), file=self.file)

    def lines(self, lines: Lines) -> None:
        lines = list(lines)
        width = max(len(label) for label, _ in lines)
        for label, text in lines:
            print(f"{label:<{width}}  {text}", file=self.file)

    def result(self, found: Mapping[str, object], lines: Lines) -> None:
        if self.as_json:
            self.json(found)
        else:
            self.lines(lines)

    def policy(self, task: Task, policy: np.ndarray) -> Lines:
        """Draw it, if the task is a grid world. Returns a line to show if it is too large."""
        from qlearn.views.grids import text
        from qlearn.views.grids.map import Map

        world = None if self.as_json else Map.of(task)
        if world is None or len(world.grid.layers) > 1:
            return []
        if not text.fits(world, self.console.width if self.console.is_terminal else 300):
            return [("", "The grid is too large to draw here. A run's `qlearn report` shows it.")]
        self.console.print(text.policy_picture(world, policy, self.console.options.ascii_only))
        return []


def _finite(found: object) -> object:
    """JSON has no infinity, such as the value of a policy that never ends."""
    if isinstance(found, Mapping):
        return {name: _finite(value) for name, value in found.items()}
    if isinstance(found, list):
        return list(map(_finite, found))
    return None if isinstance(found, float) and not math.isfinite(found) else found
