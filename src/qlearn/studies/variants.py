"""The combinations of settings that a study runs, checked before any of them does."""

import hashlib
import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

from qlearn import learners
from qlearn.agent.settings import to_text
from qlearn.errors import QlearnError, nearest

MOST_VARIANTS = 200


def checked(algo: Any, settings: dict[str, Any]) -> dict[str, Any]:
    """The settings as the learner will read them, without those left to it, and with `algo`."""
    if not isinstance(algo, str) or algo not in learners.NAMES:
        hint = nearest(str(algo), learners.NAMES)
        raise QlearnError(f"algo must be q, dqn or drqn, not {algo!r}.{hint}")
    kind = learners.SETTINGS[algo]
    given = {k: v for k, v in settings.items() if v is not None or k not in kind.names()}
    read = kind.of(learners.NAMES[algo], given)
    return {"algo": algo} | {name: getattr(read, name) for name in given}


def choices(name: str, values: Any) -> list[Any]:
    several = isinstance(values, Iterable) and not isinstance(values, str | Mapping)
    listed = list(itertools.islice(values, MOST_VARIANTS + 1)) if several else []
    if not 0 < len(listed) <= MOST_VARIANTS:
        raise QlearnError(f"Give {name} a list of 1 to {MOST_VARIANTS} values, not {values!r:.60}.")
    return listed


def require_free(names: Iterable[str], fixed: dict[str, Any]) -> None:
    for name in names:
        if name == "seed":
            raise QlearnError("A study sets each trial's seed. Say how many with --seeds.")
        if name in fixed:
            raise QlearnError(f"{name} is both set and varied. Leave one of those out.")


def combine(fixed: dict[str, Any], vary: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """The settings of each combination, by its label. `algo` is among the fixed or the varied."""
    lists = {name: choices(name, values) for name, values in vary.items()}
    if (total := math.prod(map(len, lists.values()))) > MOST_VARIANTS:
        raise QlearnError(f"That makes {total:,} combinations. Vary less: at most {MOST_VARIANTS}.")
    kinds = [learners.SETTINGS.get(str(algo)) for algo in lists.get("algo", [])]
    known = {name for kind in kinds if kind for name in kind.names()}
    found = {}
    for values in itertools.product(*lists.values()):
        wanted = fixed | dict(zip(lists, values, strict=True))
        algo = wanted.pop("algo")
        # Where learners are compared, a setting goes to those that have it.
        own = learners.SETTINGS[algo].names() if str(algo) in learners.SETTINGS else []
        wanted = {name: value for name, value in wanted.items() if name in own or name not in known}
        settings = checked(algo, wanted)
        shown = {name: settings.get(name) for name in lists if name in wanted or name == "algo"}
        found[label(shown) or algo] = settings
    return found


def label(settings: dict[str, Any]) -> str:
    return " ".join(f"{name}={text(value)}" for name, value in settings.items())


def text(value: Any) -> str:
    """As `--vary` takes it, where commas part the values: layers are 64x64."""
    if isinstance(value, tuple) and all(isinstance(item, int) for item in value):
        return "x".join(map(str, value)) or "()"
    return to_text(value).replace(" ", "")


def folder_name(words: str) -> str:
    name = words.replace(" ", ",")
    return name if len(name) <= 120 else f"{name[:100]}-{digest(name)}"


def digest(words: str) -> str:
    return hashlib.sha256(words.encode()).hexdigest()[:8]
