"""A team's environment as one of its agents meets it, for the views that follow one agent."""

from typing import Any, cast

import gymnasium as gym

from qlearn.agent.agent import AnyAgent
from qlearn.agent.scoring.teams import team_actor
from qlearn.tasks.observations import MASK_KEY
from qlearn.tasks.stepping import Stepper
from qlearn.tasks.team import JointActions, TeamState
from qlearn.tasks.transition import Action


class Seat(gym.Wrapper):
    """It follows the first agent to act, while the policy plays the others. Rewards are those
    that this agent learns from."""

    def __init__(self, env: gym.Env, agent: AnyAgent) -> None:
        super().__init__(env)
        self._actions = cast(JointActions, agent.eval_task.joint_actions)
        self._stepper, self._cooperative = Stepper(env, self._actions), agent.settings.cooperative
        self._actor = team_actor(agent.policy, self._actions, 1, cooperative=False)

    def reset(self, *, seed: int | None = None, options: object = None) -> tuple[object, dict]:
        self._state = cast(TeamState, self._stepper.reset(seed))
        self._own = min(self._state.acting)
        return self._observe()

    def step(self, action: Any) -> tuple[object, float, bool, bool, dict]:
        total, own = 0.0, self._own
        given: dict[int, Action] = {own: self._actions.shared.index(action)}
        while given or not (own in self._state.acting or own in self._state.leaving):
            stepper = self._stepper
            (joint,) = self._actor([0], [self._state], [stepper.mask], [not stepper.age]).actions
            moves, given = dict(enumerate(self._actions.split(joint))) | given, {}
            state, reward, *_ = stepper.step(self._actions.join(moves))
            self._state = cast(TeamState, state)
            total += reward if self._cooperative else self._state.rewards.get(own, 0)
        (seen, info), terminated = self._observe(), own in self._state.terminated
        return seen, total, terminated, own in self._state.leaving and not terminated, info

    def _observe(self) -> tuple[object, dict]:
        team, state, own = self._actions.team, self._state, self._own
        if own in state.terminated:
            return team.absent, {}
        mask = self._actions.split_mask(self._stepper.mask)[own]
        return team.seen_by(own, (state.acting | state.leaving)[own]), {MASK_KEY: mask}
