"""A few steps of a copy of the learner, with every number that they use."""

import copy
from collections.abc import Iterator

import numpy as np

from qlearn.tabular.kernel import exploration, records, values
from qlearn.tabular.learning.learner import TableLearner
from qlearn.tabular.settings import TabularSettings
from qlearn.tasks.stepping import Stepper
from qlearn.tasks.transition import Transition

_RULES = {records.Q_LEARNING: "q", records.SARSA: "sarsa", records.EXPECTED_SARSA: "expected-sarsa"}
Fields = dict[str, object]


def steps(learner: TableLearner, stepper: Stepper, count: int, seed: int) -> Iterator[Fields]:
    """From the start of an episode. Values are minus infinity where illegal."""
    over = True
    for number in range(count):
        if over:
            observation = copy.deepcopy(stepper.reset(None if number else seed))
            learner.start(0, observation, stepper.mask)
        action, state = learner.act()[0], int(learner.envs["state"][0])
        shown = {"state": observation, "action": action} | _choice(learner, state)
        observation, reward, terminated, truncated = stepper.step(action)
        observation, over = copy.deepcopy(observation), terminated or truncated
        discount = 0.0 if terminated else float(stepper.sign)
        scale = (
            learner.run.gamma if learner.settings.gamma == 1 else 1
        )  # less if values are endless
        shown |= {"rewards": [reward], "next_state": observation, "discount": discount * scale}
        shown |= {"terminated": terminated, "truncated": truncated}
        step = Transition(action, reward, discount, truncated, observation, stepper.mask, {})
        yield shown | _update(learner, state, step)


def notes(settings: TabularSettings, learned: bool, own_target: bool) -> list[str]:
    initial = settings.initial_q or 0
    if isinstance(initial, tuple):
        first = "Values start at those of initial_q."
    else:
        first = f"Every value starts at {initial:g}." if initial else "Every value starts at zero."
    sentences = {
        "These updates go into a copy of the table." if learned else first: True,
        "There are two tables, and actions go by their mean. One, picked at random, learns: it "
        "picks the next action, and the other values it.": settings.double,
        "Your own rule gives each target.": own_target,
        f"A state lies in one tile of each of {settings.tilings} tilings, and its value is the "
        "mean of their weights.": settings.tilings != 1,
        "From time to time, all values are also worked out afresh from a count of the steps "
        "seen so far.": settings.planning_steps == "auto",
    }
    return [sentence for sentence, applies in sentences.items() if applies]


def _read(learner: TableLearner, state: int) -> np.ndarray:
    """The state's values in each table."""
    arrays = learner.kernel_arrays
    found = np.empty(arrays.cells.shape[1:])
    for table, row in enumerate(found):
        values.read(arrays, learner.tiles, state, table, row)
    return found


def _choice(learner: TableLearner, state: int) -> Fields:
    run, env = learner.run, learner.envs[0]
    with np.errstate(over="ignore"):  # random bits are meant to wrap around
        explored = bool(exploration.explores(run, env.key, run.step))
    epsilon = float(exploration.epsilon(run, run.step))
    phrase = (
        f"{'explores at random' if explored else 'exploits a best value'} (epsilon {epsilon:.3g})"
    )
    if learner.own_exploration:
        phrase, explored = "picked by your own rule", False
    elif run.exploration == records.COUNTS and env.directed:
        phrase, explored = "this episode heads for what was least tried", True
    elif env.length and (run.rule == records.SARSA or learner.own_target) and not explored:
        phrase = "picked before the last update, whose target needed it"
    elif run.exploration == records.SOFTMAX and not explored:
        exploration.expect(learner.kernel_arrays, learner.tiles, state, run.step)
        probability = learner.kernel_arrays.weights[env.action]
        phrase = f"drawn by softmax, with probability {probability:.3g}"
    elif run.exploration == records.UCB and not explored:
        exploration.expect(learner.kernel_arrays, learner.tiles, state, run.step)
        bound = learner.kernel_arrays.values[env.action]
        phrase = "not yet tried" if bound == np.inf else f"the highest upper bound, {bound:.6g}"
    shown = _read(learner, state).mean(axis=0)
    return {"values": shown, "epsilon": epsilon, "explored": explored, "choice": phrase}


def _update(learner: TableLearner, state: int, step: Transition) -> Fields:
    run, ended = learner.run, not step.discount
    next_state = learner.enter(0, step.next_observation, step.next_mask, ended)
    rows = [state] if learner.tiles is None else learner.tiles[state].tolist()
    both, before = _read(learner, next_state), learner.table.cells["value"].copy()
    exploration.expect(learner.kernel_arrays, learner.tiles, next_state, run.step + 1)
    probabilities = learner.kernel_arrays.weights.copy()
    learner.update([step])

    table, rule = int(run.last_table), "own" if learner.own_target else _RULES[run.rule]
    td_error = run.last_target - run.last_value
    next_action = both[table].argmax() if rule == "q" else run.last_next_action
    found: Fields = {
        "rule": rule,
        "predicted": run.last_value,
        "next_values": None if ended else both[table],
        "next_action": None if ended or next_action == records.NO_ACTION else next_action,
        "next_value": None if ended or rule == "own" else run.last_next_value,
        "target": run.last_target,
        "td_error": td_error,
        "learning_rate": run.last_step_size,
        "new_value": run.last_target - (1 - run.last_step_size) * td_error,
    }
    if rule == "expected-sarsa" and not ended:
        found["next_probabilities"] = probabilities
    if len(both) > 1:
        found |= {"table": "AB"[table], "target_values": None if ended else both[1 - table]}
    change = learner.table.cells["value"] - before
    change[rows, table, step.action] = 0
    also = _also(learner, before[rows, table, step.action], change)
    planned = learner.table.cells["value"][rows[0], table, step.action]
    if learner.settings.planning_steps and planned != found["new_value"]:
        also.insert(0, f"Planning then took this value on to {planned:.6g}.")
    return found | {"also": also}


def _also(learner: TableLearner, weights: np.ndarray, change: np.ndarray) -> list[str]:
    """What else the step did. `change` is of every value but the one that was updated."""
    settings, sentences, kind = learner.settings, [], "value"
    if learner.tiles is not None:
        listed, kind = ", ".join(f"{weight:.4g}" for weight in weights[:8]), "weight"
        more = ", ..." if len(weights) > 8 else ""
        sentences.append(f"Its tiles' weights were {listed}{more}, and each takes such a step.")
    causes = []
    if settings.trace_decay:
        causes.append(f"the traces, which fade by gamma * {settings.trace_decay:g} a step")
    if learner.dyna:
        order = "largest TD error first" if settings.prioritized else "of pairs picked at random"
        causes.append(f"up to {settings.planning_steps} planning updates, {order}")
    moved = int(np.count_nonzero(change))
    if learner.counting and moved and (learner.counting.solves or not causes):
        causes.append("solving the counted model" if learner.counting.solves else "free loops")
    if causes:
        largest = f" by up to {change.flat[abs(change).argmax()]:+.4g}" if moved else ""
        count = f"{moved or 'No'} other {kind}{'s' * (moved != 1)}"
        sentences.append(f"{count} moved{largest} through {' and '.join(causes)}.")
    return sentences
