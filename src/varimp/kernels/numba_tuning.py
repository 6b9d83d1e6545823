"""Savings and safeguards that lean on Numba's private parts. Only a tested version of Numba imports this."""

import hashlib
import pickle
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numba
import numpy as np
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.serialize import dumps

from varimp.errors import InputError
from varimp.work.files import read_sealed, write_sealed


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


def tune_cache(compiled: Any) -> None:
    compiled._cache._cache_file = _CacheFiles(compiled.stats.cache_path, compiled.py_func.__qualname__)
    # Before it loads a kernel, Numba would spend 0.3 s getting ready to compile one.
    compiled._cache.load_overload = compiled._cache._load_overload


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


# Reference counts cost an atomic operation per array per call, and nothing here owns memory.
KERNEL_OPTIONS: dict[str, Any] = {"_nrt": False, "no_cfunc_wrapper": True}
PART_OPTIONS = KERNEL_OPTIONS | {"pipeline_class": _PartCompiler}
