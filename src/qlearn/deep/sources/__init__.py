"""Where a network's experience comes from."""
