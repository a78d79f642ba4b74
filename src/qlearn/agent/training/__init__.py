"""The loop, what drives it, and the sources of experience that serve every learner."""
