"""Measuring a table as it learns, and deciding when it has learned enough."""

from collections.abc import Generator
from functools import cached_property

import numpy as np

from qlearn.agent.arrays import Arrays
from qlearn.agent.evaluation import Evaluation
from qlearn.agent.metrics import Row
from qlearn.agent.parts import Assessment, Evaluator, Play
from qlearn.tabular import solver
from qlearn.tabular.kernel import records
from qlearn.tabular.learning.learner import TableLearner
from qlearn.tasks.maze import Maze
from qlearn.tasks.model import Model

_MOST_SNAPSHOTS, _SNAPSHOT_CELLS = 40, 4_000_000
_FEWEST_MODEL_STEPS = 1_000_000  # these take milliseconds, and tidy the rest of the table
_FEWEST_STEPS = 100_000


class TableEvaluator:
    """The latest table always acts. On a known model its policy is valued exactly, and elsewhere
    `episodes` plays it, where that is asked for or may end the run."""

    best = None

    def __init__(
        self,
        learner: TableLearner,
        episodes: Evaluator,
        always_plays: bool,
        maze: Maze | None,
        metrics: list[Row],
        snapshots: dict[int, np.ndarray],
    ) -> None:
        self._learner, self._episodes, self._always_plays = learner, episodes, always_plays
        self._maze, self._metrics, self._snapshots = maze, metrics, snapshots
        self._gamma, self._model = learner.settings.gamma, learner.model

    def assess(self, row: Row, may_stop: bool) -> Generator[Play, Evaluation, Assessment]:
        step, model = int(row["steps"]), self._model
        self._keep_snapshot(step)
        played = Assessment({})
        if self._always_plays or (may_stop and model is None):
            played = yield from self._episodes.assess(row, may_stop and model is None)
        if model is None:
            settled = may_stop and self._has_settled(step)
            return played._replace(
                verdict=played.verdict or ("stopped improving" if settled else None)
            )
        policy, found = self._learner.policy.actions(model.legal), {}
        if self._maze and (route := self._maze.route(policy)).ends_on != "loop":
            found["route_points"] = route.points
        if self._learner.settings.textbook and not may_stop:
            return Assessment(found | played.row)
        predicted = self._learner.table.values()[np.arange(model.states), policy]
        value = solver.start_value(model, policy, self._gamma)
        found |= {"predicted": float(model.starts @ predicted), "policy_value": value}
        return Assessment(
            found | played.row, self._verdict(model, value, step) if may_stop else None
        )

    def forget_scores(self) -> None:
        self._episodes.forget_scores()

    def arrays(self) -> Arrays:
        return self._episodes.arrays()

    def restore(self, arrays: Arrays) -> None:
        self._episodes.restore(arrays)

    def _has_settled(self, step: int) -> bool:
        """Whether the last quarter of the run has tried nothing new and moved no value."""
        run = self._learner.run
        return bool(
            step >= _FEWEST_STEPS and run.largest_reward and run.last_change < 0.75 * run.step
        )

    def _verdict(self, model: Model, value: float, step: int) -> str | None:
        if step < _FEWEST_MODEL_STEPS:
            return None
        best, tolerance = self._optimum
        if best - value <= tolerance:
            return "solved"
        # An on-policy learner allows for its own exploring, so it may rightly never get there.
        run = self._learner.run
        if run.rule == records.Q_LEARNING and self._learner.own_target is None:
            return None
        rows = [row for row in self._metrics if "policy_value" in row]
        earlier = [row["policy_value"] for row in rows if row["steps"] <= step / 2]
        later = [row["policy_value"] for row in rows if row["steps"] > step / 2]
        level = bool(earlier) and max([value, *later]) <= max(earlier) + tolerance
        return "stopped improving" if level and step >= 4 * run.schedule_length else None

    @cached_property
    def _optimum(self) -> tuple[float, float]:
        """The best value of the start, which may tell a run when to stop and is never learned
        from, and how near to it counts as solved."""
        model = self._model
        assert model is not None
        optimum = solver.solve_model(model, solver.finite(self._gamma))
        best = optimum.start_value
        rounding = 1e-9 * (abs(best) + solver.stakes(model, optimum.policy, self._gamma))
        return best, rounding + (0 if model.deterministic else 1e-3 * abs(best))

    def _keep_snapshot(self, step: int) -> None:
        table, snapshots = self._learner.table, self._snapshots
        most = min(_MOST_SNAPSHOTS, _SNAPSHOT_CELLS // table.legal.size)
        if most < 3 or not table.dense or table.tiles:
            return
        with np.errstate(over="ignore"):
            snapshots[step] = table.values().astype(np.float32)
        if len(snapshots) > most:
            steps = np.array(list(snapshots))
            # A report names the step at which the route was first at its best, so that one stays.
            best = max(self._metrics, key=lambda row: round(row.get("route_points", -np.inf), 9))
            gaps = np.where(steps[1:-1] == best["steps"], np.inf, steps[2:] / steps[:-2])
            del snapshots[int(steps[1 + gaps.argmin()])]
