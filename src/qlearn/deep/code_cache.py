"""Compiled programs kept on disk, since on a small task compiling is most of the wait.

JAX's own cache is a setting of the whole process, has no bound, and never replaces a damaged entry.
"""

import copyreg
import functools
import hashlib
import os
import pickle
import platform
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax
import numpy as np
import platformdirs
from jax.experimental import serialize_executable
from jax.experimental.layout import Layout
from jax.stages import Compiled, Lowered

from qlearn import files

MOST_BYTES = 2**28
Options = dict[str, Any]  # XLA's, which are of several types
_SUFFIX = ".code"

# JAX compares this marker by identity, which pickling would lose. A loaded program's results would
# then be of other types than a fresh one's.
copyreg.pickle(type(Layout.AUTO), lambda _: (getattr, (Layout, "AUTO")))


def compile_or_load(
    lower: Callable[[], Lowered],
    options: Options,
    identity: str | None,
    device: jax.Device,
    threads: int,
) -> Compiled:
    """A program is known by its text, or with no tracing by an `identity`: words that, with
    qlearn's own source, settle all that it does. XLA splits its sums among the `threads`."""
    backend = device.platform, device.client.platform_version, device.device_kind, device.id
    build = jax.__version__, jax.lib.__version__, np.__version__, os.environ.get("XLA_FLAGS")

    def path(name: object) -> Path:
        key = repr((name, build, options, _processor(), threads, backend))
        return folder() / (hashlib.sha256(key.encode()).hexdigest() + _SUFFIX)

    def load(name: str, in_tree: object, out_tree: object) -> Compiled:
        return serialize_executable.deserialize_and_load(
            _read(path(name)), in_tree, out_tree, execution_devices=[device]
        )

    shortcut = identity and path((identity, _source_digest()))
    with suppress(Exception):  # an entry that is missing or damaged is made again
        if shortcut:
            return load(*_read(shortcut))
    lowered = lower()
    name, trees = _contents(lowered), [lowered.in_tree, lowered.out_tree]
    if name is None:
        return _compile(lowered, options)
    if shortcut:
        _write(shortcut, lambda: (name, *trees))
    with suppress(Exception):
        return load(name, *trees)
    compiled = _compile(lowered, options)
    _write(path(name), lambda: serialize_executable.serialize(compiled)[0])
    return compiled


def _compile(lowered: Lowered, options: Options) -> Compiled:
    """The options are for speed alone, so one that this XLA doesn't know is left out."""
    try:
        return lowered.compile(options)
    except jax.errors.JaxRuntimeError as error:
        known = {name: value for name, value in options.items() if name not in str(error)}
        if known == options:
            raise
        return _compile(lowered, known)


@functools.cache
def _processor() -> object:
    """What compiled code may rely on. Unlike the host's name, a new container keeps it."""
    listed = ""
    with suppress(OSError), open("/proc/cpuinfo", encoding="utf-8") as file:
        listed = file.read(20_000).partition("\n\n")[0]
    features = re.findall(r"(?m)^(?:model name|flags|Features|CPU part)\s*:(.*)", listed)
    return features or platform.processor(), np.show_config("dicts").get("SIMD Extensions")


def _read(path: Path) -> Any:
    entry = pickle.loads(zlib.decompress(path.read_bytes()))
    with suppress(OSError):
        path.touch()
    return entry


def _write(path: Path, entry: Callable[[], object]) -> None:
    with suppress(OSError, ValueError, pickle.PicklingError, jax.errors.JaxRuntimeError):
        with files.replacing(path) as partial:
            partial.write_bytes(zlib.compress(pickle.dumps(entry()), 1))
        _drop_least_recently_used(path.parent)


def _contents(lowered: Lowered) -> str | None:
    """None for a program that can't be kept."""
    text = lowered.as_text()
    # PRIVATE API: large constants are not in the text, and only this lists them.
    constants = getattr(lowered._lowering, "const_args", None)
    if constants is None or "callback" in text:  # a Python callback lasts only for its process
        return None
    digest = hashlib.sha256(text.encode())
    for constant in constants:
        is_key = jax.dtypes.issubdtype(constant.dtype, jax.dtypes.prng_key)
        digest.update(np.asarray(jax.random.key_data(constant) if is_key else constant).tobytes())
    return digest.hexdigest()


@functools.cache
def _source_digest() -> str:
    sources = sorted(Path(__file__).parent.parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def folder() -> Path:
    given = os.environ.get("JAX_COMPILATION_CACHE_DIR")
    return Path(given) / "qlearn" if given else platformdirs.user_cache_path("qlearn") / "programs"


def _drop_least_recently_used(folder: Path) -> None:
    entries = [(path.stat(), path) for path in folder.glob("*" + _SUFFIX)]
    total = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        total += status.st_size
        if total > MOST_BYTES:
            path.unlink(missing_ok=True)
