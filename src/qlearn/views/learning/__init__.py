"""How well an agent learned: its fresh scores and its curves."""
