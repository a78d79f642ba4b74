"""An environment of several agents as one environment, whose observation is a `TeamState`, whose
action holds all of theirs, and whose reward is the sum of theirs."""

import abc
import contextlib
import copy
from collections.abc import Hashable, Mapping
from numbers import Real
from typing import Any

import gymnasium as gym
import numpy as np

from qlearn.errors import QlearnError
from qlearn.tasks import spaces
from qlearn.tasks.actions import Actions
from qlearn.tasks.adapters.games import GameEnv, NotZeroSumError
from qlearn.tasks.observations import MASK_KEY
from qlearn.tasks.stepping import Stepper, random_steps, read_reward
from qlearn.tasks.team import Team, TeamState

_FEWEST_MOVES, _MOST_MOVES = 100, 3000  # that show whether a game is zero-sum

ByName = Mapping[Hashable, Any]
# Observations, rewards, terminations, truncations and infos, as in PettingZoo's parallel step.
Answer = tuple[ByName, ByName, ByName, ByName, ByName]


class TeamEnv(gym.Env, abc.ABC):
    def __init__(self, game: Any, team: Team) -> None:
        self.game, self.team = game, team
        self.observation_space, self.action_space = team.observation_space, team.action_space
        self.metadata = dict(getattr(game, "metadata", {}))
        self.render_mode = getattr(game, "render_mode", None)
        prefix = "agent " * (team.form == "tuples")
        self._labels = [f"return of {prefix}{name}" for name in team.names]

    def reset(self, *, seed: int | None = None, options: object = None) -> tuple[TeamState, dict]:
        self._returns, self._present = dict.fromkeys(self._labels, 0.0), set[int]()
        observations, infos = self._reset(seed)
        return self._read((observations, {}, {}, {}, infos)), {}

    def step(self, action: object) -> tuple[TeamState, float, bool, bool, dict[str, object]]:
        moves, names = self.team.numbered(action, "team's action"), self.team.names
        for agent in self._acting - moves.keys():
            raise QlearnError(f"The team's action has none for {names[agent]!r}. Give one.")
        answer = self._step({names[agent]: moves[agent] for agent in sorted(self._acting)})
        state = self._read(answer)
        for agent, reward in state.rewards.items():
            self._returns[self._labels[agent]] += reward
        is_over = not state.acting
        truncated = is_over and len(state.terminated) < len(state.leaving)
        info: dict[str, object] = {**self._returns, **(_means(answer[4]) if is_over else {})}
        return state, sum(state.rewards.values()), is_over and not truncated, truncated, info

    def render(self) -> Any:
        return self.game.render()

    def close(self) -> None:
        self.game.close()

    @abc.abstractmethod
    def _reset(self, seed: int | None) -> tuple[ByName, ByName]: ...

    @abc.abstractmethod
    def _step(self, moves: ByName) -> Answer: ...

    @abc.abstractmethod
    def _is_present(self, name: Hashable) -> bool: ...

    def _read(self, answer: Answer) -> TeamState:
        observations, rewards, terminations, truncations, infos = answer
        state = TeamState({}, {}, set(), {}, {})
        for agent, name in enumerate(self.team.names):
            was_present, is_cut = agent in self._present, bool(truncations.get(name))
            if name in rewards and (was_present or rewards[name]):
                state.rewards[agent] = read_reward(rewards[name])
            if self._is_present(name) and not (terminations.get(name) or is_cut):
                self._present.add(agent)
                if self.team.form != "turns" or name in observations:
                    state.acting[agent] = observations.get(name)
            elif was_present:
                self._present.remove(agent)
                state.leaving[agent] = observations.get(name)
                if terminations.get(name) or not (is_cut and name in observations):
                    state.terminated.add(agent)
            if MASK_KEY in (info := infos.get(name) or {}):
                state.masks[agent] = {MASK_KEY: info[MASK_KEY]}
        self._acting = set(state.acting)
        return state


class ParallelEnv(TeamEnv):
    """PettingZoo's, in which all agents act at once."""

    def _reset(self, seed: int | None) -> tuple[ByName, ByName]:
        return self.game.reset(seed=seed)

    def _step(self, moves: ByName) -> Answer:
        return self.game.step(moves)

    def _is_present(self, name: Hashable) -> bool:
        return name in self.game.agents


class TuplesEnv(TeamEnv):
    """Gymnasium's, with a tuple of observations, actions and rewards. Its flags may be one for all
    or one for each, and an agent that is done goes on being given an action, as it expects."""

    def _reset(self, seed: int | None) -> tuple[ByName, ByName]:
        observations, info = self.game.reset(seed=seed)
        return dict(enumerate(observations)), self._infos(info)

    def _step(self, moves: ByName) -> Answer:
        observations, rewards, *flags, info = self.game.step(tuple(moves.values()))
        ends, cuts = (
            dict.fromkeys(self.team.names, np.all(x)) for x in (flags[0], np.logical_or(*flags))
        )
        return (
            dict(enumerate(observations)),
            dict(enumerate(rewards)),
            ends,
            cuts,
            self._infos(info),
        )

    def _infos(self, info: Any) -> ByName:
        if info and MASK_KEY in info:
            return {i: {**info, MASK_KEY: mask} for i, mask in enumerate(info[MASK_KEY])}
        return dict.fromkeys(self.team.names, info)

    def _is_present(self, name: Hashable) -> bool:
        return True


class TurnsEnv(TeamEnv):
    """PettingZoo's, in which one agent acts at a time."""

    def _reset(self, seed: int | None) -> tuple[ByName, ByName]:
        self.game.reset(seed=seed)
        mover = self.game.agent_selection
        return {mover: self.game.observe(mover)}, self.game.infos

    def _step(self, moves: ByName) -> Answer:
        game = self.game
        game.step(*moves.values())
        rewards, ends, cuts, infos = map(
            dict, (game.rewards, game.terminations, game.truncations, game.infos)
        )
        done = [name for name in ends if ends[name] or cuts.get(name)]
        seen = {name: copy.deepcopy(game.observe(name)) for name in done if not ends[name]}
        if len(done) < len(ends):
            while game.agent_selection in done:  # PettingZoo removes a player at its next turn
                game.step(None)
            seen[game.agent_selection] = game.observe(game.agent_selection)
        return seen, rewards, ends, cuts, infos

    def _is_present(self, name: Hashable) -> bool:
        return name in self.game.terminations


def of_pettingzoo(game: Any) -> TeamEnv:
    if hasattr(game, "agent_iter") and game.metadata.get("is_parallelizable"):
        from pettingzoo.utils.conversions import aec_to_parallel

        game = aec_to_parallel(game)
    names = tuple(game.possible_agents)
    sides = tuple(map(game.observation_space, names)), tuple(map(game.action_space, names))
    if hasattr(game, "agent_iter"):
        return TurnsEnv(game, Team(names, *sides, "turns"))
    return ParallelEnv(game, Team(names, *sides, "parallel"))


def of_tuples(env: Any) -> TeamEnv:
    sides = tuple(env.observation_space), tuple(env.action_space)
    return TuplesEnv(env, Team(tuple(range(len(sides[0]))), *sides, "tuples"))


def suits_self_play(game: Any) -> bool:
    """Whether two players with the same spaces take turns, and random moves' rewards cancel."""
    takes_turns = hasattr(game, "agent_iter") and not game.metadata.get("is_parallelizable")
    if not takes_turns or len(game.possible_agents) != 2:
        return False
    for space_of in (game.observation_space, game.action_space):
        first, second = (spaces.layout(space_of(player)) for player in game.possible_agents)
        if first != second:
            return False
    env, games, has_paid = GameEnv(game), 0, False
    with contextlib.suppress(Exception):  # training will meet it again, and can say at which step
        try:
            moves = random_steps(Stepper(env, Actions(env.action_space)), _MOST_MOVES)
            for move, (reward, is_over) in enumerate(moves):
                games, has_paid = games + is_over, has_paid or reward != 0
                if has_paid and games > 2 and move >= _FEWEST_MOVES:
                    break
        except NotZeroSumError:
            return False
        game.reset()
    return True


def pays_each(env: gym.Env) -> bool:
    """One agent may have tuples of observations and actions too, so only a step's reward tells."""
    seen, chosen = env.observation_space, copy.deepcopy(env.action_space)
    if not (isinstance(seen, gym.spaces.Tuple) and isinstance(chosen, gym.spaces.Tuple)):
        return False
    chosen.seed(0)
    try:
        if len(seen) != len(chosen) or not env.reset(seed=0):
            return False
        return np.array(env.step(chosen.sample())[1]).shape == (len(seen),)
    except Exception:  # training will meet it again, and can say at which step
        return False


def _means(infos: ByName) -> dict[str, float]:
    """Of each number, over the agents that have it."""
    found: dict[str, list[float]] = {}
    for info in infos.values():
        for key, value in (info or {}).items():
            if isinstance(value, Real | np.bool_):
                found.setdefault(key, []).append(float(value))
    return {key: sum(numbers) / len(numbers) for key, numbers in found.items()}
