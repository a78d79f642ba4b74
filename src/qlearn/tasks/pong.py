from qlearn.tasks.builtin.pong import *  # noqa: F403
