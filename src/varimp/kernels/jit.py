"""How every kernel is compiled and cached.

Kernels run without the GIL, check no bounds and never allocate: their callers validate the input
and pass in every buffer.
"""

import hashlib
import logging
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.core.serialize import dumps
from numba.extending import overload, register_jitable

from varimp.errors import InputError
from varimp.work.files import read_sealed, write_sealed
from varimp.work.fingerprints import sources_digest

Function = TypeVar("Function", bound=Callable[..., Any])

# Reference counts cost an atomic operation per array per call, and nothing here owns memory.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}


_DIGEST = sources_digest(Path(__file__).parent)[:12] + (
    "_checked" if os.environ.get("NUMBA_BOUNDSCHECK") else ""
)


class _CacheFiles:
    """Stands in for Numba's own store, whose index two first runs can garble, and which trusts its files.

    Each compiled version has a sealed file of its own, so there is nothing for processes to share.
    """

    def __init__(self, folder: str, name: str) -> None:
        self._folder, self._name = Path(folder), name

    def _path(self, key: tuple[Any, ...]) -> Path:
        signature, processor, *_ = key
        version = repr((signature, processor, numba.__version__, np.__version__, sys.version)).encode()
        return self._folder / f"{self._name}-{hashlib.sha256(version).hexdigest()[:16]}.nbc"

    def load(self, key: tuple[Any, ...]) -> Any:
        content = read_sealed(self._path(key))
        return None if content is None else pickle.loads(content)

    def save(self, key: tuple[Any, ...], compiled: Any) -> None:
        with suppress(InputError):  # A full disk only means compiling again next time.
            write_sealed(self._path(key), dumps(compiled))  # type: ignore[no-untyped-call]

    def flush(self) -> None:
        pass


def kernel(function: Function) -> Function:
    """Compile a function on its first call from Python, and keep the result on disk."""
    # Numba misses edits to a function's callees in other files, so the cache's names hold all the sources.
    function.__qualname__ += f"_{_DIGEST}"
    try:
        compiled: Any = numba.njit(nogil=True, cache=True, **_OPTIONS)(function)
    except RuntimeError:  # There is no writable folder for the cache.
        return cast(Function, numba.njit(nogil=True, **_OPTIONS)(function))
    if hasattr(compiled, "stats"):  # With NUMBA_DISABLE_JIT it is still the plain function.
        compiled._cache._cache_file = _CacheFiles(compiled.stats.cache_path, function.__qualname__)
    return cast(Function, compiled)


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
