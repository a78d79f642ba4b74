"""What a network assumes of its actions: which are amounts, and whether some do nothing."""

import numpy as np

from qlearn.agent.recipe import Recipe
from qlearn.agent.training.first_steps import Facts
from qlearn.deep.network.inputs import Inputs
from qlearn.deep.settings import DRQNSettings, NetworkSettings
from qlearn.errors import QlearnError
from qlearn.recipe.exploration import MOST_NUMBERS
from qlearn.recipe.rows import Draft
from qlearn.tasks.actions import Actions
from qlearn.tasks.actions.numbering import MOST_LISTED_WITH_BINS
from qlearn.tasks.task import Task

FEWEST_REPEATS = 50  # of a no-op, to believe that waiting never brings a change


def number(kind: type[NetworkSettings], settled: Recipe, task: Task) -> tuple[Task, Recipe]:
    """The task with its actions numbered, and the rows that say how. They follow from the spaces
    alone, so the first steps never change what an action's index means."""
    draft = Draft(kind, settled, task)
    given, usual = draft.settings, task.actions
    fine = {0: None, 1: 101, 2: 41, 3: 41}.get(sum(leaf.binned.sum() for leaf in usual.leaves), 21)
    if not (given.textbook or task.description.kind == "log"):
        actions = Actions(usual.space, given.action_bins or fine, factored=True)
        is_many = actions.count > MOST_LISTED_WITH_BINS and given.factored is not False
        if any(actions.amounts) and (given.factored or is_many or len(actions.sizes) == 1):
            draft.choose("Neighbouring amounts have much the same value.", ordered=True)
    draft.default("Each choice is unrelated to the next.", ordered=False)
    if draft.settings.ordered and fine:
        draft.choose("Ordered values make a fine grid cheap.", action_bins=fine)
    if draft.settings.ordered and len(usual.sizes) > 1:
        if given.factored is False:
            raise QlearnError("Combinations of choices have no order. Drop ordered or factored.")
        draft.choose("Each dimension has an order of its own.", factored=True)
    chosen = draft.settings
    names = [n for n in ("ordered", "action_bins", "factored") if not draft.lacks(n)]
    rows = [draft.recipe()[name] for name in names]
    return task.with_actions(chosen.action_bins, chosen.factored), settled.with_rows(rows)


def add(draft: Draft[NetworkSettings], inputs: Inputs) -> None:
    task, settings = draft.task, draft.settings
    if settings.ordered and not settings.textbook:
        reason = "Amounts near the best one are tried at every step."
        draft.choose(reason, n_step=3, epsilon_end=min(0.03, settings.epsilon_start or 1))
    is_able = not (task.actions.factored or inputs.candidates or isinstance(settings, DRQNSettings))
    if settings.avoid_no_ops and not is_able:
        raise QlearnError("avoid_no_ops is not for DRQN, factored actions or candidates. Drop it.")
    if draft.lacks("avoid_no_ops") and is_able and _may_stick(draft, inputs):
        facts = draft.ask()
        if facts and _has_no_ops(facts):
            reason = "Some actions changed nothing, however often they were repeated."
            draft.choose(reason, avoid_no_ops=True)
    draft.default("No action was seen to be a dead end.", avoid_no_ops=False)


def _may_stick(draft: Draft[NetworkSettings], inputs: Inputs) -> bool:
    """Masks and advantage learning are remedies already. With frames, the input moves on."""
    task, settings = draft.task, draft.settings
    if task.description.masked or settings.advantage_learning or (settings.frames or 1) > 1:
        return False
    is_small = sum(leaf.size for leaf in task.leaves) <= MOST_NUMBERS
    return is_small and not (settings.textbook or inputs.lists or task.game or task.compiled)


def _has_no_ops(facts: Facts) -> bool:
    """Whether an action that once left an observation as it was, unpaid, always did. Where chance
    or something hidden may bring a change, waiting for it can be the best thing to do."""
    before, after = (
        np.hstack([leaf.reshape(len(leaf), -1) for leaf in leaves])
        for leaves in (facts.observations, facts.next_observations)
    )
    stayed = (before == after).all(axis=1) & ~facts.terminated
    pairs = np.unique(np.hstack([before, facts.actions]), axis=0, return_inverse=True)[1]
    tries, stays = np.bincount(pairs), np.bincount(pairs, stayed)
    unpaid = np.bincount(pairs, stayed & (facts.rewards <= 0)) == tries
    is_certain = not ((stays > 0) & (stays < tries)).any()
    return bool(is_certain and (tries[unpaid] - 1).sum() >= FEWEST_REPEATS)
