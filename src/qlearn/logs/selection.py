"""Choosing the learner and its conservatism, by what each earns on held-out episodes."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from qlearn.agent import progress
from qlearn.agent.agent import AnyAgent
from qlearn.agent.recipe import Recipe, RecipeRow
from qlearn.agent.settings import Settings
from qlearn.errors import DivergedError, QlearnError
from qlearn.logs.encoding import Encoding, state_novelty
from qlearn.logs.evaluator import Score
from qlearn.logs.judging import features, folds
from qlearn.logs.judging.evidence import Evidence, Value
from qlearn.logs.judging.verdict import possible_returns
from qlearn.logs.reading.decisions import Decisions
from qlearn.logs.task import Logged

MOST_REFIT_ROWS = 1_000_000  # that a trial or a fold's policy learns from
_FEWEST_ROWS = 100  # with fewer, held-out episodes say nothing
_TABLE_SETTINGS = {"steps", "seconds", "seed", "gamma", "conservatism", "bins"}
_NETWORK_SETTINGS = _TABLE_SETTINGS | {
    *("preset", "learning_rate", "batch_size", "hidden", "double", "dueling", "quantiles"),
    *("prioritized", "n_step", "target_rate", "target_period"),
}
SETTINGS = {True: _TABLE_SETTINGS, False: _NETWORK_SETTINGS}  # that play a part, by `tabular`


class Trial(NamedTuple):
    conservatism: float
    score: Score

    def replaces(self, other: "Trial", deviation: float, least: float) -> bool:
        """It must be clearly better; or, where the other's error is large even beside the
        standard `deviation` of returns, be more cautious and risk less. No error puts more at
        risk than a fall to the `least` possible return."""
        ours, theirs = self.score, other.score
        if self.conservatism < other.conservatism:
            return ours.beats(theirs, errors=1.5)
        surer = theirs.error > max(2 * ours.error, deviation / 2)
        floor, their_floor = (max(each.cautious - each.error, least) for each in (ours, theirs))
        return ours.beats(theirs) or (surer and floor > their_floor + deviation / 10)


def prepare(
    data: Decisions, kind: type[AnyAgent], settled: Recipe, rules: Mapping[str, object]
) -> tuple[Logged, Recipe]:
    settings = given = kind.settings_type.of(kind.__name__, settled.values())
    if "exploration" in rules or (kind.tabular and rules):
        raise QlearnError(f"{kind.__name__} takes no {', '.join(rules)} on a log. Drop it.")
    task, settings = task_for(data, kind, settings)
    if getattr(settings, "conservatism", None) is None:
        best = best_trial(task, kind, settings, rules)
        settings = settings.changed(conservatism=best.conservatism)
    new = {name: value for name, value in vars(settings).items() if value != vars(given)[name]}
    return task, settled.with_rows(Recipe.of("chosen", "This suits the log.", **new))


def task_for(
    data: Decisions, kind: type[AnyAgent], settings: Settings, like: Logged | None = None
) -> tuple[Logged, Settings]:
    """The task, and the settings with all of a log's defaults but conservatism."""
    if kind.algo not in ("q", "dqn"):
        raise QlearnError(f"{kind.__name__} can't learn from a log. Use algo='q' or algo='dqn'.")
    bins = getattr(settings, "bins", None)
    for name in sorted(set(settings.names()) - SETTINGS[kind.tabular]):
        if getattr(settings, name) != getattr(type(settings)(), name):
            raise QlearnError(
                f"{name} plays no part when {kind.__name__} learns from a log. Drop it."
            )
    if isinstance(bins, tuple):
        raise QlearnError("For a log, bins is one count for all its columns of numbers.")
    if like:
        task = Logged.of(data, like.record.encoding, like.record.actions)
    else:
        task = Logged.of(data, Encoding.fit(data, kind.tabular, bins))
    # Values need look no further ahead than the log does.
    episodes = data.episodes
    cut_off = len(episodes.horizon) > 1 and episodes.terminated[episodes.last].mean() < 0.5
    gamma = float(np.clip(1 - 1 / len(episodes.horizon), 0.9, 0.99)) if cut_off else 0.99
    if kind.tabular:
        return task, settings.filled(gamma=gamma).changed(bins=None)
    # Only a one-step target is free of the logged behaviour.
    return task, settings.filled(gamma=gamma, n_step=1, replay_size=task.replay_size())


def best_trial(
    task: Logged, kind: type[AnyAgent], settings: Settings, rules: Mapping[str, object]
) -> Trial:
    data, given = task.require_data(), getattr(settings, "conservatism", None)
    weights = _candidates(task) if given is None else [given]
    if len(data) < _FEWEST_ROWS:
        return Trial(weights[0], Score())
    dealt = folds.Folds(data)
    rows = dealt.outside(0, MOST_REFIT_ROWS)
    evidence = task.evidence or Evidence(data, dealt.inside(0), 0, choosing=True)
    steps = None if kind.tabular else min(settings.steps or task.plan.cap, task.plan.cap)
    best, deviation, least = None, data.returns.std(), possible_returns(data)[0]
    with progress.bar(
        f"Trying {kind.__name__} on held-out episodes", len(weights), "trials"
    ) as show:
        for done, weight in enumerate(weights):
            show(done, f"conservatism {weight:g}")
            tried = settings.changed(conservatism=weight, steps=steps, seconds=None)
            agent = build(kind, task.on(data, rows), tried, rules)
            trial = Trial(weight, Score.of(learned_value(agent, evidence)))
            best = trial if best is None or trial.replaces(best, deviation, least) else best
    assert best
    return best


def _candidates(task: Logged) -> list[float]:
    """The usual conservatism first. The last all but imitates the log's commonest choices."""
    if task.record.encoding.tabular:
        return [30.0, 10.0, 300.0, 1e6]
    # This weight acts on each row, so the more rows try other actions, the less is needed.
    # A log that seldom explores also stays in few states, and says little of what lies beyond.
    epsilon = task.support.sample.exploration
    exploring = len(task.require_data()) * epsilon * min(1, 3 * epsilon) ** 2
    usual = float(np.clip(150 / max(exploring, 1), 0.005, 1))
    near = [usual * factor for factor in (1, 0.1, 0.01, 10) if 0.002 <= usual * factor <= 1]
    return [*(float(f"{each:.1g}") for each in near), 2.0]


def build(
    kind: type[AnyAgent], task: Logged, settings: Settings, rules: Mapping[str, object]
) -> AnyAgent:
    """An agent for a task's rows, with the settings that another had for its own."""
    keywords = {name: getattr(settings, name) for name in settings.names()}
    keywords |= {} if kind.tabular else {"replay_size": task.replay_size()}
    keywords |= {"learning_rate": None} if "optimizer" in rules else {}
    keywords = {name: value for name, value in keywords.items() if value is not None}
    return kind(task, task_args=None, **keywords, **rules)


def learned_value(agent: AnyAgent, evidence: Evidence, steps: int | None = None) -> Value:
    """Let an agent from `build` learn, and value its policy. With too little caution a network
    may diverge, which rules that copy out and must not end the run."""
    assert isinstance(agent.task, Logged)
    try:
        agent.learn(steps, quiet=True)
    except DivergedError:
        return Value.unknown(evidence.data)
    return agent.task.value(agent.policy, evidence)


def choose(
    data: object,
    keywords: Mapping[str, object],
    asked: RecipeRow | None,
    kinds: Mapping[str, Callable[[], type[AnyAgent]]],
) -> Recipe:
    """The learner for a log, why, and any conservatism that was chosen on the way. `asked` is the
    learner that a keyword asks for."""
    assert isinstance(data, Decisions)
    if asked:
        return Recipe([asked])
    if state_novelty(data) >= 0.5:
        return Recipe.of("chosen", "The log's observations seldom repeat.", algo="dqn")
    if len(data.columns) <= 1:
        return Recipe.of(
            "chosen", "One column gives a network little to generalise from.", algo="q"
        )
    some = slice(0, len(data), -(-len(data) // MOST_REFIT_ROWS))
    pairs = features.state_numbers(
        np.column_stack([data.values[some], data.action[some]]).astype("f4")
    )
    if len(data) < _FEWEST_ROWS or (np.bincount(pairs)[pairs] < 10).mean() < 0.05:
        return Recipe.of("chosen", "The log's states repeat often enough to be counted.", algo="q")
    # A study names here the settings that it varies.
    fixed = {k: v for k, v in keywords.items() if v is not None and not isinstance(v, list)}
    trials = []
    kind: type[AnyAgent]
    for kind in (kinds["q"](), kinds["dqn"]()):
        names = fixed.keys() & kind.settings_type.names()
        settings: Settings = kind.settings_type.of(
            kind.__name__, {name: keywords[name] for name in names}
        )
        rules = {name: keywords[name] for name in (fixed.keys() & kind.rule_names()) - names}
        task, settings = task_for(data, kind, settings)
        trials.append(best_trial(task, kind, settings, rules))
    table, network = trials
    # In a state of few rows, a network's guess is the better one if like states are alike.
    smooth = not Evidence(data, folds.Folds(data).every(), 0, choosing=True).needs_counting
    wins = not table.score.beats(network.score) if smooth else network.score.beats(table.score)
    algo, best = ("dqn", network) if wins else ("q", table)
    return Recipe.of(
        "chosen", "It did best on held-out episodes.", algo=algo, conservatism=best.conservatism
    )
