"""Definitions in a Python file that the user named."""

import re
import sys
import types
import zlib
from pathlib import Path

from qlearn.errors import QlearnError, nearest

PREFIX = "_qlearn_user_"  # of such a file's module


def load_module(path: str | Path) -> types.ModuleType:
    """Run the file as it is now. Cached bytecode could miss an edit in the same second."""
    path = Path(path)
    if not path.is_file():
        raise QlearnError(f"There is no file {path}. Check the path.")
    file = path.resolve()
    source = file.read_bytes()
    # One name then always stands for the same code, which lets a pickle go by the name.
    stem = re.sub(r"\W", "_", file.stem)
    name = f"{PREFIX}{stem}_{zlib.crc32(bytes(file) + source):08x}"
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = str(file)
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))  # as when it is run: it may import its neighbours
    exec(compile(source, file, "exec"), vars(module))
    return module


def load_from_file(path: Path, attribute: str) -> object:
    module = load_module(path)
    if not hasattr(module, attribute):
        raise QlearnError(f"{path} defines no {attribute}.{nearest(attribute, vars(module))}")
    return getattr(module, attribute)
