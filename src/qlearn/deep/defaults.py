"""The deep defaults. They depend on the kind of task (vector, image, memory), never its name."""

from collections.abc import Collection

from qlearn.agent.position import Plan
from qlearn.deep import probing
from qlearn.deep.network.inputs import Inputs
from qlearn.deep.probing import SettingsT
from qlearn.deep.settings import DQNSettings, DRQNSettings, NetworkSettings, PQNSettings
from qlearn.errors import QlearnError
from qlearn.tasks.task import Task

VECTOR: dict[str, object] = {
    "learning_rate": 1e-3,
    "epsilon_start": 1.0,
    "epsilon_end": 0.1,
    "exploration": "epsilon-greedy",
    "longest_hold": probing.LONGEST_HOLD,
    "double": True,
    "dueling": True,
    "prioritized": False,
    "n_step": 5,
    "trace_decay": 1.0,
    "cut_returns": True,
    "quantiles": 1,
    "centre_on": (),
    "advantage_learning": 0.0,
    "hidden": (64, 64),
    "batch_size": 128,
    "target_rate": 0.02,
}
IMAGE = {"learning_rate": 5e-4, "hidden": (128,), "batch_size": 32, "epsilon_end": 0.02}
LARGE_IMAGE = {"learning_rate": 2.5e-4, "hidden": (256,)}
GRID = {"learning_rate": 1e-3, "batch_size": 64, "prioritized": True}
MEMORY = {
    "batch_size": 16,
    "frames": 1,
    "memory_size": 64,
    "sequence_length": 32,
    "burn_in": 4,
}
# Nearly greedy self-play repeats a few openings, and never meets another opponent's positions.
GAME = {"epsilon_end": 0.25, "n_step": 3}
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
PQN = {
    "learning_rate": 1e-3,
    "longest_hold": 1,
    "n_step": 10,
    "trace_decay": 0.65,
    "cut_returns": False,
    "batch_size": 128,
    "envs": 32,
    "rollout_length": 32,
    "epochs": 4,
}
REPLAY_STEPS, REPLAY_BYTES = 250_000, 2e9
USUAL_STEPS = 1_000_000
_RECURRENT_STEPS_PER_UPDATE = 8, 32


def fill(settings: SettingsT, task: Task, rules: Collection[str], restoring: bool) -> SettingsT:
    """`rules` names the user's own."""
    if not (restoring or settings.textbook):
        settings = probing.fill(settings, task, rules)
    inputs = Inputs.of(task.leaves, settings, "encoder" in rules)
    chosen = VECTOR | {"frames": inputs.default_frames}
    if inputs.images:
        chosen |= IMAGE | (LARGE_IMAGE if inputs.large else {})
    if inputs.only_grids and not (settings.textbook or isinstance(settings, DRQNSettings)):
        chosen |= GRID
        if not task.description.masked:  # an illegal action's value would pass for the best
            chosen["advantage_learning"] = 0.8
        if settings.exploration == "novelty":
            # Places look alike in a partial view, and short sums let a loop borrow others' values.
            chosen["n_step"] = 16
    if task.game:
        chosen |= GAME
    if isinstance(settings, DRQNSettings):
        chosen |= MEMORY
        if not settings.textbook and (restoring or settings.n_step is None):
            del chosen["trace_decay"]  # it follows from the run's length
    if settings.textbook:
        chosen |= TEXTBOOK | (
            {} if getattr(settings, "target_rate", 0) else {"target_period": 1000}
        )
    if isinstance(settings, PQNSettings):
        chosen |= PQN
    chosen.setdefault("envs", 1)
    if not restoring:
        stepped = task.has_environment
        if not (settings.textbook or isinstance(settings, PQNSettings)):
            chosen["envs"] = 16 if stepped and (task.compiled or inputs.only_grids) else 8
        chosen["envs"] = (task.fixed_envs or chosen["envs"]) if stepped else 1
        if task.game:  # a move is seldom legal twice
            chosen["longest_hold"] = 1
    step_bytes = inputs.step_bytes + task.actions.width
    chosen["replay_size"] = max(1000, min(REPLAY_STEPS, int(REPLAY_BYTES / step_bytes)))
    if settings.epsilon is not None:
        if {settings.epsilon_start, settings.epsilon_end} - {None, settings.epsilon}:
            raise QlearnError("Give either epsilon, or epsilon_start and epsilon_end.")
        chosen |= {"epsilon_start": settings.epsilon, "epsilon_end": settings.epsilon}
    filled = settings.filled(**{name: chosen[name] for name in chosen.keys() & settings.names()})
    if settings.epsilon_end is None:
        filled = filled.changed(epsilon_end=min(filled.epsilon_end, filled.epsilon_start))
    return filled


def plan(settings: NetworkSettings) -> Plan:
    return Plan(settings.envs, schedule_length=USUAL_STEPS, cap=USUAL_STEPS, first_evaluation=4000)


def steps_per_update(settings: DQNSettings, inputs: Inputs, length: int) -> int:
    """A short run updates more often, to make the most of its few steps."""
    recurrent = isinstance(settings, DRQNSettings)
    if inputs.only_grids and not recurrent:
        # So that each step is replayed from 8 times, in a short run, to once.
        share = min(max(length / 1_600_000, 1 / 8), 1)
        return settings.steps_per_update or max(int(share * settings.batch_size), 1)
    fewest, most = (
        _RECURRENT_STEPS_PER_UPDATE if recurrent else (4, 8) if inputs.images else (2, 16)
    )
    return settings.steps_per_update or max(fewest, min(most, most * length // 400_000))


def first_steps_per_update(settings: NetworkSettings, inputs: Inputs, task: Task) -> int | None:
    """In Python a step is costly, and a run may be solved early. So it begins as a short one. Not
    so with continuous actions, where fitting the first experience closely holds a run back."""
    if not isinstance(settings, DQNSettings) or settings.steps_per_update:
        return None
    has_costly_updates = inputs.images or isinstance(settings, DRQNSettings)
    is_compiled = task.has_environment and task.compiled
    return None if is_compiled or has_costly_updates or task.actions.bins else 2


def trace_decay(settings: DRQNSettings, inputs: Inputs, length: int) -> float:
    """A core that replays each step many times learns the noise in n-step sums by heart, and with
    so many updates it doesn't need them."""
    if settings.trace_decay is not None:
        return settings.trace_decay
    fewest, most = _RECURRENT_STEPS_PER_UPDATE
    return min(max((steps_per_update(settings, inputs, length) - fewest) / (most - fewest), 0), 1)


def warmup(settings: DQNSettings, length: int) -> int:
    if settings.warmup is None:
        return min(500, length // 10)
    if settings.warmup >= length:
        raise QlearnError(
            f"With warmup={settings.warmup:,}, a run of {length:,} steps would never update. "
            "Lower warmup, or raise steps."
        )
    return settings.warmup
