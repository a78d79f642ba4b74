"""A table's learner, its sources and its evaluator."""
