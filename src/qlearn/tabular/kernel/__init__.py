"""The compiled tabular update, its variations, and the loops that run it.

A part that a run doesn't use, such as its traces, is passed as None, and Numba then leaves its code
out. Nothing here checks an index.
"""
