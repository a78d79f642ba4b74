"""A table's two quick sources of experience: a known model, and one Python environment."""

import numpy as np

from qlearn.agent import episodes as episode_log
from qlearn.agent.arrays import Arrays
from qlearn.agent.episodes import EpisodeLog
from qlearn.agent.position import Position
from qlearn.agent.seeds import Stream, derive
from qlearn.tabular import rollouts
from qlearn.tabular.kernel import sampling
from qlearn.tabular.kernel.records import EPSILON_GREEDY, NO_ACTION, NO_STATE
from qlearn.tabular.learning.learner import TableLearner
from qlearn.tasks.model import Model
from qlearn.tasks.stepping import Stepper
from qlearn.tasks.task import Task

# Episodes that begin anywhere need not be long, and short ones can't get stuck in a corner.
EXPLORING_START_STEPS = 8
_MOST_UNROLLED = 8  # actions
_WORTH_UNROLLING = 2_000_000  # steps; it means compiling again for each number of actions
_BLOCK = 2**18  # steps
_ROWS = 2**14  # episodes that one call may report


class ModelSource:
    """Samples the model inside the compiled loop. The learner holds the whole open episode."""

    def __init__(
        self,
        learner: TableLearner,
        model: Model,
        time_limit: int | None,
        position: Position,
        log: EpisodeLog,
    ) -> None:
        self._learner, self._model, self._position, self._log = learner, model, position, log
        self._real = rollouts.episodes_of(model, time_limit or 2**62)
        learner.run.time_limit, self._anywhere = time_limit or 2**62, None
        if learner.settings.exploring_starts:
            starts = np.flatnonzero(rollouts.reachable(model))
            self._anywhere = sampling.Episodes(starts, np.empty(0), EXPLORING_START_STEPS)
        self._rows = np.zeros(_ROWS, episode_log.ROW)
        self._disturbed = True

    def advance(self, steps: int) -> None:
        learner, log, goal = self._learner, self._log, self._position.steps + steps
        if self._disturbed:  # another source may have left any masks and any open episode
            learner.follow(self._model)
            env = learner.envs[0]
            if env.state != NO_STATE and not self._model.legal[env.state, env.action]:
                env.state = NO_STATE
            self._disturbed = False
        log.exploring_starts = self._anywhere is not None
        while (step := self._position.steps) < goal and not log.is_full:
            room = (
                learner.counting.steps_to_plan()
                if learner.counting and not learner.dyna
                else learner.room
            )
            self._sample(min(goal - step, room, _BLOCK - step % _BLOCK), self._episodes_at(step))
            learner.catch_up()

    def end_episodes(self) -> None:
        self._disturbed = True

    def close(self) -> None:
        """It has no environment."""

    def arrays(self) -> Arrays:
        return {}

    def restore(self, arrays: Arrays) -> None:
        """It has no state."""

    def _episodes_at(self, step: int) -> sampling.Episodes:
        """Once every state has been well covered, what is left is to tell nearly equal actions
        apart where the policy really goes. So three blocks in four are then real episodes."""
        covered = step - step % _BLOCK >= self._learner.run.schedule_length / 2
        real = self._learner.settings.planning_steps == "auto" and covered and step // _BLOCK % 4
        return self._real if real or self._anywhere is None else self._anywhere

    def _sample(self, steps: int, episodes: sampling.Episodes) -> None:
        learner, log = self._learner, self._log
        _, tables, actions = learner.table.cells.shape
        plain = tables == 1 and learner.run.exploration == EPSILON_GREEDY
        long = max(learner.run.step, learner.run.schedule_length) > _WORTH_UNROLLING
        unrolled = (0,) * actions if plain and long and actions <= _MOST_UNROLLED else ()
        # A callback may end the run after any episode, so it hears of each at once.
        rows = self._rows[:1] if log.callback else self._rows
        reports = np.zeros(1, sampling.REPORT)
        reports[["count", "limit", "stride"]] = log.count, min(log.limit, 2**62), log.stride
        learner.table.changed()
        try:
            learner.specialised(sampling.learn_on_model)(
                learner.kernel_arrays._replace(unrolled=unrolled),
                learner.traces,
                learner.dyna and learner.dyna.model,
                learner.own_target,
                learner.own_exploration,
                learner.envs,
                self._model.outcomes,
                learner.counting.outcome_counts if learner.counting else np.zeros(0, np.int64),
                episodes,
                reports,
                rows,
                steps,
            )
        finally:
            self._position.steps, report = int(learner.run.step), reports[0]
            ended = int(report["count"]) - log.count
            log.extend(rows[: report["rows"]], ended, float(report["total"]))


class StepperSource:
    """Steps one environment, with one compiled call for each step."""

    def __init__(
        self, learner: TableLearner, task: Task, position: Position, log: EpisodeLog
    ) -> None:
        self._learner, self._task, self._position, self._log = learner, task, position, log
        self._stepper: Stepper | None = None  # until it is needed
        self._action, self._seeded, self._return = NO_ACTION, False, 0.0
        self._turn = 1  # -1 when a game's second player is to move

    def advance(self, steps: int) -> None:
        learner, at, goal = self._learner, self._position, self._position.steps + steps
        stepper = self._stepper = self._stepper or Stepper(self._task.env, self._task.actions)
        while at.steps < goal and not self._log.is_full:
            try:
                self._step(stepper, min(goal - at.steps, learner.room))
            except BaseException:
                self.end_episodes()
                raise
            finally:
                at.steps = int(learner.run.step)
                learner.catch_up()

    def end_episodes(self) -> None:
        self._action, self._seeded = NO_ACTION, False

    def close(self) -> None:
        self._stepper = None
        self.end_episodes()

    def arrays(self) -> Arrays:
        """An environment's inner state can't be saved."""
        return {}

    def restore(self, arrays: Arrays) -> None:
        self.end_episodes()

    def _step(self, stepper: Stepper, steps: int) -> None:
        # This loop is the whole cost of learning on a Python environment, hence the locals.
        learner, log, first = self._learner, self._log, self._position.steps + 1
        step, learn, rows, key = stepper.step, learner.ready_step(), learner.rows, learner.key
        action, total, turn, in_callback = self._action, self._return, self._turn, False
        try:
            for number in range(first, first + steps):
                if action < 0:
                    action, total, turn = self._begin(stepper, number - 1), 0.0, 1
                    learn = learner.ready_step()
                observation, reward, terminated, truncated = step(action)
                try:
                    state = rows[key(observation)] if rows else None
                except (LookupError, TypeError, ValueError):
                    state = None
                if state is None:
                    state = learner.enter(0, observation, stepper.mask, terminated)
                    learn = learner.ready_step()
                elif stepper.mask is not None and not terminated:
                    learner.table.legal[state] = stepper.mask
                sign = stepper.sign
                action = learn(0, action, reward, 0 if terminated else sign, truncated, state)
                total, turn = total + turn * reward, turn * sign
                if action < 0:
                    self._position.steps, in_callback = number, True
                    learner.table.changed()
                    log.add(number, total, stepper.age, terminated, stepper.info)
                    in_callback = False
                    if log.count >= log.limit:
                        break
        except BaseException as error:
            if not in_callback:
                stepper.blame(error, number)
            raise
        self._action, self._return, self._turn = action, total, turn

    def _begin(self, stepper: Stepper, step: int) -> int:
        learner = self._learner
        seed = None if self._seeded else derive(learner.settings.seed, Stream.ENVIRONMENT, step)
        state = learner.enter(0, stepper.reset(seed), stepper.mask)
        self._seeded = True
        return learner.begin(0, state)
