"""A few updates, spelled out in the learner's own numbers."""

import importlib
import math
import numbers
import os
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from qlearn import learners
from qlearn.agent.agent import Agent
from qlearn.agent.run import DESCRIPTION
from qlearn.errors import QlearnError
from qlearn.pages.numbers import number
from qlearn.tasks.builtin import BUILTINS
from qlearn.tasks.stepping import Stepper
from qlearn.views.grids.grid import grid_of
from qlearn.views.play import episode

USUAL_STEPS, MOST_STEPS = 5, 1000


@dataclass(frozen=True, repr=False)
class Explanation:
    """Prints as text. `steps` holds the same numbers in full; an illegal action's value is None."""

    about: list[str]
    gamma: float
    actions: list[str]
    steps: list[dict[str, Any]]

    def __repr__(self) -> str:
        blocks = ["\n".join(textwrap.fill(text, 100) for text in self.about)]
        for count, step in enumerate(self.steps, 1):
            lines = [f"  {label:<10}{text}" for label, text in self._lines(step)]
            blocks.append("\n".join([f"Step {count}", *lines]))
        return "\n\n".join(blocks)

    def _lines(self, step: dict[str, Any]) -> list[tuple[str, str]]:
        action, rewards = self.actions[step["action"]], step["rewards"]
        predicted, target = _figure(step["predicted"]), _figure(step["target"])
        choice = "explores at random" if step["explored"] else "exploits a best value"
        ending = "; the episode ends" if step["terminated"] else "; time is up" * step["truncated"]
        table = f" in table {step['table']}" if "table" in step else ""
        lines = [
            ("State", step["state"]),
            ("Values", self._values(step["values"], step["action"])),
            ("Action", f"{action}: {choice} (epsilon {number(step['epsilon'], 3)})"),
            ("Predicted", f"{predicted} for {action}{table}"),
            ("Earned", ", then ".join(_figure(reward, "+") for reward in rewards)),
            ("Next", step["next_state"] + ending),
        ]
        terms = list(rewards)
        if not step["terminated"]:
            best, judged = step["next_action"], step.get("judged_values") or step["next_values"]
            lines.append(("Values", self._values(step["next_values"], best)))
            if "judged_values" in step:
                judge = "the other table" if table else "the target network"
                lines.append(
                    (
                        "Best next",
                        f"{self.actions[best]}, which {judge} values at {_figure(judged[best])}",
                    )
                )
            else:
                lines.append(("Best next", f"{self.actions[best]} at {_figure(judged[best])}"))
            terms.append(judged[best])
        gamma = f"{self.gamma:.12g}"
        later = [f"{gamma}{f'^{k}' * (k > 1)} * {_operand(x)}" for k, x in enumerate(terms[1:], 1)]
        total = " + ".join([_figure(terms[0]), *later])
        lines += [
            ("Target", f"{total} = {target}" if later else f"{target}, the reward alone"),
            ("Error", f"{target} - {_operand(step['predicted'])} = {_figure(step['error'], '+')}"),
        ]
        if "new_value" in step:
            move = f"{_figure(step['learning_rate'])} * {_operand(step['error'])}"
            lines.append(("New value", f"{predicted} + {move} = {_figure(step['new_value'])}"))
        return lines

    def _values(self, values: list[float | None], wanted: int) -> str:
        ranks = np.array([-np.inf if value is None else value for value in values])
        ranks[wanted] = np.inf
        shown = episode.leading(ranks)
        texts = [
            f"{self.actions[a]} {'not legal' if values[a] is None else _figure(values[a])}"
            for a in shown
        ]
        more = len(values) - len(shown)
        return ", ".join(texts + [f"and {more:,} more"] * bool(more))


def explain(source: Any, steps: int = USUAL_STEPS, **keywords: Any) -> Explanation:
    """Walk through a few steps of an agent or a run folder, and change neither. Given a task, walk
    through the first steps of a new textbook learner; keywords are then those of `train`."""
    if not (isinstance(steps, numbers.Integral) and 1 <= steps <= MOST_STEPS):
        raise QlearnError(f"steps must be a whole number from 1 to {MOST_STEPS:,}.")
    if isinstance(source, Agent) or is_run(source):
        for name in keywords:
            raise QlearnError(f"A run has its own settings. Drop {name}, or name a task instead.")
        agent = source if isinstance(source, Agent) else learners.load(source)
    else:
        agent = learners.create(source, **{"preset": "textbook"} | keywords)[0]
    learner = importlib.import_module(
        f"qlearn.{'tabular' if agent.algo == 'q' else 'deep'}.explain"
    )
    grid = grid_of(agent.eval_task)
    with episode.environment(agent) as env:
        stepper = Stepper(env, agent.task.actions)
        walked = list(learner.walk(agent, stepper, steps, episode.first_seed(agent)))
    for step in walked:
        for key in ("state", "next_state"):
            step[key] = grid.name(step[key]) if grid else episode.describe(step[key])
    walked = [{key: _plain(value) for key, value in step.items()} for step in walked]
    names = agent.task.action_names
    if not agent.task.description.action_names:  # a bare number would read as a value
        names = [f"action {name}" for name in names]
    return Explanation(_about(agent), agent.settings.gamma, names, walked)


def is_run(source: Any) -> bool:
    """Whether a name is meant as a run folder, be it a missing one, and not as a task."""
    if not isinstance(source, str | os.PathLike):
        return False
    path = Path(source).expanduser()
    if os.path.isdir(path):
        return source not in BUILTINS or (path / DESCRIPTION).exists()
    in_a_folder = len(path.parts) > 1 and os.path.isdir(path.parent)
    return in_a_folder and not (path.suffix or os.path.exists(path))


def _about(agent: Agent) -> list[str]:
    settings, name = agent.settings, f"{learners.NAMES[agent.algo]} on {agent.task.name}"
    name += ", with the textbook preset" * settings.textbook
    start = f"after {agent.steps:,} steps" if agent.steps else "before any learning"
    about = [f"{name}, {start}. The discount is {settings.gamma:.12g}."]
    if agent.algo == "q":
        about.append(
            "These updates go into a copy of the table."
            if agent.steps
            else "Every value starts at zero."
        )
        about += [
            "There are two tables, and actions go by their mean. One, picked at random, learns: it "
            "picks the best next action, and the other values it."
        ] * settings.double
        return about
    about.append(
        "No weight changes here. In training, each step goes into replay, and batches drawn from "
        "there are moved toward targets made like these. Values are the online network's, with its "
        "latest weights; the policy kept for acting may be an earlier one."
    )
    about.append(
        "The online network picks the best next action, and the target network values it."
        if settings.double
        else "The next state's values are the target network's."
    )
    if settings.n_step > 1:
        early = "at an episode's end" + " or before an exploring action" * settings.cut_returns
        about.append(f"A target sums {settings.n_step} rewards, or stops early {early}.")
    about += [f"The network sees the last {settings.frames} frames."] * (settings.frames > 1)
    about += [
        "Each network remembers the whole episode here; in training, its memory starts from a "
        "stored one."
    ] * (agent.algo == "drqn")
    return about + ["Rewards are clipped to between -1 and 1."] * agent.task.clips_rewards


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | list):
        return [None if x == -math.inf else float(x) for x in value]
    return value.item() if isinstance(value, np.generic) else value


def _figure(value: Any, sign: str = "") -> str:
    return f"{value + 0.0:{sign if value else ''}.6g}"


def _operand(value: float) -> str:
    return f"({_figure(value)})" if value < 0 else _figure(value)
