"""Many runs: comparing settings, tuning them, and where the trials run."""
