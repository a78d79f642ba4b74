"""The peers' sides. Each runs in the virtual environment that a `.txt` file here pins."""
