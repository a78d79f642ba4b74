"""Atari games with the standard preprocessing."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from qlearn.errors import QlearnError, import_extra


def register() -> None:
    ale_py = import_extra("ale_py", "atari")
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)


def is_atari(spec: EnvSpec) -> bool:
    return "ale_py" in str(spec.entry_point)


def protocol(spec: EnvSpec, arguments: Mapping[str, object]) -> dict[str, object]:
    """The arguments, and the rest of the protocol as the id is registered."""
    registered = {"frameskip": 4, "repeat_action_probability": 0.25} | spec.kwargs
    # A NoFrameskip id leaves the skipping to the preprocessing, where 4 is the standard.
    frameskip = 4 if registered["frameskip"] == 1 else registered["frameskip"]
    sticky = registered["repeat_action_probability"]
    # With neither sticky actions nor a random skip, only the no-ops of Mnih et al. (2015) make
    # one game differ from the next.
    repeats_exactly = not sticky and isinstance(frameskip, int)
    return {
        "repeat_action_probability": sticky,
        "frameskip": frameskip,
        "noop_max": 30 if repeats_exactly and arguments.get("obs_type") != "ram" else 0,
        "screen_size": 84,
        "max_num_frames_per_episode": registered.get("max_num_frames_per_episode", 108_000),
    } | dict(arguments)


def make(id_: str, /, **arguments: Any) -> gym.Env:
    """Small frames, each the brighter of the last two skipped. The learner stacks them."""
    register()
    skip, noops, size = (arguments.pop(key) for key in ("frameskip", "noop_max", "screen_size"))
    obs_type = arguments.pop("obs_type", "grayscale")
    limit = arguments.pop("max_episode_steps", None)  # in the agent's steps, so outside the skip
    skip = skip if isinstance(skip, int) else tuple(skip)
    if obs_type == "ram":
        if noops:
            raise QlearnError("noop_max is for pictures, and obs_type is ram. Drop one of them.")
        env = gym.make(id_, frameskip=skip, obs_type="ram", disable_env_checker=True, **arguments)
    else:
        import_extra("cv2", "atari")
        # Only the emulator can skip a random number of frames.
        inner, outer = (1, skip) if isinstance(skip, int) else (skip, 1)
        env = gym.make(
            id_, frameskip=inner, obs_type=obs_type, disable_env_checker=True, **arguments
        )
        env = gym.wrappers.AtariPreprocessing(
            env, noops, outer, size, grayscale_obs=obs_type == "grayscale"
        )
    frames = arguments["max_num_frames_per_episode"]
    longest = -(-frames // (skip if isinstance(skip, int) else skip[0])) if frames else None
    limits = [steps for steps in (limit, longest) if steps and steps > 0]
    return gym.wrappers.TimeLimit(env, min(limits)) if limits else env
