"""rejax's DQN, compiled whole with gymnax's environment."""

from typing import Any

import jax
from harness.timing import Work, serve, steps_per_second
from rejax import DQN


def rate(task: str, work: Work) -> float:
    updates, remainder = divmod(work.envs, work.steps_per_update)
    if remainder:
        raise ValueError("rejax makes a whole number of updates for each step of its environments.")
    algorithm = DQN.create(
        env=task,
        agent_kwargs={"activation": "relu"},
        ddqn=False,
        batch_size=work.batch_size,
        num_envs=work.envs,
        num_epochs=updates,
        buffer_size=work.replay_size,
        fill_buffer=work.warmup,
        target_update_freq=work.target_period,
        polyak=0.0,
        learning_rate=work.learning_rate,
        eps_start=work.epsilon_start,
        eps_end=work.epsilon_end,
    )
    # Its layer sizes are not a setting.
    algorithm = algorithm.replace(agent=algorithm.agent.clone(hidden_layer_sizes=work.hidden))
    state = algorithm.init_state(jax.random.PRNGKey(0))

    @jax.jit
    def iterate(state: Any, iterations: int) -> Any:
        """The loop of its `train`, less the evaluations, for a length that needs no compiling."""
        return jax.lax.fori_loop(0, iterations, lambda _, s: algorithm.train_iteration(s), state)

    def advance(steps: int) -> None:
        nonlocal state
        state = jax.block_until_ready(iterate(state, steps // work.envs))

    advance(0)  # The first call changes the state's types, so the second compiles again.
    return steps_per_second(advance, work.round, work.warmup)


if __name__ == "__main__":
    serve(rate)
