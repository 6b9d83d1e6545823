"""How every kernel is compiled and cached.

Kernels run without the GIL, check no bounds and never allocate: their callers validate the input
and pass in every buffer.
"""

import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
from numba.core import event
from numba.extending import register_jitable

from varimp.work.fingerprints import sources_digest

# Any other version gets only Numba's public interface. That is slower, but no release can break it unawares.
TESTED_VERSION = "0.68"
_IS_TESTED = numba.__version__.startswith(f"{TESTED_VERSION}.")
_KERNEL: dict[str, Any] = {"error_model": "numpy", "nogil": True}
_PART: dict[str, Any] = {"error_model": "numpy"}
if _IS_TESTED:
    from varimp.kernels import numba_tuning

    _KERNEL |= numba_tuning.KERNEL_OPTIONS
    _PART |= numba_tuning.PART_OPTIONS

_DIGEST = sources_digest(Path(__file__).parent)[:12]
if os.environ.get("NUMBA_BOUNDSCHECK"):
    _DIGEST += "_checked"


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function on its first call from Python, and keep the result on disk."""
    # Numba misses edits to a function's callees in other files, so the cache's names hold all the sources.
    function.__qualname__ += f"_{_DIGEST}"
    try:
        compiled: Any = numba.njit(cache=True, **_KERNEL)(function)
    except RuntimeError:  # There is no writable folder for the cache.
        return cast(Function, numba.njit(**_KERNEL)(function))
    if _IS_TESTED and hasattr(compiled, "stats"):  # With NUMBA_DISABLE_JIT it is still the plain function.
        numba_tuning.tune_cache(compiled)
    return cast(Function, compiled)


def step[Function: Callable[..., Any]](function: Function) -> Function:
    """Mark a part of a kernel, to be inlined into its callers."""
    return register_jitable(forceinline=True, **_PART)(function)


def routine[Function: Callable[..., Any]](function: Function) -> Function:
    """Mark a part of a kernel that is too large to inline."""
    return register_jitable(**_PART)(function)


def fused[Function: Callable[..., Any]](function: Function) -> Function:
    """Mark a routine whose multiplications and additions may round once, where the processor can."""
    return register_jitable(fastmath={"contract"}, **_PART)(function)


def compiled_by[Function: Callable[..., Any]](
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
