"""Cliff walking (Sutton and Barto, example 6.6). Q-learning finds the shortest path, along the
edge, and falls off it while exploring. SARSA allows for its exploring, and keeps away."""

import numpy as np

import qlearn
from qlearn.views import plots

settings = {"gamma": 1, "epsilon": 0.1, "learning_rate": 0.5, "episodes": 500}
runs = {
    name: [qlearn.train("CliffWalking-v1", algo, seed=seed, **settings) for seed in range(20)]
    for name, algo in {"SARSA": "sarsa", "Q-learning": "q"}.items()
}

while_training, path = {}, {}
for name, agents in runs.items():
    while_training[name] = np.mean([row["return"] for a in agents for row in a.episodes[100:]])
    path[name] = np.median([agent.evaluate(1).lengths[0] for agent in agents])
    print(f"{name}: {while_training[name]:.0f} while training; a greedy path of {path[name]:.0f}")

figure = plots.curves(runs, by="episode", smooth=10)
figure.axes[0].set_ylim(-100, 0)
figure.savefig("cliff_walking.png")
