"""The settings of DQN, DRQN and PQN."""

from dataclasses import dataclass
from typing import Literal

from qlearn.agent.settings import Settings, setting


@dataclass(frozen=True, kw_only=True)
class NetworkSettings(Settings):
    learning_rate: float = setting(
        "Adam's step size. It falls to a twentieth over the run; under `textbook` it is constant.",
        "0.001; small pictures 0.0005; large ones and textbook 0.00025",
        low=1e-12,
        high=1e6,
    )
    epsilon: float | None = setting(
        "A constant share of steps that explore, in place of the next two.",
        "none, for a falling one",
        low=0,
        high=1,
    )
    epsilon_start: float = setting(
        "The share of steps that explore, at first.",
        "1; with `start_from`, `epsilon_end`",
        low=0,
        high=1,
    )
    epsilon_end: float = setting(
        "The share of steps that explore, in the end.",
        "0.1 (images 0.02, amounts 0.03, games 0.25), or `epsilon_start` if that is less",
        low=0,
        high=1,
    )
    exploration: Literal["epsilon-greedy", "novelty"] = setting(
        "`novelty` adds a fading bonus for reaching what has seldom been seen.",
        "`novelty` if the first steps meet few observations and rewards, else `epsilon-greedy`",
        before="epsilon-greedy",
    )
    longest_hold: int = setting(
        "An exploring action is repeated for a random number of steps, up to this.",
        "64; textbook, PQN and games 1",
        low=1,
        high=10_000,
    )
    dueling: bool = setting(
        "The network predicts a state's value and each action's advantage.",
        "true; textbook false",
        structural=True,
    )
    quantiles: int = setting(
        "Learn this many quantiles of the return's distribution. One is the mean alone.",
        "1",
        low=1,
        high=256,
        structural=True,
    )
    advantage_learning: float = setting(
        "The network learns an action's gap from the best 1 / (1 - this) times as wide as it is.",
        "0; 0.8 for a grid with no known mask",
        before=0.0,
        low=0,
        high=0.99,
        structural=True,
    )
    target_gamma: float | None = setting(
        "The discount inside targets, where it must be a little below `gamma`.",
        "`gamma`; at 1, a little less if episodes can go on until they are cut off",
        low=0,
        high=1,
    )
    n_step: int = setting(
        "How many rewards a target sums before it turns to the network.",
        "5; games and amounts 3; 16 for a grid with `novelty`; textbook 1; PQN 10",
        low=1,
        high=100,
    )
    trace_decay: float = setting(
        "Lambda. A target is a mean of the 1-step to n-step ones, with weights that fall by this.",
        "1, for the n-step target alone; PQN 0.65; DRQN 0.5",
        before=1.0,
        low=0,
        high=1,
    )
    cut_returns: bool = setting(
        "That sum stops before an exploring action, which would bias it.",
        "true; textbook and PQN false",
    )
    hidden: tuple[int, ...] = setting(
        "The width of each hidden layer.",
        "two of 64, 128 or 256, by the size of the task; small images 128; large images 256",
        low=1,
        high=65_536,
        structural=True,
    )
    batch_size: int = setting(
        "Steps in each update; for DRQN, sequences.",
        "128; grids 64; pictures and textbook 32; DRQN 16; PQN always 128",
        low=1,
        high=1_000_000,
    )
    envs: int = setting(
        "How many environments are stepped side by side.",
        "8; 16 for a grid or a compiled task; 1 for an environment object and textbook; PQN 32",
        low=1,
        high=65_536,
    )
    frames: int = setting(
        "How many of the latest observations the network sees; of their images alone, if any.",
        "4 for an image of one channel, 2 for three; else 1, unless the first steps show a need",
        low=1,
        high=128,
        structural=True,
    )
    channels: Literal["first", "last"] | None = setting(
        "Which axis of an image holds its channels.", "the shorter of the two", structural=True
    )
    read_as: Literal["numbers", "grid", "image", "candidates", "set"] | None = setting(
        "How an array is read: a grid or an image needs two sides of 5 or more, and a list rows.",
        "by its shape, type and bounds",
        before="image",
        structural=True,
    )
    centre_on: tuple[int, ...] = setting(
        "The channel and value that mark the agent's cell, which a grid is rolled to centre.",
        "a mark that the first actions are seen to move, or else `()`, for none",
        before=(),
        structural=True,
    )
    longest_list: int = setting(
        "The most rows that a Sequence may have in training, where it is a set.",
        "32, or over twice the most in the run's first steps",
        low=1,
        high=1024,
    )
    picture_side: int = setting(
        "A larger picture is shrunk to about the area of a square with this side; 0 never shrinks.",
        "84",
        before=0,
        low=0,
        structural=True,
    )
    origins: tuple[float, ...] = setting(
        "A value to take away from each of the observation's numbers, before it becomes a float32.",
        "a first value of each that varies too little for its size, or else `()`, for none",
        before=(),
        structural=True,
    )
    clip_inputs: bool = setting(
        "Read as before 0.3.0: all outliers alike, and only a grid's first 12 codes as codes.",
        "false",
        before=True,
        structural=True,
    )
    factored: bool = setting(
        "Give a value to each choice in each dimension of an action, not to each combination.",
        "with over 1,024 combinations, or 64 of amounts",
        structural=True,
    )
    ordered: bool = setting(
        "An action's numbers are amounts: neighbours share what they learn, and get tried.",
        "true for a `Box`, unless it has few choices; textbook false",
        before=False,
        structural=True,
    )
    avoid_no_ops: bool = setting(
        "Learn which actions change nothing, and never rank one of them first.",
        "true if the first steps have many such actions, which stay so when repeated",
        before=False,
        structural=True,
    )
    parallel: Literal["auto", "none", "threads", "processes"] = setting(
        "Step slow Python environments at the same time. Results stay the same.",
        "`auto`: in other processes if the task is named and slow",
        default="auto",
    )


@dataclass(frozen=True, kw_only=True)
class DQNSettings(NetworkSettings):
    double: bool = setting(
        "The online network picks the next action, and the target network values it.",
        "true; textbook false",
    )
    prioritized: bool = setting(
        "Replay surprising steps more often.", "false; true for DQN on grids"
    )
    replay_size: int = setting(
        "How many steps replay holds.", "250,000, or what fits in 2 GB", low=2, high=2**31 - 1
    )
    steps_per_update: int | None = setting(
        "A constant number of environment steps for each update, in place of the next two.",
        "none, for a rising one",
        low=1,
        high=1_000_000,
    )
    steps_per_update_start: int = setting(
        "The steps for each update, at first. They rise to the steps so far over 25,000.",
        "2; more where updates are costly and the run is long; textbook 4",
        low=1,
        high=1_000_000,
    )
    steps_per_update_end: int = setting(
        "The steps for each update, at most.",
        "16; pictures 8; DRQN 32; grids 64; textbook 4",
        low=1,
        high=1_000_000,
    )
    warmup: int | None = setting(
        "Steps before the first update.", "500, or a tenth of a shorter run", low=0, high=2**31 - 1
    )
    target_period: int | None = setting(
        "Copy the online network to the target every so many steps.",
        "none, for a target that follows smoothly; textbook 1,000",
        low=1,
        high=2**30,
    )
    target_rate: float = setting(
        "With no `target_period`, how far the target moves toward the online network per update.",
        "0.02",
        low=1e-12,
        high=1,
    )
    hindsight: bool = setting(
        "Also replay each step as if its goal had been one that the episode went on to achieve.",
        "true where the task has goals and `compute_reward`",
        before=False,
    )
    block_steps: int = setting(
        "Above 1, each Python environment takes this many steps between changes of the weights.",
        "1; 8 with 32 environments or more, unless the network has memory or reads images",
        before=1,
        low=1,
        high=1000,
    )
    conservatism: float | None = setting(
        "The weight of conservative Q-learning's penalty on the values of actions not taken.",
        "0; on a log, chosen from held-out episodes",
        low=0,
        high=1e6,
    )


@dataclass(frozen=True, kw_only=True)
class DRQNSettings(DQNSettings):
    memory_size: int = setting("The width of the GRU.", "64", low=1, high=8192, structural=True)
    sequence_length: int = setting(
        "Steps learned from in each replayed sequence.", "32", low=1, high=10_000
    )
    burn_in: int = setting(
        "Steps replayed before those, only to refresh the stored memory.", "4", low=0, high=10_000
    )


@dataclass(frozen=True, kw_only=True)
class PQNSettings(NetworkSettings):
    rollout_length: int = setting(
        "Steps of each environment between one bout of updates and the next.",
        "32",
        low=1,
        high=10_000,
    )
    epochs: int = setting("How many times those steps are learned from.", "4", low=1, high=1000)
