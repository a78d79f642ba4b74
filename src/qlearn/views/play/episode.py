"""One greedy episode, moment by moment, and its pictures."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from qlearn.agent import evaluation
from qlearn.agent.agent import Agent
from qlearn.agent.seeds import Stream, derive
from qlearn.errors import QlearnError, missing_extra
from qlearn.pages.numbers import number
from qlearn.tasks.compiled import CompiledEnv
from qlearn.tasks.stepping import Stepper
from qlearn.tasks.task import Task

MOST_ACTIONS = 8  # that are shown side by side


class CannotDraw(QlearnError):
    """The task gives no pictures."""


class Moment(NamedTuple):
    step: int
    observation: Any
    values: np.ndarray  # minus infinity where illegal
    action: int | None  # about to be taken; None when the episode is over
    total: float  # the return so far
    terminated: bool
    waited: float  # seconds spent in the environment so far


def first_seed(agent: Agent) -> int:
    """Of the first episode of an evaluation."""
    return derive(derive(agent.settings.seed, Stream.EVALUATION), 0)


@contextmanager
def environment(agent: Agent, drawing: bool = False) -> Iterator[gym.Env]:
    """An environment to play in, and not training's own wherever there is another."""
    task = agent.eval_task
    env = _drawing(task) if drawing else task.make()
    if task.single:
        agent.evaluate(1, max_steps=1)  # so that training knows its open episode is lost
    try:
        yield env
    finally:
        if not task.single:
            env.close()


def moments(agent: Agent, env: gym.Env) -> Iterator[Moment]:
    """While a moment is being looked at, `env` stands in its state."""
    stepper, cap = Stepper(env, agent.task.actions), agent.eval_task.time_limit or evaluation.CAP
    remembers = agent.algo == "drqn" or getattr(agent.settings, "frames", 1) > 1
    began = time.perf_counter()
    seen, total, terminated, over = stepper.reset(first_seed(agent)), 0.0, False, False
    waited = time.perf_counter() - began
    agent.reset()
    try:
        while True:
            values, mask = agent.q_values(seen), stepper.mask
            action = None if over else int(evaluation.greedy(values, mask))
            values = values if mask is None else np.where(mask, values, -np.inf)
            yield Moment(stepper.age, seen, values, action, total, terminated, waited)
            if action is None:
                return
            if remembers:
                agent.act(seen, mask)
            began = time.perf_counter()
            seen, reward, terminated, truncated = stepper.step(action)
            waited += time.perf_counter() - began
            total, over = total + reward, terminated or truncated or stepper.age >= cap
    finally:
        agent.reset()


def picture(env: gym.Env, longest_side: int) -> Any:
    """The environment's present state, as a Pillow image."""
    from PIL import Image

    try:
        pixels: Any = env.render()
    except gym.error.DependencyNotInstalled:
        raise CannotDraw(str(missing_extra("render"))) from None
    except NotImplementedError:
        pixels = None
    if np.ndim(pixels) not in (2, 3):
        raise CannotDraw("The task's render() gave no picture. Make it return an RGB array.")
    image = Image.fromarray(np.asarray(pixels, np.uint8)).convert("RGB")
    side = max(image.size)
    if side > longest_side:
        return image.reduce(-(-side // longest_side))
    zoom = max(1, 240 // side)
    return image.resize((image.width * zoom, image.height * zoom), Image.Resampling.NEAREST)


def frame_rate(env: gym.Env) -> float:
    return min(env.metadata.get("render_fps") or 8, 50)  # browsers slow a faster GIF down


def describe(observation: Any) -> str:
    """An observation in a line."""
    if isinstance(observation, dict):
        return ", ".join(f"{name} {describe(part)}" for name, part in observation.items())
    if isinstance(observation, tuple):
        return f"({', '.join(map(describe, observation))})"
    array = np.asarray(observation)
    if array.size > 12:
        return f"an array of {' by '.join(map(str, array.shape))} numbers"
    items = ", ".join(number(x) if isinstance(x, float) else str(x) for x in array.ravel().tolist())
    return f"[{items}]" if array.ndim else items


def leading(scores: np.ndarray) -> list[int]:
    """The actions that rank highest, in their own order."""
    return sorted(np.argsort(-scores, kind="stable")[:MOST_ACTIONS].tolist())


def _drawing(task: Task) -> gym.Env:
    if task.env.render_mode == "rgb_array":
        return task.make()
    if task.functional and not task.single:
        return CompiledEnv(task.functional, "rgb_array")
    mend = 'Its environment must be made with render_mode="rgb_array", and draw in render().'
    if not task.single and "rgb_array" in task.env.metadata.get("render_modes", ()):
        try:
            return task.source.make(render_mode="rgb_array")
        except TypeError as error:
            if "render_mode" not in str(error):
                raise
    raise CannotDraw(f"{task.name} gives no pictures. {mend}")
