"""The errors that qlearn raises on purpose, and the checks that several parts share."""

import difflib
import importlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from types import ModuleType

CGROUP_ROOT = Path("/sys/fs/cgroup")
_MEMORY_FILES = (  # of versions 2 and 1
    ("memory.max", "memory.current", "inactive_file"),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)


class QlearnError(ValueError):
    """Something the user can fix. The message names the cause and the fix."""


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


def free_memory() -> int:
    """In bytes: the machine's, or less where a container or a job has a limit of its own."""
    import psutil

    free = psutil.virtual_memory().available
    with suppress(AttributeError):  # only Linux and FreeBSD have these limits, which ulimit sets
        process, used = psutil.Process(), psutil.Process().memory_info()
        for kind, usage in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                free = min(free, limit - usage)
    for folder in _control_groups():
        for limit_file, usage_file, cache_key in _MEMORY_FILES:
            with suppress(OSError, ValueError):  # no such file, or a limit of "max"
                limit, usage = (int((folder / n).read_text()) for n in (limit_file, usage_file))
                words = (folder / "memory.stat").read_text().split()
                # Cached files count as used, and are given up when memory is needed.
                free = min(free, limit - usage + int(words[words.index(cache_key) + 1]))
    return max(free, 0)


def _control_groups() -> list[Path]:
    """The folders of this process's control groups, and of those above them."""
    folders = [CGROUP_ROOT, CGROUP_ROOT / "memory"]
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            own = Path(name.lstrip("/"))
            if controllers in ("", "memory"):
                folders += [CGROUP_ROOT / controllers / each for each in (own, *own.parents)]
    return folders


def require_memory(size: float, what: str, fix: str) -> None:
    """Refuse an allocation of `size` bytes that this machine can't hold."""
    if size < 2**27:
        return
    free = free_memory()
    if size > 0.9 * free:
        raise QlearnError(
            f"{what} needs {size / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB are free. {fix}"
        )
