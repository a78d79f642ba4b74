"""A network's settings. They depend on the kind of task, and never on its name or its units."""

import math

from qlearn.agent.position import Plan
from qlearn.agent.training.log import LogTask
from qlearn.deep.network.images import Picture
from qlearn.deep.network.inputs import Inputs
from qlearn.deep.settings import DQNSettings, DRQNSettings, NetworkSettings, PQNSettings
from qlearn.errors import QlearnError
from qlearn.recipe import actions, costly, exploration, memory, teams
from qlearn.recipe import inputs as reading
from qlearn.recipe.rows import Draft, add_gamma

REPLAY_STEPS, REPLAY_BYTES = 250_000, 2e9
USUAL_STEPS = 1_000_000
LONG_RUN = 100_000  # steps; a shorter one has too few to fill the widest network

NetworkDraft = Draft[NetworkSettings]


def decide(draft: NetworkDraft) -> None:
    if not draft.settings.textbook:
        teams.add_horizon(draft)
    add_gamma(draft)
    _add_fixed(draft)
    if draft.settings.textbook:
        _add_textbook(draft)
    reading.add(draft)
    memory.add_frames(draft)
    costly.add_hindsight(draft)
    exploration.add(draft)
    inputs = reading.add_origins(draft)
    _add_target_gamma(draft)
    _add_for_learner(draft)
    _add_for_inputs(draft, inputs)
    actions.add(draft, inputs)
    _add_capacity(draft, inputs)
    teams.add_batch(draft)
    _add_usual(draft)
    _add_replay(draft, inputs)
    costly.add_blocks(draft, inputs)


def plan(settings: NetworkSettings) -> Plan:
    return Plan(settings.envs, schedule_length=USUAL_STEPS, cap=USUAL_STEPS, first_evaluation=4000)


def _add_fixed(draft: NetworkDraft) -> None:
    """What the task or another setting leaves no choice in."""
    task, settings = draft.task, draft.settings
    if draft.lacks("envs") and (count := task.fixed_envs if task.has_environment else 1):
        draft.choose("The task comes with this many environments.", envs=count)
    if task.actions.factored:
        draft.choose("There are too many combinations of choices to try each.", factored=True)
    draft.default("Each combination of choices can have a value of its own.", factored=False)
    if (constant := settings.epsilon) is not None:
        draft.choose("Epsilon is constant.", epsilon_start=constant, epsilon_end=constant)
        if not constant == draft.settings.epsilon_start == draft.settings.epsilon_end:
            raise QlearnError("Give either epsilon, or epsilon_start and epsilon_end.")
    if isinstance(settings, DQNSettings) and (period := settings.steps_per_update):
        reason = "It is constant, since steps_per_update is set."
        draft.choose(reason, steps_per_update_start=period, steps_per_update_end=period)


def _add_textbook(draft: NetworkDraft) -> None:
    reason, settings = "The paper has this.", draft.settings
    draft.default(reason, double=False, dueling=False, cut_returns=False, prioritized=False)
    draft.default(reason, longest_hold=1, exploration="epsilon-greedy", advantage_learning=0)
    draft.default(reason, centre_on=())
    if isinstance(settings, DQNSettings):
        draft.default(reason, learning_rate=2.5e-4, n_step=1, trace_decay=1, batch_size=32, envs=1)
        draft.default(reason, epsilon_end=0.1, steps_per_update_start=4, steps_per_update_end=4)
        if settings.target_rate is None:
            draft.default(reason, target_period=1000)


def _add_target_gamma(draft: NetworkDraft) -> None:
    settings, task = draft.settings, draft.task
    if settings.gamma < 1 or settings.textbook or task.game or (task.is_open and task.compiled):
        return
    if draft.lacks("target_gamma") and (facts := draft.ask()):
        longest = int(facts.ages.max()) + 1
        if not facts.terminated[facts.ages == longest - 1].all():
            reason = "With no discount, going round in circles would be worth as much as going on."
            draft.choose(reason, target_gamma=1 - 1 / (4 * max(longest, 25)))


def _add_for_learner(draft: NetworkDraft) -> None:
    if isinstance(draft.settings, PQNSettings):
        reason = "PQN's paper has about this."
        draft.default(reason, learning_rate=1e-3, n_step=10, trace_decay=0.65, cut_returns=False)
        draft.default(reason, batch_size=128, envs=32, rollout_length=32, epochs=4)
    if isinstance(draft.settings, DRQNSettings):
        draft.default("A batch is of whole sequences.", batch_size=16, frames=1)
        draft.default("This suits most memories.", memory_size=64, sequence_length=32, burn_in=4)
        draft.default("A core learns the noise in long sums of rewards by heart.", trace_decay=0.5)
    if draft.task.game:
        draft.choose("A long sum of rewards has more of an older policy's moves.", n_step=3)


def _add_for_inputs(draft: NetworkDraft, inputs: Inputs) -> None:
    if inputs.only_grids and not isinstance(draft.settings, DRQNSettings):
        draft.choose("This suits a grid.", learning_rate=1e-3, batch_size=64, envs=16)
        if exploration.has_varied_rewards(draft):
            reason = "Rewards vary from step to step, so there is more to fit and less to find."
            draft.choose(reason, prioritized=False, advantage_learning=0)
            _add_updates(draft, 4, 64, reached_at=1_600_000)
        draft.choose("On a grid, rewards are often rare.", prioritized=True)
        if not draft.task.description.masked:  # an illegal action's value would pass for the best
            reason = "On a grid, a wasted step costs so little that a policy may never move."
            draft.choose(reason, advantage_learning=0.8)
        if draft.settings.exploration == "novelty":
            reason = "Places look alike, and short sums let a useless loop borrow their values."
            draft.choose(reason, n_step=16)
        _add_updates(draft, 8, 64, reached_at=1_600_000)
    if draft.task.lists.declared:
        draft.choose("Each row of a list costs as much as an observation.", batch_size=32)
        draft.choose("The gap from the best action would count padding.", advantage_learning=0)
    if inputs.guess and inputs.guess.rows > 8:
        reason = "Each row of a list costs as much as an observation."
        draft.choose(reason, batch_size=64 if inputs.guess.rows <= 16 else 32)
    if inputs.large:
        draft.choose("This suits a large picture.", learning_rate=2.5e-4, hidden=(256,))
    if inputs.images:
        draft.choose("This suits a picture.", learning_rate=5e-4, hidden=(128,), batch_size=32)
        draft.choose("One random step may lose a game of pictures.", epsilon_end=0.02)
    # Channels that are neither grey nor colours are planes of state.
    if shown := {part.channels for part in inputs.images if isinstance(part, Picture)} & {1, 3}:
        draft.choose("One picture doesn't show motion.", frames=4 if 1 in shown else 2)
    if _is_compiled(draft):
        draft.choose("A compiled task steps many environments as fast as a few.", envs=16)
    if isinstance(draft.settings, DRQNSettings):
        _add_updates(draft, 8, 32)
    elif inputs.images or draft.task.lists.declared:
        _add_updates(draft, 4, 8)


def _add_capacity(draft: NetworkDraft, inputs: Inputs) -> None:
    """About eight units for each number that the network reads or chooses, as a power of two."""
    settings, numbers = draft.settings, inputs.width + len(draft.task.actions.sizes)
    widest = 256 if settings.first_schedule_length(USUAL_STEPS) >= LONG_RUN else 128
    width = min(2 ** round(math.log2(8 * numbers)), widest)
    is_plain = not (inputs.lists or isinstance(settings, DRQNSettings) or settings.textbook)
    if width > 64 and is_plain and not isinstance(draft.task, LogTask):
        reason = f"An observation and an action have {numbers:,} numbers."
        draft.choose(reason, hidden=(width, width))
    if max(draft.settings.hidden or [0]) > 64:
        _add_updates(draft, 4, 16, reached_at=USUAL_STEPS)
    # Fitting the first steps closely holds continuous actions back, and compiled steps are free.
    elif draft.task.actions.bins or _is_compiled(draft):
        _add_updates(draft, 2, 16)


def _is_compiled(draft: NetworkDraft) -> bool:
    return bool(draft.task.is_open and draft.task.functional)


def _add_updates(draft: NetworkDraft, fewest: int, most: int, reached_at: int = 400_000) -> None:
    """For costly updates, of which a long run can't afford as many as a short one needs."""
    length = draft.settings.first_schedule_length(USUAL_STEPS)
    start = min(max(most * length // reached_at, fewest), most)
    draft.choose("A short run updates more often than a long one.", steps_per_update_start=start)
    draft.choose("Late in a run, an update brings less.", steps_per_update_end=most)


def _add_usual(draft: NetworkDraft) -> None:
    draft.default("With scaled inputs and values, one rate suits any units.", learning_rate=1e-3)
    draft.default("A maximum over noisy values is too high.", double=True)
    draft.default("Every action then teaches the state's value.", dueling=True)
    draft.default("Rewards reach earlier states sooner.", n_step=5, trace_decay=1)
    draft.default("An exploring action would bias a sum of rewards.", cut_returns=True)
    draft.default("It costs time, and seldom helps.", prioritized=False, quantiles=1)
    draft.default("Gaps between actions are learned as they are.", advantage_learning=0)
    draft.default("This is quick, and enough for most tasks.", hidden=(64, 64), batch_size=128)
    draft.default("One pass of the network then serves several steps.", envs=8)
    draft.default("The present observation is taken to be enough.", frames=1)
    draft.default("Targets hold still for about 50 updates.", target_rate=0.02)
    draft.default("Many tasks are solved early, with few steps.", steps_per_update_start=2)
    draft.default("Late in a run, an update brings less.", steps_per_update_end=16)
    exploration.add_usual(draft)


def _add_replay(draft: NetworkDraft, inputs: Inputs) -> None:
    settings = draft.settings
    rows = draft.task.team.rows_per_step if draft.task.team else 1
    fitting = int(REPLAY_BYTES / rows / (inputs.step_bytes + draft.task.actions.width))
    if fitting < REPLAY_STEPS:
        draft.choose("So many steps fit in 2 GB.", replay_size=max(fitting, 1000))
    draft.default("Older steps are of a policy long since improved on.", replay_size=REPLAY_STEPS)
    length = settings.first_schedule_length(USUAL_STEPS)
    reason = "The first updates need varied steps, up to a tenth of the run's."
    draft.default(reason, warmup=min(500, length // 10))
    if isinstance(settings, DQNSettings) and (settings.warmup or 0) >= length:
        raise QlearnError(
            f"With warmup={settings.warmup:,}, a run of {length:,} steps would never update. "
            "Lower warmup, or raise steps."
        )
