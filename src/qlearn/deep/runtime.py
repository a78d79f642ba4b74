"""How JAX is set up. Neither choice changes any result."""

import os

import jax
import platformdirs


def configure() -> None:
    # Handing a small call to another thread takes three times as long as making it.
    if "JAX_CPU_ENABLE_ASYNC_DISPATCH" not in os.environ:
        jax.config.update("jax_cpu_enable_async_dispatch", False)
    _keep_compiled_code()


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
