"""Mazes and grid worlds, drawn as text."""

from qlearn.tasks.maze.maze import COLOURS, USUAL_GOLD, Maze, Route
from qlearn.tasks.maze.text import read_text
from qlearn.tasks.maze.walks import ENDINGS

__all__ = ["COLOURS", "ENDINGS", "USUAL_GOLD", "Maze", "Route", "read_text"]
