"""The network: how it reads an observation, its layers and heads, and acting with it."""
