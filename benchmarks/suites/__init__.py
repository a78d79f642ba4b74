"""One module per suite. Its `measure()` yields table rows, and its docstring is their caption."""
