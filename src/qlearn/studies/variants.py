"""The variants that a study runs, checked before any of them does.

A variant is a dict of keywords for `qlearn.train`: `algo`, settings, rules and `task_args`.
"""

import hashlib
import itertools
import math
import re
from collections.abc import Callable, Iterable, Mapping

from qlearn import algorithms
from qlearn.agent.settings import to_text
from qlearn.errors import QlearnError
from qlearn.pages.paths import without_folders
from qlearn.tasks.secrets import HIDDEN, redact, remember

Keywords = dict[str, object]

MOST_VARIANTS = 200
TASK = "task."  # begins the name of a task's argument, as in task.slip
RUNS = ("start_from", "baseline", "opponent")  # the keywords that may name a saved run
GIVEN = (*RUNS, "demonstrations")  # and all that are neither settings nor rules
_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)  # on Windows


def flattened(keywords: Mapping[str, object]) -> Keywords:
    """With each of the `task_args` as a keyword of its own."""
    flat = dict(keywords)
    arguments = flat.pop("task_args", None) or {}
    if not isinstance(arguments, Mapping):
        raise QlearnError(f"task_args must be a dict, not {type(arguments).__name__}.")
    return flat | {TASK + name: value for name, value in arguments.items()}


def task_args(keywords: Keywords) -> Keywords:
    flat = flattened(keywords)
    return {name.removeprefix(TASK): flat[name] for name in flat if name.startswith(TASK)}


def is_setting(name: str, value: object) -> bool:
    """Otherwise it is the user's own code or data, which is theirs to check."""
    if name.startswith(TASK) or name in ("task_args", *GIVEN):
        return False
    is_rule = any(name in each.rule_names for each in algorithms.ALGORITHMS.values())
    return not is_rule or isinstance(value, str)


def identity(name: str, value: object) -> object:
    """What is equal for two values only if they are the same."""
    return value if is_setting(name, value) else id(value)


def checked(algo: str, keywords: Keywords) -> Keywords:
    """The keywords as the learner will read them, without those left to it, and with `algo`."""
    algorithm = algorithms.algorithm(algo)
    known = {*_names(algo), *GIVEN}
    given = {k: v for k, v in keywords.items() if v is not None or k not in known}
    settings = {name: value for name, value in given.items() if is_setting(name, value)}
    try:
        read = algorithm.settings.of(algorithm.title, settings)
    except QlearnError as error:
        unknown = next((name for name in settings if name not in known), None)
        hint = f" An argument of the task is written {TASK}{unknown}." if unknown else ""
        raise QlearnError(f"{error}{hint}") from None
    found: Keywords = {"algo": algo}
    for name, value in given.items():
        if name in settings:
            found[name] = getattr(read, name)
        elif name in known:
            found[name] = value
        elif not name.startswith((TASK, "task_args")):
            raise QlearnError(f"{algorithm.title} takes no {name}. Leave it out.")
    arguments = task_args(given)
    return found | {"task_args": arguments} if arguments else found


def choices(name: str, values: object) -> list[object]:
    listed = []
    if isinstance(values, Iterable) and not isinstance(values, str | Mapping):
        listed = list(itertools.islice(values, MOST_VARIANTS + 1))
    if not 0 < len(listed) <= MOST_VARIANTS:
        raise QlearnError(f"Give {name} a list of 1 to {MOST_VARIANTS} values, not {values!r:.60}.")
    return listed


def require_free(names: Iterable[str], fixed: Iterable[str]) -> None:
    for name in names:
        if name == "seed":
            raise QlearnError("A study sets each trial's seed. Say how many with --seeds.")
        if name in fixed:
            raise QlearnError(f"{name} is both set and varied. Leave one of those out.")


def named(variants: object) -> dict[str, Keywords]:
    """From a dict of keywords for each name, or a list of such dicts with a `name` in each."""
    if variants is None:
        return {"": {}}
    pairs = variants.items() if isinstance(variants, Mapping) else None
    found: dict[str, Keywords] = {}
    for name, keywords in pairs or ((None, each) for each in choices("variants", variants)):
        if not isinstance(keywords, Mapping):
            raise QlearnError("variants takes keywords by name: {'Double': {'double': True}}.")
        flat = flattened(keywords)
        name = str(flat.pop("name", name) or label(flat) or "defaults")
        if name in found:
            raise QlearnError(f"Two variants are called {name}. Give each a name of its own.")
        found[name] = flat
    return found


def combine(
    fixed: Keywords,
    variants: dict[str, Keywords],
    vary: Mapping[str, object],
    pick: Callable[[Keywords], Keywords],
) -> dict[str, Keywords]:
    """Each named variant with each combination of the varied values, by its label. A variant's own
    keywords replace fixed ones. `pick` gives the learner where none is named."""
    lists = {name: choices(name, values) for name, values in vary.items()}
    if (total := len(variants) * math.prod(map(len, lists.values()))) > MOST_VARIANTS:
        raise QlearnError(f"That makes {total:,} combinations. Vary less: at most {MOST_VARIANTS}.")
    grid = [
        flattened(dict(zip(lists, row, strict=True))) for row in itertools.product(*lists.values())
    ]
    rows = []
    for (name, own), varied in itertools.product(variants.items(), grid):
        require_free([*varied, *own], (fixed | own).keys() & varied.keys())
        wanted = fixed | own | varied
        if wanted.get("algo") is None:
            picked = pick(wanted)
            wanted = picked | wanted | {"algo": picked["algo"]}
        algo = str(wanted.pop("algo"))
        rows.append((name, own, varied, algo, wanted))
    in_play = {name for *_, algo, _ in rows for name in _names(algo)}
    found: dict[str, Keywords] = {}
    for name, own, varied, algo, wanted in rows:
        # Where learners are compared, a shared keyword goes to those that have it.
        others = in_play - _names(algo) - own.keys()
        keywords = checked(algo, {k: v for k, v in wanted.items() if k not in others})
        flat = flattened(keywords)
        words = label({k: flat.get(k) for k in varied if k not in others})
        _add(found, f"{name} {words}".strip() or algo, keywords)
    if len({folder_name(each).casefold() for each in found}) < len(found):
        raise QlearnError("Some variants' names differ only in case or spacing. Rename one.")
    return found


def _add(found: dict[str, Keywords], words: str, keywords: Keywords) -> None:
    """A repeat is dropped. Two that only read alike, as lambdas do, are numbered."""

    def parts(each: Keywords) -> Keywords:
        return {name: identity(name, value) for name, value in flattened(each).items()}

    for name in itertools.chain([words], (f"{words} ({n})" for n in itertools.count(2))):
        if parts(found.setdefault(name, keywords)) == parts(keywords):
            return


def _names(algo: str) -> set[str]:
    algorithm = algorithms.algorithm(algo)
    return {*algorithm.settings.names(), *algorithm.rule_names}


def shown(keywords: Keywords) -> Keywords:
    """As JSON can hold them and others may read them: the user's code and data by name."""
    flat = flattened(keywords)
    return {k: v if is_setting(k, v) else text(k, v) for k, v in flat.items()}


def label(keywords: Keywords) -> str:
    return " ".join(f"{name}={text(name, value)}" for name, value in keywords.items())


def text(name: str, value: object) -> str:
    """As `--vary` takes it, where commas separate the values: layers are 64x64."""
    if name.startswith(TASK) and remember(name.removeprefix(TASK), value):
        return HIDDEN
    if type(value) is tuple and all(isinstance(item, int) for item in value):
        return "x".join(map(str, value)) or "()"
    if isinstance(value, str | int | float | None) or type(value) in (tuple, list):
        safe = without_folders(redact(f"{name}={to_text(value)}"))
        word = safe.removeprefix(f"{name}=").replace(" ", "")
        return word if len(word) <= 80 else f"{word[:80]}..."
    return str(getattr(value, "__name__", type(value).__name__))


def folder_name(words: str) -> str:
    """One that every system allows."""
    name = words.replace(" ", ",")
    if re.fullmatch(r"\w[\w=,.+()-]{0,79}(?<!\.)", name) and not _RESERVED.fullmatch(name):
        return name
    return re.sub(r"[^\w=,+()-]", "_", name)[:70] + f"-{digest(name)}"


def digest(words: str) -> str:
    return hashlib.sha256(words.encode(errors="replace")).hexdigest()[:8]
