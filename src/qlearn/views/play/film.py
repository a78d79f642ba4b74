"""An episode as pictures: a GIF file, or the frames that a report plays."""

import base64
import io
import itertools
import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

import gymnasium as gym
import numpy as np
from PIL import Image

from qlearn.agent.agent import AnyAgent
from qlearn.agent.scoring import games
from qlearn.errors import QlearnError, missing_extra
from qlearn.pages.paths import without_folders
from qlearn.tasks.compiled import CompiledEnv
from qlearn.tasks.secrets import redact
from qlearn.tasks.task import Task
from qlearn.views import destination
from qlearn.views.play import episode
from qlearn.views.play.episode import Moment

GIF_STEPS = 1000
SECONDS = 1.0  # for a report's frames
_MOST_FRAMES, _MOST_BYTES = 300, 1_200_000


class CannotDraw(QlearnError):
    """The task gives no pictures."""


def record(agent: AnyAgent, path: str | os.PathLike) -> Moment:
    """Write a greedy episode, up to `GIF_STEPS` steps of it, as a GIF. Returns its last moment."""
    destination.require_free(path)
    frames = []
    with _drawing(agent) as env:
        for moment in itertools.islice(episode.moments(agent, env), GIF_STEPS + 1):
            last = moment
            frames.append(_picture(env, 640).quantize(method=Image.Quantize.FASTOCTREE))
        delay = round(100 / episode.frame_rate(env)) * 10  # a GIF counts in hundredths of a second
    buffer = io.BytesIO()
    frames[0].save(
        buffer,
        "GIF",
        save_all=True,
        append_images=frames[1:],
        duration=[delay] * (len(frames) - 1) + [1000],
        loop=0,
        comment=destination.MARK,
    )
    destination.write(path, buffer.getvalue())
    return last


def film_data(agent: AnyAgent) -> dict[str, object]:
    """For the report's film.js. A task with no pictures shows its observations."""
    try:
        with _drawing(agent) as env:
            return _shoot(agent, env, drawn=True) | {"note": ""}
    except CannotDraw as error:
        with episode.environment(agent) as env:
            return _shoot(agent, env, drawn=False) | {"note": str(error)}


def _shoot(agent: AnyAgent, env: gym.Env, drawn: bool) -> dict[str, object]:
    """Of a game, it shows one from each seat."""
    moments, scenes, seats = [], [], []
    for seat in games.SEATS if agent.task.game else [""]:
        played, size = episode.moments(agent, env, seat != games.SEATS[1]), 0
        for moment in itertools.islice(played, _MOST_FRAMES + 1):
            moments.append(moment)
            scenes.append(_encoded(env) if drawn else redact(episode.describe(moment.observation)))
            seats.append(seat)
            size += len(scenes[-1])
            if moment.step == 0:  # by now, the renderer has been loaded
                deadline = time.perf_counter() + SECONDS
            if size > _MOST_BYTES or time.perf_counter() > deadline:
                break
    names = agent.eval_task.action_names
    counts = np.bincount([i for moment in moments for i in moment.chosen], minlength=len(names))
    shown = episode.leading(counts, episode.MOST_ON_A_PAGE)
    return {
        "drawn": drawn,
        "rate": episode.frame_rate(env) if drawn else 4,
        "actions": [names[action] for action in shown],
        "is_whole": not moments[-1].chosen,
        "frames": [
            {
                "scene": scene,
                "step": f"moving {seat}, " * bool(seat) + f"step {moment.step}",
                "total": moment.total,
                "mover": "The opponent" if moment.is_opponents else "Action",
                "action": ", ".join(names[i] for i in moment.chosen) or None,
                "best": [shown.index(i) for i in moment.chosen if i in shown],
                "values": [v if np.isfinite(v) else None for v in moment.values[shown].tolist()],
            }
            for moment, scene, seat in zip(moments, scenes, seats, strict=True)
        ],
    }


@contextmanager
def _drawing(agent: AnyAgent) -> Iterator[gym.Env]:
    task = agent.eval_task
    is_drawing = task.env.render_mode == "rgb_array"
    with episode.environment(agent) if is_drawing else closing(_made_to_draw(task)) as env:
        yield env


def _made_to_draw(task: Task) -> gym.Env:
    if task.functional and not task.single:
        return CompiledEnv(task.functional, "rgb_array")
    if not task.single and "rgb_array" in task.env.metadata.get("render_modes", ()):
        try:
            return task.origin.make(render_mode="rgb_array")
        except TypeError as error:
            if "render_mode" not in str(error):
                raise
    fix = 'Its environment must be made with render_mode="rgb_array", and draw in render().'
    raise CannotDraw(f"{task.name} gives no pictures. {fix}")


def _picture(env: gym.Env, longest_side: int) -> Image.Image:
    try:
        pixels = np.asarray(env.render())
    except gym.error.DependencyNotInstalled:
        raise CannotDraw(str(missing_extra("render"))) from None
    except NotImplementedError:
        pixels = np.empty(0)
    except Exception as error:  # such as OpenGL's, on a machine with no screen
        cause = without_folders(redact(f"{type(error).__name__}: {error}"))
        raise CannotDraw(f"The task's render() failed with {cause:.300}") from error
    if pixels.ndim not in (2, 3):
        raise CannotDraw("The task's render() gave no picture. Make it return an RGB array.")
    if pixels.dtype.kind == "f" and pixels.max() <= 1:
        pixels = 255 * pixels
    image = Image.fromarray(pixels.astype(np.uint8)).convert("RGB")
    side = max(image.size)
    if side > longest_side:
        return image.reduce(-(-side // longest_side))
    zoom = max(1, 240 // side)
    return image.resize((image.width * zoom, image.height * zoom), Image.Resampling.NEAREST)


def _encoded(env: gym.Env) -> str:
    buffer = io.BytesIO()
    _picture(env, 480).save(buffer, "JPEG", quality=85)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()
