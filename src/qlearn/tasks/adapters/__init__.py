"""Other libraries' environments, each presented as one that qlearn can step."""
