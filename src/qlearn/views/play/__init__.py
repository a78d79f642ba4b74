"""One greedy episode, in the terminal or as pictures."""
