"""The one decorator for Numba code."""

from collections.abc import Callable
from functools import partial
from typing import Any

from numba import njit


def kernel(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """`@kernel`, or `@kernel(fastmath=True)` with any of `numba.njit`'s options.

    The code runs without the interpreter's lock and divides by zero as NumPy does. It is cached where Numba can write:
    in NUMBA_CACHE_DIR, beside the source or in the user's home. With none of them, each process compiles it anew.
    """
    if function is None:
        return partial(kernel, **options)
    options = {"nogil": True, "error_model": "numpy", **options}
    try:
        return njit(function, cache=True, **options)
    except RuntimeError:  # "no locator available", which has no class of its own
        return njit(function, **options)


def step(function: Callable[..., Any]) -> Any:
    """A part of a kernel's inner loop. It may not allocate, and so need not count references to its arrays."""
    return kernel(function, forceinline=True, fastmath={"contract", "reassoc", "arcp", "afn", "nsz"}, _nrt=False)
