"""SARSA in Sutton and Barto's windy grid world (example 6.5), whose best path takes 15 steps."""

import qlearn
from qlearn.views import plots

rows = [".........."] * 3 + ["S......G.."] + [".........."] * 3
wind = [0, 0, 0, 1, 1, 1, 2, 2, 1, 0]
world = qlearn.Maze("\n".join(rows), wind=wind, gold=0, bump=True, max_steps=10_000)

# The book's step size of 0.5 learns quickly, but then leaves the greedy path to wander.
agent = qlearn.train(world, "sarsa", gamma=1, epsilon=0.1, steps=100_000)

print("The greedy path takes", agent.evaluate(1).lengths[0], "steps.")
plots.values(agent).savefig("windy.png")
