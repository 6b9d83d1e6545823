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
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.serialize import dumps
from numba.extending import register_jitable

from varimp.errors import InputError
from varimp.work.files import read_sealed, write_sealed
from varimp.work.fingerprints import sources_digest

Function = TypeVar("Function", bound=Callable[..., Any])

# Two savings lean on Numba's insides, so a version that they weren't tested with goes without.
NEWEST_TESTED = (0, 68)
_TESTED = numba.version_info.short <= NEWEST_TESTED
# Reference counts cost an atomic operation per array per call, and nothing here owns memory.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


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
            write_sealed(self._path(key), dumps(compiled))

    def flush(self) -> None:
        pass


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function on its first call from Python, and keep the result on disk."""
    # Numba misses edits to a function's callees in other files, so the cache's names hold all the sources.
    function.__qualname__ += f"_{_DIGEST}"
    try:
        compiled: Any = numba.njit(nogil=True, cache=True, **_OPTIONS)(function)
    except RuntimeError:  # There is no writable folder for the cache.
        return cast(Function, numba.njit(nogil=True, **_OPTIONS)(function))
    if hasattr(compiled, "stats"):  # With NUMBA_DISABLE_JIT it is still the plain function.
        compiled._cache._cache_file = _CacheFiles(compiled.stats.cache_path, function.__qualname__)
        if _TESTED:  # Before it loads a kernel, Numba would spend 0.3 s getting ready to compile one.
            compiled._cache.load_overload = compiled._cache._load_overload
    return cast(Function, compiled)


class _Unoptimised(JITCodeLibrary):
    """Numba would optimise a part once on its own and again in each caller, doubling a first run."""

    codegen: Any = SimpleNamespace(set_env=lambda *_: None)  # Only assembled code has an environment.

    def _optimize_functions(self, module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _PartCompiler(Compiler):
    def define_pipelines(self) -> Any:
        self.state.library = _Unoptimised(self.state.targetctx.codegen(), self.state.func_id.func_qualname)  # type: ignore[no-untyped-call]
        return super().define_pipelines()  # type: ignore[no-untyped-call]


_PART = _OPTIONS | ({"pipeline_class": _PartCompiler} if _TESTED else {})


def step[Function: Callable[..., Any]](function: Function) -> Function:
    """Mark a part of a kernel, to be inlined into its callers."""
    return register_jitable(forceinline=True, **_PART)(function)


def routine[Function: Callable[..., Any]](function: Function) -> Function:
    """Mark a part of a kernel that is too large to inline."""
    return register_jitable(**_PART)(function)


def compiled_by(
    typer: Callable[..., Any], emit: Callable[..., Any], *kinds: Any
) -> Callable[[Function], Function]:
    """Give a plain function LLVM instructions inside kernels. `typer` gives the type of its result."""

    def register(function: Function) -> Function:
        extending: Any = numba.extending
        extending.type_callable(function)(lambda _: typer)
        extending.lower_builtin(function, *kinds or [numba.types.VarArg(numba.types.Any)])(emit)
        return function

    return register


def short_loops() -> None:
    """Tell LLVM not to unroll or vectorise this routine's loops, nor to turn its selections into branches.

    That suits loops that are short, or that jump about in memory.
    """


def _mark_for_size(context: Any, builder: Any, *_: Any) -> Any:
    builder.function.attributes.add("optsize")
    return context.get_dummy_value()


compiled_by(lambda: numba.void, _mark_for_size)(short_loops)


class _CompileNotice(event.Listener):
    """Tell the log, once, why the first run is slow."""

    given = False

    def on_start(self, started: Any) -> None:
        if not self.given and started.data["dispatcher"].py_func.__qualname__.endswith(_DIGEST):
            self.given = True
            logging.getLogger("varimp").info("Compiling the kernels. Later runs reuse them.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
