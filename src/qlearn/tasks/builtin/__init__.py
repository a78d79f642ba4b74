"""Tasks that come with qlearn, written as pure functions."""
