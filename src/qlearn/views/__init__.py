"""Showing what was learned."""
