"""Tasks whose states lie on a grid, as text, as a heat map and as the data of a page."""
