"""Acting for the learner on another machine, through one block of steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qlearn.deep.learning.exploration import Plan
from qlearn.deep.network.network import Params
from qlearn.deep.network.policy import NetworkPolicy
from qlearn.deep.network.spec import NetworkSpec
from qlearn.tasks.observations import Leaf, read_many
from qlearn.tasks.transition import Action, Start


@dataclass
class Pilot:
    """With the block's weights and random numbers, it picks the actions that the learner would."""

    spec: NetworkSpec
    params: Params
    leaves: list[Leaf]
    plan: Plan  # for each step and environment

    def __call__(self, step: int, envs: list[int], shown: Sequence[Start]) -> list[Action]:
        """No actions once the block is over."""
        from qlearn.deep.learning.picking import pick

        if step >= len(self.plan.draws):
            return []
        head, (observations, masks) = self.spec.head, zip(*shown, strict=True)
        q = self._policy.kernel(self.spec.inputs.vector(read_many(self.leaves, observations)))
        legal = np.array([np.ones(head.width, bool) if mask is None else mask for mask in masks])
        at_random, draws, spreads = (np.array(each[:, envs], order="C") for each in self.plan)
        chosen, explored = np.zeros(draws.shape[1:], int), np.zeros(len(envs), bool)
        sizes = np.array(head.dimensions)
        pick(q, legal, sizes, at_random, draws, spreads, step, None, chosen, explored)
        return [*map(tuple, chosen.tolist())] if head.factored else chosen.ravel().tolist()

    @cached_property
    def _policy(self) -> NetworkPolicy:
        return NetworkPolicy(self.spec, self.params, self.leaves)
