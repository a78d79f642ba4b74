"""A little random play before training, to find out what kind of task this is."""
