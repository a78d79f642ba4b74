"""A trained agent as a file that needs no qlearn: an ONNX model, or a table as CSV."""

from qlearn.export.formats import write

__all__ = ["write"]
