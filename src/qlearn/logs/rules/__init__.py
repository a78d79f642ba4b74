"""Policies as a few rules."""
