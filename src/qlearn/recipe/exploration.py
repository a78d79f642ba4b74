"""How a network explores."""

import numpy as np

from qlearn.agent.training.first_steps import Facts
from qlearn.deep.settings import NetworkSettings, PQNSettings
from qlearn.recipe.rows import Draft

MOST_NUMBERS = 4096  # in an observation; larger ones are pictures, which seldom come twice
RARE = 0.01  # of the steps


def add(draft: Draft[NetworkSettings]) -> None:
    task = draft.task
    if task.game:
        reason = "Nearly greedy self-play repeats a few openings, and meets no others."
        draft.choose(reason, epsilon_end=0.25)
        draft.choose("A move is seldom legal twice.", longest_hold=1)
    if isinstance(draft.settings, PQNSettings):
        draft.default("PQN's sums of rewards go on through exploring actions.", longest_hold=1)
    if not draft.lacks("exploration") or task.game or {"target", "exploration"} & {*draft.rules}:
        return
    # A compiled task's seeds advance together, and so must run one program.
    if task.compiled or sum(leaf.size for leaf in task.leaves) > MOST_NUMBERS:
        return
    facts = draft.ask()
    if facts and _are_sparse(facts.rewards) and _recur(facts):
        reason = "Rewards were rare in the first steps, and observations can be counted."
        draft.choose(reason, exploration="novelty")


def add_usual(draft: Draft[NetworkSettings]) -> None:
    start = draft.settings.epsilon_start
    end = 0.1 if start is None else min(0.1, start)
    draft.default("Every action must go on being tried.", epsilon_end=end)
    if draft.warm:
        reason = "Random play would throw away what the starting values know."
        draft.choose(reason, epsilon_start=draft.settings.epsilon_end)
    draft.default("At first, nothing is known.", epsilon_start=1)
    draft.default("Random actions meet rewards often enough.", exploration="epsilon-greedy")
    draft.default("Repeated actions go further than single ones.", longest_hold=64)


def has_varied_rewards(draft: Draft[NetworkSettings]) -> bool:
    """Whether most of the first steps' rewards differ from the commonest one."""
    task = draft.task
    if draft.settings.textbook or task.game or (task.is_open and task.compiled):
        return False
    facts = draft.ask()
    return bool(facts and 2 * np.unique_counts(facts.rewards).counts.max() < len(facts.rewards))


def _are_sparse(rewards: np.ndarray) -> bool:
    """Where nearly every step has a cost, untried actions already look the best."""
    return bool(np.mean(rewards > 0) < RARE and np.mean(rewards == 0) > 0.25)


def _recur(facts: Facts) -> bool:
    rows = zip(*facts.next_observations, strict=True)
    seen = {b"".join(leaf.tobytes() for leaf in row) for row in rows}
    return len(seen) < len(facts.rewards) / 3
