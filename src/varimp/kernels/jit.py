"""How every kernel is compiled and cached.

Kernels run without the GIL, check no bounds and never allocate: their callers validate the input
and pass in every buffer.
"""

import hashlib
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import overload, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Reference counts cost an atomic operation per array per call, and nothing here owns memory.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}


def _sources_digest() -> str:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return hashlib.sha256(sources + os.environ.get("NUMBA_BOUNDSCHECK", "").encode()).hexdigest()[:12]


_DIGEST = _sources_digest()


def kernel(function: Function) -> Function:
    """Compile a function on its first call from Python, and keep the result on disk."""
    # Numba names cache files after the function and misses edits to its callees in other files.
    function.__qualname__ += f"_{_DIGEST}"
    try:
        return cast(Function, numba.njit(nogil=True, cache=True, **_OPTIONS)(function))
    except RuntimeError:  # There is no writable folder for the cache.
        return cast(Function, numba.njit(nogil=True, **_OPTIONS)(function))


def step(function: Function) -> Function:
    """Mark a part of a kernel, to be inlined into its callers."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def routine(function: Function) -> Function:
    """Mark a part of a kernel that is too large to inline."""
    return register_jitable(**_OPTIONS)(function)


def compiled_as(implementation: Callable[..., Any]) -> Callable[[Function], Function]:
    """Give a plain function a different body inside kernels."""

    def register(function: Function) -> Function:
        options: Any = {"forceinline": True, **_OPTIONS}
        overload(function, jit_options=options, strict=False)(lambda *_: implementation)
        return function

    return register


class _CompileNotice(event.Listener):
    """Tell the log, once, why the first run is slow."""

    given = False

    def on_start(self, started: Any) -> None:
        if not self.given and started.data["dispatcher"].py_func.__qualname__.endswith(_DIGEST):
            self.given = True
            logging.getLogger("varimp").info("Compiling the kernels. Later runs reuse them.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())  # type: ignore[no-untyped-call]
