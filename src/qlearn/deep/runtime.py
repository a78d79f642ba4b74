"""How JAX is set up for this machine."""

import functools
import os
import platform
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import platformdirs

from qlearn.deep.config import StaticConfig


def configure() -> None:
    # Handing a small call to another thread takes three times as long as making it.
    if "JAX_CPU_ENABLE_ASYNC_DISPATCH" not in os.environ:
        jax.config.update("jax_cpu_enable_async_dispatch", False)
    # A matrix product allocates as it runs, and takes up to five times as long on fresh pages.
    # Once glibc has freed one block this large, it keeps smaller ones for reuse (see mallopt(3)).
    np.empty(30_000_000, np.uint8)
    _keep_compiled_code()


def learning_program(function: Callable[..., Any], design: StaticConfig, *fixed: Any) -> Any:
    """Compile `function(design, *fixed, knobs, state, ...)`, to change its state in place."""
    # Without images, an operation is so small that sharing them among cores halves the speed.
    in_turn = {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"}
    options = {} if design.shape.inputs.images else in_turn
    bound = functools.partial(function, design, *fixed)
    return jax.jit(bound, donate_argnums=1, compiler_options=options)


@functools.cache
def multiplies_bfloat16() -> bool:
    """With instructions for it, a CPU does so twice as fast as float32, and without them at half
    the speed. A GPU narrows float32 products by itself."""
    if jax.default_backend() != "cpu" or platform.machine() not in ("x86_64", "AMD64"):
        return False
    from llvmlite import binding  # a tenth of a second, which small networks never pay

    return bool(binding.get_host_cpu_features().get("avx512bf16"))


def _keep_compiled_code() -> None:
    """On a small task, compiling is most of the wait. The cache goes in the user's cache folder,
    unless JAX has been given one or there is none to write to."""
    if not jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
        folder = platformdirs.user_cache_path("qlearn") / "jax"
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError:
            return
        if not os.access(folder, os.W_OK):
            return
        jax.config.update("jax_compilation_cache_dir", str(folder))
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.02)
