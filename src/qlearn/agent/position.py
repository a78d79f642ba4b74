"""Where a run stands, and the steps at which it is evaluated. All is in environment steps."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Plan:
    """What a learner asks of the loop."""

    stride: int  # how many environments step side by side
    schedule_length: int  # in a run with no length
    cap: int  # where such a run ends at the latest
    first_evaluation: int

    def round_up(self, steps: int) -> int:
        return -(-steps // self.stride) * self.stride

    def next_evaluation(self, step: int, schedule_length: int) -> int:
        """Evaluations are dense at first and thin out. They depend on the step alone, so results
        don't depend on where chunks, saves or stops fall."""
        within = step < schedule_length
        widest = schedule_length // 40 if within else step // 16
        narrowest = min(self.first_evaluation, max(schedule_length // 4, 1))
        later = step + max(min(step // 4, widest), narrowest)
        return self.round_up(min(later, schedule_length) if within else later)


@dataclass
class Position:
    steps: int = 0
    schedule_length: int = 0  # 0 until learning begins
    goal: int = 0  # of the latest request for a number of steps
    evaluate_at: int = 0
    stopped: str | None = None  # why a run with no number of steps ended
    levelled: bool = False  # whether the score has levelled off, so that the schedules end early
    reached_target: bool = False
    warm_start: bool = False  # whether the run began from another's values
    evaluation_steps: int = 0  # that scoring took during training
    other_steps: int = 0  # of reported scores, and any others that no budget covers
    facts_at: int = 0  # the step at which the recipe is made again; 0 once it is final
    open_schedule: bool = False  # whether the schedules lengthen as the run goes on
    pull: float = 0  # toward a teacher's actions; see `training.teacher`
    demonstrated: bool = False  # whether the run was given demonstrations
    teacher_returns: list[float] = field(default_factory=list)

    def reopen(self) -> None:
        """The task has changed, so what was reached on the old one ends nothing."""
        self.stopped, self.levelled, self.reached_target = None, False, False
