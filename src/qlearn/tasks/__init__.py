"""What is learned on: naming a task, spaces, finite models and the built-in games."""
