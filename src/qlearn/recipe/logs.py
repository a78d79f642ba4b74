"""A log's settings. The usual ones stand, unless others do better on held-out episodes."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from qlearn.agent import progress
from qlearn.agent.agent import AnyAgent
from qlearn.agent.recipe import GIVEN, Recipe, RecipeRow
from qlearn.agent.rules import split
from qlearn.agent.settings import Settings
from qlearn.logs import copies
from qlearn.logs.judging.evidence import Evidence
from qlearn.logs.judging.fqe import Value
from qlearn.logs.judging.verdict import possible_returns
from qlearn.logs.reading.decisions import Decisions
from qlearn.logs.reading.statistics import distinct, numbered, thinned
from qlearn.logs.scores import Scores
from qlearn.logs.task import Logged, telling_past
from qlearn.recipe import learner
from qlearn.recipe.rows import Draft

FEWEST_ROWS = 150  # with fewer, neither held-out episodes nor boosted trees say anything
CONSERVATISM = 30.0, 10.0, 300.0, 1e6  # of a table; the last all but imitates the log
MARGIN = 1.5  # standard errors, by which another choice must beat the usual one
_HOW = {
    "transitions": "An action may bear on what follows, so values are learned along episodes.",
    "scores": "Actions don't change what is observed next, so each row is learned alone.",
    "rules": "The best fixed action stands, except where the log clearly shows a better one.",
}


class Trial(NamedTuple):
    rows: Recipe
    gain: Value  # over the log, on held-out episodes
    is_fixed: bool  # whether it always takes one action
    least: float  # the gain of the least return that is possible

    def cautious(self, errors: float = 0) -> float:
        """Less some standard errors, and what the decisions with no evidence might cost."""
        return max(self.gain.mean - self.gain.slack / 2 - errors * self.gain.error, self.least)

    def replaces(self, other: "Trial", deviation: float) -> bool:
        """It must be clearly better. Or, where the other is unsure even beside the standard
        `deviation` of returns, it must risk less."""
        ours, theirs = self.gain, other.gain
        # What follows rules has already shown promise, as has a fixed action that surely gains.
        kinds = [each.rows["learn_from"].value for each in (other, self)]
        is_open = kinds == ["rules", "scores"]
        is_open |= self.is_fixed and self.cautious(2) > 0
        noise = MARGIN * (not is_open) * ours.over(theirs).error + 1e-9 * deviation
        # What an unsupported decision costs is a rough guess, which must not decide alone.
        has_cause = ours.mean - noise > theirs.mean or ours.unsupported < theirs.unsupported / 2
        surer = theirs.error > max(2 * ours.error, deviation / 2)
        risks_less = self.cautious(1) > other.cautious(1) + deviation / 10
        return (has_cause and self.cautious() - noise > other.cautious()) or (surer and risks_less)


def add(draft: Draft[Settings]) -> None:
    """What needs no trial. A run that is opened again has all of it already."""
    task = draft.task
    assert isinstance(task, Logged)
    record, tabular = task.record, task.record.encoding.tabular
    draft.choose(_HOW[record.learn_from], learn_from=record.learn_from)
    if task.data is None:
        return
    data = task.data
    gamma = _gamma(data)["gamma"]
    draft.choose(
        gamma.reason, gamma=gamma.value if record.learn_from == "transitions" else record.gamma
    )
    if draft.lacks("conservatism"):
        first = _conservatism(data, "q" if tabular else "dqn", record.learn_from)[0]
        usual = first["conservatism"]
        draft.choose(usual.reason, conservatism=usual.value)
    draft.default("Only a one-step target is free of the logged behaviour.", n_step=1)
    if draft.lacks("replay_size"):
        size = len(task.layout().observations)
        size = size if size > 2**20 else max(2**16, 1 << size.bit_length())
        draft.choose(
            "It holds the log, and logs of like size share compiled code.", replay_size=size
        )
    record.updates = record.updates or _updates(task, data)
    if not tabular:
        draft.default(
            f"The run makes up to {record.updates:,} updates, by the log's size.", steps=None
        )


def choose(
    data: object,
    keywords: Mapping[str, Any],
    algo: str | None,
    kinds: Callable[[str], type[AnyAgent]],
) -> Recipe:
    """The learner, what it learns from, and its conservatism."""
    assert isinstance(data, Decisions)
    data.require_few_actions()
    # A study gives a list for a setting that it varies, or None for one that it searches.
    rules, given = split(
        {k: v for k, v in keywords.items() if v is not None and not isinstance(v, list)}
    )
    first, *others = _candidates(data, dict.fromkeys(keywords) | given, algo)
    if not others or len(data) < FEWEST_ROWS:
        return first
    evidence, best = Evidence.of(data), None
    least = possible_returns(evidence)[0] - evidence.logged.mean
    with progress.bar("Trying learners on held-out episodes", 1 + len(others), "trials") as show:
        for done, rows in enumerate([first, *others]):
            show(done, "")
            kind = kinds(str(rows["algo"].value))
            own = {
                name: given[name]
                for name in given.keys() & {*kind.settings_type.names()} - {"steps"}
            }
            tried = rows.with_rows(Recipe.of("given", GIVEN, **own))
            kind.settings_type.of(kind.__name__, tried.values())
            task, tried = data.prepare(kind, tried, rules)  # type: ignore[attr-defined]
            gain, is_fixed = evidence.unknown, False
            if copy := copies.trained(kind, task, data, 0, tried, rules):
                assert isinstance(copy.task, Logged)
                chosen = copy.task.choices(copy.policy, data, evidence.observations)
                gain, is_fixed = evidence.held_out(task.as_logged(chosen, data)), not np.ptp(chosen)
            trial = Trial(rows, gain.over(evidence.logged), is_fixed, least)
            best = trial if best is None or trial.replaces(best, data.returns.std()) else best
    assert best
    reason = "It did better on held-out episodes than the usual choice."
    return Recipe(
        row if row in first or row.origin == "given" else row._replace(reason=reason)
        for row in best.rows
    )


def _candidates(data: Decisions, given: Mapping[str, Any], algo: str | None) -> list[Recipe]:
    """The usual one comes first."""
    evidence, asked = Evidence.of(data), learner.asked_for(given)
    named = [*Recipe.of("given", GIVEN, algo=algo)] if algo else [asked] if asked else []
    own = {k: given[k] for k in ("gamma", "learn_from", "conservatism") if given.get(k) is not None}

    def recipe(algo: RecipeRow, how: str, caution: Recipe) -> Recipe:
        rows = [algo, *Recipe.of("chosen", _HOW[how], learn_from=how), *_gamma(data), *caution]
        return Recipe(rows).with_rows(Recipe.of("given", GIVEN, **own))

    table = named[0] if named else learner.algo("q", "A few rules fit in a table.")
    rules = recipe(table, "rules", *_conservatism(data, "q", "rules"))
    if own.get("learn_from") == "rules":
        return [rules]
    plain = len(data) < FEWEST_ROWS or evidence.needs_counting
    carries = plain or evidence.moved or any(c.name != "step" for c in telling_past(data))
    how = own.get("learn_from", "transitions" if carries else "scores")
    # Where the log's choices all but follow from its columns, a cautious learner is the usual one.
    thin = plain or evidence.moved or _exploration(data) < 0.3 * _exploration(data, overall=True)
    first, *others = named or _learners(data, given)
    weights = _conservatism(data, str(first.value), how)
    found = [
        recipe(first, how, x) for x in weights[: None if thin and "conservatism" not in own else 1]
    ]
    found += [recipe(x, how, _conservatism(data, str(x.value), how)[0]) for x in others]
    unruly = given.keys() & {"learn_from", "budget", "bins"} or given.get("conservatism", 0) != 0
    if plain or unruly or data.legal is not None:
        return found
    if thin:
        return [*found, rules]
    # Another learner is worth its time only if a quick smooth fit holds its own against the rules,
    # which have seen these rows, or clearly beats a fixed action.
    scores = Scores.of(data, rules.values()["gamma"])  # type: ignore[arg-type]
    least = -MARGIN if scores.splits(evidence.rows) else MARGIN
    return [rules, *found[: int(scores.promise(evidence.rows) > least)]]


def _learners(data: Decisions, given: Mapping[str, object]) -> list[RecipeRow]:
    evidence, some = Evidence.of(data), thinned(len(data))
    network = learner.algo("dqn", "Few of the log's states have enough rows to be counted.")
    table = learner.algo("q", "The log's states repeat, and can be counted.")
    pairs = numbered(data.values[some], data.action[some])
    if not evidence.repeating:
        return [network]
    thin = (np.bincount(pairs)[pairs] < 10).mean()  # the share of rows in thinly counted pairs
    if len(data) < FEWEST_ROWS or thin < 0.05 or len(data.columns) < 2:
        return [network if "budget" in given and distinct(data.values[some]) > 50 else table]
    return [table, network] if evidence.needs_counting else [network, table]


def _gamma(data: Decisions) -> Recipe:
    episodes = data.episodes
    if len(episodes.horizon) > 1 and episodes.terminated[episodes.last].mean() < 0.9:
        gamma = float(np.clip(1 - 1 / len(episodes.horizon), 0.9, 0.99))
        return Recipe.of(
            "chosen", "Values look about as far ahead as the log's records.", gamma=gamma
        )
    return Recipe.of("default", "Values look about 100 steps ahead.", gamma=0.99)


def _exploration(data: Decisions, overall: bool = False) -> float:
    """The epsilon of an epsilon-greedy policy that varies its actions as much as the log."""
    plain = np.bincount(data.action)[None] / len(data)
    shares = plain if overall else Evidence.of(data).behaviour
    return float(1 - shares.max(axis=1).mean(dtype=float)) / max(1 - 1 / len(data.actions), 0.5)


def _conservatism(data: Decisions, algo: str, learn_from: str) -> list[Recipe]:
    """The usual weight comes first."""
    if learn_from == "rules":
        reason, weights = "The rules have had to pay for their noise already.", [0.0]
    elif algo == "q":
        reason, weights = "An action's lead is half believed after so many rows.", [*CONSERVATISM]
    else:
        # A log that seldom explores also stays in few states, and says little of what lies beyond.
        epsilon = _exploration(data)
        usual = float(
            np.clip(150 / max(len(data) * epsilon * min(1, 3 * epsilon) ** 2, 1), 0.005, 1)
        )
        reason = "The more rows try other actions than the log's favourite, the less is needed."
        weights = [float(f"{each:.1g}") for each in (usual, max(usual / 20, 0.002), 2)]
    return [Recipe.of("chosen", reason, conservatism=each) for each in weights]


def _updates(task: Logged, data: Decisions) -> int:
    if task.record.encoding.tabular:
        from qlearn.tabular.log import SWEEPS

        some = thinned(len(data))
        return SWEEPS * distinct(*task.leaves_at(data, some), data.action[some])
    # About ten passes over the rows, and time for values to travel along an episode.
    linked = task.record.learn_from == "transitions"
    length = min(len(data) / data.episodes.count, 100) if linked else 1
    wanted = np.clip(len(data) / 12, 1000, 15_000) + 150 * (length - 1)
    # But a network would learn a thin log's noise by heart, and held-out rows are too few to tell.
    return int(min(wanted, max(0.75 * len(data), 1000 if length > 1 else 300)))
