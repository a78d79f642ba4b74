"""A table's settings."""

from qlearn.agent.position import Plan
from qlearn.errors import QlearnError
from qlearn.recipe import bins
from qlearn.recipe.rows import Draft, add_gamma
from qlearn.tabular.settings import TabularSettings
from qlearn.tasks.task import Task

MOST_NUMBERS = 1000  # in an observation
_LENGTH = 1_000_000  # steps
_EPSILON = 0.1


def decide(draft: Draft[TabularSettings], on_policy: bool) -> None:
    add_gamma(draft)
    plain = {"double": False, "trace_decay": 0, "prioritized": False, "tilings": 1, "initial_q": 0}
    draft.default("The plain update needs no variation.", **plain)
    has_best_target = not (on_policy or "target" in draft.rules or draft.settings.trace_decay)
    _add_exploration(draft, has_best_target)
    _add_planning(draft, has_best_target)
    _refuse_clashes(draft, has_best_target)
    bins.decide(draft)


def plan(task: Task) -> Plan:
    model = task.model
    if model is None:
        envs = task.fixed_envs if task.has_environment else None
        return Plan(envs or 1, schedule_length=_LENGTH, cap=_LENGTH, first_evaluation=200)
    pairs = int(model.legal.sum())
    # A deterministic model needs at worst one sweep of its pairs for each state, and gains
    # nothing from exploring less.
    depth = model.states * model.deterministic
    length = max(_LENGTH, pairs * max(500, depth // 8))
    cap = max(200 * _LENGTH, pairs * max(20_000, 16 * depth))
    return Plan(stride=1, schedule_length=length, cap=cap, first_evaluation=max(20, pairs // 4))


def _add_exploration(draft: Draft[TabularSettings], has_best_target: bool) -> None:
    settings, is_known = draft.settings, draft.task.description.model is not None
    for name, kind in {"temperature": "softmax", "ucb_weight": "ucb"}.items():
        if not draft.lacks(name):
            draft.choose(f"{name} belongs to it.", exploration=kind)
            if draft.settings.exploration != kind or "exploration" in draft.rules:
                raise QlearnError(f"{name} is a setting of exploration='{kind}' alone. Drop it.")
    constant = settings.epsilon
    draft.choose("Epsilon is constant.", epsilon_start=constant, epsilon_end=constant)
    # Departing from epsilon-greedy episodes is safe only for a target that doesn't depend on them.
    may_depart = has_best_target and not (settings.textbook or draft.rules) and constant is None
    if may_depart and not is_known and settings.tilings == 1:
        draft.choose("Random actions rarely find a distant reward.", exploration="counts")
    draft.default("It is the simplest way to try every action.", exploration="epsilon-greedy")

    if draft.settings.exploration in ("softmax", "ucb"):
        draft.choose("It explores without random actions.", epsilon_start=settings.epsilon_end or 0)
    if settings.textbook:
        draft.default("It is the textbook's.", epsilon_start=_EPSILON, learning_rate=0.1)
    if draft.warm or settings.imitation_steps:
        start = max(0.2, settings.epsilon_end or 0)
        draft.choose("The run begins with values that are worth following.", epsilon_start=start)
    if draft.settings.exploration == "counts":
        draft.choose("Counts cover the table, so fewer steps need be random.", epsilon_start=0.25)
    draft.default("Early on, greedy actions mean nothing.", epsilon_start=1)
    end = min(_EPSILON, draft.settings.epsilon_start or 0)
    draft.default("A few random actions keep every value up to date.", epsilon_end=end)

    is_watched = settings.episodes or settings.initial_q or settings.prioritized
    is_plain = draft.settings.exploration == "epsilon-greedy" and not settings.dyna_steps
    if may_depart and is_known and is_plain and not is_watched:
        draft.choose("The model is known, so far corners can be visited.", exploring_starts=True)
    draft.default("Training plays the task's own episodes.", exploring_starts=False)


def _add_planning(draft: Draft[TabularSettings], has_best_target: bool) -> None:
    settings = draft.settings
    if settings.prioritized:
        draft.choose("Prioritized sweeping needs updates to put in order.", planning_steps=10)
    if not has_best_target or settings.double or settings.tilings != 1:
        draft.choose("Solving a model gives plain Q-learning's values alone.", planning_steps=0)
    # With no discount, a constant step's noise adds up along a path, until detours look best.
    needs_model = settings.gamma == 1 and settings.epsilon is None and not settings.textbook
    if settings.initial_q or (settings.learning_rate and not needs_model):
        reason = "Solving a model would undo a constant step size, or the first values."
        draft.choose(reason, planning_steps=0)
    if draft.lacks("planning_steps") and (model := draft.task.model) and model.deterministic:
        draft.choose("Each target is exact already.", planning_steps=0)
    draft.default("An update costs far less than a step.", planning_steps="auto")


def _refuse_clashes(draft: Draft[TabularSettings], has_best_target: bool) -> None:
    settings, task = draft.settings, draft.task
    clashes = {
        f"A table takes observations of up to {MOST_NUMBERS:,} numbers. Use algo='dqn'.": (
            sum(1 if leaf.text else leaf.size for leaf in task.leaves) > MOST_NUMBERS
        ),
        "epsilon is constant. Drop it, or epsilon_start and epsilon_end.": (
            settings.epsilon is not None
            and not settings.epsilon == settings.epsilon_start == settings.epsilon_end
        ),
        "start_from and initial_q both say what values start at. Drop one.": (
            draft.warm and settings.initial_q
        ),
        "prioritized orders Dyna's updates. Give planning_steps from 1 up.": (
            settings.prioritized and not settings.dyna_steps
        ),
        "Planning needs states that recur, and tiles have none. Drop one.": (
            settings.planning_steps and settings.tilings != 1
        ),
        "planning_steps='auto' is for plain Q-learning. Give a number of steps instead.": (
            settings.planning_steps == "auto" and (settings.double or not has_best_target)
        ),
        "Episodes can begin in any state only where the model is known. Drop exploring_starts.": (
            settings.exploring_starts and task.description.model is None
        ),
    }
    for message in filter(clashes.get, clashes):
        raise QlearnError(message)
