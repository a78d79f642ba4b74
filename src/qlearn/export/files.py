"""Choosing the format, and putting the file in place without harming another."""

import importlib
import os
import uuid
from pathlib import Path
from typing import Any

from qlearn.agent.agent import Agent
from qlearn.errors import QlearnError, import_extra


def write(agent: Agent, path: str | os.PathLike) -> dict[str, Any]:
    """Write `NAME.onnx` or, for a table, `NAME.csv`. Only an earlier export is ever replaced.

    Returns what the file holds: a model's inputs and outputs, or a table's rows and columns.
    """
    shown = Path(os.path.expanduser(path))
    form = _format(shown)
    target = Path(os.path.realpath(shown))
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        if target.exists() and not (
            target.is_file() and (not target.stat().st_size or form.is_export(target))
        ):
            raise QlearnError(f"{shown} exists and is not an earlier export. Choose another name.")
        pieces, contents = form.render(agent)
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("xb") as file:
                file.writelines(pieces)
                file.flush()
                os.fsync(file.fileno())
            os.replace(partial, target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise QlearnError(
            f"Can't write {shown}: {error.strerror or error}. Choose another place."
        ) from None
    return contents


def _format(path: Path) -> Any:
    """The module that has the format's `render` and `is_export`."""
    suffix = path.suffix.lower()
    if suffix == ".csv":
        return importlib.import_module("qlearn.export.spreadsheet")
    if suffix == ".onnx":
        import_extra("onnx", "onnx")
        return importlib.import_module("qlearn.export.model")
    raise QlearnError(f"Can't tell a format from {path}. End the name in .onnx or .csv.")
