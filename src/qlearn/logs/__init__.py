"""Learning from a log of past decisions, and judging a policy by one."""
