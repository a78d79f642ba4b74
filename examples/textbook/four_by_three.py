"""Russell and Norvig's 4x3 world, solved exactly and learned by Q-learning."""

import qlearn
from qlearn.views import plots

world = qlearn.Maze(
    """
    . . . +1
    . # . -1
    S . .  .
    """,
    step=-0.04,
    sideways=0.2,
    bump=True,
)
exact = qlearn.solve(world, gamma=1)
agent = qlearn.train(world, gamma=1)

print("Along the top:", exact.values[:3].round(3))
print(f"At the start: {exact.start_value:.3f}; learned {agent.q_values(world.start).max():.3f}")
plots.values(world, exact).savefig("four_by_three.png")
