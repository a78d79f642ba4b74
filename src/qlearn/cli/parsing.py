"""The flags that commands share. Those of the settings come from the settings' own definitions."""

import argparse
import dataclasses
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn, get_args

from qlearn import learners
from qlearn.agent.agent import Agent
from qlearn.agent.settings import from_text
from qlearn.cli.output import Output
from qlearn.errors import QlearnError, nearest
from qlearn.tasks.naming import load_from_file


class Parser(argparse.ArgumentParser):
    """Its complaints are one line, and name the nearest valid flag or command."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        # --learning_rate, as typed in Python, is --learning-rate.
        args = args and [re.sub(r"^--[\w-]+", lambda m: m[0].replace("_", "-"), a) for a in args]
        given, unknown = super().parse_known_args(args, namespace)
        if unknown:
            word = unknown[0].partition("=")[0]
            self.error(f"Unknown argument {word}.{nearest(word, self._option_string_actions)}")
        return given, unknown

    def _check_value(self, action: argparse.Action, value: Any) -> None:
        if action.choices is not None and value not in action.choices:
            choices = list(map(str, action.choices))
            self.error(f"{value!r} is not one of {', '.join(choices)}.{nearest(value, choices)}")

    def error(self, message: str) -> NoReturn:
        ending = "" if message[-1] in ".?" else "."
        raise QlearnError(f"{message}{ending} See `{self.prog} --help`.")


def command(
    commands: Any, name: str, handler: Callable[[argparse.Namespace, Output], None]
) -> argparse.ArgumentParser:
    """A command whose help is its handler's docstring."""
    parser = commands.add_parser(name, help=handler.__doc__, description=handler.__doc__)
    parser.add_argument("--json", action="store_true", help="Print one JSON object.")
    parser.set_defaults(handler=handler)
    return parser


def add_task(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "task", help="A built-in name, a maze file, a Gymnasium id, or path/to/file.py:Name."
    )
    _add_task_args(parser)


def add_run(parser: argparse.ArgumentParser, about: str = "A run folder.") -> None:
    """The flags that `open_run` reads."""
    parser.add_argument("run", help=about)
    parser.add_argument("--task", help="The run's task again, if it is your own code.")
    _add_task_args(parser)
    add_encoder(parser)


def add_encoder(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--encoder",
        metavar="FILE.py:NAME",
        help="An Equinox module of your own, or a function that makes one.",
    )


def add_settings(parser: argparse.ArgumentParser) -> None:
    """The flags that `settings` reads, and `--algo`."""
    parser.add_argument("--algo", choices=learners.NAMES, help="By default, picked from the task.")
    groups: dict[str, Any] = {}
    for name, by_algo in _fields().items():
        title = "settings of " + ("every learner" if len(by_algo) == 3 else " and ".join(by_algo))
        if title not in groups:
            groups[title] = parser.add_argument_group(title)
        texts: dict[str, list[str]] = {}
        for algo, field in by_algo.items():
            text = f"{field.metadata['about']} Default: {field.metadata['usual']}."
            texts.setdefault(text.replace("%", "%%"), []).append(algo)
        about = " ".join(f"[{', '.join(a)}] " * (len(texts) > 1) + t for t, a in texts.items())
        flag, kinds = name.replace("_", "-"), get_args(next(iter(by_algo.values())).type)
        options: dict[str, Any] = {"metavar": "X", "type": from_text, "help": about}
        if bool in kinds:
            options |= {"nargs": "?", "const": True, "metavar": "true|false"}
            groups[title].add_argument(
                f"--no-{flag}", dest=name, action="store_const", const=False, help=argparse.SUPPRESS
            )
        elif name in ("hidden", "bins"):
            options |= {"nargs": "+", "metavar": "N"}
        groups[title].add_argument(f"--{flag}", **options)


def settings(given: argparse.Namespace) -> dict[str, Any]:
    values = {name: value for name in _fields() if (value := getattr(given, name)) is not None}
    return {k: v[0] if isinstance(v, list) and len(v) == 1 else v for k, v in values.items()}


def task_args(given: argparse.Namespace) -> dict[str, Any] | None:
    pairs = [text.partition("=") for text in given.task_arg]
    for key, equals, _ in pairs:
        if not (key and equals):
            raise QlearnError(f"--task-arg takes KEY=VALUE, such as slip=0.1, not {key!r}.")
    return {key.replace("-", "_"): from_text(value) for key, _, value in pairs} or None


def encoder(given: argparse.Namespace) -> Any:
    if given.encoder is None:
        return None
    import equinox

    file, colon, name = given.encoder.rpartition(":")
    if not colon:
        raise QlearnError("--encoder takes a file and a name in it, such as model.py:encoder.")
    found = load_from_file(Path(file), name)
    return found if isinstance(found, equinox.Module) or not callable(found) else found()


def open_run(given: argparse.Namespace) -> Agent:
    return learners.load(
        given.run,
        given.task,
        task_args=task_args(given),
        eval_task=getattr(given, "eval_task", None),
        encoder=encoder(given),
    )


def _add_task_args(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--task-arg",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="An argument for the task's constructor. May be repeated.",
    )


def _fields() -> dict[str, dict[str, dataclasses.Field]]:
    found: dict[str, dict[str, dataclasses.Field]] = {}
    for algo, kind in learners.SETTINGS.items():
        for field in dataclasses.fields(kind):
            found.setdefault(field.name, {})[algo] = field
    return found
