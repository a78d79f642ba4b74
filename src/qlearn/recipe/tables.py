"""What a table's settings are where the user gave none."""

from collections.abc import Collection

from qlearn.agent.position import Plan
from qlearn.errors import QlearnError
from qlearn.recipe import bins
from qlearn.recipe.rows import Draft, add_gamma
from qlearn.tabular.settings import TabularSettings
from qlearn.tasks.task import Task

MOST_NUMBERS = 1000  # in an observation
PRIORITIZED_STEPS = 10
COUNTS_EPSILON, WARM_EPSILON = 0.25, 0.2


def decide(draft: Draft[TabularSettings], on_policy: bool) -> None:
    add_gamma(draft)
    settings = _filled(draft, on_policy)
    if draft.warm:
        settings = _warmed(settings, draft.settings)
    found = {name: value for name, value in vars(settings).items() if value is not None}
    draft.default("This suits a table.", **found)


def plan(task: Task) -> Plan:
    model = task.model
    if model is None:
        envs = task.fixed_envs if task.has_environment else None
        return Plan(envs or 1, schedule_length=1_000_000, cap=1_000_000, first_evaluation=200)
    pairs = int(model.legal.sum())
    # A deterministic model needs at worst one sweep of its pairs for each state, and gains
    # nothing from exploring less.
    depth = model.states if model.deterministic else 0
    length = max(1_000_000, pairs * max(500, depth // 8))
    cap = max(200_000_000, pairs * max(20_000, 16 * depth))
    return Plan(stride=1, schedule_length=length, cap=cap, first_evaluation=max(20, pairs // 4))


def _filled(draft: Draft[TabularSettings], on_policy: bool) -> TabularSettings:
    settings, task, rules = draft.settings, draft.task, draft.rules
    if sum(leaf.size for leaf in task.leaves) > MOST_NUMBERS:
        raise QlearnError(
            f"A table takes observations of up to {MOST_NUMBERS:,} numbers. Use algo='dqn'."
        )
    settings = settings.filled(double=False, trace_decay=0, prioritized=False, tilings=1)
    settings = _with_exploration(settings, task, on_policy, rules)
    settings = _with_planning(settings, task, on_policy or "target" in rules)
    asked = settings.bins is not None or settings.limits is not None or settings.tilings != 1
    if asked or any(leaf.space.dtype.kind == "f" and not leaf.text for leaf in task.leaves):
        return bins.with_limits(settings.filled(bins=10), task, draft.ask)
    return settings


def _warmed(settings: TabularSettings, given: TabularSettings) -> TabularSettings:
    """For a run that starts from another's values, which has no need of random play."""
    if given.initial_q is not None:
        raise QlearnError("start_from and initial_q both say what values start at. Drop one.")
    if given.epsilon is not None or given.epsilon_start is not None:
        return settings
    start = min(settings.epsilon_start or 0, max(settings.epsilon_end or 0, WARM_EPSILON))
    return settings.changed(epsilon_start=start)


def _with_exploration(
    settings: TabularSettings, task: Task, on_policy: bool, rules: Collection[str]
) -> TabularSettings:
    for name, kind in {"temperature": "softmax", "ucb_weight": "ucb"}.items():
        if getattr(settings, name) is not None:
            settings = settings if "exploration" in rules else settings.filled(exploration=kind)
            if settings.exploration != kind:
                raise QlearnError(f"{name} is a setting of exploration='{kind}' alone. Drop it.")
        elif settings.exploration == kind:
            settings = settings.changed(**{name: 1.0})
    if (constant := settings.epsilon) is not None:
        settings = settings.filled(epsilon_start=constant, epsilon_end=constant)
        if not constant == settings.epsilon_start == settings.epsilon_end:
            raise QlearnError("epsilon is constant. Drop it, or epsilon_start and epsilon_end.")
    if settings.exploration in ("softmax", "ucb"):
        settings = settings.filled(epsilon_start=settings.epsilon_end or 0)
    # A user who says how much to explore gets just that.
    said = settings.textbook or settings.epsilon_start is not None or "exploration" in rules
    plain = not (said or on_policy or rules or settings.trace_decay or settings.tilings != 1)
    directed = plain and task.description.model is None
    settings = settings.filled(exploration="counts" if directed else "epsilon-greedy")
    # Counts cover the table, so the other steps are better spent where the policy goes.
    start = COUNTS_EPSILON if settings.exploration == "counts" else 1.0
    settings = settings.filled(epsilon_start=0.1 if settings.textbook else start)
    return settings.filled(epsilon_end=min(0.1, settings.epsilon_start or 0))


def _with_planning(settings: TabularSettings, task: Task, other_target: bool) -> TabularSettings:
    if settings.textbook:
        settings = settings.filled(learning_rate=0.1)
    if settings.prioritized:
        settings = settings.filled(planning_steps=PRIORITIZED_STEPS)
        if settings.planning_steps in (0, "auto"):
            raise QlearnError("prioritized orders Dyna's updates. Give planning_steps from 1 up.")
    if settings.planning_steps and settings.tilings != 1:
        raise QlearnError("Planning needs states that recur, and tiles have none. Drop one.")
    other_target = other_target or bool(settings.double or settings.trace_decay)
    if settings.planning_steps == "auto" and other_target:
        raise QlearnError(
            "planning_steps='auto' is for plain Q-learning. Give a number of steps instead."
        )
    said = settings.learning_rate is not None or settings.initial_q is not None
    plain = not (said or other_target or settings.tilings != 1)
    if settings.planning_steps is not None:
        return settings
    exact = plain and task.model is not None and task.model.deterministic
    return settings.filled(planning_steps="auto" if plain and not exact else 0)
