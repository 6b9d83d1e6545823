"""A digest of data and settings that is the same in every process, and differs if anything in them does."""

import dis
import hashlib
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, cast

import numpy as np
import pandas as pd
from joblib.hashing import NumpyHasher
from scipy import sparse

from varimp.errors import failing

_PACKAGE = Path(__file__).parents[1]
_CODE = FunctionType | type | ModuleType
_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def fingerprint(*parts: Any) -> str:
    with failing("cache can't tell this model or metric from another"):
        return str(_Hasher(hash_name="sha256").hash(parts))


@cache
def sources_digest(folder: Path = _PACKAGE) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(folder.rglob("*.py")))).hexdigest()


class _Hasher(NumpyHasher):
    """joblib's knows a function only by its name, and a frame by how it happens to lie in memory."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.fast = True  # Otherwise equal parts count as different unless they are one object.
        self._described: set[int] = set()

    def save(self, part: Any) -> None:
        super().save(self._plain(part))

    def _plain(self, part: Any) -> Any:
        if isinstance(part, pd.DataFrame):
            return [(name, part.iloc[:, position]) for position, name in enumerate(part.columns)]
        if isinstance(part, pd.Series):
            is_numpy = isinstance(part.dtype, np.dtype)
            levels = part.cat.categories.tolist() if part.dtype == "category" else None
            return repr(part.dtype), levels, part.to_numpy() if is_numpy else part.tolist()
        if isinstance(part, sparse.spmatrix | sparse.sparray):
            rows = cast(Any, part).tocsr()
            return rows.shape, rows.indptr, rows.indices, rows.data
        if isinstance(part, CodeType):
            return part.co_code, part.co_consts, part.co_names
        part = _unwrapped(part)
        return self._code(part) if isinstance(part, _CODE) else part

    def _code(self, part: Any) -> Any:
        """Installed code is known by its version, and the user's own by what it says and refers to."""
        home = part.__name__ if isinstance(part, ModuleType) else str(part.__module__)
        name, package = (home, getattr(part, "__qualname__", "")), home.partition(".")[0]
        file = getattr(sys.modules.get(home), "__file__", None) or ""
        if package == "varimp":
            return name, sources_digest()
        if package in sys.stdlib_module_names or file.startswith(_INSTALLED):
            return name, str(getattr(sys.modules.get(package), "__version__", sys.version))
        if id(part) in self._described:
            return name
        self._described.add(id(part))
        if isinstance(part, ModuleType):
            code = {key: one for key, one in vars(part).items() if isinstance(_unwrapped(one), _CODE)}
            return name, Path(file).read_bytes() if file else b"", code
        if isinstance(part, type):
            return name, part.__bases__, {key: one for key, one in vars(part).items() if _is_own(key, one)}
        used = {key: part.__globals__[key] for key in _names(part.__code__) if key in part.__globals__}
        imported = list(_imports(part.__code__, part.__globals__.get("__package__")))
        enclosed = [cell.cell_contents for cell in part.__closure__ or ()]
        return name, part.__code__, part.__defaults__, part.__kwdefaults__, used, enclosed, imported


def _unwrapped(part: Any) -> Any:
    """The function behind a property, a static or class method, or `lru_cache`. Other wrappers have state."""
    if isinstance(part, property | cached_property):
        return part.fget if isinstance(part, property) else part.func
    wraps = isinstance(part, classmethod | staticmethod) or hasattr(type(part), "cache_info")
    return getattr(part, "__wrapped__", part) if wraps else part


def _is_own(key: str, member: Any) -> bool:
    """Whether a class's author wrote this member. Python adds others as the class is used."""
    return callable(member) if key.startswith("__") else key != "_abc_impl"


def _imports(code: CodeType, package: str | None) -> Iterator[ModuleType]:
    """The modules that a function imports as it runs."""
    steps = list(dis.get_instructions(code))
    for level, step in zip(steps, steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            with suppress(ImportError):
                yield import_module("." * level.argval + step.argval, package)


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(one) for one in code.co_consts if isinstance(one, CodeType)))
