"""Where logs meet environments: recording play, and reading a log as a task's observations."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from qlearn.agent import interrupts, progress
from qlearn.agent.agent import AnyAgent
from qlearn.agent.evaluation import CAP
from qlearn.agent.seeds import Stream, derive
from qlearn.errors import QlearnError
from qlearn.logs.reading.columns import NOT_LOGGED, Column, Label, indices
from qlearn.logs.reading.decisions import Decisions
from qlearn.logs.reading.episodes import NO_NEXT
from qlearn.logs.reading.tables import MOST_COLUMNS, named_arrays
from qlearn.tasks.spaces import assemble
from qlearn.tasks.stepping import Stepper
from qlearn.tasks.task import Task
from qlearn.tasks.transition import Action, Advice, Start, Transition

_BATCH = 16_384


def record(
    agent: AnyAgent,
    episodes: int,
    epsilon: float,
    seed: int,
    rule: Callable[[object, np.ndarray], Action] | None = None,
    rows: float = math.inf,
) -> dict[str, np.ndarray]:
    """The columns of a log of the agent's play, in which a share `epsilon` of actions is random.
    A `rule` of the observation and the mask may play in its place. After so many `rows`, and five
    episodes, no more begin."""
    task, policy = agent.eval_task, agent.policy
    if not task.has_environment:
        raise QlearnError(f"{task.name} is no environment. Record a run that learned in one.")
    if task.game or task.team:
        raise QlearnError(
            f"Only one player in an environment can be recorded, and {task.name} isn't."
        )
    if any(leaf.sequence for leaf in task.leaves):
        raise QlearnError("A Sequence has no fixed columns for a log. Give the list as a Box.")
    if sum(leaf.size for leaf in task.leaves) > MOST_COLUMNS - 100:
        raise QlearnError(f"{task.name}'s observations are too large for a log's columns.")
    actions, actor = task.actions, policy.actor(1)
    rng = np.random.default_rng(derive(seed, Stream.EVALUATION, 1))
    stepper, cap = Stepper(task.env, task.actions), task.time_limit or CAP
    columns: dict[str, list[object]] = defaultdict(list)
    agent.end_episodes()

    def play(episode: int) -> Iterator[Mapping[str, object]]:
        observation = stepper.reset(derive(seed, Stream.EVALUATION, 2 + episode))
        for step in range(cap):
            interrupts.check()
            legal = np.array(task.actions.all if stepper.mask is None else stepper.mask)
            if rule:
                greedy = rule(observation, legal)
            else:
                greedy = actor([0], [observation], [stepper.mask], [not step]).actions[0]
            action = actions.random(rng, legal) if rng.random() < epsilon else greedy
            count = math.prod(map(np.sum, np.split(legal, np.cumsum(actions.dimensions)[:-1])))
            before = {_name(leaf.path): np.array(leaf.read(observation)) for leaf in task.leaves}
            observation, reward, terminated, truncated = stepper.step(action)
            yield {
                "episode": episode,
                "step": step,
                **before,
                "action": _label(actions.value(action)),
                "reward": reward,
                "terminated": terminated,
                "truncated": not terminated and (truncated or step + 1 == cap),
                "propensity": epsilon / count + (1 - epsilon) * (action == greedy),
                "mask": legal,
            }
            if terminated or truncated:
                return

    with progress.bar(f"Recording {task.name}", episodes, "episodes") as show:
        for episode in range(episodes):
            if len(columns["episode"]) >= rows and episode >= 5:
                break
            show(episode, "")
            for row in play(episode):
                for name, cell in row.items():
                    columns[name].append(cell)
    found = {name: np.array(cells) for name, cells in columns.items()}
    mask = found.pop("mask")
    if mask.all() or actions.factored:  # a log's mask has a column for each whole action
        return found
    return found | {"mask": mask[:, np.argsort(labels(task))]}


def demonstrated(data: Decisions, task: Task) -> Iterator[Start | Transition]:
    """A log's episodes as the task's environment would have shown them."""
    require_same_numbers(task, data.columns)
    taken, leaves = [_action(label, task) for label in data.actions], as_leaves(task, data.values)
    is_listed = data.legal is not None and not task.actions.factored

    def shown(index: int) -> Start:
        parts = {leaf.path: array[index] for leaf, array in zip(task.leaves, leaves, strict=True)}
        observation = assemble(task.observation_space, parts)
        if (mask := task.mask_in(observation)) is not None:
            return observation, task.actions.read_mask(mask, may_be_empty=True)
        if is_listed and data.legal is not None and index < len(data) and task.actions.use_masks:
            return observation, np.isin(
                range(task.actions.count), np.array(taken)[data.legal[index]]
            )
        return observation, None

    following, ended = data.episodes.next, data.episodes.terminated
    is_step, goes_on = np.append(ended | (following != NO_NEXT), False), False
    if not is_step.any():
        raise QlearnError(f"No row of {data.name} shows what followed it. Check its episodes.")
    for row in np.flatnonzero(is_step).tolist():
        if not goes_on:
            yield shown(row)
        goes_on = following[row] == row + 1 and is_step[row + 1]
        action, after = taken[data.action[row]], shown(row if ended[row] else following[row])
        ending = float(not ended[row]), not (goes_on or ended[row])
        yield Transition(action, float(data.reward[row]), *ending, *after, {}, Advice(action, 1.0))


def _action(label: Label, task: Task) -> Action:
    """The inverse of `_label`, and of the label of an action in several columns."""
    try:
        words = [label] if isinstance(label, bool) else str(label).replace(" + ", " ").split()
        ends = [leaf.dims.stop for leaf in task.actions.leaves[:-1]]
        pieces = zip(task.actions.leaves, np.split(np.array(words, float), ends), strict=True)
        return task.actions.index(assemble(task.actions.space, {x.path: y for x, y in pieces}))
    except (ValueError, QlearnError):
        raise QlearnError(
            f"The demonstrations have the action {label!r:.60}. Spell each as the numbers of the "
            f"task's space, {task.actions.space!s:.80}."
        ) from None


def labels(task: Task) -> list[Label]:
    """A task's actions as a log spells them: a number, or several with spaces between."""
    if task.actions.factored:
        raise QlearnError(f"{task.name} has too many combinations of actions for a log to list.")
    return [_label(task.actions.value(index)) for index in range(task.actions.count)]


def _label(action: object) -> Label:
    words = [str(x) for _, array in named_arrays("", action) for x in array.ravel()]
    if len(words) > 1:
        return " ".join(words)
    return int(words[0]) if words[0].lstrip("-").isdigit() else float(words[0])


def choices(agent: AnyAgent, data: Decisions, observations: np.ndarray) -> np.ndarray:
    """The log's index of each action that an agent from an environment takes, or NOT_LOGGED."""
    task, policy = agent.task, agent.policy
    if policy.has_memory:
        raise QlearnError(
            "An agent with memory can't be scored by a log, whose rows it didn't see."
        )
    if policy.needs_mask and data.legal is None:
        raise QlearnError("This agent learned with action masks. Name the log's with --mask.")
    require_same_numbers(task, data.columns)
    theirs, found = indices(labels(task), data.actions), []
    for some in np.array_split(observations, len(observations) // _BATCH + 1):
        legal = None
        if data.legal is not None:
            legal = data.legal[some.clip(max=len(data) - 1)][:, theirs] & (theirs != NOT_LOGGED)
            legal[some >= len(data)] = True
        found.append(policy.act(as_leaves(task, data.values[some]), legal))
    return theirs[np.concatenate(found)]


def require_same_numbers(task: Task, columns: Sequence[Column]) -> None:
    numbers = [column.name for column in columns if column.kind != "category"]
    size = sum(leaf.size for leaf in task.leaves)
    if not size == len(numbers) == len(columns):
        raise QlearnError(
            f"{task.name}'s observation is {size:,} numbers, and the log's is {len(columns):,} "
            f"columns, of which these are numbers: {', '.join(numbers):.200}. Name just the "
            "observation's columns, in its order, with --observation."
        )


def as_leaves(task: Task, values: np.ndarray) -> list[np.ndarray]:
    pieces = np.split(values, np.cumsum([leaf.size for leaf in task.leaves])[:-1], axis=1)
    found = []
    for leaf, piece in zip(task.leaves, pieces, strict=True):
        checked = leaf.checked(piece.reshape(-1, *leaf.shape), (len(values),))
        found.append(checked if leaf.space.dtype.kind == "f" else checked.astype(np.int64))
    return found


def _name(path: tuple[object, ...]) -> str:
    return "_".join(["obs", *map(str, path)])
