"""Learning: replay, targets, exploration and the gradient step."""
