"""Playing episodes to score a policy, and choosing the best one."""
