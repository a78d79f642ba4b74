"""Runs of earlier formats, turned into the present one as they are opened."""

from qlearn.migration.format1 import to_present_format

__all__ = ["to_present_format"]
