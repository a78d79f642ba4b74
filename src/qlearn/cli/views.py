"""The commands report, play and explain."""

import argparse
import collections
import dataclasses
import os
from pathlib import Path

from qlearn.agent.settings import from_text
from qlearn.cli import parsing, rules, training
from qlearn.cli.output import Output
from qlearn.errors import QlearnError


def add_commands(commands: parsing.Commands) -> None:
    reporting = parsing.command(commands, "report", report)
    parsing.add_run(reporting)
    reporting.add_argument("--out", metavar="FILE", help="By default, RUN/report.html.")

    playing = parsing.command(commands, "play", play)
    parsing.add_run(playing)
    playing.add_argument("--gif", metavar="FILE", help="Record the episode instead.")

    explaining = parsing.command(commands, "explain", explain)
    parsing.add_run(explaining, "A run folder, or a task.")
    explaining.add_argument("--steps", type=from_text, default=5, metavar="N", help="How many.")
    # Given a task, it takes the settings that train takes.
    training.add_settings(explaining, leave_out={"steps", *rules.names()}, hidden=True)


def report(given: argparse.Namespace, output: Output) -> None:
    """Write one HTML page that shows what a run learned."""
    from qlearn.views.report import page

    _draw_off_screen()
    with parsing.open_run(given) as agent:
        path, findings = page.write(agent, given.out or Path(given.run, page.NAME))
    warnings = [" ".join(finding) for finding in findings]
    if output.as_json:
        output.json({"run": given.run, "report": str(path), "warnings": warnings})
    else:
        print(*warnings, sep="\n", end="\n" * bool(warnings))  # to stderr
        print(path, file=output.file)


def play(given: argparse.Namespace, output: Output) -> None:
    """Watch a run's policy in the terminal, or record it as a GIF."""
    from qlearn.views.play import episode, film, playback

    with parsing.open_run(given) as agent:
        if given.gif:
            _draw_off_screen()
            last = film.record(agent, given.gif)
        elif output.as_json:
            with episode.environment(agent) as env:
                (last,) = collections.deque(episode.moments(agent, env), maxlen=1)
        else:
            playback.play(agent, output.console)
            return
    found = {"steps": last.step, "return": last.total, "terminated": bool(last.terminated)}
    length = f"{last.step:,}" + ", of a longer episode" * bool(last.chosen)
    lines = [("Steps", length), ("Return", f"{last.total:.6g}"), ("GIF", given.gif)]
    output.result({"run": given.run, "gif": given.gif} | found, lines)


def explain(given: argparse.Namespace, output: Output) -> None:
    """Spell out a few updates in numbers: a run's next ones or, given a task and any of train's
    settings, the very first."""
    from qlearn.views import explanation

    settings = training.settings(given)
    del settings["steps"]
    if explanation.is_run(given.run):
        with parsing.open_run(given) as agent:
            explained = explanation.explain(agent, given.steps, **settings)
    elif given.task:
        raise QlearnError(f"{given.run} is not a run. Name a run folder, or drop --task.")
    else:
        keywords = settings | rules.load_all(given) | {"task_args": parsing.task_args(given)}
        explained = explanation.explain(given.run, given.steps, **keywords)
    if output.as_json:
        output.json(dataclasses.asdict(explained))
    else:
        print(explained, file=output.file)


def _draw_off_screen() -> None:
    """Otherwise pygame looks for a screen and a sound card, and complains where there are none."""
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
