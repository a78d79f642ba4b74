"""A few updates, spelled out in the learner's own numbers."""

import math
import os
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import NotRequired, TypedDict, cast

import numpy as np

from qlearn import learners
from qlearn.agent.agent import Agent, AnyAgent
from qlearn.agent.runs.run import DESCRIPTION
from qlearn.agent.settings import whole_number
from qlearn.errors import QlearnError
from qlearn.pages.numbers import number
from qlearn.tasks.registry import BUILTINS
from qlearn.views.grids.map import Map
from qlearn.views.play import episode

USUAL_STEPS, MOST_STEPS = 5, 1000

Values = list[float | None]  # None where illegal
Action = int | list[int]  # an index in each dimension, where actions are factored


class Step(TypedDict):
    """What a learner tells of one update."""

    state: str
    values: Values
    epsilon: float
    explored: bool
    action: Action
    predicted: float
    rewards: list[float]
    next_state: str
    terminated: bool
    truncated: bool
    next_values: Values | None
    next_action: Action | None
    target: float
    td_error: float
    choice: NotRequired[str]  # how the action was picked
    rule: NotRequired[str]  # "own" for a target that is no plain sum
    method: NotRequired[str]  # how such a target was made, if not by the user
    discount: NotRequired[float]  # negative where the turn passes to the other player
    next_value: NotRequired[float]  # the number that is discounted
    next_probabilities: NotRequired[list[float] | None]  # where it is an expectation
    target_values: NotRequired[Values | None]  # where they aren't those that pick the action
    table: NotRequired[str]  # which of two learns
    learning_rate: NotRequired[float]
    new_value: NotRequired[float]
    also: NotRequired[list[str]]  # what else changed


@dataclass(frozen=True, repr=False)
class Explanation:
    """Prints as text. `steps` holds the same numbers in full; an illegal action's value is None."""

    about: list[str]
    gamma: float
    actions: list[str]
    dimensions: list[int]
    steps: list[Step]

    def __repr__(self) -> str:
        blocks = ["\n".join(textwrap.fill(text, 100) for text in self.about)]
        for count, step in enumerate(self.steps, 1):
            lines = [f"  {label:<10}{text}" for label, text in self._lines(step)]
            blocks.append("\n".join([f"Step {count}", *lines]))
        return "\n\n".join(blocks)

    def _lines(self, step: Step) -> list[tuple[str, str]]:
        action, predicted = self._name(step["action"]), _figure(step["predicted"])
        choice = "explores at random" if step["explored"] else "exploits a best value"
        choice = step.get("choice") or f"{choice} (epsilon {number(step['epsilon'], 3)})"
        ending = "; the episode ends" if step["terminated"] else "; time is up" * step["truncated"]
        ending += "; the other player moves" * (step.get("discount", 1) < 0)
        table = f" in table {step['table']}" if "table" in step else ""
        mean = ", the mean over the dimensions" * (len(self.dimensions) > 1)
        error = f"{_figure(step['target'])} - {_operand(step['predicted'])}"
        lines = [
            ("State", step["state"]),
            ("Values", self._values(step["values"], step["action"])),
            ("Action", f"{action}: {choice}"),
            ("Predicted", f"{predicted} for {action}{table}{mean}"),
            ("Reward", ", then ".join(_figure(reward, "+") for reward in step["rewards"])),
            ("Next", step["next_state"] + ending),
            *self._target(step),
            ("TD error", f"{error} = {_figure(step['td_error'], '+')}"),
        ]
        if "new_value" in step:
            move = f"{_figure(step['learning_rate'])} * {_operand(step['td_error'])}"
            lines.append(("New value", f"{predicted} + {move} = {_figure(step['new_value'])}"))
        return lines + [("Also", text) for text in step.get("also", [])]

    def _target(self, step: Step) -> list[tuple[str, str]]:
        target, terms, lines = _figure(step["target"]), list(step["rewards"]), []
        if next_values := step["next_values"]:
            lines.append(("Values", self._values(next_values, step["next_action"])))
        if step.get("rule") == "own":
            return [*lines, ("Target", f"{target}, {step.get('method') or 'by your own rule'}")]
        if next_values:
            lines.append(self._next_line(step, next_values))
            terms.append(math.copysign(1, step.get("discount", 1)) * step["next_value"])
        gamma = f"{self.gamma:.12g}"
        later = [f"{gamma}{f'^{k}' * (k > 1)} * {_operand(x)}" for k, x in enumerate(terms[1:], 1)]
        total = " + ".join([_figure(terms[0]), *later])
        return [
            *lines,
            ("Target", f"{total} = {target}" if later else f"{target}, the reward alone"),
        ]

    def _next_line(self, step: Step, next_values: Values) -> tuple[str, str]:
        value, action = _figure(step["next_value"]), step["next_action"]
        if action is None:
            pairs = zip(
                step.get("next_probabilities") or [],
                step.get("target_values") or next_values,
                strict=True,
            )
            terms = [f"{_figure(p)} * {_operand(q)}" for p, q in pairs if p and q is not None]
            shown = terms[: episode.MOST_ACTIONS] + ["..."] * (len(terms) > episode.MOST_ACTIONS)
            return "Expected", f"{' + '.join(shown)} = {value}"
        label = "Will take" if step.get("rule") == "sarsa" else "Best next"
        if step.get("target_values"):
            other = "the other table" if "table" in step else "the target network"
            return label, f"{self._name(action)}, which {other} values at {value}"
        return label, f"{self._name(action)} at {value}"

    def _columns(self, action: Action | None) -> list[int]:
        return [] if action is None else episode.columns(self.dimensions, action)

    def _name(self, action: Action) -> str:
        return " ".join(self.actions[column] for column in self._columns(action))

    def _values(self, values: Values, wanted: Action | None) -> str:
        ranks = np.array([-np.inf if value is None else value for value in values])
        ranks[self._columns(wanted)] = np.inf
        shown = episode.leading(ranks)
        texts = [
            f"{self.actions[a]} {'not legal' if (value := values[a]) is None else _figure(value)}"
            for a in shown
        ]
        more = len(values) - len(shown)
        return ", ".join(texts + [f"and {more:,} more"] * bool(more))


def explain(source: object, steps: int = USUAL_STEPS, **keywords: object) -> Explanation:
    """Walk through a few steps of an agent or a run folder, and change neither. Given a task, walk
    through the first steps of a new textbook learner; keywords are then those of `train`."""
    steps = whole_number("steps", steps, MOST_STEPS)
    if isinstance(source, Agent) or is_run(source):
        for name in keywords:
            raise QlearnError(f"A run has its own settings. Drop {name}, or name a task instead.")
    if isinstance(source, Agent):
        return _explain(source, steps)
    if is_run(source):
        agent = learners.load(str(source))
    else:
        agent = learners.create(source, **{"preset": "textbook"} | keywords)  # type: ignore[arg-type]
    with agent:
        return _explain(agent, steps)


def _explain(agent: AnyAgent, count: int) -> Explanation:
    task, settings, world = agent.task, agent.settings, Map.of(agent.eval_task)
    dimensions = list(task.actions.dimensions)
    with episode.environment(agent) as env:
        told = agent.explain_steps(episode.stepper_in(agent, env), count, episode.first_seed(agent))
        walked = cast(list[dict[str, object]], list(told))
    for step in walked:
        if "next_value" not in step and step["next_action"] is not None:
            values = np.asarray(step.get("target_values", step["next_values"]))
            step["next_value"] = values[
                episode.columns(dimensions, cast(Action, step["next_action"]))
            ].mean()
        for key in ("state", "next_state"):
            state = step[key]
            step[key] = world.name(np.asarray(state).item()) if world else episode.describe(state)
    steps = [cast(Step, {key: _plain(value) for key, value in step.items()}) for step in walked]
    # A bare number would read as a value.
    names = [f"action {name}" if _is_number(name) else name for name in task.action_names]
    learner = f"{agent.title} on {task.name}" + ", with the textbook preset" * settings.textbook
    start = f"after {agent.steps:,} steps" if agent.steps else "before any learning"
    about = [f"{learner}, {start}. The discount is {settings.gamma:.12g}.", *agent.explain_notes()]
    if team := task.team:
        shared = " In training, teammates share their mean TD error." * (
            team.summed(settings.cooperative) > 1
        )
        about.append(f"These are the steps of the first agent to act.{shared}")
    return Explanation(about, settings.gamma, names, dimensions, steps)


def is_run(source: object) -> bool:
    """Whether a name is meant as a run folder, be it a missing one, and not as a task."""
    if not isinstance(source, str | os.PathLike):
        return False
    path = Path(source).expanduser()
    if os.path.isdir(path):
        return source not in BUILTINS or (path / DESCRIPTION).exists()
    in_a_folder = len(path.parts) > 1 and os.path.isdir(path.parent)
    return in_a_folder and not (path.suffix or os.path.exists(path))


def _is_number(name: str) -> bool:
    return name.lstrip("-").replace(".", "").isdigit()


def _plain(value: object) -> object:
    """As JSON can hold it."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return None if value == -math.inf else value


def _figure(value: float, sign: str = "") -> str:
    return f"{value + 0.0:{sign if value else ''}.6g}"


def _operand(value: float) -> str:
    return f"({_figure(value)})" if value < 0 else _figure(value)
