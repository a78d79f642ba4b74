"""The flags that say how to train. Those of the settings come from the settings' definitions."""

import argparse
import dataclasses
from collections import defaultdict
from collections.abc import Collection
from typing import Any, get_args

from qlearn import algorithms
from qlearn.agent.settings import from_text
from qlearn.cli import logs, parsing, rules
from qlearn.cli.parsing import Parser


def add_flags(parser: Parser) -> None:
    """The flags that `keywords` reads."""
    parsing.add_task(parser)
    parsing.add_eval_task(parser)
    parser.add_argument("--demonstrations", metavar="FILE", help="A log to imitate and improve on.")
    rules.add_flags(parser, leave_out=set(_fields()))
    logs.add_roles(parser)
    add_settings(parser)


def keywords(given: argparse.Namespace) -> dict[str, Any]:
    """For `qlearn.train`, which checks them."""
    found = {"eval_task": given.eval_task, "start_from": given.start_from}
    found["demonstrations"] = given.demonstrations and logs.open_log(given.demonstrations, given)
    found |= {"task_args": parsing.task_args(given)} | settings(given) | rules.load_all(given)
    return {name: value for name, value in found.items() if value is not None}


def add_settings(parser: Parser, leave_out: Collection[str] = (), hidden: bool = False) -> None:
    """The flags that `settings` reads."""
    parser.add_argument(
        "--algo", choices=algorithms.ALGORITHMS, help="By default, picked from the task."
    )
    groups = {}
    for name, by_algo in _fields().items():
        if name in leave_out:
            continue
        title = f"settings of {_learners(list(by_algo))}"
        if title not in groups:
            groups[title] = parser.add_argument_group(title)
        add, flag = groups[title].add_argument, name.replace("_", "-")
        about = argparse.SUPPRESS if hidden else _help(name, by_algo)
        if any(bool in (field.type, *get_args(field.type)) for field in by_algo.values()):
            add(
                f"--{flag}", type=from_text, help=about, nargs="?", const=True, metavar="true|false"
            )
            add(
                f"--no-{flag}", dest=name, action="store_const", const=False, help=argparse.SUPPRESS
            )
        elif name in ("hidden", "bins"):
            add(f"--{flag}", type=from_text, help=about, nargs="+", metavar="N")
        else:
            add(f"--{flag}", type=from_text, help=about, metavar="X")


def settings(given: argparse.Namespace) -> dict[str, object]:
    found = {}
    for name in ["algo", *_fields()]:
        value = getattr(given, name, None)
        if value is not None and not rules.is_code(name, value):
            is_one_word = name in ("hidden", "bins") and len(value) == 1
            found[name] = value[0] if is_one_word else value
    return found


def _fields() -> dict[str, dict[str, dataclasses.Field]]:
    """Each setting's definition in each algorithm that has it."""
    found: dict[str, dict[str, dataclasses.Field]] = defaultdict(dict)
    for algo, algorithm in algorithms.ALGORITHMS.items():
        for field in dataclasses.fields(algorithm.settings):
            found[field.name][algo] = field
    return found


def _help(name: str, by_algo: dict[str, dataclasses.Field]) -> str:
    texts = defaultdict(list)
    for algo, field in by_algo.items():
        texts[f"{field.metadata['about']} Default: {field.metadata['usual']}."].append(algo)
    parts = [f"[{_learners(algos)}] " * (len(texts) > 1) + text for text, algos in texts.items()]
    parts += [f"Or a rule of your own, as {rules.METAVAR}."] * (name in rules.names())
    return " ".join(parts).replace("%", "%%")


def _learners(algos: list[str]) -> str:
    every = algorithms.ALGORITHMS
    tables = [algo for algo in every if every[algo].tabular]
    networks = [algo for algo in every if algo not in tables]
    kinds = {"every learner": list(every), "tables": tables, "networks": networks}
    return next((kind for kind in kinds if kinds[kind] == algos), ", ".join(algos))
