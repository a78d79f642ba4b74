"""The deep defaults. They depend on the kind of task (vector, image, memory), never its name."""

from typing import Any

from qlearn.agent.loop import Plan
from qlearn.deep.network.inputs import Inputs
from qlearn.deep.settings import DQNSettings, DRQNSettings
from qlearn.errors import QlearnError
from qlearn.tasks.task import Task

VECTOR: dict[str, Any] = {
    "learning_rate": 1e-3,
    "epsilon_start": 1.0,
    "epsilon_end": 0.1,
    "longest_hold": 64,
    "double": True,
    "dueling": True,
    "prioritized": False,
    "n_step": 5,
    "cut_returns": True,
    "hidden": (64, 64),
    "batch_size": 128,
    "target_rate": 0.02,
}
IMAGE = {"learning_rate": 5e-4, "hidden": (128,), "batch_size": 32, "epsilon_end": 0.02}
LARGE_IMAGE = {"learning_rate": 2.5e-4, "hidden": (256,)}
MEMORY = {
    "batch_size": 16,
    "frames": 1,
    "memory_size": 64,
    "sequence_length": 32,
    "burn_in": 4,
}
TEXTBOOK = {
    "learning_rate": 2.5e-4,
    "epsilon_end": 0.1,
    "longest_hold": 1,
    "double": False,
    "dueling": False,
    "n_step": 1,
    "cut_returns": False,
    "batch_size": 32,
    "steps_per_update": 4,
    "envs": 1,
}
REPLAY_STEPS, REPLAY_BYTES = 250_000, 2e9
USUAL_STEPS = 1_000_000


def fill(settings: DQNSettings, task: Task, check_only: bool) -> DQNSettings:
    inputs = Inputs.of(task.leaves, settings.channels)
    chosen = VECTOR | {"frames": 1}
    if inputs.images:
        # One channel or three is a picture, which shows no motion. Others are planes of state.
        frames = max({1: 4, 3: 2}.get(image.picture[2], 1) for image in inputs.images)
        chosen |= IMAGE | {"frames": frames} | (LARGE_IMAGE if inputs.large else {})
    elif settings.frames not in (None, 1):
        raise QlearnError("frames stacks images, and this task has none. For memory, use drqn.")
    if isinstance(settings, DRQNSettings):
        chosen |= MEMORY
    chosen["envs"] = 1 if check_only or task.single else 16 if task.compiled else 8
    if settings.textbook:
        chosen |= TEXTBOOK | ({} if settings.target_rate else {"target_period": 1000})
    if settings.epsilon_start is not None:
        chosen["epsilon_end"] = min(chosen["epsilon_end"], settings.epsilon_start)
    step_bytes = inputs.step_bytes + task.actions.count
    chosen["replay_size"] = max(1000, min(REPLAY_STEPS, int(REPLAY_BYTES / step_bytes)))
    return settings.filled(**chosen)


def plan(settings: DQNSettings) -> Plan:
    return Plan(
        stride=settings.envs or 1, usual_span=USUAL_STEPS, cap=USUAL_STEPS, first_review=4000
    )


def steps_per_update(settings: DQNSettings, inputs: Inputs, span: int) -> int:
    """A short run updates more often, to make the most of its few steps."""
    recurrent = isinstance(settings, DRQNSettings)
    fewest, most = (8, 32) if recurrent else (4, 8) if inputs.images else (2, 16)
    return settings.steps_per_update or max(fewest, min(most, most * span // 400_000))


def warmup(settings: DQNSettings, span: int) -> int:
    if settings.warmup is None:
        return min(500, span // 10)
    if settings.warmup >= span:
        raise QlearnError(
            f"With warmup={settings.warmup:,}, a run of {span:,} steps would never update. "
            "Lower warmup, or raise steps."
        )
    return settings.warmup
