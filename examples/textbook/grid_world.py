"""Sutton and Barto's 5x5 grid world (figures 3.2 and 3.5), in which two tiles send you far away."""

import numpy as np

import qlearn
from qlearn.views import plots

JUMPS = {1: (21, 10), 3: (13, 5)}  # from a state: the next state, and the reward
transitions, rewards = np.zeros((4, 25, 25)), np.zeros((25, 4))
for state in range(25):
    for action, (down, right) in enumerate([(-1, 0), (1, 0), (0, -1), (0, 1)]):
        row, column = state // 5 + down, state % 5 + right
        move = (5 * row + column, 0) if 0 <= row < 5 and 0 <= column < 5 else (state, -1)
        next_state, rewards[state, action] = JUMPS.get(state, move)
        transitions[action, state, next_state] = 1
world = qlearn.MDP(transitions, rewards, grid=(5, 5))

at_random, best = qlearn.solve(world, 0.9, policy="random"), qlearn.solve(world, 0.9)
print("Along the top, at random:", at_random.values[:5].round(1))
print("Along the top, at best:", best.values[:5].round(1))
plots.values(world, best).savefig("grid_world.png")
