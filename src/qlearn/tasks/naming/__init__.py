"""From whatever names a task to a way of making its environment."""

from qlearn.tasks.naming.files import load_from_file, load_module
from qlearn.tasks.naming.finding import find, find_again, find_second
from qlearn.tasks.naming.origin import Origin

__all__ = ["Origin", "find", "find_again", "find_second", "load_from_file", "load_module"]
