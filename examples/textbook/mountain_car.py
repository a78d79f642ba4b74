"""Mountain car with tile coding and SARSA(lambda) (Sutton and Barto, sections 10.1 and 12.7)."""

import numpy as np
from matplotlib.figure import Figure

import qlearn

tiles = {"bins": 8, "tilings": 8, "trace_decay": 0.9, "learning_rate": 0.2}
# Values start at 0, far above the truth, and that is all the exploration that it needs.
agent = qlearn.train("MountainCar-v0", "sarsa", gamma=1, epsilon=0, episodes=500, **tiles)
score = agent.evaluate().mean
print("Mean return:", score)

positions, speeds = np.meshgrid(np.linspace(-1.2, 0.5, 100), np.linspace(-0.07, 0.07, 100))
values = agent.q_values(np.column_stack([positions.ravel(), speeds.ravel()])).max(axis=1)
figure = Figure(layout="constrained")
axes = figure.add_subplot(xlabel="Position", ylabel="Velocity")
figure.colorbar(axes.pcolormesh(positions, speeds, -values.reshape(100, 100)), label="Steps to go")
figure.savefig("mountain_car.png")
