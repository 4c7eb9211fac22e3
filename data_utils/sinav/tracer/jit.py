"""How the ray caster is compiled."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba

# Infinity marks a miss, so the two fast-math flags that rule it out stay off. Nothing here allocates, so
# reference counting is off too: threads would otherwise contend for the counts of the arrays they share.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"contract", "arcp", "reassoc", "nsz", "afn"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,
}
_SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py"))))


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only other compiled functions call."""
    options: dict[str, Any] = {**_OPTIONS, "forceinline": True, "no_cpython_wrapper": True}
    return numba.njit(function, **options)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls. It releases the interpreter lock, and is cached on disk."""
    # Numba notices a change to the kernel's own file only, so the cache is named after all the sources.
    function.__qualname__ += f"_{_SOURCES:08x}"
    compiled = numba.njit(function, nogil=True, **_OPTIONS)
    with suppress(RuntimeError):  # nowhere to write: compile in every process
        compiled.enable_caching()
    return compiled
