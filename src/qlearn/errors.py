"""The errors that qlearn raises on purpose, and the checks that several parts share."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class QlearnError(ValueError):
    """Something the user can mend. The message names the cause and the mend."""


class DivergedError(QlearnError):
    """The learner's own numbers went bad, so its present state must not be saved."""


def nearest(word: str, choices: Iterable[str]) -> str:
    """Return " Did you mean X?" for the closest choice, or nothing if none is close."""
    by_lower = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower(), by_lower, n=1)
    return f" Did you mean {by_lower[close[0]]}?" if close else ""


def missing_extra(extra: str) -> QlearnError:
    """The error for an optional dependency that isn't installed."""
    return QlearnError(
        f"This needs qlearn's {extra} extra. In qlearn's folder, run: pip install \".[{extra}]\""
    )


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise missing_extra(extra) from error


def require_memory(size: float, what: str, mend: str) -> None:
    """Refuse an allocation of `size` bytes that this machine can't hold."""
    if size < 2**27:
        return
    import psutil

    free = psutil.virtual_memory().available
    if size > 0.9 * free:
        raise QlearnError(
            f"{what} needs {size / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB are free. {mend}"
        )
