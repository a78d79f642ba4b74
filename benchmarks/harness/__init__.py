"""What the speed suites share: timing, processes, the sides and the report."""
