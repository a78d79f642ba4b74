"""Boltzmann exploration, as an exploration rule of your own."""

import jax

import qlearn


def boltzmann(decision):
    temperature = 0.05 + (1 - decision.progress) ** 2
    return jax.nn.softmax(decision.values / temperature)


if __name__ == "__main__":
    agent = qlearn.train("CartPole-v1", exploration=boltzmann, steps=100_000)
    print(agent.evaluate())
