"""The `qlearn` command."""

import contextlib
import gc
import sys

import qlearn
from qlearn.agent import progress
from qlearn.cli import export, logs, runs, studies, tasks, views
from qlearn.cli.output import Output
from qlearn.cli.parsing import Parser
from qlearn.errors import QlearnError
from qlearn.tasks.secrets import redact


def build_parser() -> Parser:
    parser = Parser(prog="qlearn", description=qlearn.__doc__, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=qlearn.__version__)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", dest="command")
    for module in (runs, tasks, views, logs, export, studies):
        module.add_commands(commands)
    return parser


def main(arguments: list[str] | None = None) -> int:
    if arguments is None:  # the process is qlearn's own
        # Imports make objects that last, and looking for garbage among them took a fifth of a
        # short command's time. Nothing of the user's exists yet, so all of that is still finalised.
        gc.freeze()
        gc.set_threshold(20_000)
    parser = build_parser()
    try:
        given = parser.parse_args(arguments)
        if given.command is None:
            parser.print_help()
            return 0
        output = Output(sys.stdout, given.json)
        # Whatever an environment prints must not land among the results.
        with contextlib.redirect_stdout(sys.stderr), progress.silenced(given.quiet):
            given.handler(given, output)
    except QlearnError as error:
        print(f"qlearn: {redact(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt as interrupt:
        return 128 + getattr(interrupt, "number", 2)
    return 0
