"""Rules for a network whose steps are costly: goals in hindsight, and blocks for a cluster."""

from qlearn.deep.network.inputs import Inputs
from qlearn.deep.settings import DQNSettings, DRQNSettings, NetworkSettings
from qlearn.errors import QlearnError
from qlearn.recipe.rows import Draft
from qlearn.tasks.goals import Goals

BLOCK_STEPS, MANY_ENVS = 8, 32


def add_hindsight(draft: Draft[NetworkSettings]) -> None:
    has_goals = Goals.of(draft.task) is not None
    if has_goals and not draft.settings.textbook:
        draft.choose("A missed goal still shows how to reach another.", hindsight=True)
    draft.default("Each step is replayed as it happened.", hindsight=False)
    if isinstance(draft.settings, DQNSettings) and draft.settings.hindsight:
        if not has_goals:
            raise QlearnError(
                "hindsight needs an observation with achieved_goal and desired_goal of one shape, "
                "and a plain environment with compute_reward. Add those, or drop it."
            )
        draft.choose("Any step reaches a goal in hindsight.", exploration="epsilon-greedy")


def add_blocks(draft: Draft[NetworkSettings], inputs: Inputs) -> None:
    settings = draft.settings
    if not isinstance(settings, DQNSettings):
        return
    is_plain = not (inputs.images or settings.frames > 1 or isinstance(settings, DRQNSettings))
    most = min(settings.target_period or settings.replay_size, settings.replay_size // 8)
    if is_plain and MANY_ENVS <= settings.envs <= most / BLOCK_STEPS and not draft.task.compiled:
        reason = "With so many environments, one message to a cluster should serve several steps."
        draft.choose(reason, block_steps=BLOCK_STEPS)
    draft.default("The weights change with every round.", block_steps=1)
