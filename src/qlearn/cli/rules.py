"""The user's own code, named on the command line as FILE.py:NAME."""

import argparse
import os
from pathlib import Path
from typing import Any

from qlearn import algorithms
from qlearn.errors import QlearnError
from qlearn.tasks.naming import load_from_file

METAVAR = "FILE.py:NAME"
_PLAYERS = "baseline", "opponent", "start_from"  # which may be run folders too
_HELP = {
    "encoder": "An Equinox module of your own, or a function that makes one.",
    "target": "A target rule of your own.",
    "loss": "A loss of your own.",
    "exploration": "An exploration rule of your own.",
    "optimizer": "An Optax optimiser.",
    "baseline": "The policy to beat: a function from an observation to an action, or a run "
    "folder. By default, random play.",
    "start_from": "A function from an observation to an action, to imitate and improve on. For a "
    "new run, it may instead be a run folder whose values to begin with.",
    "opponent": "In a game, whom to evaluate against: a function from an observation to an "
    "action, or a run folder. By default, random play.",
}


def names() -> list[str]:
    """The keywords that take code."""
    rules = (name for each in algorithms.ALGORITHMS.values() for name in each.rule_names)
    return list(dict.fromkeys([*rules, *_PLAYERS]))


def add_flags(parser: argparse.ArgumentParser, leave_out: set[str]) -> None:
    group = parser.add_argument_group("code of your own")
    for name in names():
        if name not in leave_out:
            group.add_argument(f"--{name.replace('_', '-')}", metavar=METAVAR, help=_HELP.get(name))


def is_code(name: str, value: object) -> bool:
    """A plain word for `exploration` is the setting of that name."""
    if name == "start_from":  # a run folder's values are needed only once
        return ".py:" in str(value)
    is_setting = any(name in each.settings.names() for each in algorithms.ALGORITHMS.values())
    return name in names() and isinstance(value, str) and (".py" in value or not is_setting)


def typed(given: argparse.Namespace) -> dict[str, str]:
    return {name: text for name, text in vars(given).items() if is_code(name, text)}


def load_all(given: argparse.Namespace) -> dict[str, Any]:
    return {name: load(name, text) for name, text in typed(given).items()}


def load(name: str, text: str) -> object:
    if name in _PLAYERS and (text == "random" or os.path.isdir(text)):
        return None if text == "random" else text
    file, _, attribute = text.rpartition(":")
    if not file.endswith(".py"):
        run = " Or give a run's folder." * (name in _PLAYERS)
        raise QlearnError(f"--{name} takes a file and a name in it, as in mine.py:my_{name}.{run}")
    found = load_from_file(Path(file).expanduser(), attribute)
    if name == "encoder":
        import equinox

        return found if isinstance(found, equinox.Module) or not callable(found) else found()
    return found() if isinstance(found, type) else found
