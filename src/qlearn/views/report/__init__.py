"""A run as one HTML page."""

from qlearn.views.report.page import report

__all__ = ["report"]
