"""The settings of a task with several agents."""

from qlearn.agent.settings import Settings
from qlearn.errors import QlearnError
from qlearn.recipe.rows import Draft

_BATCH_ROWS, _SMALLEST_BATCH = 192, 16


def add(draft: Draft[Settings]) -> None:
    if not draft.task.team:
        if draft.settings.cooperative:
            raise QlearnError(f"{draft.task.name} is no team of agents. Drop cooperative.")
        return
    if draft.lacks("cooperative") and (facts := draft.ask()) and facts.shares_reward:
        draft.choose("In the first steps, all agents were paid alike.", cooperative=True)
    draft.default("The agents were not seen to share a reward.", cooperative=False)
    draft.choose("As the others learn, old steps stop being a model.", planning_steps=0)
    draft.choose("A team is stepped one step at a time.", block_steps=1)


def add_horizon(draft: Draft[Settings]) -> None:
    """Past a time limit, a network's values rest on states that it never sees. With teammates
    who also learn, their errors drown the little that one agent's action changes."""
    if not draft.task.team:
        return
    draft.choose("A long sum of rewards has more of the others' older moves.", n_step=3)
    if draft.lacks("gamma") and (facts := draft.ask()) and 0 < facts.time_limit < 250:
        reason = f"Episodes are cut off after {facts.time_limit} steps, so values look less far."
        draft.choose(reason, gamma=round(max(1 - 2.5 / facts.time_limit, 0.9), 3))


def add_batch(draft: Draft[Settings]) -> None:
    if (team := draft.task.team) and team.rows_per_step > 1:
        size = max(_BATCH_ROWS // team.rows_per_step, _SMALLEST_BATCH)
        draft.choose("Each step in a batch has a row for each agent.", batch_size=size)


def first_steps(draft: Draft[Settings]) -> int:
    """Each agent adds facts of its own, and a short run must still have time to use them."""
    team, steps = draft.task.team, draft.wanted_steps
    if not (team and steps):
        return steps
    return max(min(steps // team.rows_per_step, (draft.settings.steps or 2 * steps) // 2), 1)
