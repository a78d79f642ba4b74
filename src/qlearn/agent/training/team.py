"""A team's steps as a learner takes them: each agent in each environment is a stream."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, cast

from qlearn.agent.parts import Stepped
from qlearn.agent.training.first_steps import Facts, Recorder
from qlearn.tasks.task import Task
from qlearn.tasks.team import JointActions, TeamState
from qlearn.tasks.transition import Action, Mask, Transition


class TeamStreams:
    """Stands between a source and its learner.

    Where agents act at once, an absent one still has a step, with a blank observation. So each
    step of an environment is equally many transitions, and teammates' lie side by side. Where they
    take turns, a transition reaches from one of an agent's turns to its next.
    """

    def __init__(self, learner: Stepped, actions: JointActions, cooperative: bool) -> None:
        self._learner, self._actions, self._team = learner, actions, actions.team
        self._size, self._cooperative = len(actions.own), cooperative
        self._takes_turns = actions.team.form == "turns"
        self._acting: dict[int, set[int]] = {}  # by environment
        self._waiting: dict[int, tuple[Action, float]] = {}  # each stream's action, and its reward
        self.paid_alike: set[bool] = set()  # at each step that paid anything

    def start(self, env: int, observation: object, mask: Mask) -> None:
        state, masks = cast(TeamState, observation), self._actions.split_mask(mask)
        self._acting[env] = {*state.acting}
        for agent in range(self._size):
            self._waiting.pop(env * self._size + agent, None)
            if agent in state.acting or not self._takes_turns:
                self._learner.start(
                    env * self._size + agent, self._seen(state, agent), masks[agent]
                )

    def act(self) -> list[Action]:
        chosen, size, join = self._learner.act(), self._size, self._actions.join
        return [join(dict(enumerate(chosen[i : i + size]))) for i in range(0, len(chosen), size)]

    def redraw(self) -> None:
        self._learner.redraw()

    def switch(self, stream: int | None) -> None:
        self._learner.switch(stream)

    def update(self, transitions: Sequence[Transition | None]) -> None:
        steps: list[Transition | None] = [None] * (len(transitions) * self._size)
        starts = []
        for env, joint in enumerate(transitions):
            if joint is None:
                continue
            state, acted = cast(TeamState, joint.next_observation), self._acting[env]
            masks = self._actions.split_mask(joint.next_mask)
            if len(paid := state.rewards.values()) > 1 and any(paid):
                self.paid_alike.add(min(paid) == max(paid))
            for agent, action in enumerate(self._actions.split(joint.action)):
                stream = env * self._size + agent
                reward = joint.reward if self._cooperative else state.rewards.get(agent, 0.0)
                ending = joint.discount, joint.truncated
                if self._takes_turns:
                    is_due = agent in state.acting or agent in state.leaving
                    action, earlier = self._waiting.pop(stream, (action, None))
                    if earlier is None and agent not in acted:  # it has yet to move
                        starts += [(stream, state, agent, masks[agent])] * (agent in state.acting)
                        continue
                    reward += earlier or 0
                    if not is_due:
                        self._waiting[stream] = action, reward
                        continue
                    ending = float(agent not in state.terminated), agent in state.leaving
                elif not self._cooperative and (agent in acted) != (agent in state.acting):
                    ending = float(agent in acted and agent not in state.terminated), True
                    starts += [(stream, state, agent, masks[agent])] * bool(state.acting)
                seen = self._seen(state, agent, is_last=ending[1])
                steps[stream] = Transition(action, reward, *ending, seen, masks[agent], {})
            self._acting[env] = {*state.acting}
        self._learner.update(steps)
        for stream, state, agent, mask in starts:
            self._learner.start(stream, self._seen(state, agent), mask)

    def _seen(self, state: TeamState, agent: int, is_last: bool = False) -> object:
        if agent in state.acting:
            return self._team.seen_by(agent, state.acting[agent])
        if is_last and agent in state.leaving and agent not in state.terminated:
            return self._team.seen_by(agent, state.leaving[agent])
        return self._team.absent


def as_stepped(learner: Stepped, task: Task, cooperative: bool | None) -> Stepped:
    """The learner as the task's environments reach it."""
    if isinstance(task.joint_actions, JointActions):
        return TeamStreams(learner, task.joint_actions, bool(cooperative))
    return learner


def facts_of(recorder: Recorder, task: Task, envs: int) -> Facts | None:
    """A team's are those of its agents, each with its own rewards."""
    if not isinstance(task.joint_actions, JointActions):
        return recorder.facts(task.leaves)
    nobody: Any = SimpleNamespace(start=lambda *_: None, update=lambda _: None)
    streams = TeamStreams(apart := Recorder(nobody), task.joint_actions, cooperative=False)
    recorder.replay(streams, envs)
    facts = apart.facts(task.leaves)
    return facts and facts._replace(shares_reward=streams.paid_alike == {True})
