"""Sutton and Barto's gambler (figure 4.3), who stakes on a coin until he has 0 or 100."""

import numpy as np
from matplotlib.figure import Figure

import qlearn

transitions, legal = np.zeros((50, 101, 101)), np.zeros((101, 50), bool)
for capital in range(1, 100):
    for stake in range(1, min(capital, 100 - capital) + 1):
        transitions[stake - 1, capital, [capital + stake, capital - stake]] = 0.4, 0.6
        legal[capital, stake - 1] = True
rewards = np.zeros_like(transitions)
rewards[:, :, 100] = 1
game = qlearn.MDP(transitions, rewards, terminals=[0, 100], mask=legal)

exact, agent = qlearn.solve(game, gamma=1), qlearn.train(game, gamma=1, steps=2_000_000)
print("From 25, 50 and 75:", exact.values[25:100:25].round(3))
axes = Figure().add_subplot(xlabel="Capital", ylabel="Probability of reaching 100")
curves = {f"Sweep {k}": qlearn.solve(game, gamma=1, sweeps=k).values for k in (1, 2, 3)}
for label, values in (curves | {"Exact": exact.values, "Learned": agent.q_table.max(1)}).items():
    axes.plot(range(1, 100), values[1:100], label=label)
axes.legend().figure.savefig("gambler.png")
