"""The commands compare and tune."""

import argparse
import re
import shlex
from collections.abc import Callable
from typing import Any

from qlearn.agent.settings import from_text, to_text
from qlearn.cli import parsing
from qlearn.cli.output import Output
from qlearn.errors import QlearnError


def add_commands(commands: Any) -> None:
    comparing = parsing.command(commands, "compare", compare)
    comparing.add_argument(
        "--vary",
        action="append",
        default=[],
        metavar="NAME=A,B",
        help="Values to try, such as double=true,false, algo=dqn,drqn or hidden=64x64,256. "
        "May be repeated.",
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
        parsing.add_task(parser)
        parser.add_argument("--seeds", type=from_text, metavar="N", help="Seeds to compare on: 10.")
        parser.add_argument("--out", metavar="DIR", help="By default, a folder under runs/.")
        parser.add_argument(
            "--workers", type=from_text, metavar="N", help="Trials at once: one for each core."
        )
        parser.add_argument("--ray", metavar="ADDRESS", help="Run the trials on this Ray cluster.")
        parser.add_argument("--eval-task", metavar="TASK", help="Evaluate on this task instead.")
        parsing.add_encoder(parser)
        parsing.add_settings(parser)


def compare(given: argparse.Namespace, output: Output) -> None:
    """Run settings on many seeds, and say which differences are real."""
    from qlearn.studies.compare import compare

    found = compare(given.task, vary=_by_name("--vary", given.vary, _choices), **_keywords(given))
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

    space = _by_name("--space", given.space, _range_or_choices)
    found = tune(given.task, space=space, **_keywords(given))
    words = ["qlearn", "train", given.task]
    words += [word for pair in given.task_arg for word in ("--task-arg", pair)]
    words += ["--eval-task", given.eval_task] if given.eval_task else []
    words += ["--encoder", given.encoder] if given.encoder else []
    for name, value in found.settings.items():
        words += [f"--{name.replace('_', '-')}", to_text(value)]
    if output.as_json:
        output.json(found.as_json() | {"command": shlex.join(words)})
    else:
        print(f"{found}\n\nTo train the winner:\n{shlex.join(words)}", file=output.file)


def _keywords(given: argparse.Namespace) -> dict[str, Any]:
    names = ("algo", "seeds", "trials", "out", "workers", "ray", "eval_task")
    found = {name: value for name in names if (value := getattr(given, name, None)) is not None}
    found |= {"task_args": parsing.task_args(given), "encoder": parsing.encoder(given)}
    return found | parsing.settings(given)


def _by_name(flag: str, texts: list[str], read: Callable[[str], Any]) -> dict[str, Any]:
    found = {}
    for text in texts:
        name, _, values = text.replace(" ", "").partition("=")
        name = name.replace("-", "_")
        if not (name and values):
            raise QlearnError(f"{flag} takes NAME=VALUES, such as n_step=1,3,5, not {text!r}.")
        if name in found:
            raise QlearnError(f"{flag} names {name} twice. Give all its values at once.")
        found[name] = read(values)
    return found


def _choices(text: str) -> list[Any]:
    """Commas part the values, so those of one list are joined by x: 64x64,256."""
    if text.startswith(("(", "[")) and isinstance(lists := from_text(f"[{text}]"), list):
        return lists
    return [from_text(re.sub(r"(?<=\d)x(?=\d)", ",", word)) for word in text.split(",")]


def _range_or_choices(text: str) -> Any:
    return tuple(map(from_text, text.split(":"))) if ":" in text else _choices(text)
