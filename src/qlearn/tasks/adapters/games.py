"""A turn-based, zero-sum PettingZoo game as one environment, in which the agent plays both sides.

Each observation and info is that of the player who is to move, and each reward is that of the one
who moved.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Protocol, cast

import gymnasium as gym

from qlearn.errors import QlearnError

_WAITING = "other_player"  # the key in an info under which the other player's is kept


class NotZeroSumError(QlearnError):
    """A move's rewards didn't cancel."""


class TurnBased(Protocol):
    """What qlearn uses of PettingZoo's AECEnv."""

    possible_agents: Sequence[Hashable]
    agent_selection: Hashable
    metadata: dict[str, object]
    rewards: Mapping[Hashable, float]
    terminations: Mapping[Hashable, bool]
    truncations: Mapping[Hashable, bool]
    infos: Mapping[Hashable, dict[str, object]]

    def observation_space(self, agent: Hashable) -> gym.Space: ...
    def action_space(self, agent: Hashable) -> gym.Space: ...
    def observe(self, agent: Hashable) -> object: ...
    def reset(self, seed: int | None = None) -> None: ...
    def step(self, action: object) -> None: ...
    def render(self) -> object: ...
    def close(self) -> None: ...


def is_game(made: object) -> bool:
    return any(kind.__module__.startswith("pettingzoo.") for kind in type(made).__mro__)


def waiting_info(info: Mapping[str, object]) -> Mapping[str, object]:
    """The info of the player who is not to move."""
    return cast(Mapping[str, object], info.get(_WAITING, {}))


class Seated(gym.Env):
    """An environment in which the turn may pass between two players."""

    seat = 0  # of the player who is to move


class GameEnv(Seated):
    def __init__(self, game: TurnBased) -> None:
        self.game, self.players = game, list(game.possible_agents)
        self.metadata = dict(getattr(game, "metadata", {}))
        self.render_mode = getattr(game, "render_mode", None)
        self.observation_space = game.observation_space(self.players[0])
        self.action_space = game.action_space(self.players[0])

    def reset(
        self, *, seed: int | None = None, options: dict[str, object] | None = None
    ) -> tuple[object, dict[str, object]]:
        self.game.reset(seed=seed)
        return self._observe()

    def step(self, action: object) -> tuple[object, float, bool, bool, dict[str, object]]:
        game, mover, other = self.game, self.players[self.seat], self.players[1 - self.seat]
        game.step(action)
        rewards = game.rewards
        gain, loss = float(rewards.get(mover, 0)), -float(rewards.get(other, 0))
        if abs(gain - loss) > 1e-6 * max(abs(gain), abs(loss)):
            raise NotZeroSumError(
                f"A move paid {mover} {gain:g} and {other} {0 - loss:g}, which don't sum to zero. "
                "Rewards in its first games all did, so self-play was chosen. Make all of them so."
            )
        observation, info = self._observe()
        terminated, truncated = any(game.terminations.values()), any(game.truncations.values())
        return observation, gain, terminated, truncated, info

    def render(self) -> object:  # type: ignore[override]
        return self.game.render()

    def close(self) -> None:
        self.game.close()

    def _observe(self) -> tuple[object, dict[str, object]]:
        player = self.game.agent_selection
        self.seat = self.players.index(player)
        own, other = (self.game.infos.get(p, {}) for p in (player, self.players[1 - self.seat]))
        return self.game.observe(player), {**own, _WAITING: other} if other else own
