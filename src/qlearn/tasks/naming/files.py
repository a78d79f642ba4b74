"""Definitions in a Python file that the user named."""

import sys
import types
from pathlib import Path

from qlearn.errors import QlearnError, nearest


def load_module(path: str | Path) -> types.ModuleType:
    """Run the file as it is now. Cached bytecode could miss an edit in the same second."""
    path = Path(path)
    if not path.is_file():
        raise QlearnError(f"There is no file {path}. Check the path.")
    file = path.resolve()
    name = "_qlearn_user_" + file.stem.replace(".", "_")
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = str(file)
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))  # as when it is run: it may import its neighbours
    exec(compile(file.read_bytes(), file, "exec"), vars(module))
    return module


def load_from_file(path: Path, attribute: str) -> object:
    module = load_module(path)
    if not hasattr(module, attribute):
        raise QlearnError(f"{path} defines no {attribute}.{nearest(attribute, vars(module))}")
    return getattr(module, attribute)
