"""A vector environment: Gymnasium's, ale-py's or EnvPool's, in any autoreset mode."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array

from qlearn.errors import QlearnError
from qlearn.tasks.actions import Actions
from qlearn.tasks.observations import MASK_KEY
from qlearn.tasks.stepping import Stepper, mask_method

Info = dict[str, object]
_PROBE_STEPS = 10


class Step(NamedTuple):
    observation: object
    reward: float
    terminated: bool
    truncated: bool
    info: Info


def is_vector(made: object) -> bool:
    return isinstance(made, VectorEnv) or _is_envpool(made)


class _CopyLast(gym.Wrapper):
    """Keeps an episode's last observation and mask from a reset in the same step, which may reuse
    the array, and after which `action_masks` speaks of the next episode."""

    def step(self, action: object) -> Step:
        step = Step(*self.env.step(action))  # type: ignore[arg-type]
        if not (step.terminated or step.truncated):
            return step
        info = step.info
        if MASK_KEY not in info and (method := mask_method(self.env)):
            info = info | {MASK_KEY: copy.deepcopy(method())}
        return step._replace(observation=copy.deepcopy(step.observation), info=info)


class Vector:
    """Steps the batch, and gives each environment's answer as a plain environment would have."""

    def __init__(self, envs: VectorEnv) -> None:
        self.envs = envs
        self._is_pool = _is_envpool(envs)
        if self._is_pool:
            if isinstance(envs, gym.Wrapper):
                raise QlearnError(
                    "An EnvPool is a batch of environments, and this wrapper is for one. Use one "
                    "from gymnasium.wrappers.vector."
                )
            config = envs.unwrapped.config  # type: ignore[attr-defined]
            self.count, batch = config["num_envs"], config["batch_size"]
            if config.get("max_num_players", 1) > 1:
                raise QlearnError(
                    "This EnvPool task has several players, and qlearn reads only its tasks for "
                    "one. Give the game from PettingZoo."
                )
            self.observation_space, self.action_space = envs.observation_space, envs.action_space
        else:
            self.count, batch = envs.num_envs, getattr(envs.unwrapped, "batch_size", None)
            self.observation_space = envs.single_observation_space
            self.action_space = envs.single_action_space
        if batch not in (None, 0, self.count):
            raise QlearnError(
                f"This vector environment answers for {batch} of its {self.count} environments at "
                "a time. Make it without batch_size."
            )
        # Environments of one class may share their metadata, so the attribute is asked first.
        declared = getattr(envs, "metadata", {}).get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(getattr(envs.unwrapped, "autoreset_mode", declared))
        self._takes_seed_list = isinstance(envs.unwrapped, SyncVectorEnv | AsyncVectorEnv)
        self._asks_masks = self._takes_seed_list and all(
            envs.unwrapped.call("has_wrapper_attr", "action_masks")  # type: ignore[attr-defined]
        )
        if (
            isinstance(inner := envs.unwrapped, SyncVectorEnv)
            and self._mode is AutoresetMode.SAME_STEP
        ):
            inner.envs = [env if type(env) is _CopyLast else _CopyLast(env) for env in inner.envs]
        self._may_overwrite = isinstance(inner, AsyncVectorEnv)  # which no wrapper can reach
        self._resetting: set[int] = set()  # those whose next step only resets them
        self._starts: dict[int, tuple[object, Info]] = {}

    @property
    def time_limit(self) -> int | None:
        """Of its episodes, where it states one."""
        if self._is_pool:
            limit = self.envs.unwrapped.config.get("max_episode_steps")  # type: ignore[attr-defined]
            return limit if limit and limit < 2**31 - 1 else None
        spec = self.envs.unwrapped.spec
        if not isinstance(spec, EnvSpec):
            return None
        if frames := spec.kwargs.get("max_num_frames_per_episode"):
            return -(-frames // int(np.min(spec.kwargs.get("frameskip", 4))))  # it may be a range
        return spec.kwargs.get("max_episode_steps") or spec.max_episode_steps

    @property
    def may_clip_rewards(self) -> bool:
        """ale-py's does by default, and tells only through `make_vec` whether it was stopped."""
        inner = self.envs.unwrapped
        if not type(inner).__module__.startswith("ale_py."):
            return False
        return not inner.spec or bool(inner.spec.kwargs.get("reward_clipping", True))

    def reset(self, seeds: Sequence[int] | None) -> list[tuple[object, Info]]:
        self._resetting, self._starts = set(), {}
        if seeds is None or self._is_pool:  # a pool is seeded when it is made
            answer = self.envs.reset()
        else:
            seed = list(seeds) if self._takes_seed_list else seeds[0] % 2**30
            answer = self.envs.reset(seed=seed)  # type: ignore[arg-type]
        return self._split(*answer)

    def step(self, actions: Sequence[object]) -> list[Step | None]:
        """None for an environment that only reset, and so took no action."""
        space = self.action_space
        batch = concatenate(space, actions, create_empty_array(space, self.count))  # type: ignore[arg-type]
        observations, rewards, terminated, truncated, infos = self.envs.step(batch)
        rows = self._rows(infos)
        rewards, terminated, truncated = (
            np.asarray(array)[rows].tolist() for array in (rewards, terminated, truncated)
        )
        steps: list[Step | None] = []
        for env, (observation, info) in enumerate(self._split(observations, infos)):
            if env in self._resetting:
                self._resetting.remove(env)
                self._starts[env] = observation, info
                steps.append(None)
                continue
            if terminated[env] or truncated[env]:
                first, (observation, info) = observation, self._end(env, observation, info)
                if self._may_overwrite and not terminated[env] and observation is not first:
                    self._require_kept(observation, first)
            if self._asks_masks and truncated[env] and not terminated[env] and MASK_KEY not in info:
                raise QlearnError(
                    "The vector environment resets in the same step, before action_masks() can be "
                    "asked about a truncated episode's last state. Use another autoreset mode, or "
                    "give the mask as info['action_mask']."
                )
            ending = bool(terminated[env]), bool(truncated[env])
            steps.append(Step(observation, rewards[env], *ending, info))
        return steps

    def start(self, env: int) -> tuple[object, Info] | None:
        """How the episode after one that has ended begins; None until the next step has told."""
        if self._mode is AutoresetMode.DISABLED:
            chosen = np.arange(self.count) == env
            return self._split(*self.envs.reset(options={"reset_mask": chosen}))[env]
        return self._starts.pop(env, None)

    def _end(self, env: int, observation: object, info: Info) -> tuple[object, Info]:
        """An ended episode's true last observation and info."""
        if self._mode is AutoresetMode.NEXT_STEP:
            self._resetting.add(env)
        elif self._mode is AutoresetMode.SAME_STEP:
            if "final_obs" not in info:
                raise QlearnError(
                    "The vector environment resets in the same step, and gave no "
                    "info['final_obs']. Give that, or use another autoreset mode."
                )
            last, last_info = info.pop("final_obs"), info.pop("final_info", {})
            self._starts[env] = observation, info
            return last, last_info if isinstance(last_info, dict) else {}
        return observation, info

    def _require_kept(self, last: object, first: object) -> None:
        """A truncated episode that seems to end where the next begins may really do so, or the
        reset may have overwritten its last observation. One more environment shows which."""
        from gymnasium.utils.env_checker import data_equivalence

        space = self.observation_space
        pair = concatenate(space, [last, first], create_empty_array(space, 2))  # type: ignore[arg-type]
        if not data_equivalence(_row(space, pair, 0), _row(space, pair, 1), exact=True):
            return
        with self.envs.unwrapped.env_fns[0]() as env:  # type: ignore[attr-defined]
            if _reset_overwrites(env):
                raise QlearnError(
                    "The environment reuses its observation's array, so AsyncVectorEnv's reset in "
                    "the same step overwrites an episode's last observation. Return a copy from "
                    "step, or use another autoreset mode."
                )
        self._may_overwrite = False

    def _rows(self, infos: Mapping[str, object]) -> list[int]:
        """Each environment's row in an answer: threads may finish in any order."""
        if "env_id" in infos and not self._takes_seed_list:
            return np.argsort(np.asarray(infos["env_id"])).tolist()
        return list(range(self.count))

    def _split(self, observations: object, infos: Info) -> list[tuple[object, Info]]:
        if not isinstance(infos, Mapping):
            raise QlearnError(
                "The vector environment's info is not a dict of arrays. Drop DictInfoToList."
            )
        pairs = [
            (_row(self.observation_space, observations, row), self._info(infos, row))
            for row in self._rows(infos)
        ]
        if self._is_pool and "legal_action_mask" in infos:  # its name for a mask
            for _, info in pairs:
                info[MASK_KEY] = info["legal_action_mask"]
        if self._asks_masks:
            masks = self.envs.unwrapped.call("action_masks")  # type: ignore[attr-defined]
            for (_, info), mask in zip(pairs, masks, strict=True):
                info.setdefault(MASK_KEY, mask)
        return pairs

    def _info(self, infos: Mapping[str, Any], row: int) -> Info:
        """Gymnasium marks under "_key" which environments gave "key"."""
        info: Info = {}
        for key, batch in infos.items():
            if str(key).startswith("_") or (f"_{key}" in infos and not infos[f"_{key}"][row]):
                continue
            if key == "final_obs" and getattr(batch, "dtype", None) != np.dtype(object):
                info[key] = _row(self.observation_space, batch, row)
            elif isinstance(batch, Mapping):
                info[key] = self._info(batch, row)
            elif getattr(batch, "shape", ())[:1] == (self.count,):
                info[key] = batch[row]
        return info


class Lockstep:
    """Plays one episode in each of a vector's environments, which look like plain ones.

    Reset them in order. Then `advance` takes the step that their own `step` reports. Those whose
    episodes are over go on unobserved.
    """

    def __init__(self, vector: Vector) -> None:
        self.vector = vector
        self.steps: list[Step | None] = []
        self.latest: list[tuple[object, Info]] = []

    def envs(self) -> list[gym.Env]:
        return [_Member(self, env) for env in range(self.vector.count)]

    def reset(self, seed: int | None) -> None:
        seeds = None if seed is None else range(seed, seed + self.vector.count)
        self.latest = self.vector.reset(seeds)

    def advance(self, actions: Mapping[int, object]) -> None:
        """`actions` has an entry for each environment whose episode goes on."""
        some = next(iter(actions.values()))
        self.steps = self.vector.step(
            [
                actions[env] if env in actions else self._legal(some, *latest)
                for env, latest in enumerate(self.latest)
            ]
        )
        for env, step in enumerate(self.steps):
            if step and not (step.terminated or step.truncated):
                self.latest[env] = step.observation, step.info
                continue
            if step:  # the next episode may reuse its arrays
                self.steps[env] = step._replace(observation=copy.deepcopy(step.observation))
            self.latest[env] = self.vector.start(env) or (None, {})

    def _legal(self, action: object, observation: object, info: Info) -> object:
        """The same action, unless this environment's mask may forbid it."""
        space = self.vector.action_space
        mask = info.get(MASK_KEY)
        if mask is None and isinstance(observation, Mapping):
            mask = observation.get(MASK_KEY)
        if mask is not None and isinstance(space, gym.spaces.Discrete):
            return space.start + np.asarray(mask).argmax()
        if mask is not None and isinstance(space, gym.spaces.MultiDiscrete):
            parts = np.split(np.hstack(mask), np.cumsum(space.nvec)[:-1])  # type: ignore[call-overload]
            return space.start + np.reshape([part.argmax() for part in parts], space.shape)
        return action


class _Member(gym.Env):
    def __init__(self, lockstep: Lockstep, env: int) -> None:
        self.lockstep, self._env = lockstep, env
        self.observation_space = lockstep.vector.observation_space
        self.action_space = lockstep.vector.action_space

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[object, Info]:
        if self._env == 0:
            self.lockstep.reset(seed)
        return self.lockstep.latest[self._env]

    def step(self, action: object) -> Step:
        step = self.lockstep.steps[self._env]
        assert step is not None, "an episode that has ended is reset before the next step"
        return step


class FirstOfVector(_Member):
    """The first of a vector's environments, for whatever plays single episodes."""

    def __init__(self, envs: VectorEnv) -> None:
        self.vector = Vector(envs)
        super().__init__(Lockstep(self.vector), 0)
        self.metadata = dict(getattr(envs, "metadata", {}))
        self.render_mode = getattr(envs, "render_mode", None)

    def step(self, action: object) -> Step:
        self.lockstep.advance({0: action})
        return super().step(action)

    def render(self) -> object:  # type: ignore[override]
        frames = self.vector.envs.render()
        return None if frames is None else frames[0]

    def close(self) -> None:
        self.vector.envs.close()


def _reset_overwrites(env: gym.Env) -> bool:
    """Whether a reset changes the observation that a step gave, in some random play."""
    from gymnasium.utils.env_checker import data_equivalence

    actions, rng = Actions(env.action_space), np.random.default_rng(0)
    stepper = Stepper(env, actions)
    observation = stepper.reset(0)
    for _ in range(_PROBE_STEPS):
        observation, _, terminated, truncated = stepper.step(actions.random(rng, stepper.mask))
        if terminated or truncated:
            break
    kept = copy.deepcopy(observation)
    stepper.reset()
    return not data_equivalence(kept, observation, exact=True)


def _is_envpool(made: object) -> bool:
    inner = getattr(made, "unwrapped", made)
    return any(kind.__module__.startswith("envpool.") for kind in type(inner).__mro__)


def _row(space: gym.Space, batch: Any, row: int) -> object:
    if isinstance(space, gym.spaces.Dict):
        return {key: _row(part, batch[key], row) for key, part in space.items()}
    if isinstance(space, gym.spaces.Tuple):
        return tuple(_row(part, batch[i], row) for i, part in enumerate(space))
    return batch[row]
