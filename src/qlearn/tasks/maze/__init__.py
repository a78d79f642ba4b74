"""Mazes and grid worlds, drawn as text."""

from qlearn.tasks.maze.maze import COLOURS, ENDINGS, USUAL_GOLD, Maze, Route, colour

__all__ = ["COLOURS", "ENDINGS", "USUAL_GOLD", "Maze", "Route", "colour"]
