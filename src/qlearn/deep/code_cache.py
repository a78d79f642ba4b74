"""Compiled programs kept on disk, since on a small task compiling is most of the wait.

JAX's own cache is a setting of the whole process, has no bound, and never replaces a damaged entry.
"""

import copyreg
import hashlib
import os
import pickle
import platform
import zlib
from contextlib import suppress
from pathlib import Path

import jax
import numpy as np
import platformdirs
from jax.experimental import serialize_executable
from jax.experimental.layout import Layout
from jax.stages import Compiled, Lowered

from qlearn import files

MOST_BYTES = 2**28
_SUFFIX = ".xla"

# JAX compares this marker by identity, which pickling would lose. A loaded program's results would
# then be of other types than a fresh one's.
copyreg.pickle(type(Layout.AUTO), lambda _: (getattr, (Layout, "AUTO")))


def compile_or_load(lowered: Lowered, options: dict[str, str | int]) -> Compiled:
    text = lowered.as_text()
    # PRIVATE API: large constants are not in the text, and only this lists them.
    constants = getattr(lowered._lowering, "const_args", None)
    if constants is None or "callback" in text:  # a Python callback lasts only for its process
        return lowered.compile(options)
    device = jax.config.values["jax_default_device"] or jax.devices()[0]
    processor = platform.node(), np.show_config("dicts").get("SIMD Extensions")
    build = jax.__version__, jax.lib.__version__, os.environ.get("XLA_FLAGS"), options
    key = repr((text, build, processor, device, getattr(device, "device_kind", None)))
    digest = hashlib.sha256(key.encode())
    for constant in constants:
        is_key = jax.dtypes.issubdtype(constant.dtype, jax.dtypes.prng_key)
        digest.update(np.asarray(jax.random.key_data(constant) if is_key else constant).tobytes())
    path = folder() / (digest.hexdigest() + _SUFFIX)
    with suppress(Exception):  # an entry that is missing or damaged is made again
        compiled = serialize_executable.deserialize_and_load(
            zlib.decompress(path.read_bytes()),
            lowered.in_tree,
            lowered.out_tree,
            execution_devices=[device],
        )
        with suppress(OSError):
            path.touch()
        return compiled
    compiled = lowered.compile(options)
    with suppress(OSError, ValueError, pickle.PicklingError, jax.errors.JaxRuntimeError):
        contents = zlib.compress(serialize_executable.serialize(compiled)[0], 1)
        with files.replacing(path) as partial:
            partial.write_bytes(contents)
        _drop_least_recently_used(path.parent)
    return compiled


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
