"""Actions as learners see them (indices from 0) and as the environment does, and their masks."""

from qlearn.tasks.actions.leaves import MOST_ACTIONS, ActionLeaf
from qlearn.tasks.actions.numbering import Actions

__all__ = ["MOST_ACTIONS", "ActionLeaf", "Actions"]
