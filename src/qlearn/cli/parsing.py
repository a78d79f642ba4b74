"""The parser, and the flags that commands share."""

import argparse
import re
from collections.abc import Callable, Iterable
from typing import NoReturn, TypeAlias

from qlearn import learners
from qlearn.agent.agent import AnyAgent
from qlearn.agent.settings import from_text
from qlearn.cli import rules
from qlearn.cli.output import Output
from qlearn.errors import QlearnError, nearest

Commands: TypeAlias = "argparse._SubParsersAction[Parser]"


class Parser(argparse.ArgumentParser):
    """Its complaints are one line, and name the nearest valid flag or command."""

    def parse_known_args(  # type: ignore[override]
        self, args: Iterable[str] | None = None, namespace: argparse.Namespace | None = None
    ) -> tuple[argparse.Namespace, list[str]]:
        # --learning_rate, as typed in Python, is --learning-rate.
        args = args and [re.sub(r"^--[\w-]+", lambda m: m[0].replace("_", "-"), a) for a in args]
        given, unknown = super().parse_known_args(args and list(args), namespace)
        if unknown:
            word = unknown[0].partition("=")[0]
            self.error(f"Unknown argument {word}.{nearest(word, self._option_string_actions)}")
        return given, unknown

    def _check_value(self, action: argparse.Action, value: str) -> None:
        if action.choices is not None and value not in action.choices:
            choices = list(map(str, action.choices))
            self.error(f"{value!r} is not one of {', '.join(choices)}.{nearest(value, choices)}")

    def error(self, message: str) -> NoReturn:
        ending = "" if message[-1] in ".?" else "."
        raise QlearnError(f"{message}{ending} See `{self.prog} --help`.")


def command(
    commands: Commands, name: str, handler: Callable[[argparse.Namespace, Output], None]
) -> Parser:
    """A command whose help is its handler's docstring."""
    about = handler.__doc__
    parser = commands.add_parser(name, help=about, description=about, allow_abbrev=False)
    parser.add_argument("--json", action="store_true", help="Print one JSON object.")
    parser.add_argument("--quiet", action="store_true", help="Show no progress.")
    parser.set_defaults(handler=handler)
    return parser


def add_task(parser: Parser) -> None:
    parser.add_argument(
        "task", help="A built-in name, a maze file, a Gymnasium id, path/to/file.py:Name, or a log."
    )
    _add_task_args(parser)


def add_eval_task(parser: Parser) -> None:
    parser.add_argument("--eval-task", metavar="TASK", help="Evaluate on this task instead.")


def add_run(parser: Parser, about: str = "A run folder.") -> None:
    """The flags that `open_run` reads."""
    parser.add_argument("run", help=about)
    parser.add_argument("--task", help="The run's task again, if it is your own code or a log.")
    _add_task_args(parser)
    add_eval_task(parser)
    rules.add_flags(parser, leave_out=set())


def task_args(given: argparse.Namespace) -> dict[str, object] | None:
    found = {}
    for key, equals, value in (text.partition("=") for text in given.task_arg):
        if not (key and equals):
            raise QlearnError("--task-arg takes KEY=VALUE, such as slip=0.1.")
        found[key.replace("-", "_")] = from_text(value)
    return found or None


def open_run(given: argparse.Namespace) -> AnyAgent:
    return learners.load(
        given.run,
        given.task,
        task_args=task_args(given),
        eval_task=given.eval_task,
        **rules.load_all(given),
    )


def _add_task_args(parser: Parser) -> None:
    parser.add_argument(
        "--task-arg",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="An argument for the task's constructor. May be repeated.",
    )
