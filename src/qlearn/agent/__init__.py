"""What all learners share: settings, the training loop, evaluation and the run folder."""
