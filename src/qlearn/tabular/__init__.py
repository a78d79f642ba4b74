"""Tabular Q-learning and the exact solver."""
