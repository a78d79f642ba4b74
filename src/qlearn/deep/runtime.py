"""How qlearn's programs are compiled and run, leaving the user's own JAX settings as they are."""

import functools
import os
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, ParamSpec, Protocol, TypeVar

import jax
import numpy as np

from qlearn.deep import code_cache
from qlearn.errors import QlearnError, require_memory

P = ParamSpec("P")
R = TypeVar("R")

# PRIVATE API: XLA's options, which may change between its releases. Both are for speed alone.
# Wide vectors halve the optimiser's time.
_WIDE_VECTORS: dict[str, str | int] = {"xla_cpu_prefer_vector_width": 512}
# Sharing small operations among cores halves their speed.
_IN_TURN: dict[str, str | int] = {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"}


@contextmanager
def scope() -> Iterator[None]:
    """The settings that qlearn's JAX code is written for. They hold in this thread alone."""
    start()
    with (
        jax.enable_x64(False),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
    ):
        yield


class Program(Generic[P, R]):
    """Like `jax.jit`, but traced within `scope` and kept in qlearn's cache."""

    def __init__(
        self, function: Callable[P, R], donate: tuple[int, ...], small: bool, identity: str | None
    ) -> None:
        self._jitted, self._identity = jax.jit(function, donate_argnums=donate), identity
        self._options = _WIDE_VECTORS | (_IN_TURN if small else {})
        self._compiled: dict[object, Callable[P, R]] = {}

    def __call__(self, *arguments: P.args, **keywords: P.kwargs) -> R:
        compiled = self.compiled(*arguments, **keywords)
        if jax.config.jax_enable_x64:  # type: ignore[attr-defined]
            with scope():
                return compiled(*arguments, **keywords)
        return compiled(*arguments, **keywords)

    def compiled(self, *arguments: P.args, **keywords: P.kwargs) -> Callable[P, R]:
        """The program for arguments like these. It is quicker to call, and takes 32-bit arrays."""
        if jax.config.jax_disable_jit:  # type: ignore[attr-defined]
            return self._op_by_op
        leaves, structure = jax.tree.flatten((arguments, keywords))
        kinds = [(getattr(x, "shape", ()), getattr(x, "dtype", type(x))) for x in leaves]
        key = structure, jax.config.jax_default_device, *kinds  # type: ignore[attr-defined]
        if key not in self._compiled:
            lower = functools.partial(self._jitted.lower, *arguments, **keywords)
            with scope():
                # Many of JAX's settings change what is traced, and those that are paths don't.
                flags = sorted(x for x in jax.config.values.items() if "_dir" not in x[0])
                identity = self._identity and repr((self._identity, key, flags))
                self._compiled[key] = code_cache.compile_or_load(
                    lower, self._options, identity, device(), start()
                )
        return self._compiled[key]

    def _op_by_op(self, *arguments: P.args, **keywords: P.kwargs) -> R:
        """For JAX_DISABLE_JIT, with which people debug a rule or a task."""
        with scope():
            given, named = jax.tree.map(jax.numpy.array, (arguments, keywords))
            return jax.tree.map(jax.numpy.asarray, self._jitted(*given, **named))


def jit(
    function: Callable[P, R], donate: tuple[int, ...] = (), small: bool = True
) -> Program[P, R]:
    """The arguments at `donate` are changed in place. A `small` program keeps to one core."""
    return Program(function, donate, small, None)


class Static(Protocol):
    """A hashable argument that shapes a program."""

    @property
    def identity(self) -> str | None:
        """Words that settle it, in any process. None if it holds any code of the user's."""

    def __hash__(self) -> int: ...


@functools.lru_cache(maxsize=128)
def program(
    function: Callable[..., R], *static: Static, donate: tuple[int, ...] = (), small: bool = True
) -> Program[..., R]:
    """`jit` for one of qlearn's functions, with its first arguments given. Tracing takes a third of
    a short run, and with no code of the user's it is skipped too."""
    words = [each.identity for each in static]
    identity = repr((function.__module__, function.__name__, words)) if all(words) else None
    return Program(functools.partial(function, *static), donate, small, identity)


def multiplies_bfloat16() -> bool:
    """With instructions for it, a CPU does so twice as fast as float32, and without them at half
    the speed. A GPU lowers the precision of float32 products by itself."""
    return device().platform == "cpu" and _has_bfloat16()


@functools.cache
def _has_bfloat16() -> bool:
    if platform.machine() not in ("x86_64", "AMD64"):
        return False
    from llvmlite import binding  # a tenth of a second, which small networks never pay

    return bool(binding.get_host_cpu_features().get("avx512bf16"))


def owned(tree: R) -> R:
    """On the device, with each array in memory of its own, so that a program may change it."""
    with scope():
        return jax.device_put(tree, may_alias=False)


def device() -> jax.Device:
    """JAX's default, which a user may have set to a device or to a platform's name."""
    start()
    chosen = jax.config.jax_default_device  # type: ignore[attr-defined]
    return chosen if isinstance(chosen, jax.Device) else jax.devices(chosen)[0]


def free_device_memory() -> int | None:
    """In bytes. None where the device uses the host's memory."""
    memory = device().memory_stats() or {}
    return memory["bytes_limit"] - memory["bytes_in_use"] if "bytes_limit" in memory else None


def require_device_memory(size: float, what: str, fix: str) -> None:
    free = free_device_memory()
    if free is None:
        require_memory(size, what, fix)
    elif size > 0.9 * free:
        raise QlearnError(
            f"{what} needs {size / 1e9:,.1f} GB, and the GPU has {free / 1e9:,.1f} GB free. {fix}"
        )


@functools.cache
def start() -> int:
    """Call this before any other use of JAX. It returns the threads that XLA then takes."""
    # A matrix product allocates as it runs, and takes up to five times as long on fresh pages.
    # Once glibc has freed one block this large, it keeps smaller ones for reuse (see mallopt(3)).
    np.empty(30_000_000, np.uint8)
    # Handing a small call to another thread takes three times as long as making it. JAX reads
    # this option once, as its CPU backend starts, so it is the one that can't be scoped.
    option = "jax_cpu_enable_async_dispatch"
    before = jax.config.values[option]
    jax.config.update(option, before and option.upper() in os.environ)
    try:
        jax.devices()
    finally:
        jax.config.update(option, before)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    given = os.environ.get("PJRT_NPROC") or os.environ.get("NPROC", "")
    return int(given) if given.isdecimal() else cores or 1
