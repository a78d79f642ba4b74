"""Choosing the format, and putting the file in place without harming another."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Protocol

from qlearn import files
from qlearn.agent.agent import AnyAgent
from qlearn.errors import QlearnError, import_extra


class Format(Protocol):
    def render(self, agent: AnyAgent) -> tuple[Iterable[bytes], Mapping[str, object]]: ...

    def is_export(self, path: Path) -> bool: ...


def write(agent: AnyAgent, path: str | os.PathLike[str]) -> dict[str, object]:
    """Write `NAME.onnx` or, for a table, `NAME.csv`. Only an earlier export is ever replaced.

    Returns what the file holds: a model's inputs and outputs, or a table's rows and columns.
    """
    target = Path(os.path.expanduser(path))
    form = _format(target)
    try:
        is_in_the_way = target.exists() and not (
            target.is_file() and (not target.stat().st_size or form.is_export(target))
        )
    except OSError as error:
        raise QlearnError(
            f"Can't write {target}: {error.strerror}. Choose another place."
        ) from None
    if is_in_the_way:
        raise QlearnError(f"{target} exists and is not an earlier export. Choose another name.")
    pieces, contents = form.render(agent)
    files.write(target, pieces)
    return dict(contents)


def _format(path: Path) -> Format:
    suffix = path.suffix.lower()
    if suffix == ".csv":
        from qlearn.export import spreadsheet

        return spreadsheet
    if suffix == ".onnx":
        import_extra("onnx", "onnx")
        from qlearn.export import model

        return model
    raise QlearnError(f"Can't tell a format from {path}. End the name in .onnx or .csv.")
