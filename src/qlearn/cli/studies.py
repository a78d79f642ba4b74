"""The commands compare and tune."""

import argparse
import re
from collections.abc import Callable
from typing import Any, TypeVar

from qlearn.agent.settings import from_text
from qlearn.cli import logs, parsing, rules, training
from qlearn.cli.output import Output
from qlearn.errors import QlearnError
from qlearn.pages.commands import join

T = TypeVar("T")


def add_commands(commands: parsing.Commands) -> None:
    comparing = parsing.command(commands, "compare", compare)
    comparing.add_argument(
        "--vary",
        action="append",
        default=[],
        metavar="NAME=A,B",
        help="Values to try, such as double=true,false, algo=q,sarsa, hidden=64x64,256, "
        "task.slip=0,0.1 or target=none,mine.py:soft. May be repeated.",
    )
    comparing.add_argument(
        "--variant",
        action="append",
        nargs="+",
        metavar=("LABEL", "NAME=VALUE"),
        help="A named variant, such as: Dyna algo=q planning_steps=5. May be repeated.",
    )
    tuning = parsing.command(commands, "tune", tune)
    tuning.add_argument("--trials", type=from_text, metavar="N", help="Settings to try: 40.")
    tuning.add_argument(
        "--space",
        action="append",
        default=[],
        metavar="NAME=LOW:HIGH",
        help="Where to search, such as learning_rate=1e-4:1e-2:log, n_step=1:10 or "
        "hidden=64x64,256. May be repeated.",
    )
    for parser in (comparing, tuning):
        parser.add_argument("--seeds", type=from_text, metavar="N", help="Seeds to compare on: 10.")
        parser.add_argument("--out", metavar="DIR", help="By default, a folder under runs/.")
        parser.add_argument(
            "--workers", type=from_text, metavar="N", help="Trials at once: one for each core."
        )
        parser.add_argument("--ray", metavar="ADDRESS", help="Run the trials on this Ray cluster.")
        training.add_flags(parser)


def compare(given: argparse.Namespace, output: Output) -> None:
    """Run settings on many seeds, and say which differences are real."""
    from qlearn.studies.compare import compare

    vary = _by_name("--vary", given.vary, choices)
    variants = given.variant and list(map(_variant, given.variant))
    found = compare(logs.open_task(given), vary=vary, variants=variants, **_keywords(given))
    if output.as_json:
        output.json(found.as_json())
    else:
        print(found, file=output.file)
    if not found.ranked:
        first = found.trials[0]
        raise QlearnError(
            f"Every trial failed. {first['error']}\nThe traceback is in {first['traceback']}."
        )


def tune(given: argparse.Namespace, output: Output) -> None:
    """Search for better settings, and test them against the defaults."""
    from qlearn.studies.tune import tune
    from qlearn.views import commands

    space = _by_name("--space", given.space, _range_or_choices)
    found = tune(logs.open_task(given), space=space, **_keywords(given))
    typed = {"eval_task": given.eval_task, "start_from": given.start_from} | rules.typed(given)
    winner = {name: word for name, word in typed.items() if word} | found.settings
    for name, words in _by_name("--space", given.space, lambda _, text: _words(text)).items():
        for word, value in zip(words, space[name], strict=False):
            if rules.is_code(name, word) and value is not None and value is winner.get(name):
                winner[name] = word
    line = commands.train(given.task, parsing.task_args(given) or {}, winner)
    line = " ".join(filter(None, [line, join(logs.role_words(given))]))
    if output.as_json:
        output.json(found.as_json() | {"command": line})
    else:
        print(f"{found}\n\nTo train the winner:\n{line}", file=output.file)


def choices(name: str, text: str) -> list[object]:
    """Commas separate the values, so those of one list are joined by x: 64x64,256."""
    if text.startswith(("(", "[")) and isinstance(lists := from_text(f"[{text}]"), list):
        return lists
    return [_value(name, word) for word in _words(text)]


def _keywords(given: argparse.Namespace) -> dict[str, Any]:
    names = ("seeds", "trials", "out", "workers", "ray")
    found = {name: value for name in names if (value := getattr(given, name, None)) is not None}
    return found | training.keywords(given)


def _variant(words: list[str]) -> dict[str, object]:
    if "=" in words[0]:
        return _by_name("--variant", words, _value)
    return {"name": words[0]} | _by_name("--variant", words[1:], _value)


def _by_name(flag: str, texts: list[str], read: Callable[[str, str], T]) -> dict[str, T]:
    found = {}
    for text in texts:
        name, _, values = (part.strip() for part in text.partition("="))
        name = name.replace("-", "_")
        if not (name and values):
            raise QlearnError(f"{flag} takes NAME=VALUES, such as n_step=3, not {text!r}.")
        if name in found:
            raise QlearnError(f"{flag} names {name} twice. Give all its values at once.")
        found[name] = read(name, values)
    return found


def _words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",")]


def _value(name: str, word: str) -> object:
    value = from_text(word)
    if rules.is_code(name, value):
        return rules.load(name, word)
    # A task's own word, such as the map 8x8, is left as it is.
    is_list = re.fullmatch(r"\d+(x\d+)+", word) and not name.startswith("task.")
    return from_text(word.replace("x", ",")) if is_list else value


def _range_or_choices(name: str, text: str) -> list[object] | tuple[object, ...]:
    if ":" in text and name not in rules.names():
        return tuple(from_text(word.strip()) for word in text.split(":"))
    return choices(name, text)
