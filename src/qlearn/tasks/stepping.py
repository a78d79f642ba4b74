"""Stepping one Python environment, with every answer checked."""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from qlearn.errors import QlearnError
from qlearn.tasks.actions import Actions
from qlearn.tasks.adapters.games import Seated
from qlearn.tasks.observations import MASK_KEY
from qlearn.tasks.spaces import pick
from qlearn.tasks.team import JointActions
from qlearn.tasks.transition import Action, Info, Mask

LARGEST = 1e30  # reward; networks work in float32
OLD_STYLE = (
    "This is an old-style Gym environment. Derive it from gymnasium.Env, with reset(seed=...) "
    "returning (observation, info) and step returning (observation, reward, terminated, "
    "truncated, info)."
)


class Stepper:
    """Takes actions by index, and keeps what else the last call showed."""

    def __init__(self, env: gym.Env, actions: Actions) -> None:
        self.env, self.actions = env, actions
        self.mask: Mask = None
        self.info: Info = {}
        self.age = 0  # steps in this episode
        self.seat = 0  # of the player who is to move
        self.sign = 1  # -1 if the last step passed the turn to the opponent
        self._last: Action | None = None  # the action of this episode's last step
        self._action = actions.value
        self._step = env.step
        own = MaskReader(actions, env.observation_space, mask_method(env))
        self._masks = TeamMasks(actions) if isinstance(actions, JointActions) else own
        self._game = env if isinstance(env, Seated) else None
        self._reads_more = self._masks.is_declared or self._game is not None

    def reset(self, seed: int | None = None) -> object:
        self.age, self.sign, self._last = 0, 1, None
        try:
            answer = self.env.reset() if seed is None else self.env.reset(seed=seed)
        except TypeError:
            takes = inspect.signature(self.env.unwrapped.reset).parameters.values()
            if any(p.name == "seed" or p.kind is p.VAR_KEYWORD for p in takes):
                raise
            raise QlearnError(OLD_STYLE) from None
        is_pair = isinstance(answer, tuple | list) and len(answer) == 2
        if not (is_pair and isinstance(answer[1], Mapping | None)):
            if "seed" in inspect.signature(self.env.unwrapped.reset).parameters:
                raise QlearnError(
                    f"The environment's reset gave {answer!r:.60}. Return (observation, info), "
                    "where info is a dict, as Gymnasium asks and old-style Gym didn't."
                )
            raise QlearnError(OLD_STYLE)
        self.info = answer[1] or {}
        self._read_more(answer[0], ended=False)
        self.sign = 1
        return answer[0]

    def step(self, action: Action) -> tuple[object, float, bool, bool]:
        self.age += 1
        self._last = action
        answer = self._step(self._action(action))
        try:
            observation, reward, terminated, truncated, info = answer
            masked = MASK_KEY in info
            reward = float(reward)
            terminated = True if terminated else False  # noqa: SIM210 (quicker than bool)
            truncated = True if truncated else False  # noqa: SIM210
        except (ValueError, TypeError):
            observation, reward, terminated, truncated, info = _read_unusual(answer)
            masked = MASK_KEY in info
        if not -LARGEST < reward < LARGEST:
            raise _bad_reward(reward)
        self.info = info
        if masked or self._reads_more:
            try:
                self._read_more(observation, terminated or truncated)
            except QlearnError:
                # Where no action is legal the episode ends. Any other fault is raised again.
                self._read_more(observation, terminated := True)
        return observation, reward, terminated, truncated

    def blame(self, error: BaseException, step: int) -> None:
        blame(error, step, self.age, None if self._last is None else self._action(self._last))

    def _read_more(self, observation: object, ended: bool) -> None:
        self.mask = self._masks.read(observation, self.info, ended)
        if self.mask is not None:
            self._reads_more = True  # a later step that gives no mask must clear this one
        if self._game is not None:
            self.sign = 1 if self._game.seat == self.seat else -1
            self.seat = self._game.seat


class MaskReader:
    """Finds an environment's mask: in `info`, in the observation, or from `action_masks()`."""

    def __init__(
        self, actions: Actions, space: gym.Space, method: Callable[[], object] | None = None
    ) -> None:
        self._actions, self._method = actions, method
        self._in_observation = has_mask_key(space)
        self.is_declared = self._in_observation or method is not None or bool(actions.sequence)
        self._all: Mask = None  # what no mask means, once there has been one

    def read(self, observation: object, info: Info, ended: bool) -> Mask:
        actions = self._actions
        if not actions.use_masks:
            return None
        mask = info.get(MASK_KEY)
        if mask is None and self._in_observation:
            mask = mask_in(observation)
        if mask is None and self._method:
            mask = self._method()
        if mask is None:
            return actions.rows_mask(observation) if actions.sequence else self._all
        self._all, actions.has_met_mask = actions.all, True
        # Nothing is done in an episode's last state, so its mask may be empty.
        legal = actions.read_mask(mask, may_be_empty=ended)
        return legal if not ended or actions.is_whole(legal) else None


class TeamMasks:
    """Joins the agents' masks. One that isn't acting has its first action alone."""

    is_declared = True

    def __init__(self, actions: JointActions) -> None:
        self._actions = actions
        self._readers = [*map(MaskReader, actions.own, actions.team.observation_spaces)]

    def read(self, state: Any, info: Info, ended: bool) -> Mask:
        actions, team, found = self._actions, self._actions.team, {}
        for agent, seen in (state.acting | state.leaving).items():
            if agent not in state.terminated:
                seen = team.seen_by(agent, seen) if actions.shared.sequence else seen
                found[agent] = self._readers[agent].read(seen, state.masks.get(agent, {}), True)
        actions.has_met_mask |= bool(state.masks) and actions.shared.use_masks
        is_free = len(found) == len(actions.own) and not team.actions_differ
        if is_free and all(mask is None for mask in found.values()):
            return None
        legal = np.zeros((len(actions.own), actions.shared.width), bool)
        legal[:, np.cumsum([0, *actions.shared.dimensions[:-1]])] = True
        for agent, mask in found.items():
            legal[agent, : actions.own[agent].width] = True if mask is None else mask
        return legal.ravel()


def random_steps(stepper: Stepper, count: int) -> Iterator[tuple[float, bool]]:
    """Plays at random, and gives each step's reward and whether it ended an episode."""
    rng, over = np.random.default_rng(0), True
    for step in range(count):
        if over:
            stepper.reset(step)
        _, reward, *endings = stepper.step(stepper.actions.random(rng, stepper.mask))
        yield reward, (over := any(endings))


def mask_method(env: gym.Env) -> Callable[[], object] | None:
    found = env.get_wrapper_attr("action_masks") if env.has_wrapper_attr("action_masks") else None
    return found if callable(found) else None


def has_mask_key(space: gym.Space) -> bool:
    return isinstance(space, gym.spaces.Dict) and MASK_KEY in space.spaces


def mask_in(observation: object) -> object:
    """The mask inside an observation, or the masks inside a batch of them."""
    try:
        if isinstance(observation, list | tuple | np.ndarray):
            return [pick(each, (MASK_KEY,)) for each in observation]
        return pick(observation, (MASK_KEY,))
    except (LookupError, TypeError):
        raise QlearnError(
            f"The observation has no {MASK_KEY!r}, which its space has. Give that key too."
        ) from None


def blame(error: BaseException, step: int, age: int, action: object = None) -> None:
    """Add to an error the step, of the run and of the episode, and the action before it."""
    where = f"step {step}" + (f" (step {age} of its episode)" if age != step else "")
    taken = "" if action is None else f" The action was {' '.join(str(action).split()):.80}."
    if isinstance(error, QlearnError):
        error.args = (f"At {where}: {error}{taken}",)
    else:
        error.add_note(f"The environment raised this at {where}.{taken}")


def read_reward(reward: object) -> float:
    """A finite number, which may come alone in an array."""
    try:
        number = reward if type(reward) is float else float(np.asarray(reward).item())
    except (ValueError, TypeError, OverflowError):
        raise _bad_reward(reward) from None
    if not -LARGEST < number < LARGEST:
        raise _bad_reward(number)
    return number


def read_flag(flag: object, name: str) -> bool:
    if flag is False or flag is True:
        return flag
    if np.size(flag) != 1:  # type: ignore[arg-type]
        raise QlearnError(
            f"The environment gave {np.size(flag)} flags for `{name}`. Give one True or False; "  # type: ignore[arg-type]
            "for a batch of environments, derive from gymnasium.vector.VectorEnv."
        )
    return bool(np.any(flag))  # type: ignore[call-overload]


def _bad_reward(reward: object) -> QlearnError:
    if isinstance(reward, np.ndarray | list | tuple | Mapping) and len(reward) > 1:
        return QlearnError(
            f"The environment gave {len(reward)} rewards at once, and Q-learning maximises one. "
            "Combine them with gymnasium.wrappers.TransformReward, or MO-Gymnasium's LinearReward."
        )
    shown = "NaN" if isinstance(reward, float) and math.isnan(reward) else f"{reward!r:.60}"
    return QlearnError(f"The environment gave the reward {shown}. Make it a number below 1e30.")


def _read_unusual(answer: object) -> tuple[object, float, bool, bool, dict[str, object]]:
    """A step's answer that has no info, or numbers inside arrays; or what is wrong with it."""
    if not isinstance(answer, tuple | list) or len(answer) not in (4, 5):
        raise QlearnError(
            f"The environment's step gave {answer!r:.60}. "
            "Return (observation, reward, terminated, truncated, info)."
        )
    if len(answer) == 4:
        raise QlearnError(OLD_STYLE)
    observation, reward, terminated, truncated, info = answer
    if not isinstance(info, Mapping | None):
        raise QlearnError(f"The environment gave the info {info!r:.60}. It must be a dict.")
    flags = read_flag(terminated, "terminated"), read_flag(truncated, "truncated")
    return observation, read_reward(reward), *flags, dict(info or {})
