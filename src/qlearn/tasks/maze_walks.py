from qlearn.tasks.maze import ENDINGS  # noqa: F401
