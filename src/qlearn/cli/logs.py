"""Logs on the command line: the flags that name their columns, and the commands that take one."""

import argparse
import dataclasses
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qlearn import learners
from qlearn.agent.agent import AnyAgent
from qlearn.agent.scoring.players import Player
from qlearn.agent.settings import Settings, from_text, whole_number
from qlearn.cli import parsing, rules
from qlearn.cli.output import Output
from qlearn.errors import QlearnError
from qlearn.logs.budget import parsed
from qlearn.logs.reading.files import looks_like_log
from qlearn.logs.reading.roles import Roles
from qlearn.pages.commands import join

if TYPE_CHECKING:
    from qlearn.logs.dataset import Dataset

_ROLES = dataclasses.fields(Roles)
_FLAGS = [*(role.name for role in _ROLES), "cost"]


def add_commands(commands: parsing.Commands) -> None:
    estimating, acting = (
        parsing.command(commands, *each) for each in (("estimate", estimate), ("act", act))
    )
    for parser in (estimating, acting):
        parser.add_argument("run", help="A run folder.")
        parser.add_argument("file", help="A CSV or Parquet file.")
        rules.add_flags(parser, leave_out=set())
    add_roles(estimating, "By default, as in the log that the run learned from.")
    estimating.add_argument(
        "--against", metavar="ACTION_OR_RUN", help="Give the gain over this, and not over the log."
    )
    acting.add_argument("--out", metavar="FILE", help="A new CSV or Parquet file (default: print).")

    simplifying = parsing.command(commands, "simplify", simplify)
    parsing.add_run(simplifying)
    simplifying.add_argument("file", nargs="?", help="For a run on a log: the rows to fit to.")
    simplifying.add_argument(
        "--depth", type=from_text, default=3, metavar="N", help="Questions in a row, at most."
    )
    simplifying.add_argument("--sql", action="store_true", help="Print only the SQL expression.")

    recording = parsing.command(commands, "record", record)
    parsing.add_run(recording, "A run folder or, with --policy, a task.")
    recording.add_argument("--policy", metavar=rules.METAVAR, help="A function to play instead.")
    recording.add_argument("file", help="A new CSV or Parquet file.")
    recording.add_argument("--episodes", type=from_text, default=100, metavar="N")
    recording.add_argument(
        "--epsilon", type=float, default=0, metavar="P", help="The share of random actions."
    )
    recording.add_argument("--seed", type=from_text, metavar="S", help="Picks the episodes.")


def add_roles(parser: argparse.ArgumentParser, about: str = "If the task is a log.") -> None:
    group = parser.add_argument_group("the columns of a log", about)
    for role in _ROLES:
        group.add_argument(
            _flag(role.name),
            action="append",
            metavar="A,B" if role.metadata["several"] else "COLUMN",
            help=role.metadata["about"].capitalize() + ".",
        )
    group.add_argument(
        "--cost", action="append", metavar="ACTION=X", help="Taken off that action's reward."
    )


def open_task(given: argparse.Namespace) -> "Dataset | str":
    """The task argument, read as a log if it is one."""
    if not ((_roles(given) and not given.demonstrations) or looks_like_log(given.task)):
        return given.task
    if given.task_arg:
        raise QlearnError("A log takes no --task-arg. Name its columns with --action and so on.")
    return open_log(given.task, given)


def open_log(path: str, given: argparse.Namespace) -> "Dataset":
    return _dataset(path, _roles(given))


def role_words(given: argparse.Namespace) -> list[str]:
    named = [(role, each) for role in _FLAGS for each in getattr(given, role, None) or ()]
    return [word for role, each in named for word in (_flag(role), each)]


def estimate(given: argparse.Namespace, output: Output) -> None:
    """Estimate from a log what a run's policy would earn."""
    from qlearn.logs import estimation
    from qlearn.logs.reading.columns import NOT_LOGGED, indices
    from qlearn.views.report import log

    agent, against = _open(given), given.against
    data = _read_for(agent, given)
    if against and indices([against], data.actions)[0] == NOT_LOGGED and os.path.isdir(against):
        against = learners.load(against)
    found, notes = estimation.estimate(agent, data, against), [*data.warnings, *data.notes]
    about = {"run": given.run, "logged_episodes": data.episodes.count, "logged_steps": len(data)}
    lines = [*log.estimate_lines(found), *(("Note", note) for note in notes)]
    output.result(about | found.as_json() | {"notes": notes}, lines)


def simplify(given: argparse.Namespace, output: Output) -> None:
    """Put a run's policy as a few rules, in sentences and in SQL."""
    from qlearn.logs.rules import simplify as simplifying
    from qlearn.logs.summary import LogSummary
    from qlearn.logs.task import Logged
    from qlearn.views.report import log

    with parsing.open_run(given) as agent:
        on_log = isinstance(agent.task, Logged)
        if given.file and not on_log:
            raise QlearnError(
                "This run has an environment, and its rules come from play. Drop the file."
            )
        kept = LogSummary.of(agent).findings.rules if on_log and not given.file else None
        found = kept if kept and given.depth == 3 else None
        found = (
            found
            or simplifying.simplify(
                agent, _read_for(agent, given) if given.file else None, given.depth
            ).summary()
        )
    if given.sql and not output.as_json:
        print(found.sql, file=output.file)
    else:
        output.result(
            {"run": given.run} | found.as_json(), [*log.rule_lines(found), ("SQL", found.sql)]
        )


def act(given: argparse.Namespace, output: Output) -> None:
    """Give each row of a file its action, and each action's value."""
    from qlearn.logs import recommending, writing

    out = given.out and Path(given.out).expanduser()
    if out:
        writing.require_new(out)
    agent = _open(given)
    keys, actions, values, notes = recommending.recommend(agent, given.file)
    for note in notes:
        print(note, file=sys.stderr)
    names = agent.task.action_names
    columns = {"action": actions} | {
        f"q_{name}": q for name, q in zip(names, values.T, strict=True)
    }
    columns = {name: cells for name, cells in keys.items() if name not in columns} | columns
    if out:
        writing.write(out, columns)
        output.result(
            {"file": str(out), "rows": len(actions)}, [("Wrote", f"{len(actions):,} rows to {out}")]
        )
    elif output.as_json:
        found = {"action_names": names, "actions": actions.tolist(), "q_values": values.tolist()}
        output.json(found)
    else:
        output.file.writelines(writing.as_csv(columns))


def record(given: argparse.Namespace, output: Output) -> None:
    """Write a run's or a function's play in its environment as a log."""
    from qlearn.logs import environments, writing

    path, episodes = Path(given.file).expanduser(), whole_number("episodes", given.episodes, 10**7)
    if not 0 <= given.epsilon <= 1:
        raise QlearnError(f"epsilon must be from 0 to 1, not {given.epsilon:g}.")
    writing.require_new(path)
    is_task = given.policy and not os.path.isdir(given.run)
    new = is_task and learners.create(given.run, task_args=parsing.task_args(given))
    with new or parsing.open_run(given) as agent:
        seed = agent.settings.seed if given.seed is None else Settings(seed=given.seed).seed
        player = given.policy and Player.of(
            rules.load("policy", given.policy), agent.task, "policy"
        )
        rule = player.index if player else None
        columns = environments.record(agent, episodes, given.epsilon, seed, rule)
    writing.write(path, columns)
    roles = {role.name: role.name for role in _ROLES if role.name in columns} | {"time": "step"}
    command = join(
        ["qlearn", "train", given.file, *(w for r, c in roles.items() for w in (_flag(r), c))]
    )
    rows, mean = len(columns["step"]), float(columns["reward"].sum() / episodes)
    found = {
        "file": str(path),
        "episodes": episodes,
        "rows": rows,
        "mean_return": mean,
        "roles": roles,
    }
    wrote = f"{rows:,} rows of {episodes:,} episodes to {path}"
    output.result(found, [("Wrote", wrote), ("Mean return", f"{mean:.5g}"), ("To learn", command)])


def _open(given: argparse.Namespace) -> AnyAgent:
    return learners.load(given.run, **rules.load_all(given))  # type: ignore[arg-type]


def _read_for(agent: AnyAgent, given: argparse.Namespace) -> "Dataset":
    from qlearn.logs.task import Logged

    kept = agent.task.record.keywords if isinstance(agent.task, Logged) else {}
    return _dataset(given.file, kept | _roles(given))


def _dataset(path: str | os.PathLike[str], roles: Mapping[str, Any]) -> "Dataset":
    from qlearn.logs.dataset import Dataset

    return Dataset(path, **roles)


def _roles(given: argparse.Namespace) -> dict[str, Any]:
    found = {role: names for role in _FLAGS if (names := getattr(given, role, None))}
    return found | ({"cost": parsed(",".join(found["cost"]))} if "cost" in found else {})


def _flag(role: str) -> str:
    return "--" + role.replace("_", "-")
