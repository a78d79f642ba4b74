"""The commands report, play and explain."""

import argparse
import dataclasses
import os
from pathlib import Path
from typing import Any

from qlearn.agent.settings import from_text
from qlearn.cli import parsing
from qlearn.cli.output import Output
from qlearn.errors import QlearnError


def add_commands(commands: Any) -> None:
    reporting = parsing.command(commands, "report", report)
    parsing.add_run(reporting)
    reporting.add_argument("--out", metavar="FILE", help="By default, RUN/report.html.")

    playing = parsing.command(commands, "play", play)
    parsing.add_run(playing)
    playing.add_argument("--gif", metavar="FILE", help="Record the episode instead.")

    explaining = parsing.command(commands, "explain", explain)
    parsing.add_run(explaining, "A run folder, or a task.")
    explaining.add_argument("--steps", type=from_text, default=5, metavar="N", help="How many.")
    for name in _FOR_A_TASK:
        flag = "--" + name.replace("_", "-")
        explaining.add_argument(flag, type=from_text, metavar="X", help="For a task, as in train.")


_FOR_A_TASK = ("seed", "gamma", "learning_rate")


def report(given: argparse.Namespace, output: Output) -> None:
    """Write one HTML page that shows what a run learned."""
    from qlearn.views.report import page as reports

    _draw_off_screen()
    path = given.out or Path(given.run, reports.NAME)
    path, findings = reports.write(parsing.open_run(given), path)
    warnings = [" ".join(finding) for finding in findings]
    if output.as_json:
        output.json({"run": given.run, "report": str(path), "warnings": warnings})
    else:
        print(*warnings, sep="\n", end="\n" * bool(warnings))  # to stderr
        print(path, file=output.file)


def play(given: argparse.Namespace, output: Output) -> None:
    """Watch a run's policy in the terminal, or record it as a GIF."""
    from qlearn.views.play import episode, film, playback

    agent = parsing.open_run(given)
    if given.gif:
        _draw_off_screen()
        last = film.record(agent, given.gif)
    elif output.as_json:
        with episode.environment(agent) as env:
            *_, last = episode.moments(agent, env)
    else:
        playback.play(agent, output.console)
        return
    found = {"steps": last.step, "return": last.total, "terminated": bool(last.terminated)}
    length = f"{last.step:,}" + ("" if last.action is None else ", of a longer episode")
    lines = [("Steps", length), ("Return", f"{last.total:.6g}"), ("GIF", given.gif)]
    output.result({"run": given.run, "gif": given.gif} | found, lines)


def explain(given: argparse.Namespace, output: Output) -> None:
    """Spell out a few updates in numbers: a run's next ones or, given a task, the very first."""
    from qlearn.views import explanation

    keywords = {name: value for name in _FOR_A_TASK if (value := getattr(given, name)) is not None}
    if explanation.is_run(given.run):
        source = parsing.open_run(given)
    elif given.task:
        raise QlearnError(f"{given.run} is not a run. Name a run folder, or drop --task.")
    else:
        source = given.run
        keywords |= {"task_args": parsing.task_args(given), "encoder": parsing.encoder(given)}
    explained = explanation.explain(source, given.steps, **keywords)
    if output.as_json:
        output.json(dataclasses.asdict(explained))
    else:
        print(explained, file=output.file)


def _draw_off_screen() -> None:
    """Otherwise pygame looks for a screen and a sound card, and complains where there are none."""
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
