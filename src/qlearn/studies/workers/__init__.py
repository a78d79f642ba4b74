"""Where trials run, and how a task and its code get there."""
