"""qlearn's side of the tabular variations' measurements."""

import runpy
from pathlib import Path

import gymnasium as gym

import qlearn
from harness.ours import TABLE_STEPS
from harness.timing import serve, steps_per_second
from qlearn import algorithms


def rate(algo: str = "q", **keywords: object) -> float:
    agent = algorithms.algorithm(algo).agent_type("Taxi-v4", steps=TABLE_STEPS, **keywords)
    return steps_per_second(agent.learn, 1_000)


def own_rule_rate() -> float:
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "pessimistic.py"))
    return rate(target=example["pessimistic"], epsilon=0.1)


def own_loop_microseconds() -> dict[str, float]:
    # The wrapper hides the model, so that `learn` steps the environment too.
    env = gym.wrappers.TransformReward(gym.make("CliffWalking-v1"), float)
    learn = steps_per_second(qlearn.TabularQ(env, steps=TABLE_STEPS).learn, 1_000)
    agent = qlearn.TabularQ((env.observation_space, env.action_space), steps=TABLE_STEPS)

    def own(steps: int) -> None:
        state = env.reset()[0]
        for _ in range(steps):
            action = agent.act(state, explore=True)
            next_state, reward, terminated, truncated, _ = env.step(action)
            agent.update(state, action, reward, next_state, terminated, truncated)
            state = env.reset()[0] if terminated or truncated else next_state

    return {"learn": 1e6 / learn, "own": 1e6 / steps_per_second(own, 1_000)}


if __name__ == "__main__":
    serve(rate, own_rule_rate, own_loop_microseconds)
