"""The Dyna maze (Sutton and Barto, figure 8.2): planning gets more from each real step."""

import numpy as np

import qlearn
from qlearn.views import plots

rows = [".......#G", "..#....#.", "S.#....#.", "..#......", ".....#...", "........."]
maze = qlearn.Maze("\n".join(rows), step=0, gold=1, bump=True, max_steps=100_000)
settings = {"preset": "textbook", "gamma": 0.95, "episodes": 50}
runs = {
    f"{n} planning steps": [
        qlearn.train(maze, planning_steps=n, seed=seed, **settings) for seed in range(15)
    ]
    for n in (0, 5, 50)
}

episodes_needed = {}
for name, agents in runs.items():
    lengths = np.mean([[row["length"] for row in agent.episodes] for agent in agents], axis=0)
    episodes_needed[name] = 1 + np.argmax(lengths < 25)
    print(f"With {name}, episode {episodes_needed[name]} is the first under 25 steps.")
plots.curves(runs, by="episode", of="length").savefig("dyna_maze.png")
