"""Getting a task to other processes and machines, for a study or for one run."""
