"""Munchausen DQN (Vieillard et al., 2020), as a target rule of your own."""

import jax

import qlearn


def munchausen(step, temperature=0.03, weight=0.9):
    log_policy = jax.nn.log_softmax(step.values / temperature)[step.action]
    bonus = weight * (temperature * log_policy).clip(-1, 0)
    soft_value = temperature * jax.nn.logsumexp(step.next_values / temperature)
    return step.reward + bonus + step.discount * soft_value


if __name__ == "__main__":
    agent = qlearn.train("CartPole-v1", target=munchausen, n_step=1, steps=100_000)
    print(agent.evaluate())
