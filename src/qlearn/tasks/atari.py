"""Atari games with the standard preprocessing."""

from typing import Any

import gymnasium as gym

from qlearn.errors import import_extra

# After Machado et al. (2018): sticky actions, and no signal when a life is lost.
PROTOCOL = {
    "repeat_action_probability": 0.25,
    "frameskip": 4,
    "noop_max": 0,
    "screen_size": 84,
    "max_num_frames_per_episode": 108_000,
}


def register() -> None:
    ale_py = import_extra("ale_py", "atari")
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)


def is_atari(name: str) -> bool:
    return "ale_py" in str(gym.spec(name).entry_point)


def make(name: str, **arguments: Any) -> gym.Env:
    """Grey frames, each the brighter of the last two skipped. The learner stacks them."""
    import_extra("cv2", "atari")
    arguments = PROTOCOL | arguments
    skip, noops, size = (arguments.pop(key) for key in ("frameskip", "noop_max", "screen_size"))
    # The wrapper reads the screen itself, so the game is asked for its cheapest observation.
    env = gym.make(name, frameskip=1, obs_type="grayscale", disable_env_checker=True, **arguments)
    env = gym.wrappers.AtariPreprocessing(env, noop_max=noops, frame_skip=skip, screen_size=size)
    return gym.wrappers.TimeLimit(env, arguments["max_num_frames_per_episode"] // skip)
