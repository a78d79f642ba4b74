"""Greedy play by a team, in which each agent sees its own observation alone."""

from typing import cast

from qlearn.agent.parts import Actor, Choice, Policy
from qlearn.tasks.team import JointActions, TeamState
from qlearn.tasks.transition import Action, Mask


def team_actor(policy: Policy, actions: JointActions, envs: int, cooperative: bool) -> Actor:
    """The value that it predicts is the team's: the mean of cooperative agents', else the sum."""
    size, team = len(actions.own), actions.team
    actor, has_acted = policy.actor(envs * size), set[int]()

    def choose(
        envs: list[int], observations: list[object], masks: list[Mask], first: list[bool]
    ) -> Choice:
        states, streams, seen, legal = cast(list[TeamState], observations), [], [], []
        for env, state, mask, is_first in zip(envs, states, masks, first, strict=True):
            if is_first:
                has_acted.difference_update(range(env * size, (env + 1) * size))
            own = actions.split_mask(mask)
            for agent, observation in state.acting.items():
                streams.append(env * size + agent)
                seen.append(team.seen_by(agent, observation))
                legal.append(own[agent])
        choice = actor(streams, [*seen], legal, [stream not in has_acted for stream in streams])
        has_acted.update(streams)
        chosen, values = iter(choice.actions), iter(choice.values)
        joint: list[Action] = [actions.join({i: next(chosen) for i in x.acting}) for x in states]
        shares = (1 / len(state.acting) if cooperative else 1 for state in states)
        sums = (sum(next(values) for _ in state.acting) for state in states)
        return Choice(joint, [share * total for share, total in zip(shares, sums, strict=True)])

    return choose
