"""Where a command's results go: text for people, or one JSON object."""

import json
from collections.abc import Iterable
from functools import cached_property
from typing import Any, TextIO


class Output:
    def __init__(self, file: TextIO, as_json: bool) -> None:
        self.file, self.as_json = file, as_json
        if hasattr(file, "reconfigure"):
            file.reconfigure(errors="replace")  # arrows, on a terminal that has none

    @cached_property
    def console(self) -> Any:
        from rich.console import Console

        # Names come from users, so nothing in them is markup.
        return Console(file=self.file, markup=False, highlight=False, emoji=False, soft_wrap=True)

    def json(self, found: dict[str, Any]) -> None:
        print(json.dumps(found), file=self.file)

    def lines(self, lines: Iterable[tuple[str, str]]) -> None:
        lines = list(lines)
        width = max(len(label) for label, _ in lines)
        for label, text in lines:
            print(f"{label:<{width}}  {text}", file=self.file)

    def result(self, found: dict[str, Any], lines: Iterable[tuple[str, str]]) -> None:
        if self.as_json:
            self.json(found)
        else:
            self.lines(lines)
