"""An episode as pictures: a GIF file, or the frames that a report plays."""

import base64
import io
import itertools
import os
import time
from typing import Any

import numpy as np

from qlearn.agent.agent import Agent
from qlearn.views import files
from qlearn.views.play import episode
from qlearn.views.play.episode import CannotDraw, Moment

GIF_STEPS = 1000
SECONDS = 0.7  # for a report's frames
_MOST_FRAMES, _MOST_BYTES = 300, 1_200_000


def record(agent: Agent, path: str | os.PathLike) -> Moment:
    """Write a greedy episode, up to `GIF_STEPS` steps of it, as a GIF. Returns its last moment."""
    from PIL import Image

    files.require_free(path)
    frames = []
    with episode.environment(agent, drawing=True) as env:
        for moment in itertools.islice(episode.moments(agent, env), GIF_STEPS + 1):
            last = moment
            frames.append(episode.picture(env, 640).quantize(method=Image.Quantize.FASTOCTREE))
        delay = round(100 / episode.frame_rate(env)) * 10  # a GIF counts in hundredths of a second
    delays = [delay] * (len(frames) - 1) + [1000]
    buffer = io.BytesIO()
    frames[0].save(
        buffer,
        "GIF",
        save_all=True,
        append_images=frames[1:],
        duration=delays,
        loop=0,
        comment=files.MARK,
    )
    files.write(path, buffer.getvalue())
    return last


def film_data(agent: Agent) -> dict[str, Any]:
    """For templates/film.js. A task with no pictures shows its observations."""
    try:
        return _shoot(agent, drawing=True) | {"note": ""}
    except CannotDraw as error:
        return _shoot(agent, drawing=False) | {"note": str(error)}


def _shoot(agent: Agent, drawing: bool) -> dict[str, Any]:
    moments, scenes, size = [], [], 0
    with episode.environment(agent, drawing) as env:
        for moment in itertools.islice(episode.moments(agent, env), _MOST_FRAMES + 1):
            moments.append(moment)
            scenes.append(_encoded(env) if drawing else episode.describe(moment.observation))
            size += len(scenes[-1])
            if moment.step == 0:  # by now, the renderer has been loaded
                deadline = time.perf_counter() + SECONDS
            if size > _MOST_BYTES or time.perf_counter() > deadline:
                break
        rate = episode.frame_rate(env) if drawing else 4
    taken = [moment.action for moment in moments if moment.action is not None]
    shown = episode.leading(np.bincount(taken, minlength=agent.task.actions.count))
    names = agent.task.action_names
    return {
        "drawn": drawing,
        "rate": rate,
        "actions": [names[action] for action in shown],
        "is_whole": moments[-1].action is None,
        "frames": [
            {
                "scene": scene,
                "total": moment.total,
                "action": None if moment.action is None else names[moment.action],
                "best": shown.index(moment.action) if moment.action in shown else -1,
                "values": [v if np.isfinite(v) else None for v in moment.values[shown].tolist()],
            }
            for moment, scene in zip(moments, scenes, strict=True)
        ],
    }


def _encoded(env: Any) -> str:
    buffer = io.BytesIO()
    episode.picture(env, 480).save(buffer, "JPEG", quality=85)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()
